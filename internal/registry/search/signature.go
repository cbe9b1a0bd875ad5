package search

import (
	"cmp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Bounds on a signature, in bytes, which follow tokens across scripts better than characters do.
const (
	maxSignatureBytes = 380
	maxParameterBytes = 170
	maxEnumBytes      = 40
)

// Signature describes a tool in one line of bounded length:
//
//	read_file(path: string, head?: integer) - Read a file's text.
//
// Required parameters come first, and "..." stands for what had no room.
func Signature(e *registry.Entry) string {
	definition := e.Definition(true)
	head := e.Name + "(" + parameters(definition.Object("inputSchema")) + ") - "
	description, room := redact.OneLine(definition.Text("description"), maxSignatureBytes), max(0, maxSignatureBytes-len(head))
	if len(description) <= room {
		return head + description
	}
	description = strings.ToValidUTF8(description[:max(0, room-len("..."))], "")
	if space := strings.LastIndexByte(description, ' '); space > room*3/4 {
		description = description[:space]
	}
	return head + description + "..."
}

func parameters(schema wire.Object) string {
	required := map[string]bool{}
	for _, name := range wire.Texts(schema.Get("required")) {
		required[name] = true
	}
	var first, rest []string
	for _, property := range schema.Object("properties") {
		if kind := typeOf(wire.Fields(property.Value)); required[property.Name] {
			first = append(first, property.Name+": "+kind)
		} else {
			rest = append(rest, property.Name+"?: "+kind)
		}
	}
	all, size := append(first, rest...), 0
	for i := range all {
		all[i] = redact.OneLine(all[i], 0)
		if size += len(all[i]) + len(", "); size > maxParameterBytes {
			return strings.Join(append(all[:i], "..."), ", ")
		}
	}
	return strings.Join(all, ", ")
}

// typeOf recurses no deeper than the registry lets a definition nest.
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
	switch types = slices.DeleteFunc(slices.Compact(types), func(t string) bool { return t == "null" }); {
	case slices.Equal(types, []string{"array"}) && schema.Object("items") != nil:
		if item := typeOf(schema.Object("items")); !strings.Contains(item, "|") {
			return item + "[]"
		}
	case len(types) == 0 && schema.Get("$ref") != nil:
		return "ref"
	}
	return cmp.Or(strings.Join(types, "|"), "any")
}
