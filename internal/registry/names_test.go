package registry

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestNames(t *testing.T) {
	bare := func(name string, tools ...string) Source { return server(name, tools...).named("{tool}") }
	second := hashedName("find", "b", "find", 64)
	tests := []struct {
		name    string
		sources []Source
		want    map[string]string
		notice  string
	}{
		{"characters", []Source{server("my-api", "a.b c", "é:/")}, map[string]string{"mcp_my_api_a_b_c": "my-api:a.b c", "mcp_my_api____": "my-api:é:/"}, ""},
		{"template", []Source{server("a", "x").named("mcp__{server}__{tool}"), server("b", "x").named("{tool}_{server}")}, map[string]string{"mcp__a__x": "a:x", "x_b": "b:x"}, ""},
		{"prefixes keep servers apart", []Source{server("a", "find"), server("b", "find")}, map[string]string{"mcp_a_find": "a:find", "mcp_b_find": "b:find"}, ""},
		{
			"within a server", []Source{bare("s", "a.b", "a_b", "a-b")},
			map[string]string{"a_b": "s:a_b", hashedName("a_b", "s", "a.b", 64): "s:a.b", hashedName("a_b", "s", "a-b", 64): "s:a-b"}, `because a_b is "a_b" of server "s"`,
		},
		{"first in the config", []Source{bare("a", "find"), bare("b", "find")}, map[string]string{"find": "a:find", second: "b:find"}, `WARN b:0 tool "find" is offered as ` + second},
		{"a server that is down keeps its claim", []Source{bare("a").unlisted(), bare("b", "find")}, map[string]string{second: "b:find"}, `until server "a"`},
		{"unless its include rules that out", []Source{bare("a").including("other").unlisted(), bare("b", "find")}, map[string]string{"find": "b:find"}, ""},
		{"or its prefix", []Source{server("a").unlisted(), server("b", "find")}, map[string]string{"mcp_b_find": "b:find"}, ""},
		{"a filtered tool claims nothing", []Source{bare("a", "find").excluding("find"), bare("b", "find")}, map[string]string{"find": "b:find"}, ""},
		{
			"a suffixed name can't be taken from below", []Source{bare("a", "find"), bare("b", "find"), bare("c", second)},
			map[string]string{"find": "a:find", second: "b:find", hashedName(second, "c", second, 64): "c:" + second}, "WARN c:0",
		},
		{"override", []Source{bare("a", "find", "x"), bare("b", "find").overriding()}, map[string]string{"find": "b:find", "x": "a:x"}, `DEBUG a:0 tool "find" is replaced`},
		{"two overrides", []Source{bare("a", "find").overriding(), bare("b", "find").overriding()}, map[string]string{"find": "a:find", second: "b:find"}, "WARN b:0"},
		{"an overrider that is down", []Source{bare("b", "find"), bare("c").overriding().unlisted()}, map[string]string{second: "b:find"}, `until server "c"`},
		{
			"a tool before a wrapper", []Source{bare("a", "get-prompt").with(Prompt)},
			map[string]string{"get_prompt": "a:get-prompt", "list_prompts": "a:list_prompts", hashedName("get_prompt", "a", "get_prompt", 64): "a:get_prompt"}, "WARN a:0",
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := build(tt.sources...)
			expect(t, routes(s, Tool), tt.want)
			expectNotice(t, s, tt.notice)
		})
	}
}

// Users write these names into their clients' settings, so they must never change.
func TestHashesAreFixed(t *testing.T) {
	expect(t, slices.Sorted(maps.Keys(routes(Build([]Source{server("s", "a_b", "a-b", "0123456789", "0123456789x")}, nil, 16), Tool))),
		[]string{"mcp_s_0123456789", "mcp_s_0_51099b7a", "mcp_s_a_b", "mcp_s_a_ed3867d6"})
}

func TestABuiltInKeepsItsName(t *testing.T) {
	builtin := &Entry{Name: "send", Toolset: "own", Item: items(Tool, "send")[0]}
	s := Build([]Source{server("a", "send").named("{tool}").overriding()}, []*Entry{builtin}, 0)
	expect(t, routes(s, Tool), map[string]string{"send": ":send"})
	expectNotice(t, s, `WARN a:0 tool "send" is skipped`)
	builtin.Hidden = "it is not available just now"
	s = Build([]Source{server("a", "send").named("{tool}")}, []*Entry{builtin}, 0)
	if s.Lookup(Tool, "send", everything()) != nil || len(routes(s, Tool)) > 0 {
		t.Error("the name is offered while the built-in is not available")
	}
}

