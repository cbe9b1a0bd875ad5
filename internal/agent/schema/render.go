package schema

import (
	"encoding/json"
	"slices"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A position says where in its parent a schema stands.
type position int

const (
	atRoot   position = iota
	atValue           // The schema describes a property or an item.
	atBranch          // The schema is a branch of anyOf, so it may require what its parent declares.
)

// A renderer adapts one simplified schema to a dialect.
type renderer struct {
	dialect Dialect
	// budget is how many more bytes may be copied into branches.
	budget int
	// tooLarge is set when the budget is used up or the result is certain to
	// exceed maxOutputBytes. From then on, render returns empty schemas.
	tooLarge bool
}

// render adapts a simplified root to a dialect. It reports false if that
// would copy more than budget bytes, or if the result exceeds maxOutputBytes.
func render(d Dialect, root *node, budget int) (*node, bool) {
	r := &renderer{dialect: d, budget: budget}
	rendered := r.render(root, atRoot)
	return rendered, !r.tooLarge && rendered.size() <= maxOutputBytes
}

// render returns a copy of a simplified schema, and of its subschemas, that the dialect
// accepts.
func (r *renderer) render(simplified *node, at position) *node {
	if r.tooLarge {
		return &node{}
	}
	n := simplified.clone()
	switch r.dialect {
	case Gemini:
		restrictForGemini(n)
		if n.has("anyOf") {
			return r.distribute(n)
		}
	case Local:
		restrictForLocal(n)
	}
	r.renderSubschemas(n)
	if len(n.properties) == 0 {
		// Gemini refuses empty properties. A local server takes them to mean that the object must be empty.
		omit := r.dialect == Gemini || r.dialect == Local && at != atRoot
		if n.typeName() == "object" && !omit {
			n.setProperties(nil)
		} else {
			n.remove("properties")
		}
	}
	if at != atBranch && n.has("required") {
		declared := propertyNames(n)
		n.setRequired(slices.DeleteFunc(slices.Clone(n.required), func(name string) bool { return !declared[name] }))
	}
	if (r.dialect == OpenAI || r.dialect == Local) && n.isNullable() {
		replaceNullable(n)
	}
	return n
}

// renderSubschemas replaces each subschema of n with its rendered form. It gives items to an array that has none.
func (r *renderer) renderSubschemas(n *node) {
	branches := make([]*node, len(n.anyOf))
	for i, branch := range n.anyOf {
		branches[i] = r.render(branch, atBranch)
	}
	n.setAnyOf(branches)
	if n.items != nil {
		n.setItems(r.render(n.items, atValue))
	} else if n.typeName() == "array" {
		n.setItems(r.render(&node{}, atValue))
	}
	if n.additional != nil {
		n.setAdditional(r.render(n.additional, atValue))
	}
	if len(n.properties) > 0 {
		properties := make([]property, len(n.properties))
		size := 0
		for i, p := range n.properties {
			properties[i] = property{p.name, r.render(p.schema, atValue)}
			size += len(p.name) + properties[i].schema.size()
			r.tooLarge = r.tooLarge || size > maxOutputBytes
		}
		n.setProperties(properties)
	}
}

// replaceNullable allows null in the way of JSON Schema, which has no keyword "nullable".
func replaceNullable(n *node) {
	n.remove("nullable")
	if n.has("type") && n.typeName() != "null" {
		n.set("type", wire.Array(n.keywords.Get("type"), wire.Quote("null")))
	}
	if n.has("enum") {
		n.setEnum(append(slices.Clip(n.enum), json.RawMessage("null")))
	}
	if n.has("anyOf") {
		n.setAnyOf(append(slices.Clip(n.anyOf), ofType("null")))
	}
}

// anyValueBranches returns branches that stand for any value, for a dialect that
// needs a type in every schema. They leave out null and arrays of arrays.
func anyValueBranches() []*node {
	branches := []*node{ofType("string"), ofType("number"), ofType("boolean"), ofType("object")}
	item := &node{}
	item.setAnyOf(branches)
	array := ofType("array")
	array.setItems(item)
	return append(branches, array)
}

// describeEnum moves the values of enum to the description.
func describeEnum(n *node) {
	n.describe("One of " + string(wire.Array(n.enum...)) + ".")
	n.remove("enum")
}
