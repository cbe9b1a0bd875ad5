package form

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A server writes the schema, so the work of resolving it is limited. A reference or a union that
// is past a limit is ignored, and so is a reference that leads back to itself or out of the schema.
const (
	maxDepth         = 32       // references and unions inside each other, and lists inside each other
	maxVariants      = 1000     // alternatives of one schema
	maxResolvedBytes = 16 << 20 // for all the fields of one schema, with every reference written out
	variantBytes     = 256      // what each alternative counts toward maxResolvedBytes, beside its lists
)

// A variant is one alternative of a schema, without references or unions. The zero value accepts
// anything.
type variant struct {
	types   []string          // nil if the schema names none
	choices []json.RawMessage // from enum or const, or nil
	// indirect is set if the types are behind $ref or allOf, or are those of the items of a list
	// that is itself behind a reference or in a union.
	indirect bool

	format, pattern string

	items       json.RawMessage
	prefixItems []json.RawMessage
	ownItems    bool // whether items is a keyword of the field's own schema

	properties wire.Object
	required   []string

	title, description string
	defaultValue       json.RawMessage
}

// newVariant reads the keywords of a schema, apart from its references and unions.
func newVariant(schema wire.Object) variant {
	v := variant{
		types: wire.Texts(schema.Get("type")), format: schema.Text("format"), pattern: schema.Text("pattern"),
		properties: schema.Object("properties"), required: wire.Texts(schema.Get("required")),
		title: schema.Text("title"), description: schema.Text("description"),
	}
	for _, keyword := range schema { // Object.Get would hide a default or a constant that is null.
		switch keyword.Name {
		case "default":
			v.defaultValue = keyword.Value
		case "const":
			v.choices = []json.RawMessage{keyword.Value}
		case "enum":
			v.choices, _ = wire.Elements(keyword.Value)
		case "items", "prefixItems":
			if elements, isTuple := wire.Elements(keyword.Value); isTuple {
				v.prefixItems = elements
			} else {
				v.items = keyword.Value
			}
		}
	}
	if v.types == nil {
		for _, choice := range v.choices {
			v.types = append(v.types, typeOf(choice))
		}
		slices.Sort(v.types)
		v.types, v.indirect = slices.Compact(v.types), true
	}
	return v
}

// values returns all the values that v accepts, or nil if they can't be listed.
func (v variant) values() []json.RawMessage {
	if v.choices != nil {
		return v.choices
	}
	var values []json.RawMessage
	for _, jsonType := range v.types {
		switch jsonType {
		case "null":
			values = append(values, json.RawMessage("null"))
		case "boolean":
			values = append(values, json.RawMessage("true"), json.RawMessage("false"))
		default:
			return nil
		}
	}
	return values
}

// merge returns v together with a subschema that applies to the same value. Where they disagree,
// the subschema decides what is accepted, and v decides the texts and the default.
func (v variant) merge(sub variant) variant {
	if sub.types != nil {
		v.indirect = sub.indirect && (v.types == nil || v.indirect)
		v.types = sub.types
	}
	if sub.choices != nil {
		v.choices = sub.choices
	}
	if sub.items != nil || sub.prefixItems != nil {
		v.items, v.prefixItems = sub.items, sub.prefixItems
	}
	if v.defaultValue == nil {
		v.defaultValue = sub.defaultValue
	}
	v.format, v.pattern = cmp.Or(sub.format, v.format), cmp.Or(sub.pattern, v.pattern)
	v.properties, v.required = slices.Concat(v.properties, sub.properties), slices.Concat(v.required, sub.required)
	v.title, v.description = cmp.Or(v.title, sub.title), cmp.Or(v.description, sub.description)
	return v
}

// size is what v counts toward maxResolvedBytes each time that it is merged.
func (v variant) size() int {
	size := variantBytes + len(v.items) + len(v.pattern)
	for _, property := range v.properties {
		size += len(property.Name) + len(property.Value)
	}
	for _, value := range slices.Concat(v.choices, v.prefixItems) {
		size += len(value)
	}
	return size + len(v.types) + len(v.required)
}

// A resolver turns the subschemas of one root schema into variants.
type resolver struct {
	root      wire.Object
	members   map[string]map[string]json.RawMessage // the objects and arrays that references lead through, by pointer
	following []string                              // the references that are being resolved
	remaining int                                   // what is left of maxResolvedBytes
}

func newResolver(root wire.Object) *resolver {
	return &resolver{root: root, members: map[string]map[string]json.RawMessage{}, remaining: maxResolvedBytes}
}

