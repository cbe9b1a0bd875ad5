package registry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// repairInput returns a valid schema of an object. One that is valid already
// comes back byte for byte.
func (it *Item) repairInput(raw json.RawMessage) (json.RawMessage, error) {
	if text, ok := wire.Text(raw); ok && wire.IsObject([]byte(text)) && wire.Depth([]byte(text)) <= maxDefinitionDepth &&
		wire.Validate([]byte(text), wire.UniqueKeys) == nil {
		it.noteRepair("decoded the input schema, which was sent as a string")
		raw = json.RawMessage(text)
	}
	if slices.Contains([]string{"", "true", "{}", "[]"}, string(raw)) {
		it.noteRepair("supplied the missing input schema")
		return json.RawMessage(`{"type":"object","properties":{}}`), nil
	}
	raw, err := it.repairSchema(raw)
	if err != nil {
		return nil, err
	}
	schema, ok := wire.Split(raw)
	switch kind := schema.Get("type"); {
	case schema.Text("type") == "object":
		return raw, nil
	case ok && (kind == nil || bytes.Contains(kind, []byte(`"object"`))):
		it.noteRepair(`set the input schema's type to "object"`)
		return schema.WithText("type", "object").JSON(), nil
	}
	return nil, errors.New("it does not describe an object")
}

// repairSchema mends the slips that have one plain meaning, and fails on the others.
func (it *Item) repairSchema(raw json.RawMessage) (json.RawMessage, error) {
	schema, ok := wire.Split(raw)
	if !ok {
		return it.repairNonObject(raw)
	}
	repaired, changed := schema[:0], false
	for _, keyword := range schema {
		value, err := it.repairKeyword(keyword)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", keyword.Name, err)
		}
		changed = changed || !bytes.Equal(value, keyword.Value)
		if value != nil {
			repaired = append(repaired, wire.Member{Name: keyword.Name, Value: value})
		}
	}
	if !changed {
		return raw, nil
	}
	return repaired.JSON(), nil
}

func (it *Item) repairNonObject(raw json.RawMessage) (json.RawMessage, error) {
	text, _ := wire.Text(raw)
	switch text = strings.ToLower(text); {
	case string(raw) == "true" || string(raw) == "false":
		return raw, nil
	case text == "true" || text == "false":
		it.noteRepair("read the string %s as a boolean", raw)
		return json.RawMessage(text), nil
	case typeName(text) != "":
		it.noteRepair("read the string %s as a schema of that type", raw)
		return wire.Object{}.WithText("type", typeName(text)).JSON(), nil
	case string(raw) == "[]":
		it.noteRepair("read [] as an empty schema")
		return wire.Empty(), nil
	}
	return nil, fmt.Errorf("%.40s is not a schema", raw)
}

// repairKeyword returns the keyword's value, or nil if it is to be dropped.
func (it *Item) repairKeyword(keyword wire.Member) (json.RawMessage, error) {
	shape, value := wire.ShapeOf(keyword), keyword.Value
	structural := shape != wire.NoSchema || slices.Contains([]string{"type", "required", "enum", "description", "title"}, keyword.Name)
	switch {
	case !structural:
		return value, nil
	case string(value) == "null":
		it.noteRepair("dropped %s: null from a schema", keyword.Name)
		return nil, nil
	case shape != wire.NoSchema:
		return it.repairSubschemas(keyword, shape)
	case keyword.Name == "type":
		return it.repairType(value)
	case keyword.Name == "enum" && value[0] != '[':
		return nil, errors.New("it is not a list")
	case keyword.Name == "required":
		return it.repairRequired(value)
	case keyword.Name != "enum" && value[0] != '"':
		it.noteRepair("dropped a %s that is not a string from a schema", keyword.Name)
		return nil, nil
	}
	return value, nil
}

func (it *Item) repairSubschemas(keyword wire.Member, shape wire.Shape) (json.RawMessage, error) {
	switch value := keyword.Value; {
	case shape == wire.OneSchema:
		return it.repairSchema(value)
	case shape == wire.SchemaMap && string(value) == "[]": // how PHP writes an empty map
		it.noteRepair("read %s: [] as an empty object", keyword.Name)
		return wire.Empty(), nil
	case shape == wire.SchemaMap && !wire.IsObject(value):
		return nil, errors.New("it is not an object")
	case shape == wire.SchemaList && value[0] != '[':
		return nil, errors.New("it is not a list")
	}
	children, changed := wire.Subschemas(keyword), false
	values := make([]json.RawMessage, len(children))
	for i, child := range children {
		value, err := it.repairSchema(child.Value)
		if err != nil && child.Name != "" {
			err = fmt.Errorf("%.80s: %w", child.Name, err)
		}
		if err != nil {
			return nil, err
		}
		changed = changed || !bytes.Equal(value, child.Value)
		children[i].Value, values[i] = value, value
	}
	switch {
	case !changed:
		return keyword.Value, nil
	case shape == wire.SchemaMap:
		return wire.Object(children).JSON(), nil
	}
	return wire.Array(values...), nil
}

func (it *Item) repairType(value json.RawMessage) (json.RawMessage, error) {
	names, isList := wire.Elements(value)
	if !isList {
		names = []json.RawMessage{value}
	}
	changed := false
	for i, raw := range names {
		text, _ := wire.Text(raw)
		switch proper := typeName(strings.ToLower(text)); {
		case strings.EqualFold(text, "any"):
			it.noteRepair(`dropped the type "any"`)
			return nil, nil
		case proper == "":
			return nil, fmt.Errorf("%.40s is not a JSON Schema type", raw)
		case proper != text:
			it.noteRepair("read the type %q as %q", text, proper)
			names[i], changed = wire.Quote(proper), true
		}
	}
	switch {
	case !changed:
		return value, nil
	case isList:
		slices.SortFunc(names, func(a, b json.RawMessage) int { return bytes.Compare(a, b) })
		return wire.Array(slices.CompactFunc(names, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })...), nil
	}
	return names[0], nil
}

func (it *Item) repairRequired(value json.RawMessage) (json.RawMessage, error) {
	names, isList := wire.Elements(value)
	switch {
	case string(value) == "true" || string(value) == "false": // draft 3 said it on the property
		it.noteRepair("dropped required: %s from a schema", value)
		return nil, nil
	case value[0] == '"':
		it.noteRepair("made a list of required: %.40s", value)
		return wire.Array(value), nil
	case !isList || slices.ContainsFunc(names, func(name json.RawMessage) bool { return name[0] != '"' }):
		return nil, errors.New("it is not a list of names")
	}
	return value, nil
}

// typeName returns the JSON Schema type that a lower-case word means, or "".
func typeName(word string) string {
	switch word {
	case "string", "integer", "number", "boolean", "object", "array", "null":
		return word
	case "str", "text":
		return "string"
	case "int", "int32", "int64", "long":
		return "integer"
	case "float", "double", "float32", "float64":
		return "number"
	case "bool":
		return "boolean"
	case "dict", "map":
		return "object"
	case "list":
		return "array"
	}
	if strings.HasSuffix(word, "[]") {
		return "array"
	}
	return ""
}
