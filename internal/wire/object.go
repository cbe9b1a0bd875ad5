package wire

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// An Object is a JSON object split into its members, whose values stay raw and
// in order. Names match exactly. Methods never change the receiver.
type Object []Member

// A Member is one name and value of an [Object].
type Member struct {
	Name  string
	Value json.RawMessage
}

// Split returns the members of raw, which share its memory, and whether it is
// an object. It does not validate: raw must come from [Parse] or an encoder.
func Split(raw []byte) (Object, bool) {
	rest, ok := cutOpening(raw, '{')
	if !ok {
		return nil, false
	}
	object := Object{}
	if len(rest) > 0 && rest[0] == '"' {
		object = make(Object, 0, 4)
	}
	for len(rest) > 0 && rest[0] == '"' {
		var name, value []byte
		name, rest = cutValue(rest)
		value, rest = cutValue(rest)
		object = append(object, Member{memberName(name), value})
	}
	return object, true
}

// memberName is [Text], without an allocation for the names that every call has.
func memberName(raw []byte) string {
	for _, name := range [...]string{"jsonrpc", "id", "method", "params", "result", "name", "arguments", "content", "_meta", MetaVersion, MetaCapabilities} {
		if len(raw) == len(name)+len(`""`) && string(raw[1:len(raw)-1]) == name {
			return name
		}
	}
	name, _ := Text(raw)
	return name
}

// An Outline spares an object that is split already from being split again, which takes a pass over all of it.
type Outline struct {
	raw     json.RawMessage
	members Object
}

// Of is [Fields]. It is free if raw is the very slice that the outline was made of.
func (o Outline) Of(raw json.RawMessage) Object {
	if len(raw) > 0 && len(raw) == len(o.raw) && &raw[0] == &o.raw[0] {
		return o.members
	}
	return Fields(raw)
}

// Fields is [Split] for callers to whom anything but an object is an empty one.
func Fields(raw []byte) Object {
	object, _ := Split(raw)
	return object
}

// Elements is [Split] for arrays.
func Elements(raw []byte) ([]json.RawMessage, bool) {
	rest, ok := cutOpening(raw, '[')
	var elements []json.RawMessage
	for ok && len(rest) > 0 && rest[0] != ']' && rest[0] != '}' {
		var value []byte
		value, rest = cutValue(rest)
		elements = append(elements, value)
	}
	return elements, ok
}

func cutOpening(raw []byte, open byte) (rest []byte, ok bool) {
	raw = skipSeparators(raw)
	if len(raw) == 0 || raw[0] != open {
		return nil, false
	}
	return skipSeparators(raw[1:]), true
}

func isSeparator(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

func skipSeparators(b []byte) []byte {
	for len(b) > 0 && isSeparator(b[0]) {
		b = b[1:]
	}
	return b
}

// cutValue cuts the value that b starts with from what follows its separator.
func cutValue(b []byte) (value, rest []byte) {
	end := 0
	for depth := 0; end < len(b); {
		c := b[end]
		if depth == 0 && (isSeparator(c) || c == '}' || c == ']') {
			break
		}
		end++
		switch c {
		case '"':
			end += stringLength(b[end:])
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
	}
	return b[:end:end], skipSeparators(b[end:])
}

// stringLength measures a string from after its opening quote to after its closing one.
func stringLength(b []byte) int {
	for from := 0; ; {
		quote := bytes.IndexByte(b[from:], '"')
		if quote < 0 {
			return len(b)
		}
		quote += from
		escapes := 0
		for escapes < quote && b[quote-1-escapes] == '\\' {
			escapes++
		}
		from = quote + 1
		if escapes%2 == 0 {
			return from
		}
	}
}

func (o Object) index(name string) int {
	for i := range o { // unlike slices.IndexFunc, this is inlined
		if o[i].Name == name {
			return i
		}
	}
	return -1
}

// Get returns a member's value, or nil if it is absent or null.
func (o Object) Get(name string) json.RawMessage {
	if i := o.index(name); i >= 0 && string(o[i].Value) != "null" {
		return o[i].Value
	}
	return nil
}

// Text returns a member's value if it is a string, and "" otherwise.
func (o Object) Text(name string) string {
	text, _ := Text(o.Get(name))
	return text
}

// IsTrue reports whether a member's value is true.
func (o Object) IsTrue(name string) bool { return string(o.Get(name)) == "true" }

// Object returns a member's value if it is an object, and nil otherwise.
func (o Object) Object(name string) Object { return Fields(o.Get(name)) }

// With returns a copy in which name has value, in its old place or last.
func (o Object) With(name string, value json.RawMessage) Object {
	edited := append(make(Object, 0, len(o)+1), o...)
	if i := o.index(name); i >= 0 {
		edited[i].Value = value
		return edited
	}
	return append(edited, Member{name, value})
}

// WithText is [Object.With] for a string.
func (o Object) WithText(name, text string) Object { return o.With(name, Quote(text)) }

// Without returns the object less the named members.
func (o Object) Without(names ...string) Object {
	named := func(m Member) bool { return slices.Contains(names, m.Name) }
	if !slices.ContainsFunc(o, named) {
		return o
	}
	return slices.DeleteFunc(slices.Clone(o), named)
}

// Lookalike returns the name of a member that differs from one of names only
// in case. Some parsers would read it in place of the one that we checked.
func (o Object) Lookalike(names ...string) (string, bool) {
	for _, m := range o {
		if !slices.Contains(names, m.Name) && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(m.Name, name) }) {
			return m.Name, true
		}
	}
	return "", false
}

// JSON encodes the object.
func (o Object) JSON() json.RawMessage {
	size := 2
	for _, m := range o {
		size += len(m.Name) + len(m.Value) + len(`"":,`)
	}
	return o.Append(make([]byte, 0, size))
}

// Append encodes the object onto b.
func (o Object) Append(b []byte) []byte {
	b = append(b, '{')
	for i, m := range o {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(AppendQuote(b, m.Name), ':')
		b = append(b, m.Value...)
	}
	return append(b, '}')
}

// Array encodes elements as an array.
func Array(elements ...json.RawMessage) json.RawMessage {
	b := []byte{'['}
	for i, element := range elements {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, element...)
	}
	return append(b, ']')
}

// IsObject reports whether a raw value is an object.
func IsObject(raw []byte) bool { return len(raw) > 0 && raw[0] == '{' }

// Text decodes a raw string. Half a surrogate pair becomes U+FFFD.
func Text(raw []byte) (string, bool) {
	if len(raw) < 2 || raw[0] != '"' {
		return "", false
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return string(raw[1 : len(raw)-1]), true
	}
	text, _ := jsontext.AppendUnquote(nil, raw) // fails only to report a replacement
	return string(text), true
}

// Quote encodes text as a JSON string.
func Quote(text string) json.RawMessage {
	return AppendQuote(make([]byte, 0, len(text)+2), text)
}

// AppendQuote is [Quote] onto b.
func AppendQuote(b []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			b, _ = jsontext.AppendQuote(b, text) // fails only to report a replacement
			return b
		}
	}
	return append(append(append(b, '"'), text...), '"')
}

// Texts returns a string, or the strings of a list.
func Texts(raw json.RawMessage) []string {
	elements, isList := Elements(raw)
	if !isList {
		elements = []json.RawMessage{raw}
	}
	var found []string
	for _, element := range elements {
		if text, ok := Text(element); ok {
			found = append(found, text)
		}
	}
	return found
}
