package yamledit

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// An edit is made both to a generator's values and to a Doc.
type edit struct {
	name    string
	path    []string
	do      func(*Doc) error
	touches func(owner []string) bool // whether a line may change
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func toValue(v any) Value {
	m, ok := v.(map[string]any)
	if !ok {
		return v
	}
	ordered := Map{}
	for _, key := range slices.Sorted(maps.Keys(m)) {
		ordered = append(ordered, Entry{key, toValue(m[key])})
	}
	return ordered
}

// edit changes root at a random place, and returns the same change for a Doc.
func (g *generator) edit(root map[string]any) edit {
	parent, path := root, []string(nil)
	for {
		key := pick(g, append(slices.Sorted(maps.Keys(parent)), g.word())...)
		path = append(path, key)
		child, ok := parent[key].(map[string]any)
		if !ok || g.IntN(4) == 0 {
			return g.editAt(parent, path)
		}
		parent = child
	}
}

func (g *generator) editAt(parent map[string]any, path []string) edit {
	key := path[len(path)-1]
	old, exists := parent[key]
	inside := func(owner []string) bool { return hasPrefix(owner, path) }
	list, isList := old.([]any)
	if text, ok := old.(string); ok {
		list = []any{text}
	}
	switch choice := g.IntN(6); {
	case choice < 2 && len(list) > 0:
		gone := []any{pick(g, list...), pick(g, list...)}
		kept := slices.DeleteFunc(slices.Clone(list), func(item any) bool { return slices.Contains(gone, item) })
		parent[key] = kept
		return edit{fmt.Sprintf("remove %q", gone), path,
			func(d *Doc) error {
				return d.Remove(path, func(item Value) bool { return slices.Contains(gone, item) })
			},
			func(owner []string) bool {
				return inside(owner) && (len(kept) == 0 || slices.Contains(gone, any(owner[len(owner)-1])))
			}}
	case choice < 4 && (list != nil || old == nil && choice == 0):
		a, b := g.text(), g.text()
		parent[key] = append(list, a, b)
		return edit{fmt.Sprintf("append %q %q", a, b), path,
			func(d *Doc) error { return d.Append(path, a, b) },
			func(owner []string) bool { return inside(owner) && !isList }}
	case choice%2 == 0 && exists:
		delete(parent, key)
		emptied := len(parent) == 0 && len(path) > 1
		return edit{"delete", path,
			func(d *Doc) error { return d.Delete(path) },
			func(owner []string) bool { return inside(owner) || emptied && slices.Equal(owner, path[:len(path)-1]) }}
	}
	v, at := g.value(2), path
	parent[key] = v
	if old == nil && g.IntN(2) == 0 {
		parent[key], at = map[string]any{"below": v}, append(slices.Clip(path), "below")
	}
	value := toValue(v)
	return edit{fmt.Sprintf("set %q to %#v", at, v), path, func(d *Doc) error { return d.Set(at, value) }, inside}
}

func wantDocument(t *testing.T, text string, want map[string]any, story string) {
	t.Helper()
	got := map[string]any{}
	if err := yaml.Unmarshal([]byte(text), &got); err != nil || len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
		t.Fatalf("%s\ngave\n%s\nwhich reads as %#v (%v), want %#v", story, text, got, err, want)
	}
}

func TestAnyEditGivesTheIntendedDocumentAndKeepsOtherLines(t *testing.T) {
	for seed := range uint64(1000) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 1))}
		root := g.mapping(0, g.IntN(5))
		before := g.file(root)
		wantDocument(t, before, root, "the generator")
		d, err := Parse(before)
		if err != nil {
			t.Fatalf("seed %d: %v in\n%s", seed, err, before)
		}
		// Later edits apply to text that the editor wrote. Only for the first edit is the owner of
		// each line known.
		for round := range 3 {
			e, before := g.edit(root), d.String()
			story := fmt.Sprintf("seed %d: %s at %q in\n%s", seed, e.name, e.path, before)
			if err := e.do(d); err != nil {
				t.Fatalf("%s\nfailed: %v", story, err)
			}
			wantDocument(t, d.String(), root, story)
			if strings.Contains(before, "\r\n") && strings.Count(d.String(), "\n") != strings.Count(d.String(), "\r\n") {
				t.Fatalf("%s\nmixed line ends: %q", story, d)
			}
			if lost, ok := g.firstLostLine(e, d.String()); ok && round == 0 {
				t.Fatalf("%s\nlost the line %q:\n%s", story, lost, d)
			}
		}
	}
}

// firstLostLine returns the first line that the edit should have left alone but that is missing or
// out of order.
func (g *generator) firstLostLine(e edit, after string) (string, bool) {
	rest := strings.Split(strings.ReplaceAll(after, "\r\n", "\n"), "\n")
	inScalar := false
	for _, l := range g.lines {
		sameFlow := func(flow []string) bool { return hasPrefix(e.path, flow) && hasPrefix(l.owner, flow) }
		if e.touches(l.owner) || slices.ContainsFunc(g.flows, sameFlow) {
			continue
		}
		// An empty line below a deleted entry goes with it, rather than join a block scalar above.
		if inScalar && l.text == "" && e.name == "delete" {
			continue
		}
		inScalar = slices.Contains(l.owner, "|")
		i := slices.Index(rest, l.text)
		if i < 0 {
			return l.text, true
		}
		rest = rest[i+1:]
	}
	return "", false
}
