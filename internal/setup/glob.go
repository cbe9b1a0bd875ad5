package setup

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// maxPieces is how many entries may replace one glob. Beyond that, an include list is easier to
// read.
const maxPieces = 64

var (
	// prefixGlob matches a glob such as delete_*, and the globs that splitGlob makes from it. Its
	// groups are the prefix, the pattern for the next character, and the characters that this
	// pattern excludes.
	prefixGlob = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([\w./-]*)(\?|\[!([\w./]*-?)\])?\*$`) })
	plainName  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w./-]+$`) })
	// unwritablePart matches the parts of a name that config.Load would trim, or would read as the
	// start of a second name.
	unwritablePart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\s\p{Z}-]|[\s\p{Z}]$|[,\n]|\s-`) })
)

func isGlob(entry string) bool { return strings.ContainsAny(entry, "*?[") }

// entryFor returns the filter entry for one tool, which is nearly always its name. Glob characters
// are escaped, and characters that can't be written become ?.
func entryFor(tool string) string {
	if plainName().MatchString(tool) && tool[0] != '-' {
		return tool
	}
	entry := strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]", "${", "[$]{").Replace(tool)
	return unwritablePart().ReplaceAllStringFunc(entry, func(found string) string { return strings.Repeat("?", len([]rune(found))) })
}

// splitGlob returns entries that together match exactly what glob matches, except the spared names.
// fnmatch has no "except", so for each prefix of a spared name it needs one entry for the prefix
// itself, and one for the names that continue differently. For example, get_* without get_me is
// get_, get_[!m]*, get_m, get_m[!e]* and get_me?*. ok is false if glob is not a simple prefix glob,
// a name is unusual, or the result is too long.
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
	set = slices.Compact(set)
	if set[0] == '-' {
		set = append(set[1:], '-') // A - makes a range unless it comes last.
	}
	return "[!" + string(set) + "]"
}

// mergeGlob reverses splitGlob. If some of the entries are the result of splitting a glob to spare
// name, it returns that glob and those entries.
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
