package search

import (
	"cmp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Limits on a signature. They are in bytes, because across languages a model's token count follows
// bytes more closely than characters.
const (
	maxSignatureBytes = 380
	maxParameterBytes = 170
	maxEnumBytes      = 40
)

// Signature describes a tool in one line of bounded length:
//
//	read_file(path: string, head?: integer) - Read a file's text.
//
// Required parameters come first, and "..." marks what was left out.
func Signature(e *registry.Entry) string {
	definition := e.Definition(true)
	head := e.Name + "(" + parameters(definition.Object("inputSchema")) + ") - "
	description := redact.OneLine(definition.Text("description"), maxSignatureBytes)
	room := max(0, maxSignatureBytes-len(head))
	if len(description) <= room {
		return head + description
	}
	description = strings.ToValidUTF8(description[:max(0, room-len("..."))], "")
	// End at a whole word, unless that would lose much of the text.
	if space := strings.LastIndexByte(description, ' '); space > room*3/4 {
		description = description[:space]
	}
	return head + description + "..."
}

// parameters formats the properties of an input schema as a parameter list.
func parameters(schema wire.Object) string {
	required := map[string]bool{}
	for _, name := range wire.Texts(schema.Get("required")) {
		required[name] = true
	}
	var first, rest []string
	for _, property := range schema.Object("properties") {
		kind := typeOf(wire.Fields(property.Value))
		if required[property.Name] {
			first = append(first, property.Name+": "+kind)
		} else {
			rest = append(rest, property.Name+"?: "+kind)
		}
	}
	all := append(first, rest...)
	size := 0
	for i := range all {
		all[i] = redact.OneLine(all[i], 0)
		size += len(all[i]) + len(", ")
		if size > maxParameterBytes {
			return strings.Join(append(all[:i], "..."), ", ")
		}
	}
	return strings.Join(all, ", ")
}

// typeOf formats a schema's type in the style of TypeScript, leaving out null. Its recursion is
// bounded, because the registry limits how deeply a definition nests.
func typeOf(schema wire.Object) string {
	if choices := wire.Texts(schema.Get("enum")); choices != nil {
		if text := `"` + strings.Join(choices, `"|"`) + `"`; len(text) <= maxEnumBytes {
			return text
		}
		return "enum"
	}
	types := wire.Texts(schema.Get("type"))
	for _, keyword := range []string{"anyOf", "oneOf"} {
		alternatives, _ := wire.Elements(schema.Get(keyword))
		for _, alternative := range alternatives {
			if fields := wire.Fields(alternative); fields.Text("type") != "null" {
				types = append(types, typeOf(fields))
			}
		}
	}
	slices.Sort(types)
	types = slices.DeleteFunc(slices.Compact(types), func(t string) bool { return t == "null" })
	switch {
	case slices.Equal(types, []string{"array"}) && schema.Object("items") != nil:
		if item := typeOf(schema.Object("items")); !strings.Contains(item, "|") {
			return item + "[]"
		}
	case len(types) == 0 && schema.Get("$ref") != nil:
		return "ref"
	}
	return cmp.Or(strings.Join(types, "|"), "any")
}
