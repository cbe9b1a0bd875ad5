// Package form converts what a person types into the JSON values that a schema asks for. The
// command line and the console use it for tool arguments and for elicitation.
//
// [Fields] lists the properties of an object schema, and [Field.Parse] converts the text for one of
// them. [ParsePairs] converts key=value arguments, and [ParseArguments] checks arguments that were
// typed as JSON. Only types are checked; the server validates the rest.
package form

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Field is one property of an object schema, with its references and unions resolved. The fields
// that come from one call of [Fields] are not safe for concurrent use.
type Field struct {
	Name        string
	Title       string
	Description string
	Required    bool
	Default     json.RawMessage // nil if the schema has none; it may be null

	variants []variant // the field accepts a value that any of them accepts
	resolver *resolver
	depth    int  // how many lists the field is inside
	isPair   bool // whether its text comes from key=value pairs; see [Field.ParseAll]
}

// Fields returns the properties of an object schema, in the schema's order.
func Fields(schema wire.Object) []Field {
	return newResolver(schema).field("", schema.JSON()).Properties()
}

// Properties returns the properties of the objects that the field accepts. If it accepts several
// kinds of object, a property is required only if each kind requires it.
func (f Field) Properties() []Field {
	var names []string
	schemas, requiredBy := map[string][]json.RawMessage{}, map[string]int{}
	objects := f.As("object").variants
	for _, v := range objects {
		for _, property := range v.properties {
			if schemas[property.Name] == nil {
				names = append(names, property.Name)
			}
			schemas[property.Name] = append(schemas[property.Name], property.Value)
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(v.required))) {
			requiredBy[name]++
		}
	}
	var fields []Field
	for _, name := range names {
		property := f.resolver.field(name, slices.CompactFunc(schemas[name], sameJSON)...)
		property.Required = requiredBy[name] == len(objects)
		fields = append(fields, property)
	}
	return fields
}

// item returns the field for the element of a list at a position.
func (f Field) item(position int) Field {
	var schemas []json.RawMessage
	lists := f.As("array").variants
	for _, v := range lists {
		if position < len(v.prefixItems) {
			schemas = append(schemas, v.prefixItems[position])
		} else {
			schemas = append(schemas, v.items)
		}
	}
	if f.depth == maxDepth { // A list may be its own item.
		schemas = []json.RawMessage{nil}
	}
	item := f.resolver.field(f.Name, schemas...)
	item.depth, item.isPair = f.depth+1, f.isPair
	if !slices.ContainsFunc(lists, func(v variant) bool { return v.ownItems }) {
		for i := range item.variants {
			item.variants[i].indirect = true
		}
	}
	return item
}

// As returns the field without the alternatives that exclude a JSON type, and limited to that type.
func (f Field) As(jsonType string) Field {
	var kept []variant
	for _, v := range f.variants {
		if v.types == nil || slices.Contains(v.types, jsonType) {
			v.types = []string{jsonType}
			kept = append(kept, v)
		}
	}
	f.variants = kept
	return f
}

// Types returns the JSON types that the field's schema names, sorted, or nil if it names none.
func (f Field) Types() []string {
	var types []string
	for _, v := range f.variants {
		types = append(types, v.types...)
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// Has reports whether the field's schema names a JSON type.
func (f Field) Has(jsonType string) bool {
	return slices.ContainsFunc(f.variants, func(v variant) bool { return slices.Contains(v.types, jsonType) })
}

// AcceptsAny reports whether the field, or one of its alternatives, names no type.
func (f Field) AcceptsAny() bool {
	return slices.ContainsFunc(f.variants, func(v variant) bool { return v.types == nil })
}

// Choices returns the values, other than null, that the field is limited to. It returns nil if
// there is no such limit.
func (f Field) Choices() []json.RawMessage {
	var choices []json.RawMessage
	seen := map[string]bool{"null": true}
	for _, v := range f.variants {
		values := v.values()
		if values == nil {
			return nil
		}
		for _, value := range values {
			if !seen[string(value)] {
				seen[string(value)] = true
				choices = append(choices, value)
			}
		}
	}
	return choices
}

// ChoiceLabels returns the choices of the field, or else of its items, as a person types them. It
// returns nil for a boolean, which has many spellings.
func (f Field) ChoiceLabels() []string {
	if f.IsOnly("array") {
		f = f.item(0)
	}
	if f.IsOnly("boolean") {
		return nil
	}
	var labels []string
	for _, choice := range f.Choices() {
		labels = append(labels, Label(choice))
	}
	return labels
}

// IsOnly reports whether the field accepts a JSON type, and no other apart from null.
func (f Field) IsOnly(jsonType string) bool {
	others := slices.DeleteFunc(f.Types(), func(t string) bool { return t == jsonType || t == "null" })
	return f.Has(jsonType) && len(others) == 0 && !f.AcceptsAny()
}

// Label returns a value as a person types it: a string without quotes, and anything else as JSON.
func Label(value json.RawMessage) string {
	if text, ok := wire.Text(value); ok {
		return text
	}
	return string(value)
}

// Kind names what the field accepts, such as "array or null". Where only some alternatives are
// limited to certain values, it names those values, as in `"all" or integer`.
func (f Field) Kind() string {
	var names []string
	isLimited := f.Choices() != nil
	for _, v := range f.variants {
		switch {
		case v.choices != nil && !isLimited:
			for _, choice := range v.choices {
				names = append(names, string(choice))
			}
		case v.types == nil:
			names = append(names, "any")
		default:
			names = append(names, v.types...)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if i := slices.Index(names, "null"); i >= 0 {
		names = append(slices.Delete(names, i, i+1), "null")
	}
	return cmp.Or(strings.Join(names, " or "), "any")
}

// Summary describes the field in a few words, such as "string: asc | desc, required".
func (f Field) Summary() string {
	parts := []string{f.Kind()}
	if labels := f.ChoiceLabels(); labels != nil {
		parts[0] += ": " + strings.Join(labels, " | ")
	}
	if f.Required {
		parts = append(parts, "required")
	}
	if f.HasDefault() {
		parts = append(parts, "default "+string(f.Default))
	}
	return strings.Join(parts, ", ")
}

// HasDefault reports whether the field has a default other than null.
func (f Field) HasDefault() bool { return f.Default != nil && string(f.Default) != "null" }

func sameJSON(a, b json.RawMessage) bool { return bytes.Equal(a, b) }
