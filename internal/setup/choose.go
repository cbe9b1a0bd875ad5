package setup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/config/yamledit"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A Choice turns some of one server's tools and switches on or off. What it does
// not name stays as the file has it, so a choice made meanwhile is not undone.
type Choice struct {
	Server   string
	Tools    map[string]bool // by the server's own names
	Switches map[string]bool // "resources" and "prompts"
	NewTools NewToolPolicy
}

// NewToolPolicy is what a choice wants for tools that the server adds later.
type NewToolPolicy int

const (
	// NewToolsAsBefore lets in none that the filter would have kept out.
	NewToolsAsBefore NewToolPolicy = iota
	// NewToolsOff keeps all of them out, by naming the chosen tools in include.
	NewToolsOff
	// NewToolsOn drops the exclude globs that fit a chosen tool.
	NewToolsOn
)

// An Outcome is what a change did to one server.
type Outcome struct {
	Server  string   `json:"server"`
	Changed bool     `json:"changed"`         // the file
	On      []string `json:"turned_on"`       // tools, switches or the toolset
	Off     []string `json:"turned_off"`      // likewise
	Notes   []string `json:"notes,omitempty"` // for people: what else they should know
}

func newOutcome(server string) Outcome {
	return Outcome{Server: server, On: []string{}, Off: []string{}}
}

func (o *Outcome) recordChange(name string, on bool) {
	if on {
		o.On = append(o.On, name)
	} else {
		o.Off = append(o.Off, name)
	}
}

func (o *Outcome) note(format string, args ...any) {
	o.Notes = append(o.Notes, fmt.Sprintf(format, args...))
}

// Choose edits a server's tools block. It fails unless, of the tools in the
// server's listing, exactly the chosen ones change.
func (e *Editor) Choose(choice Choice, listing *registry.Listing) (Outcome, error) {
	outcome, before := newOutcome(choice.Server), e.doc.String()
	server, err := e.resolvedServer(choice.Server)
	if err != nil {
		return outcome, err
	}
	if server.Off != nil && server.Off.Kind == config.OffInvalid {
		return outcome, fmt.Errorf("server %q is off, and its entry must be mended first: %s", server.Name, server.Off.Reason)
	}
	f := &filterEdit{Editor: e, outcome: &outcome, server: server, listing: listing, want: AllowedTools(server, listing)}
	for _, item := range listing.Items[registry.Tool] {
		if on, chosen := choice.Tools[item.Name]; chosen && on != f.want[item.Name] {
			f.want[item.Name] = on
			outcome.recordChange(item.Name, on)
		}
	}
	if err := f.write(choice.NewTools); err != nil {
		return outcome, err
	}
	now := map[string]bool{"resources": server.Tools.Resources, "prompts": server.Tools.Prompts}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if on, chosen := choice.Switches[name]; chosen && on != now[name] {
			if err := e.editServer(server.Name, func() error { return e.doc.Set(f.path(name), on) }); err != nil {
				return outcome, err
			}
			outcome.recordChange(name, on)
		}
	}
	if outcome.Changed = e.doc.String() != before; server.Off != nil {
		outcome.note("the whole server is off (%s); its filters apply once it is on", server.Off.Reason)
	}
	return outcome, nil
}

// resolvedServer returns a server as the draft has it.
func (e *Editor) resolvedServer(name string) (*config.Server, error) {
	cfg, err := e.Config()
	if err != nil {
		return nil, err
	}
	if server := cfg.Server(name); server != nil {
		return server, nil
	}
	return nil, fmt.Errorf("server %q is no longer in %s", name, cfg.Path)
}

// A filterEdit brings one server's include or exclude to admit the wanted tools.
type filterEdit struct {
	*Editor
	outcome *Outcome
	server  *config.Server // before the edit
	listing *registry.Listing
	want    map[string]bool // for each tool in the listing
}

func (f *filterEdit) path(key string) []string {
	return []string{serversKey, f.server.Name, "tools", key}
}

// write tries the ways that keep the most of the user's filter first.
func (f *filterEdit) write(future NewToolPolicy) error {
	if future != NewToolsOff && len(f.outcome.On)+len(f.outcome.Off) == 0 {
		return nil
	}
	ways := []func(NewToolPolicy) error{f.editExclude, f.startInclude}
	if f.server.Tools.HasInclude {
		ways = []func(NewToolPolicy) error{f.editInclude}
	} else if future == NewToolsOff {
		ways = ways[1:]
	}
	original := *f.doc
	for _, way := range ways {
		if err := way(future); err != nil {
			return err
		}
		after, err := f.resolvedServer(f.server.Name)
		if err != nil {
			return err
		}
		if (after.Off == nil) == (f.server.Off == nil) && maps.Equal(AllowedTools(after, f.listing), f.want) {
			return nil
		}
		*f.doc, f.outcome.Notes = original, nil
	}
	return fmt.Errorf("no filter for server %q tells these tools from its others, so nothing was written; edit %s by hand", f.server.Name, f.base.Path)
}

