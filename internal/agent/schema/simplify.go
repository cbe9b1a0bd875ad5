package schema

import (
	"encoding/json"
	"slices"
)

// simplify returns the schema at v in the form that all dialects start from.
// That form has no references, at most one type, "nullable" in place of a union
// with null, and anyOf as its only combinator.
func (w *walker) simplify(v *jsonValue, depth int) *node {
	s := w.doc.source(v)
	if depth > maxDepth {
		return s.outline
	}
	parts := []*node{splitByType(w.withContents(s, depth), s.types)}
	if s.reference != nil {
		parts = append(parts, w.inline(s.reference, depth))
	}
	result := merge(append(parts, w.simplifyEach(s.allOf, depth)...)...)
	result = union(result, w.simplifyEach(s.anyOf, depth))
	return union(result, w.simplifyEach(s.oneOf, depth))
}

// simplifyEach simplifies subschemas of a schema at the given depth.
func (w *walker) simplifyEach(subschemas []*jsonValue, depth int) []*node {
	nodes := make([]*node, len(subschemas))
	for i, subschema := range subschemas {
		nodes[i] = w.simplify(subschema, depth+1)
	}
	return nodes
}

// inline returns the target of a reference, or its outline if it can't be inlined here.
func (w *walker) inline(target *jsonValue, depth int) *node {
	if w.enter(target) {
		defer w.leave()
		return w.simplify(target, depth+1)
	}
	outline := w.doc.source(target).outline
	if w.isRecursive(target) {
		outline = outline.clone()
		outline.describe("(Recursive: it has the same form as the value that holds it.)")
	}
	return outline
}

// withContents returns a schema's own keywords, and those that describe what is inside an array or an object.
func (w *walker) withContents(s *source, depth int) *node {
	n := s.own.clone()
	if len(s.items) > 0 {
		n.setItems(union(&node{}, w.simplifyEach(s.items, depth)))
	}
	if len(s.properties) > 0 {
		properties := make([]property, len(s.properties))
		for i, p := range s.properties {
			properties[i] = property{p.name, w.simplify(p, depth+1)}
		}
		n.setProperties(properties)
	}
	if s.additional != nil {
		n.setAdditional(w.simplify(s.additional, depth+1))
	} else if s.additionalAllowed != nil {
		n.set("additionalProperties", s.additionalAllowed.raw)
	}
	n.setRequired(s.required)
	return n
}

// splitByType turns a list of several types into anyOf. Each branch takes the keywords that describe its contents.
func splitByType(n *node, types []string) *node {
	if len(types) < 2 {
		return n
	}
	parent := n.clone()
	branches := make([]*node, len(types))
	for i, name := range types {
		branches[i] = ofType(name)
		for _, keyword := range n.keywords {
			if containerOf(keyword.Name) == name {
				branches[i].copyKeyword(keyword.Name, n)
				parent.remove(keyword.Name)
			}
		}
	}
	parent.setAnyOf(branches)
	return parent
}

// ofType returns a new node that has only a type.
func ofType(name string) *node {
	n := &node{}
	n.setText("type", name)
	return n
}

// containerOf returns the type whose contents a keyword describes, or "".
func containerOf(keyword string) string {
	switch keyword {
	case "items":
		return "array"
	case "properties", "required", "additionalProperties":
		return "object"
	}
	return ""
}

// merge returns a schema for what all the parts describe. Where they differ, the first one counts.
// It takes all the parts at once because merging them one by one would copy the growing result each time.
func merge(parts ...*node) *node {
	if len(parts) == 1 {
		return parts[0]
	}
	merged := &node{}
	var (
		required   []string
		items      []*node
		branches   []*node
		properties propertyGroups
	)
	for _, part := range parts {
		for _, keyword := range part.keywords {
			if !merged.has(keyword.Name) {
				merged.copyKeyword(keyword.Name, part)
			}
		}
		required = append(required, part.required...)
		// The intersection of two sets of branches can't be written, so a branch of either is allowed.
		branches = append(branches, part.anyOf...)
		properties.add(part.properties)
		if part.items != nil {
			items = append(items, part.items)
		}
	}
	// A list that did not grow came from one part, and was copied above.
	if len(required) > len(merged.required) {
		merged.setRequired(required)
	}
	if len(branches) > len(merged.anyOf) {
		merged.setAnyOf(branches)
	}
	if len(items) > 1 {
		merged.setItems(merge(items...))
	}
	if len(properties.lists) > 1 {
		merged.setProperties(properties.combine(func(schemas []*node) *node { return merge(schemas...) }))
	}
	return merged
}

// propertyGroups collects the properties of several schemas, to combine those of the same name.
type propertyGroups struct {
	lists [][]property // None of these is empty.
}

func (g *propertyGroups) add(properties []property) {
	if len(properties) > 0 {
		g.lists = append(g.lists, properties)
	}
}

// combine returns one property for each name, in order of first appearance.
func (g *propertyGroups) combine(combineSchemas func([]*node) *node) []property {
	var combined []property
	schemas := map[string][]*node{}
	for _, list := range g.lists {
		for _, p := range list {
			if schemas[p.name] == nil {
				combined = append(combined, p)
			}
			schemas[p.name] = append(schemas[p.name], p.schema)
		}
	}
	for i, p := range combined {
		combined[i].schema = combineSchemas(schemas[p.name])
	}
	return combined
}

// union returns base restricted to any of the branches, in the simplest form that says so.
func union(base *node, branches []*node) *node {
	if len(branches) == 0 {
		return base
	}
	base = base.clone()
	var kept []*node
	for _, branch := range branches {
		isNull := branch.typeName() == "null"
		if isNull || branch.isNullable() {
			base.setTrue("nullable")
			branch = branch.clone()
			branch.remove("nullable")
		}
		if len(branch.keywords) == 1 && branch.has("anyOf") {
			kept = append(kept, branch.anyOf...)
		} else if !isNull {
			kept = append(kept, branch)
		}
	}
	choice := &node{}
	choice.setAnyOf(kept)
	kept = choice.anyOf
	switch {
	case len(kept) == 0:
		return base
	case len(kept) == 1:
		return merge(base, kept[0])
	case areEnumsOfOneType(kept):
		var values []json.RawMessage
		for _, branch := range kept {
			values = append(values, branch.enum...)
		}
		choice = kept[0].clone()
		choice.setEnum(values)
	}
	return merge(base, choice)
}

// areEnumsOfOneType reports whether every branch has only an enum and a type, which is the same for all.
func areEnumsOfOneType(branches []*node) bool {
	name := branches[0].typeName()
	return name != "" && !slices.ContainsFunc(branches, func(branch *node) bool {
		return len(branch.keywords) != 2 || !branch.has("enum") || branch.typeName() != name
	})
}
