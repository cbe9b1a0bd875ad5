package guard

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	linediff "github.com/rogpeppe/go-internal/diff"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxPathBytes limits the path on each line of a diff. Without it, a long key would be repeated in
// full for every value below it.
const maxPathBytes = 200

// diff returns the lines that differ between two definitions. Each begins with "- " or "+ " and the
// path of its value, as in "+ description: Adds numbers". before is nil for a definition that was
// added.
func diff(before, after json.RawMessage) []string {
	var old, current []byte
	if before != nil {
		old = flatten(nil, "", before)
	}
	current = flatten(nil, "", after)
	// Keep only the changed lines of the unified diff, without its header and context.
	_, hunks, _ := strings.Cut(string(linediff.Diff("before", old, "after", current)), "\n@@")
	var lines []string
	for line := range strings.SplitSeq(hunks, "\n") {
		if strings.HasPrefix(line, "-") || strings.HasPrefix(line, "+") {
			lines = append(lines, line[:1]+" "+line[1:])
		}
	}
	return lines
}

// flatten appends a "path: text" line for each scalar in value, and for each line of a string. It
// sorts object members, so that their order is not a difference.
func flatten(out []byte, path string, value json.RawMessage) []byte {
	if len(path) > maxPathBytes {
		path = "…" + strings.ToValidUTF8(path[len(path)-maxPathBytes:], "")
	}
	if members, ok := wire.Split(value); ok && len(members) > 0 {
		slices.SortStableFunc(members, func(a, b wire.Member) int { return strings.Compare(a.Name, b.Name) })
		for _, m := range members {
			out = flatten(out, strings.TrimPrefix(path+"."+strings.ReplaceAll(m.Name, "\n", `\n`), "."), m.Value)
		}
		return out
	}
	if elements, ok := wire.Elements(value); ok && len(elements) > 0 {
		for i, element := range elements {
			out = flatten(out, fmt.Sprintf("%s[%d]", path, i), element)
		}
		return out
	}
	text, ok := wire.Text(value)
	if !ok {
		text = string(value)
	}
	for line := range strings.SplitSeq(text, "\n") {
		out = fmt.Appendf(out, "%s: %s\n", path, line)
	}
	return out
}
