package registry

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A filter applies one server's include, exclude or approve, and remembers what each
// entry matched.
type filter struct {
	*builder
	src             *source
	key             string
	patterns        []config.Pattern
	used            []bool
	matchesOriginal []bool // the entry fits one of the server's own names

	// A checklist can write thousands of names, which are looked up, not tried in turn.
	exact   map[string][]int // the entries that are a tool's own name
	inexact []int            // the others
}

func newFilter(b *builder, src *source) *filter {
	if src.Config.Tools.HasInclude {
		return newPatternFilter(b, src, "include", src.Config.Tools.Include)
	}
	return newPatternFilter(b, src, "exclude", src.Config.Tools.Exclude)
}

func (f *filter) path() string {
	if f.key == "approve" {
		return f.key
	}
	return "tools." + f.key
}

func newPatternFilter(b *builder, src *source, key string, patterns []config.Pattern) *filter {
	f := &filter{builder: b, src: src, key: key, patterns: patterns}
	f.used, f.matchesOriginal = make([]bool, len(f.patterns)), make([]bool, len(f.patterns))
	if len(f.patterns) == 0 {
		return f
	}
	f.exact = map[string][]int{}
	for _, item := range src.Listing.Items[Tool] {
		f.exact[item.Name] = nil
	}
	for i, pattern := range f.patterns {
		if entries, listed := f.exact[pattern.Text]; listed && !isGlob(pattern) {
			f.exact[pattern.Text], f.matchesOriginal[i] = append(entries, i), true
			continue
		}
		f.inexact = append(f.inexact, i)
		f.matchesOriginal[i] = slices.ContainsFunc(src.Listing.Items[Tool], func(it *Item) bool { return pattern.Match(it.Name) })
	}
	return f
}

// Matches returns, for each entry of the filter that is in force for a server,
// the listed tools that it admits (include) or hides (exclude).
func Matches(server *config.Server, listing *Listing) [][]string {
	f := newFilter(&builder{Snapshot: new(Snapshot), maxName: DefaultMaxName}, newSource(Source{Config: server, Listing: listing}))
	tools := make([][]string, len(f.patterns))
	for _, item := range listing.Items[Tool] {
		for _, i := range f.matching(item.Name) {
			tools[i] = append(tools[i], item.Name)
		}
	}
	return tools
}

// matching returns the entries that apply to a tool.
func (f *filter) matching(tool string) []int {
	entries := slices.Clone(f.exact[tool])
	for _, i := range f.inexact {
		if f.patterns[i].Match(tool) || f.key != "include" && f.matchesOfferedName(i, tool) {
			entries = append(entries, i)
		}
	}
	return entries
}

// hiddenReason returns why a tool is filtered out, or "".
func (f *filter) hiddenReason(tool string) string {
	matched := -1
	for _, i := range f.matching(tool) {
		f.used[i], matched = true, max(matched, i)
	}
	switch {
	case f.key == "exclude" && matched >= 0:
		return fmt.Sprintf("excluded by %q in tools.exclude", f.patterns[matched].Text)
	case f.key == "include" && len(f.patterns) == 0:
		return "tools.include is empty"
	case f.key == "include" && matched < 0:
		return "not in tools.include"
	}
	return ""
}

// matchesOfferedName reports whether entry i means tool but spells it as we expose it. The
// user wants that tool off, so it is. An entry that fits an original name is
// taken at its word.
func (f *filter) matchesOfferedName(i int, tool string) bool {
	pattern := f.patterns[i]
	var meant bool
	if isGlob(pattern) {
		// A glob is not tried on hashes, which *db* would fit by chance, nor lightly
		// on the prefix, which *git* fits for every tool of a server named git.
		spellsPrefix := strings.HasPrefix(pattern.Text, f.src.prefix)
		meant = pattern.Match(sanitize(tool)) || (spellsPrefix || !f.matchesOriginal[i]) && pattern.Match(f.src.fullName(tool))
	} else {
		meant = !f.matchesOriginal[i] && slices.Contains(f.otherNames(tool), pattern.Text)
	}
	if meant {
		effect := map[string]string{"exclude": "hides", "approve": "covers"}[f.key]
		f.noticef(slog.LevelWarn, f.src, pattern.Line, "%s entry %q %s %q, but filters take the server's own names: write %q", f.path(), pattern.Text, effect, tool, tool)
	}
	return meant
}

func isGlob(pattern config.Pattern) bool { return strings.ContainsAny(pattern.Text, "*?[") }

// otherNames returns the other names by which a user may know a tool.
func (f *filter) otherNames(tool string) []string {
	full := f.src.fullName(tool)
	return []string{sanitize(tool), full, shorten(full, f.maxName), shorten(full, DefaultMaxName), hashedName(full, f.src.Config.Name, tool, f.maxName)}
}

func (f *filter) reportUnused() {
	items := f.src.Listing.Items[Tool]
	if f.key == "include" && len(f.patterns) == 0 && len(items) > 0 {
		f.noticef(slog.LevelInfo, f.src, 0, "include: [] hides all %d of its tools; delete that line to restore them", len(items))
	}
	for i, pattern := range f.patterns {
		if !f.used[i] && !f.isGlobFragment(pattern) {
			f.noticef(slog.LevelWarn, f.src, pattern.Line, "%s entry %q matches no tool%s", f.path(), pattern.Text, f.suggestion(pattern))
		}
	}
}

// isGlobFragment reports whether an entry is one of those that stand for a glob less some
// tools, as in get_, get_[!m]*, get_m, get_m[!e]*, get_me?*. Most wait for future tools.
func (f *filter) isGlobFragment(pattern config.Pattern) bool {
	turnsAway := func(text string) bool { return strings.Contains(text, "[!") && strings.HasSuffix(text, "]*") }
	return f.key == "exclude" && (turnsAway(pattern.Text) || strings.HasSuffix(pattern.Text, "?*") ||
		slices.ContainsFunc(f.patterns, func(other config.Pattern) bool { return strings.HasPrefix(other.Text, pattern.Text+"[!") }))
}

func (f *filter) suggestion(pattern config.Pattern) string {
	var names []string
	for _, item := range f.src.Listing.Items[Tool] {
		if slices.Contains(f.otherNames(item.Name), pattern.Text) {
			return fmt.Sprintf("; filters take the server's own names: did you mean %q?", item.Name)
		}
		names = append(names, item.Name)
	}
	for _, w := range wrapperTable() {
		if slices.Contains(f.otherNames(w.name), pattern.Text) {
			return fmt.Sprintf("; that wrapper is switched by tools.%s", w.kind.Capability())
		}
	}
	if meant := config.Suggest(pattern.Text, names); meant != "" {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	return ""
}
