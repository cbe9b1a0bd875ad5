package yamledit

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A SharedError is returned for an edit that would also change other parts of the document through
// an anchor.
type SharedError struct {
	Anchor string
	Line   int        // the line of the anchor
	Others [][]string // the paths that would change too

	// AliasPath is the prefix of the edited path whose value is an alias or comes from a merge key.
	// [Doc.Unshare] can replace that value with a copy. It is nil if the anchor is on the edited
	// value itself.
	AliasPath []string
}

func (e *SharedError) Error() string {
	var others []string
	for _, path := range e.Others {
		others = append(others, dotted(path))
	}
	return fmt.Sprintf("through the anchor &%s (line %d) this would also change %s", e.Anchor, e.Line, strings.Join(others, ", "))
}

// A keyLocation is a key and its value, with the mapping in which they are written.
type keyLocation struct {
	parent, key, value *yaml.Node
	inherited          bool       // the key was reached through a merge key
	source             *yaml.Node // if inherited, the mapping that the merge key refers to
}

// isOwnMapping reports whether the value is a mapping with all its keys written here.
func (p *keyLocation) isOwnMapping() bool {
	return !p.inherited && p.value.Kind == yaml.MappingNode && len(p.value.Content) > 0 && mergeSources(p.value) == nil
}

// A resolvedPath is a path of keys, with the location of each key up to the first that does not
// exist.
type resolvedPath struct {
	path      []string
	locations []*keyLocation
}

// complete reports whether every key of the path exists.
func (r resolvedPath) complete() bool { return len(r.locations) == len(r.path) }

// last returns the location of the last key that exists, or nil if none does.
func (r resolvedPath) last() *keyLocation {
	if len(r.locations) == 0 {
		return nil
	}
	return r.locations[len(r.locations)-1]
}

// lastValue returns the value of the last key of r that exists, or the root if none does.
func (d *Doc) lastValue(r resolvedPath) *yaml.Node {
	if at := r.last(); at != nil {
		return resolveAlias(at.value)
	}
	return d.root
}

// definition returns the location at which r's last value is written. For an alias, that is the
// location of its anchor. It returns nil for the root.
func (r resolvedPath) definition(d *Doc) (found *keyLocation) {
	value := d.lastValue(r)
	walk(d.root, nil, func(n *yaml.Node, _ []string) {
		if i := slices.Index(n.Content, value); n.Kind == yaml.MappingNode && i%2 == 1 {
			found = &keyLocation{parent: n, key: n.Content[i-1], value: value}
		}
	})
	return found
}

// resolvePath locates the keys of path. It fails if a key is duplicated, or if a value on the way
// is not a mapping.
func (d *Doc) resolvePath(path []string) (resolvedPath, error) {
	r := resolvedPath{path: path}
	for i, key := range path {
		m := d.lastValue(r)
		if isNull(m) {
			break
		}
		if m.Kind != yaml.MappingNode {
			return r, fmt.Errorf("%s (line %d) is not a mapping", dotted(path[:i]), r.last().key.Line)
		}
		found := find(m, key)
		if len(found) > 1 {
			return r, fmt.Errorf("%s is there twice (lines %d and %d); remove one", dotted(path[:i+1]), found[0].key.Line, found[1].key.Line)
		}
		if len(found) == 0 {
			break
		}
		r.locations = append(r.locations, found[0])
	}
	return r, nil
}

// find returns the locations of key in the mapping m, or else in the mappings that m merges.
func find(m *yaml.Node, key string) (found []*keyLocation) {
	if m.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i < len(m.Content); i += 2 {
		if k := m.Content[i]; !isMerge(k) && resolveAlias(k).Value == key {
			found = append(found, &keyLocation{parent: m, key: k, value: m.Content[i+1]})
		}
	}
	if found != nil {
		return found
	}
	if source := mergedFrom(m, key); source != nil {
		found = find(source, key)
		found[0].inherited, found[0].source = true, source
	}
	return found
}

// mergedFrom returns the mapping that supplies key to m through a merge key, or nil.
func mergedFrom(m *yaml.Node, key string) *yaml.Node {
	for _, source := range mergeSources(m) {
		if find(resolveAlias(source), key) != nil {
			return resolveAlias(source)
		}
	}
	return nil
}

// sharedError attributes unintended changes at the paths in others to the innermost anchor on r. It
// returns nil if r has no anchor.
func (r resolvedPath) sharedError(others [][]string) *SharedError {
	e := &SharedError{Others: others}
	for i, at := range r.locations {
		for _, n := range []*yaml.Node{at.source, resolveAlias(at.value)} {
			if n != nil && n.Anchor != "" {
				e.Anchor, e.Line = n.Anchor, n.Line
			}
		}
		if e.AliasPath == nil && (at.inherited || at.value.Kind == yaml.AliasNode) {
			e.AliasPath = r.path[:i+1]
		}
	}
	if e.Anchor == "" {
		return nil
	}
	return e
}

// checkAnchorsUnused returns a [*SharedError] if the removed nodes contain an anchor that is used
// elsewhere.
func (d *Doc) checkAnchorsUnused(removed ...*yaml.Node) error {
	gone := map[*yaml.Node]bool{}
	for _, n := range removed {
		walk(n, nil, func(n *yaml.Node, _ []string) { gone[n] = true })
	}
	var e *SharedError
	walk(d.root, nil, func(n *yaml.Node, path []string) {
		if n.Kind != yaml.AliasNode || gone[n] || !gone[n.Alias] {
			return
		}
		if e == nil {
			e = &SharedError{Anchor: n.Value, Line: n.Alias.Line}
		}
		if e.Anchor == n.Value {
			e.Others = append(e.Others, slices.Clone(path))
		}
	})
	if e == nil {
		return nil
	}
	return e
}

// walk visits the nodes as they are written, without following aliases.
func walk(n *yaml.Node, path []string, visit func(*yaml.Node, []string)) {
	visit(n, path)
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 1 && !isMerge(n.Content[i-1]) {
			walk(child, append(path, n.Content[i-1].Value), visit)
		} else {
			walk(child, path, visit)
		}
	}
}
