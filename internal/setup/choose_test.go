package setup

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

func listingWith(tools ...string) *registry.Listing {
	var definitions []json.RawMessage
	for _, tool := range tools {
		name, _ := json.Marshal(tool)
		definitions = append(definitions, fmt.Appendf(nil, `{"name":%s,"inputSchema":{"type":"object"}}`, name))
	}
	listing := new(registry.Listing)
	listing.Items[registry.Tool] = registry.ParseItems(registry.Tool, definitions)
	return listing
}

func (f userFiles) choose(choice Choice, tools ...string) (outcome Outcome, err error) {
	err = f.edit(func(e *Editor) (err error) {
		outcome, err = e.Choose(choice, listingWith(tools...))
		return err
	})
	return outcome, err
}

// offeredBy asks the registry which of the tools a client would see.
func offeredBy(cfg *config.Config, tools ...string) (names []string, notices []registry.Notice) {
	snapshot := registry.Build([]registry.Source{{Config: cfg.Servers[0], Listing: listingWith(tools...)}}, nil, 0)
	for e := range snapshot.Visible(registry.Tool, registry.LocalUser().Scope) {
		names = append(names, e.Item.Name)
	}
	return names, snapshot.Notices
}

func serverWithTools(block string) string {
	return "mcp_servers:\n  s:\n    command: x\n    tools: " + block + "\n"
}

// ticks reads "+a -b".
func ticks(text string) map[string]bool {
	tools := map[string]bool{}
	for word := range strings.FieldsSeq(text) {
		tools[word[1:]] = word[0] == '+'
	}
	return tools
}

func TestChooseWritesTheSmallestFilter(t *testing.T) {
	for _, test := range []struct {
		before, ticks string
		future        NewToolPolicy
		after         string
	}{
		{"{exclude: [rm_*]}", "-put", NewToolsAsBefore, "{exclude: [rm_*, put]}"},
		{"{exclude: put}", "-get_a", NewToolsAsBefore, "{exclude: [put, get_a]}"},
		{"{exclude: [put, gone], prompts: no}", "+put", NewToolsAsBefore, "{exclude: [gone], prompts: no}"},
		{"{exclude: [mcp_s_put], prompts: no}", "+put", NewToolsAsBefore, "{prompts: no}"},
		{`{exclude: ["${UNSET:-put}", "${UNSET:-rm_a}"]}`, "+put", NewToolsAsBefore, `{exclude: ["${UNSET:-rm_a}"]}`},
		{"{exclude: [rm_*]}", "+rm_a", NewToolsAsBefore, `{exclude: [rm_, "rm_[!a]*", "rm_a?*"]}`},
		{`{exclude: [rm_, "rm_[!a]*", "rm_a?*"]}`, "-rm_a", NewToolsAsBefore, "{exclude: [rm_*]}"},
		{`{exclude: ["*_a", put]}`, "+get_a", NewToolsAsBefore, "{exclude: [put], include: [get_a, get_b, rm_b]}"},
		{"{exclude: [rm_*, old_*]}", "+rm_a +rm_b -put", NewToolsOn, "{exclude: [old_*, put]}"},
		{"{exclude: [rm_*]}", "-put", NewToolsOff, "{exclude: [rm_*], include: [get_a, get_b]}"},
		{"{prompts: no}", "-get_a -get_b -put -rm_a -rm_b", NewToolsOff, "{prompts: no, include: []}"},
		{"{include: [get_*]}", "+put", NewToolsAsBefore, "{include: [get_*, put]}"},
		{"{include: [get_*, rm_*]}", "-rm_a", NewToolsAsBefore, "{include: [get_*, rm_b]}"},
		{"{include: [get_*, put, new_*]}", "", NewToolsOff, "{include: [put, get_a, get_b]}"},
		{"{include: put}", "-put", NewToolsAsBefore, "{include: []}"},
		{"{include: [], exclude: [put]}", "+put", NewToolsAsBefore, "{include: [put], exclude: [put]}"},
		{"{exclude: [rm_*]}", "-rm_a +put", NewToolsAsBefore, "{exclude: [rm_*]}"},
	} {
		f := filesWith(t, serverWithTools(test.before))
		outcome, err := f.choose(Choice{Server: "s", Tools: ticks(test.ticks), NewTools: test.future}, "get_a", "get_b", "put", "rm_a", "rm_b")
		f.must(err)
		f.want(f.cfg.Path, serverWithTools(test.after))
		if outcome.Changed != (test.before != test.after) {
			t.Errorf("%s on %s: reported %+v", test.ticks, test.before, outcome)
		}
	}
}