func (f *filterEdit) editInclude(future NewToolPolicy) error {
	var drop []string
	covered := map[string]bool{}
	for i, tools := range registry.Matches(f.server, f.listing) {
		entry := f.server.Tools.Include[i].Text
		isName := len(tools) == 1 && (entry == tools[0] || entry == entryFor(tools[0]))
		if len(f.toolsWanted(tools, false)) == 0 && (future != NewToolsOff || isName) {
			for _, tool := range tools {
				covered[tool] = true
			}
			continue
		}
		if drop = append(drop, entry); !isName && len(tools) > 0 {
			f.outcome.note("in tools.include, %q gave way to the names of its tools that stay on; new tools that fit it stay off", entry)
		}
	}
	return f.editList("include", drop, f.uncoveredEntries(true, covered))
}

func (f *filterEdit) editExclude(future NewToolPolicy) error {
	var drop, add []string
	covered := map[string]bool{}
	for i, tools := range registry.Matches(f.server, f.listing) {
		entry, freed := f.server.Tools.Exclude[i].Text, f.toolsWanted(tools, true)
		if len(freed) > 0 {
			drop = append(drop, entry)
			if !isGlob(entry) || entry == freed[0] || entry == entryFor(freed[0]) {
				continue
			}
			if future == NewToolsOn {
				f.outcome.note("%q left tools.exclude, so new tools that fit it will be offered", entry)
				continue
			}
			narrower, ok := splitGlob(entry, freed)
			if !ok {
				return nil // The check after each way leads on to include.
			}
			add = append(add, narrower...)
			f.outcome.note("in tools.exclude, %q became %d narrower entries that spare only %s; its other tools, new ones too, stay off",
				entry, len(narrower), strings.Join(freed, ", "))
		}
		for _, tool := range tools {
			covered[tool] = true
		}
	}
	var kept []string
	for _, p := range f.server.Tools.Exclude {
		if !slices.Contains(drop, p.Text) {
			kept = append(kept, p.Text)
		}
	}
	for _, entry := range f.uncoveredEntries(false, covered) {
		if glob, pieces := mergeGlob(entry, kept); glob != "" {
			entry, drop = glob, append(drop, pieces...)
			f.outcome.note("in tools.exclude, %d entries became %q again", len(pieces), glob)
		}
		add = append(add, entry)
	}
	return f.editExcludeList(drop, add)
}

// startInclude names the wanted tools. Of exclude, which then is not read, what still holds stays.
func (f *filterEdit) startInclude(future NewToolPolicy) error {
	var drop []string
	for i, tools := range registry.Matches(f.server, f.listing) {
		entry := f.server.Tools.Exclude[i].Text
		if len(f.toolsWanted(tools, true)) == 0 {
			continue
		}
		if drop = append(drop, entry); future != NewToolsOff && isGlob(entry) {
			f.outcome.note("%q in tools.exclude can't be narrowed to spare single tools, and was removed", entry)
		}
	}
	f.outcome.note("tools.include now names the tools that are on; any that the server adds stay off until you enable them")
	if err := f.editServer(f.server.Name, func() error { return f.doc.Set(f.path("include"), f.uncoveredEntries(true, nil)) }); err != nil {
		return err
	}
	return f.editExcludeList(drop, nil)
}

// toolsWanted returns those of the tools that are to be on, or off.
func (f *filterEdit) toolsWanted(tools []string, on bool) []string {
	return slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return f.want[tool] != on })
}

// uncoveredEntries names, in the server's order, the tools that are to be on (or off) and are not yet covered.
func (f *filterEdit) uncoveredEntries(on bool, covered map[string]bool) (uncoveredEntries []string) {
	for _, item := range f.listing.Items[registry.Tool] {
		if f.want[item.Name] == on && !covered[item.Name] {
			uncoveredEntries = append(uncoveredEntries, entryFor(item.Name))
		}
	}
	return uncoveredEntries
}

// editList adds first, so that the list keeps its style even if all that it held goes.
func (f *filterEdit) editList(key string, drop, add []string) error {
	cfg, err := f.Config()
	if err != nil {
		return err
	}
	dropped := map[string]bool{}
	for _, entry := range drop {
		dropped[entry] = true
	}
	for _, entry := range add {
		if dropped[entry] {
			delete(dropped, entry)
			add = slices.DeleteFunc(slices.Clone(add), func(other string) bool { return other == entry })
		}
	}
	if err := f.editServer(f.server.Name, func() error { return f.doc.Append(f.path(key), add...) }); err != nil {
		return err
	}
	return f.editServer(f.server.Name, func() error {
		return f.doc.Remove(f.path(key), func(item yamledit.Value) bool { return dropped[strings.TrimSpace(cfg.Expand(yamledit.Text(item)))] })
	})
}

// editExcludeList also clears away what it leaves empty.
func (f *filterEdit) editExcludeList(drop, add []string) error {
	if err := f.editList("exclude", drop, add); err != nil {
		return err
	}
	path := f.path("exclude")
	if list, _ := f.doc.Get(path...); len(drop) == 0 || len(yamledit.Items(list)) > 0 {
		return nil
	}
	if tools, _ := f.doc.Get(path[:3]...); len(tools.(yamledit.Map)) == 1 {
		path = path[:3]
	}
	_ = f.doc.Delete(path) // Where an anchor needs it, the empty list stays and does no harm.
	return nil
}
