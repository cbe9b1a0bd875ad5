package schema

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A node is a schema without references. The zero value allows anything.
//
// Only the function that creates or clones a node changes it, and only until it
// returns the node or asks for its size. Nodes and their slices can therefore
// be shared, and a node's size and digest are computed once.
type node struct {
	// keywords lists every keyword in the order of output. A nil value means
	// that the keyword's value is in one of the fields below. Such a field is
	// set only if its keyword is listed.
	keywords wire.Object

	enum       []json.RawMessage // These are distinct.
	required   []string          // These are distinct.
	properties []property        // These have distinct names.
	items      *node
	additional *node   // The value of additionalProperties, unless that is a boolean.
	anyOf      []*node // These are distinct.

	cachedSize   int // This is zero until summarize has run.
	cachedDigest [sha256.Size]byte
}

// A property is one member of the keyword properties.
type property struct {
	name   string
	schema *node
}

// clone returns a copy that the caller may change with the methods below. It shares the subschemas.
func (n *node) clone() *node {
	c := *n
	c.cachedSize = 0
	return &c
}

func (n *node) has(name string) bool {
	return slices.ContainsFunc(n.keywords, func(keyword wire.Member) bool { return keyword.Name == name })
}

// typeName returns the node's type, or "" if it does not have exactly one.
func (n *node) typeName() string { return n.keywords.Text("type") }

func (n *node) isNullable() bool { return n.keywords.IsTrue("nullable") }

// set gives a keyword a value. A new keyword goes last, and an existing one keeps its place.
func (n *node) set(name string, value json.RawMessage) { n.keywords = n.keywords.With(name, value) }

func (n *node) setText(name, text string) { n.set(name, wire.Quote(text)) }

func (n *node) setTrue(name string) { n.set(name, json.RawMessage("true")) }

// remove deletes keywords and their values.
func (n *node) remove(names ...string) {
	for _, name := range names {
		n.copyField(name, &node{})
	}
	n.keywords = n.keywords.Without(names...)
}

// copyKeyword gives n the value that a keyword has in from, if it has one.
func (n *node) copyKeyword(name string, from *node) {
	if from.has(name) {
		n.set(name, from.keywords.Get(name))
		n.copyField(name, from)
	}
}

// copyField copies the field that holds a keyword's value, if the keyword has such a field.
func (n *node) copyField(name string, from *node) {
	switch name {
	case "enum":
		n.enum = from.enum
	case "required":
		n.required = from.required
	case "properties":
		n.properties = from.properties
	case "items":
		n.items = from.items
	case "additionalProperties":
		n.additional = from.additional
	case "anyOf":
		n.anyOf = from.anyOf
	}
}

// setEnum sets enum without duplicates, or removes it if there are no values.
func (n *node) setEnum(values []json.RawMessage) {
	n.enum = distinctBy(values, func(value json.RawMessage) string { return string(value) })
	n.listUnlessEmpty("enum", len(values))
}

// setRequired sets required without duplicates, or removes it if there are no names.
func (n *node) setRequired(names []string) {
	n.required = distinctBy(names, func(name string) string { return name })
	n.listUnlessEmpty("required", len(names))
}

// setAnyOf sets anyOf without duplicates, or removes it if there are no branches.
func (n *node) setAnyOf(branches []*node) {
	n.anyOf = distinctBy(branches, (*node).digest)
	n.listUnlessEmpty("anyOf", len(branches))
}

// listUnlessEmpty lists a keyword whose value is in a field, or removes it if that value has
// no elements.
func (n *node) listUnlessEmpty(name string, length int) {
	if length == 0 {
		n.remove(name)
	} else {
		n.set(name, nil)
	}
}

func (n *node) setProperties(properties []property) {
	n.properties = properties
	n.set("properties", nil)
}

func (n *node) setItems(items *node) {
	n.items = items
	n.set("items", nil)
}

func (n *node) setAdditional(additional *node) {
	n.additional = additional
	n.set("additionalProperties", nil)
}

// describe adds a sentence to the description, to say what the schema no longer can.
func (n *node) describe(sentence string) {
	n.setText("description", strings.TrimSpace(n.keywords.Text("description")+" "+sentence))
}

// appendJSON encodes the node onto b.
func (n *node) appendJSON(b []byte) []byte { return n.appendWith(b, (*node).appendJSON) }

// appendWith encodes the node onto b, and leaves each subschema to appendSubschema.
func (n *node) appendWith(b []byte, appendSubschema func(*node, []byte) []byte) []byte {
	return appendList(b, "{}", n.keywords, func(keyword wire.Member, b []byte) []byte {
		b = append(wire.AppendQuote(b, keyword.Name), ':')
		switch keyword.Name {
		case "enum":
			return append(b, wire.Array(n.enum...)...)
		case "required":
			return appendList(b, "[]", n.required, func(name string, b []byte) []byte { return wire.AppendQuote(b, name) })
		case "properties":
			return appendList(b, "{}", n.properties, func(p property, b []byte) []byte {
				return appendSubschema(p.schema, append(wire.AppendQuote(b, p.name), ':'))
			})
		case "items":
			return appendSubschema(n.items, b)
		case "anyOf":
			return appendList(b, "[]", n.anyOf, appendSubschema)
		case "additionalProperties":
			if n.additional != nil {
				return appendSubschema(n.additional, b)
			}
		}
		return append(b, keyword.Value...)
	})
}

// appendList writes elements, separated by commas, between a pair of brackets.
func appendList[T any](b []byte, brackets string, elements []T, appendElement func(T, []byte) []byte) []byte {
	b = append(b, brackets[0])
	for i, element := range elements {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendElement(element, b)
	}
	return append(b, brackets[1])
}

// size returns the length of the node's JSON.
func (n *node) size() int {
	n.summarize()
	return n.cachedSize
}

// digest returns a hash that two nodes share only if their JSON is the same.
func (n *node) digest() [sha256.Size]byte {
	n.summarize()
	return n.cachedDigest
}

// summarize computes the size and digest from those of the subschemas, so that no subschema is encoded again.
func (n *node) summarize() {
	if n.cachedSize > 0 {
		return
	}
	size := 0
	shallow := n.appendWith(make([]byte, 0, 128), func(subschema *node, b []byte) []byte {
		digest := subschema.digest()
		size += subschema.size() - len(digest)
		return append(b, digest[:]...)
	})
	n.cachedSize, n.cachedDigest = size+len(shallow), sha256.Sum256(shallow)
}

// distinctBy returns the first element with each key, in order. It does not change elements.
func distinctBy[T any, K comparable](elements []T, key func(T) K) []T {
	if len(elements) < 2 {
		return elements
	}
	seen := make(map[K]bool, len(elements))
	distinct := make([]T, 0, len(elements))
	for _, element := range elements {
		if k := key(element); !seen[k] {
			seen[k] = true
			distinct = append(distinct, element)
		}
	}
	return distinct
}