// spend counts bytes toward maxResolvedBytes, and reports whether they were within it.
func (r *resolver) spend(bytes int) bool {
	r.remaining = max(r.remaining-bytes, -1)
	return r.remaining >= 0
}

// field returns a field that accepts what any of the schemas accepts.
func (r *resolver) field(name string, schemas ...json.RawMessage) Field {
	f := Field{Name: name, resolver: r}
	for _, schema := range schemas {
		f.variants = append(f.variants, r.resolve(schema, 0)...)
	}
	if len(f.variants) == 0 {
		return f
	}
	// The texts and the default of one alternative are not those of a union, except that null
	// beside one other alternative only makes that one optional.
	others := slices.DeleteFunc(slices.Clone(f.variants), func(v variant) bool { return slices.Equal(v.types, []string{"null"}) })
	described := newVariant(wire.Pick(schemas[0], "title", "description"))
	if len(others) == 1 {
		described = others[0]
	}
	f.Title, f.Description = described.title, described.description
	if len(others) == 0 {
		others = f.variants
	}
	if !slices.ContainsFunc(others, func(v variant) bool { return !sameJSON(v.defaultValue, others[0].defaultValue) }) {
		f.Default = others[0].defaultValue
	}
	return f
}

// resolve returns the alternatives of a schema. There is at least one.
func (r *resolver) resolve(raw json.RawMessage, depth int) []variant {
	schema := wire.Fields(raw)
	own := newVariant(schema)
	own.ownItems = depth == 0 && own.items != nil
	variants := []variant{own}
	if depth == maxDepth || r.remaining < 0 {
		return variants
	}
	variants = r.combine(variants, markIndirect(r.follow(schema.Text("$ref"), depth)))
	for sub := range wire.EachElement(schema.Get("allOf")) {
		variants = r.combine(variants, markIndirect(r.resolve(sub, depth+1)))
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		var alternatives []variant
		for sub := range wire.EachElement(schema.Get(keyword)) {
			if len(alternatives) <= maxVariants {
				alternatives = append(alternatives, r.resolve(sub, depth+1)...)
			}
		}
		variants = r.combine(variants, alternatives)
	}
	return variants
}

func markIndirect(variants []variant) []variant {
	for i := range variants {
		variants[i].indirect = true
	}
	return variants
}

// combine merges each of variants with each of subs. It returns variants unchanged if there are no
// subs, or if the result would be past a limit.
func (r *resolver) combine(variants, subs []variant) []variant {
	if len(subs) == 0 || len(variants)*len(subs) > maxVariants {
		return variants
	}
	var merged []variant
	for _, v := range variants {
		for _, sub := range subs {
			if r.remaining < 0 || !r.spend(v.size()+sub.size()) {
				return variants
			}
			merged = append(merged, v.merge(sub))
		}
	}
	return merged
}

// follow returns the alternatives of the schema that a reference names, or nil if it is ignored.
func (r *resolver) follow(reference string, depth int) []variant {
	if reference == "" || slices.Contains(r.following, reference) {
		return nil
	}
	target := r.find(reference)
	if target == nil || !r.spend(len(target)) {
		return nil
	}
	r.following = append(r.following, reference)
	variants := r.resolve(target, depth+1)
	r.following = r.following[:len(r.following)-1]
	return variants
}

// find returns the value that a reference such as "#/$defs/Address" names, or nil.
func (r *resolver) find(reference string) json.RawMessage {
	pointer, err := url.PathUnescape(reference)
	tokens := strings.Split(pointer, "/")
	switch {
	case err != nil || tokens[0] != "#" || len(tokens) > maxDepth:
		return nil
	case len(tokens) == 1:
		return r.root.JSON()
	}
	unescape := strings.NewReplacer("~1", "/", "~0", "~").Replace
	value := r.root.Get(unescape(tokens[1]))
	for i := 2; i < len(tokens) && value != nil; i++ {
		parent := strings.Join(tokens[:i], "/")
		if r.members[parent] == nil && r.spend(len(value)) {
			r.members[parent] = membersOf(value)
		}
		value = r.members[parent][unescape(tokens[i])]
	}
	return value
}

// membersOf returns the members of an object by name, or the elements of an array by index.
func membersOf(value json.RawMessage) map[string]json.RawMessage {
	members := map[string]json.RawMessage{}
	for member := range wire.EachMember(value) {
		members[member.Name] = member.Value
	}
	for element := range wire.EachElement(value) {
		members[strconv.Itoa(len(members))] = element
	}
	return members
}
