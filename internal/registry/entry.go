package registry

import (
	"cmp"
	"fmt"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// An Entry is a tool, prompt, resource or resource template in the registry, under its offered
// name. It comes from a server or is built in. An entry in a snapshot must not be modified.
type Entry struct {
	Kind    Kind
	Name    string // the offered name, URI or URI template
	Server  string // the server's name, or "" for a built-in tool
	Toolset string
	// Item is the definition. Item.Name is the original name, to which all policy refers.
	Item *Item
	// Wrapper marks one of the tools that give access to a server's resources and prompts.
	Wrapper bool

	// Hidden is the reason why the entry is not offered to anyone, or "" if it is offered.
	Hidden string
	// Held means that it is the guard that hides the entry, until the definition is approved.
	Held bool
	// Private marks a built-in tool that [Scope.All] alone does not include.
	Private bool
	// NeedsApproval means that each call needs a person's approval or a grant.
	NeedsApproval bool
	// ForEveryone marks a built-in tool that every scope includes, and that tool search lists too.
	ForEveryone bool
	// ForWholeToolset marks a built-in tool that a scope includes if it includes any part of its toolset.
	ForWholeToolset bool
	// Instructions tell a model what a built-in tool's toolset is for. They may be empty.
	Instructions string
	// Policy is nil unless the server's overrides, results or labels apply to the entry.
	Policy *Policy

	// Handler answers calls whose params have the original name.
	Handler Handler
	// Available, if set, reports whether a built-in tool can be offered at the moment. When it
	// returns false, the hub hides the entry in the next snapshot.
	Available func() bool

	// The entry was made from this config and listing. Both are nil for a built-in tool.
	config  *config.Server
	listing *Listing

	// overriddenName is the name that an override gives a tool, or "".
	overriddenName string
	// verbatim marks an entry of a [Source.Verbatim] server.
	verbatim bool
	// unwrappedOutput marks a tool with [Item.WrapsOutput] on a server of the handshake era. The
	// results of such a server are not wrapped, so they would not match the wrapped output schema.
	unwrappedOutput bool
	// page is the offered URI of the tool's page, or "" if it has none that can be read.
	page string
}

// Definition returns the entry's definition as it is listed to a client of the stateless era or of the
// handshake era. It has the offered name, and a tool has a description unless its server is
// [Source.Verbatim].
func (e *Entry) Definition(stateless bool) wire.Object {
	fields := e.Item.fields
	if !stateless && e.Item.handshakeFields != nil {
		fields = e.Item.handshakeFields
	}
	if !stateless && e.unwrappedOutput {
		fields = fields.Without("outputSchema")
	}
	fields = e.Policy.reshape(fields)
	if e.Name != e.Item.Name {
		fields = fields.WithText(e.Kind.key(), e.Name)
	}
	if e.Kind == Tool && !e.verbatim && len(fields.Get("description")) <= len(`""`) {
		fields = fields.WithText("description", fmt.Sprintf("MCP tool %s from %s", e.Item.Name, e.Server))
	}
	if e.page != e.Item.page {
		fields = withPage(fields, e.page)
	}
	return fields
}

// definitionFor is like [Entry.Definition], but names no page that scope may not read.
func (e *Entry) definitionFor(scope Scope, stateless bool) wire.Object {
	if e.page != "" && !scope.coversContent(e.Toolset) {
		return withPage(e.Definition(stateless), "")
	}
	return e.Definition(stateless)
}

// ServerID returns the [config.Server.ID] of the entry's server, or "" for a built-in tool.
func (e *Entry) ServerID() string {
	if e.config == nil {
		return e.Server
	}
	return e.config.ID()
}

// Target names the entry for people, as SERVER:NAME with the server's ID and the original name.
func (e *Entry) Target() string { return cmp.Or(e.ServerID(), e.Toolset) + ":" + e.Item.Name }

// BaseName returns the name that takes the place of {tool}: that of an override, or else the original one.
func (e *Entry) BaseName() string { return cmp.Or(e.overriddenName, e.Item.Name) }

// Description returns the description that an override or the server gave the entry, or "".
func (e *Entry) Description() string {
	if e.Policy != nil && e.Policy.Description != "" {
		return e.Policy.Description
	}
	return e.Item.Description()
}

// visibleTo reports whether scope can see the entry. Listing, searching, describing and calling all
// use this one check.
func (e *Entry) visibleTo(scope Scope) bool {
	return e.Hidden == "" && scope.allows(e)
}

// IsOfferedBy reports whether this entry, compared by pointer, is the one that a snapshot has under
// its name.
func (e *Entry) IsOfferedBy(s *Snapshot) bool { return s.offered[e.Kind][e.Name] == e }
