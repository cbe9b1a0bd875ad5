package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Listing is all that one server offers. It is not changed once shared.
type Listing struct {
	Version      string // of the protocol
	Info         json.RawMessage
	Capabilities wire.Object
	Instructions string
	Items        [numKinds][]*Item
	Review       Review
}

// Has reports whether the server declared a capability.
func (l *Listing) Has(capability string) bool { return l.Capabilities.Get(capability) != nil }

// An Item is one definition in a listing, checked and made fit to serve.
type Item struct {
	Name     string          // the server's own name or URI for it
	Raw      json.RawMessage // as the server sent it
	Digest   string          // of that
	Redacted bool            // Raw comes from the cache, and has lost a secret that Digest covers
	Withheld string          // why it can't be served, if it can't
	Repairs  []string

	// Of tools only.
	Headers     []wire.ParamHeader
	HeaderError error // why its x-mcp-header annotations are void
	NeedsTask   bool  // the server runs it only as a task
	WrapsOutput bool  // its output schema is not of an object, which the handshake era requires

	fields          wire.Object
	handshakeFields wire.Object // if that era needs another form
}

// Bounds on one definition. Clients' validators recurse, and a model reads it all.
const (
	maxDefinitionBytes = 1 << 20
	maxDefinitionDepth = 128
	maxNameBytes       = 8 << 10
)

// ParseItems checks a server's definitions. Of those with one name, it keeps the first.
func ParseItems(kind Kind, definitions []json.RawMessage) []*Item {
	items := make([]*Item, 0, len(definitions))
	seen := make(map[string]bool, len(definitions))
	for i, raw := range definitions {
		item := parseItem(kind, raw)
		if item.Name == "" {
			item.Name = fmt.Sprintf("(number %d in the list)", i+1)
		}
		if !seen[item.Name] {
			seen[item.Name] = true
			items = append(items, item)
		}
	}
	return items
}

func parseItem(kind Kind, raw json.RawMessage) *Item {
	fields := wire.Fields(raw)
	item := &Item{Name: fields.Text(kind.key()), Raw: raw, fields: fields}
	lookalike, hasLookalike := fields.Lookalike(kind.key(), "description", "inputSchema", "annotations")
	switch err := wire.Validate(raw, wire.UniqueKeys); {
	case item.Name == "":
		item.Withheld = "it has no " + kind.key()
	case len(item.Name) > maxNameBytes:
		item.Name, item.Withheld = "", fmt.Sprintf("its %s is longer than %d bytes", kind.key(), maxNameBytes)
	case len(raw) > maxDefinitionBytes:
		item.Withheld = fmt.Sprintf("its definition is larger than %d bytes", maxDefinitionBytes)
	case wire.Depth(raw) > maxDefinitionDepth:
		item.Withheld = fmt.Sprintf("its definition nests deeper than %d levels", maxDefinitionDepth)
	case err != nil:
		item.Withheld = fmt.Sprintf("its definition is ambiguous: %v", err)
	case hasLookalike:
		item.Withheld = fmt.Sprintf("its definition is ambiguous: it has the key %q", lookalike)
	default:
		item.Digest = wire.Digest(raw)
		item.repair(kind)
	}
	return item
}

// Description is the item's own description, if it has one.
func (it *Item) Description() string { return it.fields.Text("description") }

// SameItems reports whether two lists hold the same definitions.
func SameItems(a, b []*Item) bool {
	return slices.EqualFunc(a, b, func(x, y *Item) bool { return bytes.Equal(x.Raw, y.Raw) })
}

// ReadOnly reports whether the server marks a tool as one that changes nothing.
func (it *Item) ReadOnly() bool { return it.fields.Object("annotations").IsTrue("readOnlyHint") }

// find returns the listed item of that kind and name, or nil.
func (l *Listing) find(kind Kind, name string) *Item {
	if i := slices.IndexFunc(l.Items[kind], func(item *Item) bool { return item.Name == name }); i >= 0 {
		return l.Items[kind][i]
	}
	return nil
}
