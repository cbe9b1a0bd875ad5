package schema

import (
	"encoding/json"
	"math"
	"net/url"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A repairer makes one attempt at one schema. Once work is over its bound, it returns nonsense quickly.
type repairer struct {
	dialect    Dialect
	root       json.RawMessage
	references int      // how many may be inlined within one another
	open       []string // the references being inlined
	work       int
}

const yes = "true"

func (r *repairer) afford(bytes int) bool {
	r.work += bytes + 16
	return r.work <= maxWork
}

// simplify gives a schema one form for all dialects. That has no references,
// one type or none, "nullable" for null, and anyOf as its only combinator.
func (r *repairer) simplify(raw json.RawMessage, depth int) wire.Object {
	if !r.afford(len(raw)) {
		return nil
	}
	in := wire.Fields(raw)
	if depth > maxDepth {
		return outline(in)
	}
	out := r.ownKeywords(in, depth)
	if reference := in.Text("$ref"); reference != "" {
		out = merge(out, r.inline(reference, depth))
	}
	for _, part := range r.simplifyEach(in.Get("allOf"), depth) {
		out = merge(out, part)
	}
	for _, key := range []string{"anyOf", "oneOf"} {
		if branches := r.simplifyEach(in.Get(key), depth); branches != nil {
			out = union(out, branches)
		}
	}
	return out
}

func (r *repairer) simplifyEach(list json.RawMessage, depth int) (all []wire.Object) {
	elements, _ := wire.Elements(list)
	for _, element := range elements {
		if string(element) != "false" {
			all = append(all, r.simplify(element, depth+1))
		}
	}
	return all
}

// inline follows a reference within the schema. Any other allows anything: nothing is fetched.
func (r *repairer) inline(reference string, depth int) wire.Object {
	pointer, err := url.PathUnescape(reference)
	if err != nil || pointer != "#" && !strings.HasPrefix(pointer, "#/") {
		return nil
	}
	target := r.root
	for _, step := range strings.Split(pointer, "/")[1:] {
		if !r.afford(len(target) / 64) { // skipping costs far less than restating
			return nil
		}
		if elements, isList := wire.Elements(target); !isList {
			target = wire.Fields(target).Get(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
		} else if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(elements) {
			target = elements[i]
		} else {
			return nil
		}
	}
	if slices.Contains(r.open, pointer) {
		return remark(outline(wire.Fields(target)), "(Recursive: it has the same form as the value that holds it.)")
	}
	if len(r.open) > r.references {
		return outline(wire.Fields(target))
	}
	r.open = append(r.open, pointer)
	defer func() { r.open = r.open[:len(r.open)-1] }()
	return r.simplify(target, depth+1)
}

// outline stands for a schema that is not spelt out.
func outline(in wire.Object) (out wire.Object) {
	if types, _ := typesOf(in); len(types) == 1 {
		out = out.WithText("type", types[0])
	}
	if description := in.Text("description"); description != "" {
		out = out.WithText("description", description)
	}
	return out
}

// typesOf returns the types that a schema names or implies, less null.
func typesOf(in wire.Object) (types []string, nullable bool) {
	named := wire.Texts(in.Get("type"))
	if in.Get("type") == nil {
		for _, value := range valuesOf(in) {
			named = append(named, typeOf(value))
		}
		if in.Get("properties") != nil {
			named = append(named, "object")
		}
		if in.Get("items") != nil || in.Get("prefixItems") != nil {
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

func valuesOf(in wire.Object) []json.RawMessage {
	if i := slices.IndexFunc(in, func(m wire.Member) bool { return m.Name == "const" }); i >= 0 {
		return []json.RawMessage{in[i].Value}
	}
	values, _ := wire.Elements(in.Get("enum"))
	return values
}

func typeOf(value json.RawMessage) string {
	switch value[0] {
	case '"':
		return "string"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	case '[':
		return "array"
	case '{':
		return "object"
	}
	return "number"
}

func (r *repairer) ownKeywords(in wire.Object, depth int) wire.Object {
	var out wire.Object
	types, nullable := typesOf(in)
	if len(types) == 1 {
		out = out.WithText("type", types[0])
	} else if len(types) == 0 && nullable {
		return outline(in).WithText("type", "null")
	}
	if nullable || in.IsTrue("nullable") {
		out = out.With("nullable", []byte(yes))
	}
	for _, keyword := range in {
		if isSound(keyword) && !has(out, keyword.Name) {
			out = append(out, keyword)
		}
	}
	out = withList(out, "enum", slices.DeleteFunc(valuesOf(in), func(value json.RawMessage) bool { return typeOf(value) == "null" }))
	out = r.withMembers(r.withItems(out, in, depth), in, depth)
	if len(types) < 2 {
		return out
	}
	branches := make([]wire.Object, len(types))
	for i, name := range types {
		branches[i] = wire.Object{}.WithText("type", name)
		for _, keyword := range out {
			if typeOfKeyword(keyword.Name) == name {
				branches[i], out = append(branches[i], keyword), out.Without(keyword.Name)
			}
		}
	}
	return withAlternatives(out, branches)
}

// typeOfKeyword returns the type whose contents a keyword describes, or "".
func typeOfKeyword(name string) string {
	switch name {
	case "items":
		return "array"
	case "properties", "required", "additionalProperties":
		return "object"
	}
	return ""
}

// isSound reports whether a keyword that holds no schema is known, and has a value of its kind.
func isSound(keyword wire.Member) bool {
	kind := typeOf(keyword.Value)
	switch keyword.Name {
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
		n, err := strconv.ParseFloat(string(keyword.Value), 64)
		return err == nil && n > 0
	case "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties":
		n, err := strconv.ParseInt(string(keyword.Value), 10, 64)
		return err == nil && 0 <= n && n <= math.MaxInt32
	case "pattern": // only what every provider's kind of regular expression has
		text, ok := wire.Text(keyword.Value)
		_, err := syntax.Parse(text, syntax.Perl&^syntax.UnicodeGroups)
		return ok && err == nil && !strings.Contains(text, "(?<")
	}
	return false
}

// withItems makes a tuple a list of any of its members.
func (r *repairer) withItems(out, in wire.Object, depth int) wire.Object {
	members := append(r.simplifyEach(in.Get("prefixItems"), depth), r.simplifyEach(in.Get("items"), depth)...)
	for _, key := range []string{"items", "additionalItems"} {
		if wire.IsObject(in.Get(key)) {
			members = append(members, r.simplify(in.Get(key), depth+1))
		}
	}
	if members == nil {
		return out
	}
	return out.With("items", union(nil, members).JSON())
}

func (r *repairer) withMembers(out, in wire.Object, depth int) wire.Object {
	var properties wire.Object
	for _, property := range in.Object("properties") {
		if string(property.Value) != "false" {
			properties = append(properties, wire.Member{Name: property.Name, Value: r.simplify(property.Value, depth+1).JSON()})
		}
	}
	if properties != nil {
		out = out.With("properties", properties.JSON())
	}
	switch others := in.Get("additionalProperties"); {
	case in.Get("patternProperties") != nil: // without those, it would forbid too much
	case wire.IsObject(others):
		out = out.With("additionalProperties", r.simplify(others, depth+1).JSON())
	case string(others) == yes || string(others) == "false":
		out = out.With("additionalProperties", others)
	}
	return withRequired(out, wire.Texts(in.Get("required")))
}

// merge returns a schema for what both describe. Where they differ, the first counts.
func merge(first, second wire.Object) wire.Object {
	for _, keyword := range second {
		switch {
		case !has(first, keyword.Name):
			first = first.With(keyword.Name, keyword.Value)
		case keyword.Name == "required":
			first = withRequired(first, append(wire.Texts(first.Get("required")), wire.Texts(keyword.Value)...))
		case keyword.Name == "items":
			first = first.With("items", merge(first.Object("items"), wire.Fields(keyword.Value)).JSON())
		case keyword.Name == "properties":
			properties := first.Object("properties")
			for _, property := range wire.Fields(keyword.Value) {
				properties = properties.With(property.Name, merge(properties.Object(property.Name), wire.Fields(property.Value)).JSON())
			}
			first = first.With("properties", properties.JSON())
		case keyword.Name == "anyOf": // of two sets of alternatives, either will do
			first = withAlternatives(first, append(alternatives(first), alternatives(second)...))
		}
	}
	return first
}

// union returns s restricted to any of branches, as simply as that can be said.
func union(s wire.Object, branches []wire.Object) wire.Object {
	var kept []wire.Object
	for _, branch := range branches {
		if branch.IsTrue("nullable") || branch.Text("type") == "null" {
			s, branch = s.With("nullable", []byte(yes)), branch.Without("nullable")
		}
		if len(branch) == 1 && has(branch, "anyOf") {
			kept = append(kept, alternatives(branch)...)
		} else if branch.Text("type") != "null" {
			kept = append(kept, branch)
		}
	}
	kept = alternatives(withAlternatives(nil, kept))
	if len(kept) == 0 {
		return s
	}
	if len(kept) == 1 {
		return merge(s, kept[0])
	}
	var values []json.RawMessage
	for _, branch := range kept {
		if len(branch) != 2 || !has(branch, "enum") || branch.Text("type") == "" || branch.Text("type") != kept[0].Text("type") {
			return merge(s, withAlternatives(nil, kept))
		}
		values = append(values, valuesOf(branch)...)
	}
	return merge(s, withList(kept[0], "enum", values))
}
