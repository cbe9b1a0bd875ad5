package schema

import (
	"encoding/json"
	"math"
	"net/url"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A document is one tool's input schema. It reads each schema in it at most
// once, however many references lead there.
type document struct {
	root    *jsonValue
	sources map[*jsonValue]*source
}

// A source is one schema of the input, reduced to the keywords that the repair
// keeps. It never changes after it is read. Its subschemas are read only when
// a walk reaches them, and none of them is the schema false.
type source struct {
	own     *node    // The keywords that hold no schema, apart from required.
	outline *node    // The type and description, which stand for a schema that is not inlined.
	types   []string // The types that the schema names or implies, apart from null.
	// bytes estimates what one copy of the schema costs without its subschemas. It is positive.
	bytes int

	required            []string
	properties          []*jsonValue // These have distinct names.
	items               []*jsonValue // A tuple becomes a list of any of its members.
	additional          *jsonValue   // The value of additionalProperties, if it is a schema object.
	additionalAllowed   *jsonValue   // The value of additionalProperties, if it is a boolean.
	reference           *jsonValue   // The target of $ref, if it is in this document.
	allOf, anyOf, oneOf []*jsonValue
}

// nodeBytes is the cost of a schema beyond the text in it, so that empty schemas also use up a budget.
const nodeBytes = 16

func parseDocument(raw json.RawMessage) (*document, error) {
	if len(raw) == 0 {
		raw = json.RawMessage("{}")
	}
	root, err := parseJSON(raw)
	if err != nil {
		return nil, err
	}
	return &document{root: root, sources: map[*jsonValue]*source{}}, nil
}

// source returns the schema at v. A value that is not an object allows anything.
func (d *document) source(v *jsonValue) *source {
	s := d.sources[v]
	if s == nil {
		s = d.read(v)
		d.sources[v] = s
	}
	return s
}

func (d *document) read(v *jsonValue) *source {
	types, nullable := typesOf(v)
	s := &source{
		outline:   outlineOf(v, types),
		types:     types,
		reference: d.resolve(v.get("$ref")),
		allOf:     withoutFalse(v.get("allOf").elements()),
		anyOf:     withoutFalse(v.get("anyOf").elements()),
		oneOf:     withoutFalse(v.get("oneOf").elements()),
	}
	if len(types) == 0 && nullable {
		s.own = s.outline.clone()
		s.own.setText("type", "null")
	} else {
		s.own = ownKeywords(v, types, nullable)
		s.readContents(v)
	}
	s.bytes = nodeBytes + s.own.size()
	for _, name := range s.required {
		s.bytes += len(name) + len(`"",`)
	}
	for _, property := range s.properties {
		s.bytes += len(property.name)
	}
	return s
}

// readContents reads the keywords that describe what is inside an array or an object.
func (s *source) readContents(v *jsonValue) {
	s.items = withoutFalse(slices.Concat(v.get("prefixItems").elements(), v.get("items").elements()))
	for _, name := range []string{"items", "additionalItems"} {
		if item := v.get(name); item.kind() == "object" {
			s.items = append(s.items, item)
		}
	}
	s.properties = distinctBy(withoutFalse(v.get("properties").members()), func(p *jsonValue) string { return p.name })
	s.required = wire.Texts(v.get("required").json())
	if v.get("patternProperties") != nil {
		// The repair drops patternProperties, and without it additionalProperties would forbid too much.
		return
	}
	switch additional := v.get("additionalProperties"); additional.kind() {
	case "object":
		s.additional = additional
	case "boolean":
		s.additionalAllowed = additional
	}
}

// resolve returns the target of a reference within the document. It returns nil
// for any other reference, which then allows anything: nothing is fetched.
func (d *document) resolve(reference *jsonValue) *jsonValue {
	text, _ := wire.Text(reference.json())
	pointer, err := url.PathUnescape(text)
	if err != nil || pointer != "#" && !strings.HasPrefix(pointer, "#/") {
		return nil
	}
	target := d.root
	for _, segment := range strings.Split(pointer, "/")[1:] {
		target = target.child(strings.ReplaceAll(strings.ReplaceAll(segment, "~1", "/"), "~0", "~"))
	}
	return target
}

// withoutFalse returns a copy of schemas without the schema false, which allows nothing.
func withoutFalse(schemas []*jsonValue) []*jsonValue {
	return slices.DeleteFunc(slices.Clone(schemas), func(v *jsonValue) bool { return string(v.raw) == "false" })
}

// typesOf returns the types other than null that a schema names or implies, and whether null is among them.
func typesOf(v *jsonValue) (types []string, nullable bool) {
	named := wire.Texts(v.get("type").json())
	if v.get("type") == nil {
		for _, value := range allowedValues(v) {
			named = append(named, value.kind())
		}
		if v.get("properties") != nil {
			named = append(named, "object")
		}
		if v.get("items") != nil || v.get("prefixItems") != nil {
			named = append(named, "array")
		}
	}
	for _, name := range []string{"string", "integer", "number", "boolean", "array", "object"} {
		if slices.Contains(named, name) {
			types = append(types, name)
		}
	}
	return types, slices.Contains(named, "null")
}

// allowedValues returns the value of const, or else those of enum.
func allowedValues(v *jsonValue) []*jsonValue {
	if value := v.member("const"); value != nil {
		return []*jsonValue{value}
	}
	return v.get("enum").elements()
}

// outlineOf returns a schema's type and description. See source.outline.
func outlineOf(v *jsonValue, types []string) *node {
	outline := &node{}
	if len(types) == 1 {
		outline.setText("type", types[0])
	}
	if description, _ := wire.Text(v.get("description").json()); description != "" {
		outline.setText("description", description)
	}
	return outline
}

// ownKeywords returns the keywords of a schema that hold no subschema. See source.own.
func ownKeywords(v *jsonValue, types []string, nullable bool) *node {
	own := &node{}
	if len(types) == 1 {
		own.setText("type", types[0])
	}
	if nullable || string(v.get("nullable").json()) == "true" {
		own.setTrue("nullable")
	}
	for _, keyword := range v.members() {
		if !own.has(keyword.name) && isPortable(keyword) {
			own.set(keyword.name, keyword.raw)
		}
	}
	var enum []json.RawMessage
	for _, value := range allowedValues(v) {
		if value.kind() != "null" {
			enum = append(enum, value.raw)
		}
	}
	own.setEnum(enum)
	return own
}

// isPortable reports whether a keyword is one that is copied as it is, and has a valid value.
func isPortable(keyword *jsonValue) bool {
	kind := keyword.kind()
	switch keyword.name {
	case "description", "title", "format":
		return kind == "string"
	case "default":
		return kind != "null"
	case "examples":
		return kind == "array"
	case "uniqueItems":
		return kind == "boolean"
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		return kind == "number"
	case "multipleOf":
		n, err := strconv.ParseFloat(string(keyword.raw), 64)
		return err == nil && n > 0
	case "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties":
		n, err := strconv.ParseInt(string(keyword.raw), 10, 64)
		return err == nil && 0 <= n && n <= math.MaxInt32
	case "pattern":
		pattern, ok := wire.Text(keyword.raw)
		return ok && isPortablePattern(pattern)
	}
	return false
}

var patternFlags = regexp.MustCompile(`\(\?[imsU-]+[:)]`)

// isPortablePattern reports whether a pattern uses only syntax that the regular expressions of every provider have.
func isPortablePattern(pattern string) bool {
	// With the flag i, the parser visits every character of a range. The flag s is valid in the same places.
	pattern = patternFlags.ReplaceAllStringFunc(pattern, func(flags string) string { return strings.ReplaceAll(flags, "i", "s") })
	_, err := syntax.Parse(pattern, syntax.Perl&^syntax.UnicodeGroups)
	return err == nil && !strings.Contains(pattern, "(?<")
}
