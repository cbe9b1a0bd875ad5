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
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/textenc"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Field is one property of an object schema. A Field without a schema accepts any value.
type Field struct {
	Name     string
	Schema   wire.Object
	Required bool
}

// Fields returns the properties of an object schema, in the schema's order.
func Fields(schema wire.Object) []Field {
	required := wire.Texts(schema.Get("required"))
	var fields []Field
	for _, property := range schema.Object("properties") {
		fields = append(fields, Field{property.Name, wire.Fields(property.Value), slices.Contains(required, property.Name)})
	}
	return fields
}

// alternatives returns a field for each branch of the schema's anyOf and oneOf.
func (f Field) alternatives() []Field {
	var found []Field
	for _, keyword := range []string{"anyOf", "oneOf"} {
		schemas, _ := wire.Elements(f.Schema.Get(keyword))
		for _, schema := range schemas {
			found = append(found, Field{Name: f.Name, Schema: wire.Fields(schema)})
		}
	}
	return found
}

// Item returns the field for one element of an array.
func (f Field) Item() Field { return Field{Name: f.Name, Schema: f.Schema.Object("items")} }

// Types returns the JSON types that the field's schema names, sorted, or nil if it names none.
func (f Field) Types() []string {
	types := wire.Texts(f.Schema.Get("type"))
	for _, alternative := range f.alternatives() {
		types = append(types, alternative.Types()...)
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// hasUntypedAlternative reports whether the field accepts more than [Field.Types] shows,
// because neither it nor one of its alternatives names a type. An optional reference, as in
// anyOf: [{$ref: ...}, {type: null}], is the usual case.
func (f Field) hasUntypedAlternative() bool {
	return f.Schema.Get("type") == nil && slices.ContainsFunc(f.alternatives(), func(alternative Field) bool {
		return alternative.Types() == nil || alternative.hasUntypedAlternative()
	})
}

// Choices returns the strings that the field, or each of its items, is limited to. It returns nil
// if there is no such limit.
func (f Field) Choices() []string {
	choices := wire.Texts(f.Schema.Get("enum"))
	for _, alternative := range f.alternatives() {
		choices = append(choices, wire.Texts(alternative.Schema.Get("const"))...)
	}
	if item := f.Item(); item.Schema != nil {
		choices = append(choices, item.Choices()...)
	}
	return choices
}

// Summary describes the field in a few words, such as "string: asc | desc, required".
func (f Field) Summary() string {
	parts := []string{cmp.Or(strings.Join(f.Types(), " or "), "any")}
	if choices := f.Choices(); choices != nil {
		parts[0] += ": " + strings.Join(choices, " | ")
	}
	if f.Required {
		parts = append(parts, "required")
	}
	if value := f.Schema.Get("default"); value != nil {
		parts = append(parts, "default "+string(value))
	}
	return strings.Join(parts, ", ")
}

// Parse converts typed text to a value of a type that the field accepts. If the field accepts a
// string, the text stays a string, so that a postcode or a version number keeps its digits. For an
// array, text that does not begin with "[" is its only item. If the schema or one of its
// alternatives names no type, other text is taken as JSON if it is valid, and as a string if it is
// not.
func (f Field) Parse(text string) (json.RawMessage, error) {
	types := f.Types()
	raw := json.RawMessage(strings.TrimSpace(text))
	kind := jsonType(raw)
	untyped := types == nil || f.hasUntypedAlternative()
	switch {
	case slices.Contains(types, "string"):
		return wire.Quote(text), nil
	case slices.Contains(types, kind), kind == "integer" && slices.Contains(types, "number"):
		return raw, nil
	case slices.Contains(types, "array") && !strings.HasPrefix(text, "["):
		item, err := f.Item().Parse(text)
		if err == nil || !untyped {
			return wire.Array(item), err
		}
	}
	if yes, ok := ParseYesNo(text); ok && slices.Contains(types, "boolean") {
		return fmt.Append(nil, yes), nil
	}
	if untyped && kind == "" {
		return wire.Quote(text), nil
	}
	if untyped {
		return raw, nil
	}
	return nil, fmt.Errorf("%s takes a value of type %s, not %q", f.Name, strings.Join(types, " or "), text)
}

// jsonType returns the schema type of a value, or "" if it is not JSON.
func jsonType(raw json.RawMessage) string {
	if wire.Validate(raw, wire.UniqueKeys) != nil {
		return ""
	}
	switch raw[0] {
	case '{':
		return "object"
	case '[':
		return "array"
	case '"':
		return "string"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	if strings.ContainsAny(string(raw), ".eE") {
		return "number"
	}
	return "integer"
}

// ParsePairs converts key=value pairs to an object, with the types that an object schema gives.
// Repeating the key of an array appends to the array. Repeating any other key is an error.
func ParsePairs(schema wire.Object, pairs []string) (wire.Object, error) {
	var values wire.Object
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		f := Field{Name: name, Schema: schema.Object("properties").Object(name)}
		value, err := f.Parse(text)
		if err != nil {
			return nil, err
		}
		if before := values.Get(name); before != nil {
			first, wasList := wire.Elements(before)
			more, isList := wire.Elements(value)
			if !wasList || !isList {
				return nil, fmt.Errorf("%s is given twice", name)
			}
			value = wire.Array(append(first, more...)...)
		}
		values = values.With(name, value)
	}
	return values, nil
}

// ParseYesNo parses y, yes, true, n, no or false, in any case. ok is false for other text.
func ParseYesNo(text string) (yes, ok bool) {
	switch strings.ToLower(text) {
	case "y", "yes", "true":
		return true, true
	case "n", "no", "false":
		return false, true
	}
	return false, false
}

// ParseArguments checks that text is one JSON object without duplicate keys, and returns it without
// a byte order mark or surrounding white space.
func ParseArguments(text []byte) (json.RawMessage, error) {
	text = bytes.TrimSpace(textenc.Decode(text))
	if err := wire.Validate(text, wire.UniqueKeys); err != nil {
		return nil, fmt.Errorf("the arguments are not valid JSON: %w", err)
	}
	if !wire.IsObject(text) {
		return nil, errors.New(`the arguments must be a JSON object, such as {"path": "notes.txt"}`)
	}
	return text, nil
}
