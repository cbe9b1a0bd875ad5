package schema

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A jsonValue is one value of the input, with everything inside it already parsed.
// A nil *jsonValue is an absent value, on which every method may be called.
type jsonValue struct {
	name     string          // The member's name, if the value is in an object.
	raw      json.RawMessage // The value's text, which shares the input's memory.
	children []*jsonValue    // The members of an object or the elements of an array.
	// byName indexes an object's members. It is built when a reference first passes through the object.
	byName map[string]*jsonValue
}

// parseJSON parses input in one pass.
func parseJSON(input []byte) (*jsonValue, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(input), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return readValue(decoder, input)
}

// readValue reads the decoder's next value. The decoder limits how deeply this recurses.
func readValue(decoder *jsontext.Decoder, input []byte) (*jsonValue, error) {
	value := &jsonValue{}
	start := decoder.InputOffset()
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	if kind := token.Kind(); kind == '{' || kind == '[' {
		for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
			var name string
			if kind == '{' {
				token, err := decoder.ReadToken()
				if err != nil {
					return nil, err
				}
				name = token.String()
			}
			child, err := readValue(decoder, input)
			if err != nil {
				return nil, err
			}
			child.name = name
			value.children = append(value.children, child)
		}
		if _, err := decoder.ReadToken(); err != nil {
			return nil, err
		}
	}
	value.raw = bytes.TrimLeft(input[start:decoder.InputOffset()], ",: \t\r\n")
	return value, nil
}

// kind returns the name that JSON Schema has for the value's type, or "" if the value is absent.
func (v *jsonValue) kind() string {
	if v == nil {
		return ""
	}
	if kind := wire.TypeOf(v.raw); kind != "integer" {
		return kind
	}
	return "number"
}

// json returns the value's text, or nil if the value is absent.
func (v *jsonValue) json() json.RawMessage {
	if v == nil {
		return nil
	}
	return v.raw
}

// members returns the members of an object, and nil for any other value.
func (v *jsonValue) members() []*jsonValue {
	if v.kind() != "object" {
		return nil
	}
	return v.children
}

// elements returns the elements of an array, and nil for any other value.
func (v *jsonValue) elements() []*jsonValue {
	if v.kind() != "array" {
		return nil
	}
	return v.children
}

// member returns an object's first member with the given name, even if it is null.
func (v *jsonValue) member(name string) *jsonValue {
	for _, member := range v.members() {
		if member.name == name {
			return member
		}
	}
	return nil
}

// get is like member, but treats null as absent.
func (v *jsonValue) get(name string) *jsonValue {
	if member := v.member(name); member.kind() != "null" {
		return member
	}
	return nil
}

// child follows one unescaped segment of a JSON Pointer, in constant time after the first call.
func (v *jsonValue) child(segment string) *jsonValue {
	if v.kind() != "object" {
		elements := v.elements()
		i, err := strconv.Atoi(segment)
		if err != nil || i < 0 || i >= len(elements) {
			return nil
		}
		return elements[i]
	}
	if v.byName == nil {
		v.byName = make(map[string]*jsonValue, len(v.children))
		for _, member := range v.children {
			if v.byName[member.name] == nil {
				v.byName[member.name] = member
			}
		}
	}
	return v.byName[segment]
}
