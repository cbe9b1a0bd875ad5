package search

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// This file shows a tool as the TypeScript function that a script calls.

const (
	// These limit the type of a tool's arguments, and that of its result. A longer one is shown less deeply.
	maxHitTypeBytes         = 240
	maxDeclarationTypeBytes = 32 << 10
	// maxHitDescriptionRunes limits the description in a hit.
	maxHitDescriptionRunes = 200
	// maxTypeDepth limits the nesting of objects, lists and unions that is shown.
	maxTypeDepth = 8
	// maxSchemaBytesRead limits the work for one type, since references can repeat a schema many times.
	// Each schema counts as at least minSchemaBytes.
	maxSchemaBytesRead = 2 << 20
	minSchemaBytes     = 512
)

var identifier = regexp.MustCompile(`^[A-Za-z_$][\w$]*$`)

// TypeScriptSignature describes a tool in one line of bounded length:
//
//	tools.read_file(args: {path: string, head?: number}): Promise<{content: string}> // Read a file's text.
func TypeScriptSignature(e *registry.Entry) string {
	return function(e, false) + " // " + redact.OneLine(e.Definition(false).Text("description"), maxHitDescriptionRunes)
}

// TypeScriptDeclaration describes a tool in full, with its descriptions and constraints as comments.
func TypeScriptDeclaration(e *registry.Entry) string {
	definition := e.Definition(false)
	text := definition.Text("description")
	if annotations := definition.Get("annotations"); annotations != nil {
		text += "\n@annotations " + string(wire.Compact(annotations))
	}
	return comment(text) + "\n" + function(e, true)
}

// function returns a tool's signature. A script gets results in the form of the handshake era, so that is the
// definition which it uses.
func function(e *registry.Entry, detailed bool) string {
	definition := e.Definition(false)
	name := "tools." + e.Name
	if !identifier.MatchString(e.Name) {
		name = fmt.Sprintf("tools[%s]", wire.Quote(e.Name))
	}
	return fmt.Sprintf("%s(args: %s): Promise<%s>", name, fittingType(definition.Get("inputSchema"), detailed), fittingType(definition.Get("outputSchema"), detailed))
}

// fittingType returns the deepest form of a schema's type that is within the limit.
func fittingType(schema json.RawMessage, detailed bool) string {
	limit := maxHitTypeBytes
	if detailed {
		limit = maxDeclarationTypeBytes
	}
	var text string
	for depth := maxTypeDepth; depth > 0; depth-- {
		w := typeWriter{root: schema, detailed: detailed, unread: maxSchemaBytesRead}
		text = w.typeOf(schema, depth, "")
		if len(text) <= limit && (w.unread >= 0 || depth == 1) {
			return text
		}
	}
	// Even the top level is too long. It ends after a whole member, and the required ones come first.
	separator := ", "
	if detailed {
		separator = ",\n"
	}
	if end := strings.LastIndex(text[:limit], separator); end > 0 && text[0] == '{' {
		return text[:end] + separator + "...}"
	}
	return "any"
}

// A typeWriter converts one JSON Schema to a type.
type typeWriter struct {
	root      json.RawMessage // the schema in which references are looked up
	detailed  bool            // whether each member gets a line of its own, and a comment
	unread    int             // how many more bytes of schemas it may read
	following []string        // the references that lead to the current schema
}

