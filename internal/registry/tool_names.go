package registry

import (
	"slices"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/config"
)

// toolNames finds one server's tools by the names that a user might write for them. A config can have
// thousands of patterns, so each is looked up in an index, which is built when it is first needed. A
// tool is identified by its position in originals.
type toolNames struct {
	src     *source
	maxName int
	// originals has the names of the listed tools, and after them those of the wrappers.
	originals []string
	listed    int // how many of them are listed tools

	byOriginal, byOtherName func() map[string][]int
	globs                   func() *globIndex         // of each name that a glob is tried on
	spellings               func() *config.Dictionary // of the listed tools
	// These two have the names without case and separators; see [simplify].
	simpleGlobs     func() *globIndex
	simpleSpellings func() *config.Dictionary
}

func newToolNames(src *source, maxName int) *toolNames {
	n := &toolNames{src: src, maxName: maxName, listed: len(src.Listing.Items[Tool])}
	for _, item := range src.Listing.Items[Tool] {
		n.originals = append(n.originals, item.Name)
	}
	for _, w := range wrapperTable() {
		if src.Listing.Has(w.kind.Capability()) {
			n.originals = append(n.originals, w.name)
		}
	}
	n.byOriginal = sync.OnceValue(func() map[string][]int { return n.indexBy(func(tool string) []string { return []string{tool} }) })
	n.byOtherName = sync.OnceValue(func() map[string][]int { return n.indexBy(n.otherNames) })
	n.globs = sync.OnceValue(func() *globIndex { return newGlobIndex(n.originals, n.globNames) })
	n.spellings = sync.OnceValue(func() *config.Dictionary { return config.NewDictionary(n.originals[:n.listed]) })
	n.simpleGlobs = sync.OnceValue(func() *globIndex {
		return newGlobIndex(n.originals, func(tool string) []string { return []string{simplify(tool)} })
	})
	n.simpleSpellings = sync.OnceValue(func() *config.Dictionary {
		simple := make([]string, len(n.originals))
		for i, tool := range n.originals {
			simple[i] = simplify(tool)
		}
		return config.NewDictionary(simple)
	})
	return n
}

// indexBy maps each name that namesOf returns to the tools that have it, in order.
func (n *toolNames) indexBy(namesOf func(tool string) []string) map[string][]int {
	index := make(map[string][]int, len(n.originals))
	for i, tool := range n.originals {
		for _, name := range namesOf(tool) {
			if tools := index[name]; len(tools) == 0 || tools[len(tools)-1] != i {
				index[name] = append(tools, i)
			}
		}
	}
	return index
}

// match returns the tools whose original names a pattern matches, and those to which it refers only by
// another name, such as the offered one. A literal pattern that is the original name of a listed tool
// refers only to that tool.
func (n *toolNames) match(pattern config.Pattern) (byOriginal, byOtherName []int) {
	candidates := n.byOriginal()[pattern.Text]
	if isGlob(pattern) {
		candidates = union(candidates, n.globs().candidates(pattern))
	} else if n.hasListed(candidates) {
		return candidates, nil
	} else {
		candidates = union(candidates, n.byOtherName()[pattern.Text])
	}
	var others []int
	for _, i := range candidates {
		if pattern.Match(n.originals[i]) {
			byOriginal = append(byOriginal, i)
		} else {
			others = append(others, i)
		}
	}
	if isGlob(pattern) {
		others = slices.DeleteFunc(others, func(i int) bool { return !n.globMatchesOtherName(pattern, n.originals[i], n.hasListed(byOriginal)) })
	}
	return byOriginal, others
}

// hasListed reports whether some of the tools, which must be in order, are not wrappers.
func (n *toolNames) hasListed(tools []int) bool { return len(tools) > 0 && tools[0] < n.listed }

// globMatchesOtherName reports whether a glob matches a tool by a name other than its original one.
// matchesOriginal says whether the glob matches the original name of any listed tool.
func (n *toolNames) globMatchesOtherName(glob config.Pattern, tool string, matchesOriginal bool) bool {
	// A glob is never tried on a name that ends in a hash, which *db* could match by chance.
	// It is tried on the prefixed name only if it starts with the prefix or matches no original
	// name. Otherwise *git* would match every tool of a server named git.
	hasPrefix := strings.HasPrefix(glob.Text, n.src.prefix)
	matches := glob.Match(sanitize(tool)) || (hasPrefix || !matchesOriginal) && glob.Match(n.src.fullName(tool))
	for _, prefix := range n.otherPrefixes() {
		matches = matches || strings.HasPrefix(glob.Text, prefix) && glob.Match(prefix+tool)
	}
	return matches
}

// globNames returns all the names of a tool that a glob may be tried on.
func (n *toolNames) globNames(tool string) []string {
	names := []string{tool, sanitize(tool), n.src.fullName(tool)}
	for _, prefix := range n.otherPrefixes() {
		names = append(names, prefix+tool)
	}
	return names
}

// otherNames returns the names other than the original one under which a user may have seen a tool.
func (n *toolNames) otherNames(tool string) []string {
	full := n.src.fullName(tool)
	names := []string{sanitize(tool), full, shorten(full, n.maxName), shorten(full, DefaultMaxName), hashedName(full, n.src.Config.Name, tool, n.maxName)}
	if name := n.src.overriddenNames[tool]; name != "" {
		names = append(names, name, n.src.fullName(name))
	}
	for _, prefix := range n.otherPrefixes() {
		names = append(names, prefix+tool)
	}
	return names
}

// otherPrefixes returns what comes before a tool's name in Talaria's commands, and in Claude Code and Hermes.
func (n *toolNames) otherPrefixes() []string {
	return []string{n.src.Config.Name + ":", "mcp__" + n.src.Config.Name + "__"}
}

func isGlob(pattern config.Pattern) bool { return strings.ContainsAny(pattern.Text, "*?[") }

// union returns the numbers that are in either list, in order and without duplicates.
func union(a, b []int) []int {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
