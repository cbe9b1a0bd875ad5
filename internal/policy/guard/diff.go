package guard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	linediff "github.com/rogpeppe/go-internal/diff"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxPathBytes limits the path on each line of a diff. Without it, a long key would be repeated in
// full for every value below it.
const maxPathBytes = 200

// DiffNote explains why a definition that has changed has an empty diff. Otherwise it returns "".
func (r *Report) DiffNote() string {
	if r.Change != Changed || len(r.Diff) > 0 {
		return ""
	}
	return "The change can't be shown: it is in a masked secret, or only in how the JSON is written."
}

// diff returns the lines that differ between two definitions. Each begins with "- " or "+ " and the
// path of its value, as in "+ description: Adds numbers". The new lines of a value follow its old
// ones. before is nil for a definition that was added.
func diff(before, after json.RawMessage) []string {
	return compare(nil, node{value: before}, node{value: after})
}

// A node is a value in a definition, with its path. Its value is nil if there is none at that path.
type node struct {
	name  string // if it is a member of an object
	path  string
	value json.RawMessage
}

// members returns the members of an object, sorted so that their order is not a difference.
func (n node) members() []node {
	var members []node
	for m := range wire.EachMember(n.value) {
		step := strings.ReplaceAll(m.Name, "\n", `\n`)
		if m.Name == "" || strings.ContainsAny(m.Name, ".[") {
			step = "[" + strconv.Quote(m.Name) + "]"
		} else if n.path != "" {
			step = "." + step
		}
		members = append(members, node{m.Name, n.pathTo(step), m.Value})
	}
	slices.SortStableFunc(members, func(a, b node) int { return strings.Compare(a.name, b.name) })
	return members
}

// elements returns the elements of an array.
func (n node) elements() []node {
	var elements []node
	for value := range wire.EachElement(n.value) {
		elements = append(elements, node{path: n.pathTo(fmt.Sprintf("[%d]", len(elements))), value: value})
	}
	return elements
}

func (n node) pathTo(step string) string {
	path := n.path + step
	if len(path) > maxPathBytes {
		return "…" + strings.ToValidUTF8(path[len(path)-maxPathBytes:], "")
	}
	return path
}

// texts returns the lines of a string, or else the value's JSON. It quotes a string that could be
// taken for another value, such as "1", and a line whose end can't be seen.
func (n node) texts() []string {
	text, isString := wire.Text(n.value)
	switch {
	case !isString:
		return []string{string(wire.Compact(n.value))}
	case text == "", !strings.Contains(text, "\n") && json.Valid([]byte(text)):
		return []string{strconv.Quote(text)}
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if strings.TrimRight(line, " \t\r") != line {
			lines[i] = strconv.Quote(line)
		}
	}
	return lines
}

// compare appends the lines that differ between two values.
func compare(out []string, before, after node) []string {
	if bytes.Equal(before.value, after.value) {
		return out
	}
	if wire.IsObject(before.value) && wire.IsObject(after.value) {
		return compareMembers(out, before.members(), after.members())
	}
	if wire.IsArray(before.value) && wire.IsArray(after.value) {
		return compareElements(out, before.elements(), after.elements())
	}
	_, wasString := wire.Text(before.value)
	_, isString := wire.Text(after.value)
	if !wasString || !isString {
		return appendValues(appendValues(out, "-", before), "+", after)
	}
	old, current := before.texts(), after.texts()
	for _, c := range changesBetween(old, current) {
		out = appendLines(out, "-", before.path, old[c.oldStart:c.oldEnd])
		out = appendLines(out, "+", after.path, current[c.newStart:c.newEnd])
	}
	return out
}

// compareMembers compares the sorted members of two objects, name by name.
func compareMembers(out []string, before, after []node) []string {
	for len(before) > 0 && len(after) > 0 {
		switch strings.Compare(before[0].name, after[0].name) {
		case -1:
			out, before = appendValues(out, "-", before[0]), before[1:]
		case +1:
			out, after = appendValues(out, "+", after[0]), after[1:]
		default:
			out, before, after = compare(out, before[0], after[0]), before[1:], after[1:]
		}
	}
	return appendValues(appendValues(out, "-", before...), "+", after...)
}

// compareElements compares the elements of two arrays. An element that only has a new index,
// because others were added or removed, is not a difference.
func compareElements(out []string, before, after []node) []string {
	digests := func(elements []node) (all []string) {
		for _, element := range elements {
			all = append(all, wire.Digest(element.value))
		}
		return all
	}
	for _, c := range changesBetween(digests(before), digests(after)) {
		removed, added := before[c.oldStart:c.oldEnd], after[c.newStart:c.newEnd]
		if len(removed) != len(added) {
			out = appendValues(appendValues(out, "-", removed...), "+", added...)
			continue
		}
		for i := range removed {
			out = compare(out, removed[i], added[i])
		}
	}
	return out
}

// appendValues appends a line with a sign for each scalar in the nodes, and for each line of a string.
func appendValues(out []string, sign string, nodes ...node) []string {
	for _, n := range nodes {
		if children := append(n.members(), n.elements()...); len(children) > 0 {
			out = appendValues(out, sign, children...)
		} else if n.value != nil {
			out = appendLines(out, sign, n.path, n.texts())
		}
	}
	return out
}

func appendLines(out []string, sign, path string, texts []string) []string {
	for _, text := range texts {
		out = append(out, sign+" "+path+": "+text)
	}
	return out
}

// A replacement is a range of old lines, and the range of new lines that takes its place. Either may
// be empty.
type replacement struct{ oldStart, oldEnd, newStart, newEnd int }

// changesBetween returns the replacements that turn one list of lines into another.
func changesBetween(old, current []string) []replacement {
	// Both get the same first line. Neither is then empty, and the line numbers of the unified diff
	// are two more than the indexes.
	join := func(lines []string) []byte {
		return []byte(strings.Join(slices.Concat([]string{"start"}, lines, []string{""}), "\n"))
	}
	_, hunks, _ := strings.Cut(string(linediff.Diff("old", join(old), "new", join(current))), "+++ new\n")
	var changes []replacement
	var i, j int // the next indexes in old and current
	for line := range strings.Lines(hunks) {
		switch line[0] {
		case '@':
			var length int
			_, _ = fmt.Sscanf(line, "@@ -%d,%d +%d", &i, &length, &j) // Diff always writes this form.
			i, j = i-2, j-2
		case ' ':
			i, j = i+1, j+1
		default:
			if n := len(changes); n == 0 || changes[n-1].oldEnd != i || changes[n-1].newEnd != j {
				changes = append(changes, replacement{oldStart: i, newStart: j})
			}
			if line[0] == '-' {
				i++
			} else {
				j++
			}
			last := &changes[len(changes)-1]
			last.oldEnd, last.newEnd = i, j
		}
	}
	return changes
}
