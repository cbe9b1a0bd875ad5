package setup

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// maxPieces is how many entries may replace one glob before include reads better.
const maxPieces = 64

var (
	// prefixGlob fits delete_*, and the globs that carve makes of it.
	prefixGlob = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([\w./-]*)(\?|\[!([\w./]*-?)\])?\*$`) })
	plainName  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w./-]+$`) })
	// unwritablePart fits what the config's reader would trim, or take for a second name.
	unwritablePart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\s\p{Z}-]|[\s\p{Z}]$|[,\n]|\s-`) })
)

func isGlob(entry string) bool { return strings.ContainsAny(entry, "*?[") }

// entryFor returns the filter entry for one tool, which is nearly always its name.
func entryFor(tool string) string {
	if plainName().MatchString(tool) && tool[0] != '-' {
		return tool
	}
	entry := strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]", "${", "[$]{").Replace(tool)
	return unwritablePart().ReplaceAllStringFunc(entry, func(found string) string { return strings.Repeat("?", len([]rune(found))) })
}

// splitGlob returns entries that fit exactly what a glob fits, less the spared names.
// fnmatch has no "except", so it takes one entry for each place at which a name
// can stop short of the spared ones, and one for each at which it can turn away:
// get_* less get_me is get_, get_[!m]*, get_m, get_m[!e]* and get_me?*.
func splitGlob(glob string, spared []string) (pieces []string, ok bool) {
	m := prefixGlob().FindStringSubmatch(glob)
	if m == nil || slices.ContainsFunc(spared, func(name string) bool { return !plainName().MatchString(name) || !strings.HasPrefix(name, m[1]) }) {
		return nil, false
	}
	root := m[1]
	next := map[string]string{root: m[3]} // the characters that follow each prefix
	for _, name := range spared {
		next[name] += ""
		for i := len(root); i < len(name); i++ {
			next[name[:i]] += name[i : i+1]
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(next)) {
		if prefix != "" && !slices.Contains(spared, prefix) && (prefix != root || m[2] == "") {
			pieces = append(pieces, prefix)
		}
		pieces = append(pieces, prefix+anyBut(next[prefix])+"*")
	}
	return pieces, len(pieces) <= maxPieces
}

// anyBut returns a glob for one character that is none of these.
func anyBut(characters string) string {
	if characters == "" {
		return "?"
	}
	set := []byte(characters)
	slices.Sort(set)
	if set = slices.Compact(set); set[0] == '-' {
		set = append(set[1:], '-') // Anywhere but last it makes a range.
	}
	return "[!" + string(set) + "]"
}

// mergeGlob undoes carve: it finds the glob that some of the entries would make
// together with this name.
func mergeGlob(name string, entries []string) (glob string, pieces []string) {
	if !slices.Contains(entries, name+"?*") {
		return "", nil
	}
	for i := range len(name) + 1 {
		pieces, ok := splitGlob(name[:i]+"*", []string{name})
		if ok && !slices.ContainsFunc(pieces, func(piece string) bool { return !slices.Contains(entries, piece) }) {
			return name[:i] + "*", pieces
		}
	}
	return "", nil
}