// typeOf returns a schema's type down to depth. indent is that of the line on which the type begins.
func (w *typeWriter) typeOf(raw json.RawMessage, depth int, indent string) string {
	w.unread -= max(len(raw), minSchemaBytes)
	if w.unread < 0 {
		return "any"
	}
	schema := wire.Fields(raw)
	if reference := schema.Text("$ref"); reference != "" {
		return w.referencedType(reference, depth, indent)
	}
	if value := schema.Get("const"); value != nil {
		return literal(value)
	}
	var alternatives []string
	for value := range wire.EachElement(schema.Get("enum")) {
		alternatives = append(alternatives, literal(value))
	}
	if union := strings.Join(alternatives, " | "); union != "" && (depth > 0 || len(union) <= maxEnumBytes) {
		return union
	}
	if schema.Get("properties") == nil && depth > 0 {
		for _, combination := range [][2]string{{"anyOf", " | "}, {"oneOf", " | "}, {"allOf", " & "}} {
			var parts []string
			for part := range wire.EachElement(schema.Get(combination[0])) {
				parts = append(parts, w.typeOf(part, depth-1, indent))
			}
			if parts != nil {
				return strings.Join(slices.Compact(parts), combination[1])
			}
		}
	}
	types := wire.Texts(schema.Get("type"))
	if types == nil && schema.Get("properties") != nil {
		types = []string{"object"}
	}
	slices.Sort(types)
	types = slices.Compact(types)
	for i, name := range types {
		types[i] = w.namedType(name, schema, depth, indent)
	}
	return cmp.Or(strings.Join(types, " | "), "any")
}

// referencedType returns the type of a reference within the schema, or any if it leads back to itself.
func (w *typeWriter) referencedType(reference string, depth int, indent string) string {
	path := strings.Split(reference, "/")
	if path[0] != "#" || slices.Contains(w.following, reference) || len(w.following) == maxTypeDepth {
		return "any"
	}
	w.unread -= len(w.root) / 16 // Finding the target takes time too, but far less than converting it.
	w.following = append(w.following, reference)
	defer func() { w.following = w.following[:len(w.following)-1] }()
	return w.typeOf(wire.Lookup(w.root, path[1:]...), depth, indent)
}

// namedType returns the type for one of the names under a schema's keyword type.
func (w *typeWriter) namedType(name string, schema wire.Object, depth int, indent string) string {
	switch name {
	case "string", "number", "boolean", "null":
		return name
	case "integer":
		return "number"
	case "object":
		return w.objectType(schema, depth, indent)
	case "array":
		item := w.typeOf(schema.Get("items"), depth, indent)
		if strings.ContainsAny(item, "|&") {
			return "Array<" + item + ">"
		}
		return item + "[]"
	}
	return "any"
}

func (w *typeWriter) objectType(schema wire.Object, depth int, indent string) string {
	properties, others := schema.Object("properties"), schema.Get("additionalProperties")
	switch {
	case depth == 0:
		return "object"
	case len(properties) == 0 && len(wire.Fields(others)) > 0:
		return "Record<string, " + w.typeOf(others, depth-1, indent) + ">"
	case len(properties) == 0 && indent != "":
		return "object"
	case len(properties) == 0:
		return "{}"
	}
	required := map[string]bool{}
	for _, name := range wire.Texts(schema.Get("required")) {
		required[name] = true
	}
	inner := indent + "  "
	var first, rest []string
	for _, property := range properties {
		name := property.Name
		if !identifier.MatchString(name) {
			name = literal(wire.Quote(name))
		}
		if w.detailed {
			name = memberComment(wire.Fields(property.Value), inner) + inner + name
		}
		kind := w.typeOf(property.Value, depth-1, inner)
		if required[property.Name] {
			first = append(first, name+": "+kind)
		} else {
			rest = append(rest, name+"?: "+kind)
		}
	}
	if w.detailed {
		return "{\n" + strings.Join(append(first, rest...), ",\n") + "\n" + indent + "}"
	}
	return "{" + strings.Join(append(first, rest...), ", ") + "}"
}

// memberComment returns a line with what a member's schema says beyond its type, or "".
func memberComment(schema wire.Object, indent string) string {
	parts := []string{schema.Text("description")}
	for keyword := range strings.FieldsSeq("default format pattern minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems") {
		if value := schema.Get(keyword); value != nil {
			parts = append(parts, "@"+keyword, literal(value))
		}
	}
	text := redact.OneLine(strings.Join(parts, " "), 0)
	if text == "" {
		return ""
	}
	return indent + comment(text) + "\n"
}

func comment(text string) string {
	return "/** " + strings.ReplaceAll(strings.TrimSpace(text), "*/", `*\/`) + " */"
}

// literal returns a JSON value on one line.
func literal(value json.RawMessage) string { return string(wire.Compact(value)) }