func TestABuiltInsNameIsShortenedToo(t *testing.T) {
	const name = "permissions_list_open"
	s := Build(nil, []*Entry{{Name: name, Toolset: "own", Item: items(Tool, name)[0]}}, 16)
	expect(t, routes(s, Tool), map[string]string{shorten(name, 16): ":" + name})
}

func TestOverrideLeavesPrompts(t *testing.T) {
	s := build(server("a").named("{tool}").with(Prompt, "p"), server("b").named("{tool}").with(Prompt, "p").overriding())
	expect(t, slices.Sorted(maps.Values(routes(s, Prompt))), []string{"a:p", "b:p"})
}

// clashingServers makes servers whose names and tools are likely to clash.
func clashingServers(r *rand.Rand) (sources []Source, maxName int) {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	long := strings.Repeat("long", 16)
	names := []string{"a", "a_b", "a-b", "a.b", "b", long, long + "er"}
	for _, i := range r.Perm(len(names))[:2+r.IntN(4)] {
		var tools []string
		for range 1 + r.IntN(5) {
			tools = append(tools, pick("", "", "b_", "b-", "a_b_", "é", long)+pick("x", "y", "get_prompt"))
		}
		s := server(names[i], tools...).named(pick("mcp_{server}_{tool}", "mcp_{server}_{tool}", "{tool}", "{server}_{tool}", "{tool}_{server}"))
		switch r.IntN(8) {
		case 0:
			s.overriding()
		case 1:
			s.including(tools[0])
		case 2:
			s.excluding(tools[0])
		case 3:
			s.with(Prompt)
		}
		sources = append(sources, s)
	}
	return sources, []int{MinMaxName, 30, DefaultMaxName}[r.IntN(3)]
}

func forClashingServers(t *testing.T, check func(r *rand.Rand, sources []Source, maxName int, s *Snapshot)) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		sources, maxName := clashingServers(r)
		check(r, sources, maxName, Build(sources, nil, maxName))
		if t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
	}
}

func TestEveryToolHasOneValidName(t *testing.T) {
	fit := regexp.MustCompile(`^\w+$`)
	forClashingServers(t, func(_ *rand.Rand, _ []Source, maxName int, s *Snapshot) {
		for _, e := range s.All(Tool) {
			if e.Hidden == "" && (s.Lookup(Tool, e.Name, everything()) != e || len(e.Name) > maxName || !fit.MatchString(e.Name)) {
				t.Errorf("%s:%s is offered as %q", e.Server, e.Item.Name, e.Name)
			}
		}
	})
}

func TestNamesIgnoreTheOrderOfAList(t *testing.T) {
	forClashingServers(t, func(_ *rand.Rand, sources []Source, maxName int, s *Snapshot) {
		for _, src := range sources {
			slices.Reverse(src.Listing.Items[Tool])
		}
		expect(t, routes(Build(sources, nil, maxName), Tool), routes(s, Tool))
	})
}

func TestANameLeadsToOneToolWhoeverIsUp(t *testing.T) {
	forClashingServers(t, func(_ *rand.Rand, sources []Source, maxName int, s *Snapshot) {
		known := routes(s, Tool)
		for down := range 1 << len(sources) {
			some := slices.Clone(sources)
			for i := range some {
				if down>>i&1 == 1 {
					some[i] = some[i].unlisted()
				}
			}
			for name, target := range routes(Build(some, nil, maxName), Tool) {
				if other, ok := known[name]; ok && other != target {
					t.Errorf("%s leads to %s, and at other times to %s", name, target, other)
				}
				known[name] = target
			}
		}
	})
}

func TestTheServersThatCouldOwnANameAreEnoughToRouteIt(t *testing.T) {
	forClashingServers(t, func(_ *rand.Rand, sources []Source, maxName int, s *Snapshot) {
		for name, target := range routes(s, Tool) {
			owners := slices.DeleteFunc(slices.Clone(sources), func(src Source) bool { return !CouldOwn(src.Config, name, maxName) })
			if got := routes(Build(owners, nil, maxName), Tool)[name]; got != target {
				t.Errorf("%s leads to %q among its possible owners, and to %s among all", name, got, target)
			}
		}
	})
	if CouldOwn(server("git").Config, "mcp_github_search", 0) {
		t.Error("a server with another prefix would be started")
	}
}
