package form

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/textenc"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// ParsePairs converts key=value pairs to an object, with the types of the fields that the keys
// name. Any other key accepts any value. See [Field.ParseAll] for a key that is repeated.
func ParsePairs(fields []Field, pairs []string) (wire.Object, error) {
	var names []string
	texts := map[string][]string{}
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		if texts[name] == nil {
			names = append(names, name)
		}
		texts[name] = append(texts[name], text)
	}
	var values wire.Object
	for _, name := range names {
		f := newResolver(nil).field(name, nil)
		if i := slices.IndexFunc(fields, func(f Field) bool { return f.Name == name }); i >= 0 {
			f = fields[i]
		}
		value, err := f.ParseAll(texts[name])
		if err != nil {
			return nil, err
		}
		values = values.With(name, value)
	}
	return values, nil
}

// ParseAll converts the texts that a command line gives for one field. Several texts are joined to
// a list, and are an error if the field accepts none.
//
// It differs from [Field.Parse] in one way, which scripts rely on. If a field accepts a string only
// behind a reference, or as an item of a list in a union, then JSON that the field accepts is taken
// as JSON. So '"12"' is the string 12 there, and null is null.
func (f Field) ParseAll(texts []string) (json.RawMessage, error) {
	f.isPair = true
	if len(texts) == 1 {
		return f.Parse(texts[0])
	}
	if f.Has("array") {
		f = f.As("array")
	}
	var items []json.RawMessage
	for _, text := range texts {
		value, err := f.parseAt(text, len(items))
		if err != nil {
			return nil, err
		}
		more, isList := wire.Elements(value)
		if !isList {
			return nil, fmt.Errorf("%s is given twice", f.Name)
		}
		items = append(items, more...)
	}
	return wire.Array(items...), nil
}

// WithRequiredDefaults returns values with the default of each required field that it lacks.
func WithRequiredDefaults(values wire.Object, fields []Field) wire.Object {
	complete := slices.Clone(values)
	for _, f := range fields {
		given := slices.ContainsFunc(values, func(m wire.Member) bool { return m.Name == f.Name })
		if f.Required && f.Default != nil && !given {
			complete = append(complete, wire.Member{Name: f.Name, Value: f.Default})
		}
	}
	return complete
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
