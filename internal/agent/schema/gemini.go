package schema

import (
	"encoding/json"
	"slices"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// restrictForGemini keeps a schema's own keywords within Gemini's subset of OpenAPI 3.0.
// If the schema then has anyOf, the caller must distribute it.
func restrictForGemini(n *node) {
	n.remove("additionalProperties", "examples", "uniqueItems", "multipleOf", "exclusiveMinimum", "exclusiveMaximum")
	if n.has("anyOf") {
		return
	}
	switch n.typeName() {
	case "":
		n.setAnyOf(anyValueBranches())
		return
	case "null":
		n.setText("type", "string")
		n.setTrue("nullable")
		n.describe("Always null.")
	}
	typeName := n.typeName()
	for _, keyword := range n.keywords {
		if container := containerOf(keyword.Name); container != "" && container != typeName {
			n.remove(keyword.Name)
		}
	}
	if n.has("enum") && (typeName != "string" || slices.ContainsFunc(n.enum, isRefusedInGeminiEnum)) {
		describeEnum(n)
	}
	if format := n.keywords.Text("format"); !isGeminiFormat(typeName, format) {
		n.remove("format")
		if format != "" {
			n.describe("Format: " + format + ".")
		}
	}
}

// isRefusedInGeminiEnum reports whether a value is the empty string or no string at all.
func isRefusedInGeminiEnum(value json.RawMessage) bool {
	text, _ := wire.Text(value)
	return text == ""
}

func isGeminiFormat(typeName, format string) bool {
	switch typeName {
	case "string":
		return format == "date-time"
	case "integer":
		return format == "int32" || format == "int64"
	case "number":
		return format == "float" || format == "double"
	}
	return false
}

// distribute renders a schema with anyOf for Gemini, which accepts no other
// keyword beside it. Those keywords are copied into each branch.
func (r *renderer) distribute(n *node) *node {
	siblings := n.clone()
	siblings.remove("anyOf")
	var branches []*node
	for _, branch := range n.anyOf {
		r.budget -= nodeBytes + siblings.size()
		r.tooLarge = r.tooLarge || r.budget < 0
		if r.tooLarge {
			return &node{}
		}
		rendered := r.render(merge(branch, siblings), atValue)
		if rendered.has("anyOf") {
			branches = append(branches, rendered.anyOf...)
		} else {
			branches = append(branches, rendered)
		}
	}
	result := &node{}
	result.setAnyOf(branches)
	return result
}