// Names from a tiny alphabet are prefixes of each other, and fit many globs.
func TestAnyChoiceChangesOnlyItsToolsAndLetsNoFutureToolIn(t *testing.T) {
	for seed := range uint64(80) {
		random := rand.New(rand.NewPCG(seed, 2))
		words := func(n int, parts ...string) []string {
			found := map[string]bool{}
			for range n {
				word := []string{"t"}
				for range random.IntN(4) {
					word = append(word, parts[random.IntN(len(parts))])
				}
				found[strings.Join(word, "")] = true
			}
			return slices.Sorted(maps.Keys(found))
		}
		tools, future := words(8, "a", "b", "_", "-"), words(60, "a", "b", "_", "-", "c")
		future = slices.DeleteFunc(future, func(name string) bool { return slices.Contains(tools, name) })
		entries, _ := json.Marshal(words(3, "a", "b", "_", "*", "*", "?"))
		text := serverWithTools(fmt.Sprintf("{%s: %s}", []string{"exclude", "exclude", "include"}[seed%3], entries))
		e, err := Preview(filesWith(t, text).cfg)
		if err != nil {
			t.Fatal(err)
		}
		for range 5 {
			tool, on := tools[random.IntN(len(tools))], random.IntN(2) == 0
			before, _ := e.Config()
			outcome, err := e.Choose(Choice{Server: "s", Tools: map[string]bool{tool: on}}, listingWith(tools...))
			if err != nil {
				t.Fatalf("seed %d: %s to %t among %q in\n%s%v", seed, tool, on, tools, e.doc, err)
			}
			after, _ := e.Config()
			was, _ := offeredBy(before, tools...)
			now, _ := offeredBy(after, tools...)
			want := slices.DeleteFunc(slices.Clone(tools), func(name string) bool { return name == tool && !on || name != tool && !slices.Contains(was, name) })
			if !slices.Equal(now, want) || outcome.Changed == slices.Equal(was, now) {
				t.Fatalf("seed %d: %s to %t offers %q, want %q; reported %+v", seed, tool, on, now, want, outcome)
			}
			for _, name := range future {
				// An entry that is the tool's name as it is offered meant that tool.
				if admitsLiterally(after, name) && !admitsLiterally(before, name) && name != strings.ReplaceAll(tool, "-", "_") {
					t.Fatalf("seed %d: %s to %t lets the future %s in:\n%s", seed, tool, on, name, e.doc)
				}
			}
		}
	}
}

// admitsLiterally applies a filter as Hermes does.
func admitsLiterally(cfg *config.Config, tool string) bool {
	tools, fits := cfg.Servers[0].Tools, func(p config.Pattern) bool { return p.Match(tool) }
	if tools.HasInclude {
		return slices.ContainsFunc(tools.Include, fits)
	}
	return !slices.ContainsFunc(tools.Exclude, fits)
}

func TestANarrowedGlobIsExactAndQuiet(t *testing.T) {
	tools := []string{"delete_issue", "delete_issue_comment", "delete_repo", "delete_branch", "list"}
	f := filesWith(t, serverWithTools("{exclude: [delete_*]}"))
	for _, tool := range []string{"+delete_issue_comment", "+delete_branch"} {
		_, err := f.choose(Choice{Server: "s", Tools: ticks(tool)}, tools...)
		f.must(err)
	}
	got, notices := offeredBy(f.load(), append(tools, "delete_branches", "delete_b", "delete_org", "search")...)
	if want := []string{"delete_issue_comment", "delete_branch", "list", "search"}; !slices.Equal(got, want) || len(notices) > 0 {
		t.Errorf("offered %q with the notices %v, want %q", got, notices, want)
	}
}

func TestOddNamesAreSwitchedOneByOne(t *testing.T) {
	tools := []string{"on", "007", "true", "a*", "ab", "a?", "[a]", "a", "${HOME}", "x, y", " pad ", "- z", "a - b", "é:#"}
	for _, block := range []string{"{}", "{include: ['*']}"} {
		for _, tool := range tools {
			f := filesWith(t, serverWithTools(block))
			for _, on := range []bool{false, true} {
				_, err := f.choose(Choice{Server: "s", Tools: map[string]bool{tool: on}}, tools...)
				f.must(err)
				got, _ := offeredBy(f.load(), tools...)
				if want := slices.DeleteFunc(slices.Clone(tools), func(name string) bool { return name == tool && !on }); !slices.Equal(got, want) {
					t.Errorf("%q to %t under %s offers %q", tool, on, block, got)
				}
			}
		}
	}
}

func TestEnableToolsetLeavesAgentsList(t *testing.T) {
	const servers = "mcp_servers:\n  s: {command: x}\nagent:\n  disabled_toolsets: "
	for before, after := range map[string]string{
		"[web, mcp-s, s]": " [web]",
		"s":               " []",
		`"['web', 's']"`:  "\n    - \"web\"",
	} {
		f := filesWith(t, servers+before+"\n")
		f.must(f.edit(func(e *Editor) error {
			_, err := e.EnableToolset("s")
			return err
		}))
		f.want(f.cfg.Path, strings.TrimSpace(servers)+after+"\n")
	}
}

func BenchmarkSaveAChoiceOf3000Tools(b *testing.B) {
	var tools []string
	choice := Choice{Server: "s", Tools: map[string]bool{}}
	for i := range 3000 {
		tools = append(tools, fmt.Sprint("tool_", i))
		choice.Tools[tools[i]] = i%2 == 0
	}
	listing, cfg := listingWith(tools...), &config.Config{Home: config.Home{Dir: b.TempDir()}}
	for b.Loop() {
		e, err := Preview(cfg)
		if err == nil {
			err = e.doc.Set([]string{serversKey, "s", "command"}, "x")
		}
		if err == nil {
			_, err = e.Choose(choice, listing)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
