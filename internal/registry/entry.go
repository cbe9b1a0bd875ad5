package registry

import (
	"fmt"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// An Entry is one thing that the registry knows of: a tool, prompt, resource or
// template, whether a server's or built in.
type Entry struct {
	Kind    Kind
	Name    string // as offered: a name, URI or URI template
	Server  string // empty for a built-in
	Toolset string
	Item    *Item  // Item.Name is the original name, by which policy knows it
	Wrapper bool   // one of the tools that stand for a server's resources and prompts
	Hidden  string // why it is not offered; empty if it is

	// Private marks a built-in tool that a scope includes only if it names the tool's toolset.
	Private bool

	Held          bool // the guard hides it
	NeedsApproval bool

	// The entry was made from this config and listing. Both are nil for a built-in.
	config  *config.Server
	listing *Listing

	// Handler takes calls that bear the original name.
	Handler Handler
	// Available, if set, says whether a built-in can be offered just now.
	// The hub asks it, and hides the entry in the next snapshot.
	Available func() bool

	// A server of the handshake era sends its results unwrapped, whatever its output schema.
	unwrappedOutput bool
}

// Definition returns the entry as it is listed to a client of either era.
func (e *Entry) Definition(stateless bool) wire.Object {
	fields := e.Item.fields
	if !stateless && e.Item.handshakeFields != nil {
		fields = e.Item.handshakeFields
	}
	if !stateless && e.unwrappedOutput {
		fields = fields.Without("outputSchema")
	}
	if e.Name != e.Item.Name {
		fields = fields.WithText(e.Kind.key(), e.Name)
	}
	if e.Kind == Tool && len(fields.Get("description")) <= len(`""`) {
		fields = fields.WithText("description", fmt.Sprintf("MCP tool %s from %s", e.Item.Name, e.Server))
	}
	return fields
}

// visibleTo is the one check behind listing, describing and calling.
func (e *Entry) visibleTo(scope Scope) bool {
	return e.Hidden == "" && scope.allows(e)
}

// IsOfferedBy reports whether this very entry is one that a snapshot offers.
func (e *Entry) IsOfferedBy(s *Snapshot) bool { return s.offered[e.Kind][e.Name] == e }
