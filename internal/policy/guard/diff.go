package guard

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	linediff "github.com/rogpeppe/go-internal/diff"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxPathBytes keeps long keys from being repeated on every line below them.
const maxPathBytes = 200

// diff returns the lines that differ between two definitions, each marked - or +
// and labelled with its place. before may be nil.
func diff(before, after json.RawMessage) []string {
	var old, fresh []byte
	if before != nil {
		old = flatten(nil, "", before)
	}
	fresh = flatten(nil, "", after)
	_, hunks, _ := strings.Cut(string(linediff.Diff("before", old, "after", fresh)), "\n@@")
	var lines []string
	for line := range strings.SplitSeq(hunks, "\n") {
		if strings.HasPrefix(line, "-") || strings.HasPrefix(line, "+") {
			lines = append(lines, line[:1]+" "+line[1:])
		}
	}
	return lines
}

// flatten appends a line for each value, and for each line of a string.
func flatten(out []byte, place string, value json.RawMessage) []byte {
	if len(place) > maxPathBytes {
		place = "…" + strings.ToValidUTF8(place[len(place)-maxPathBytes:], "")
	}
	if members, ok := wire.Split(value); ok && len(members) > 0 {
		slices.SortStableFunc(members, func(a, b wire.Member) int { return strings.Compare(a.Name, b.Name) })
		for _, m := range members {
			out = flatten(out, strings.TrimPrefix(place+"."+strings.ReplaceAll(m.Name, "\n", `\n`), "."), m.Value)
		}
		return out
	}
	if elements, ok := wire.Elements(value); ok && len(elements) > 0 {
		for i, element := range elements {
			out = flatten(out, fmt.Sprintf("%s[%d]", place, i), element)
		}
		return out
	}
	text, ok := wire.Text(value)
	if !ok {
		text = string(value)
	}
	for line := range strings.SplitSeq(text, "\n") {
		out = fmt.Appendf(out, "%s: %s\n", place, line)
	}
	return out
}
