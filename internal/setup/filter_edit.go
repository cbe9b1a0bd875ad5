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

// A filterEdit changes one server's include or exclude list so that it allows exactly the wanted
// tools.
type filterEdit struct {
	*Editor
	outcome *Outcome
	server  *config.Server // before the edit
	listing *registry.Listing
	want    map[string]bool // whether each tool in the listing should be on
}

// path returns the path of a key in the server's tools block.
func (f *filterEdit) path(key string) []string {
	return f.serversPath(f.server.Name, "tools", key)
}

// write edits the filter. It tries the strategy that keeps most of the user's filter first, checks
// the result, and if that is wrong rolls back and tries the next.
func (f *filterEdit) write(policy NewToolPolicy) error {
	if policy != NewToolsOff && len(f.outcome.On)+len(f.outcome.Off) == 0 {
		return nil
	}
	if err := f.checkManagedFilter(); err != nil {
		return err
	}
	strategies := []func(NewToolPolicy) error{f.editExclude, f.startInclude}
	if f.server.Tools.HasInclude {
		strategies = []func(NewToolPolicy) error{f.editInclude}
	} else if policy == NewToolsOff {
		strategies = strategies[1:]
	}
	original := *f.doc
	for _, strategy := range strategies {
		if err := strategy(policy); err != nil {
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

// editInclude edits an existing include list. It removes each entry that matches an unwanted tool,
// and adds the wanted tools that no remaining entry matches. With NewToolsOff it also removes
// globs.
func (f *filterEdit) editInclude(policy NewToolPolicy) error {
	var drop []string
	covered := map[string]bool{}
	for i, tools := range registry.Matches(f.server, f.listing) {
		entry := f.server.Tools.Include[i].Text
		isName := len(tools) == 1 && (entry == tools[0] || entry == entryFor(tools[0]))
		if len(f.toolsWanted(tools, false)) == 0 && (policy != NewToolsOff || isName) {
			for _, tool := range tools {
				covered[tool] = true
			}
			continue
		}
		drop = append(drop, entry)
		if !isName && len(tools) > 0 {
			f.outcome.note("in tools.include, %q was replaced by the names of its tools that stay on; new tools that match it stay off", entry)
		}
	}
	return f.editList("include", drop, f.uncoveredEntries(true, covered))
}

// editExclude edits the exclude list. A glob that matches a wanted tool is replaced with narrower
// globs, or with NewToolsOn is removed. Then the unwanted tools that no entry matches are added.
func (f *filterEdit) editExclude(policy NewToolPolicy) error {
	var drop, add []string
	covered := map[string]bool{}
	for i, tools := range registry.Matches(f.server, f.listing) {
		entry := f.server.Tools.Exclude[i].Text
		enabled := f.toolsWanted(tools, true)
		if len(enabled) > 0 {
			drop = append(drop, entry)
			if !isGlob(entry) || entry == enabled[0] || entry == entryFor(enabled[0]) {
				continue
			}
			if policy == NewToolsOn {
				f.outcome.note("%q left tools.exclude, so new tools that fit it will be offered", entry)
				continue
			}
			narrower, ok := splitGlob(entry, enabled)
			if !ok {
				return nil // The check in write then fails, and write tries startInclude.
			}
			add = append(add, narrower...)
			f.outcome.note("in tools.exclude, %q became %d narrower entries that spare only %s; its other tools, new ones too, stay off",
				entry, len(narrower), strings.Join(enabled, ", "))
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
			entry = glob
			drop = append(drop, pieces...)
			f.outcome.note("in tools.exclude, %d entries became %q again", len(pieces), glob)
		}
		add = append(add, entry)
	}
	return f.editExcludeList(drop, add)
}

// startInclude adds an include list that names the wanted tools. The exclude list then has no
// effect, but its entries that match no wanted tool are kept.
func (f *filterEdit) startInclude(policy NewToolPolicy) error {
	var drop []string
	for i, tools := range registry.Matches(f.server, f.listing) {
		entry := f.server.Tools.Exclude[i].Text
		if len(f.toolsWanted(tools, true)) == 0 {
			continue
		}
		drop = append(drop, entry)
		if policy != NewToolsOff && isGlob(entry) {
			f.outcome.note("%q in tools.exclude can't be narrowed to spare single tools, and was removed", entry)
		}
	}
	f.outcome.note("tools.include now names the tools that are on; any that the server adds stay off until you enable them")
	if err := f.setFilter(f.server.Name, "include", f.uncoveredEntries(true, nil)); err != nil {
		return err
	}
	return f.editExcludeList(drop, nil)
}

// toolsWanted returns those of the tools whose wanted state equals on.
func (f *filterEdit) toolsWanted(tools []string, on bool) []string {
	return slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return f.want[tool] != on })
}

// uncoveredEntries returns a filter entry for each tool whose wanted state equals on and that is
// not in covered, in the server's order.
func (f *filterEdit) uncoveredEntries(on bool, covered map[string]bool) (uncoveredEntries []string) {
	for _, item := range f.listing.Items[registry.Tool] {
		if f.want[item.Name] == on && !covered[item.Name] {
			uncoveredEntries = append(uncoveredEntries, entryFor(item.Name))
		}
	}
	return uncoveredEntries
}

// editList removes and adds entries in the list under key. An entry that is in both drop and add
// stays where it is. It adds first, so that the list keeps its style even if all its old entries
// are removed.
func (f *filterEdit) editList(key string, drop, add []string) error {
	cfg, err := f.Config()
	if err != nil {
		return err
	}
	if len(drop)+len(add) > 0 {
		if err := f.decodeList(f.server.Name, cfg, f.path(key)); err != nil {
			return err
		}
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

// editExcludeList is editList for the exclude list. If the list becomes empty it is removed, and so
// are a tools block and a project's entry that have nothing else.
func (f *filterEdit) editExcludeList(drop, add []string) error {
	if err := f.editList("exclude", drop, add); err != nil {
		return err
	}
	path := f.path("exclude")
	if list, _ := f.doc.Get(path...); len(drop) == 0 || len(yamledit.Items(list)) > 0 {
		return nil
	}
	_ = f.doc.Delete(f.outermostHolder(path)) // If an anchor prevents this, the empty list stays, which does no harm.
	return nil
}
