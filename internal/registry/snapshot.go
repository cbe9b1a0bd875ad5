package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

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

// A Snapshot is the registry at one moment. It never changes.
type Snapshot struct {
	// Notices are what Build found worth telling the user.
	Notices []Notice

	entries [numKinds][]*Entry // hidden ones too
	offered [numKinds]map[string]*Entry
	sources []*source

	resourceServers int
}

// Lookup returns the entry that scope can see under that name, or nil.
func (s *Snapshot) Lookup(kind Kind, name string, scope Scope) *Entry {
	if e := s.offered[kind][name]; e != nil && e.visibleTo(scope) {
		return e
	}
	return nil
}

// IsOfferedBy reports whether this very entry is one that a snapshot offers.
func (e *Entry) IsOfferedBy(s *Snapshot) bool { return s.offered[e.Kind][e.Name] == e }

// Visible yields the entries that scope can see, in the config's order of
// servers and then each server's own.
func (s *Snapshot) Visible(kind Kind, scope Scope) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, e := range s.entries[kind] {
			if e.visibleTo(scope) && !yield(e) {
				return
			}
		}
	}
}

// All returns hidden entries too. It is for showing the owner what is hidden and why.
func (s *Snapshot) All(kind Kind) []*Entry { return s.entries[kind] }

// List encodes the definitions that scope can see as an array.
func (s *Snapshot) List(kind Kind, scope Scope, stateless bool) json.RawMessage {
	list := []byte{'['}
	for e := range s.Visible(kind, scope) {
		if len(list) > 1 {
			list = append(list, ',')
		}
		list = e.Definition(stateless).Append(list)
	}
	return append(list, ']')
}

// Differs reports whether scope sees another list than it did in before.
func (s *Snapshot) Differs(before *Snapshot, kind Kind, scope Scope) bool {
	return !slices.EqualFunc(slices.Collect(s.Visible(kind, scope)), slices.Collect(before.Visible(kind, scope)), func(a, b *Entry) bool {
		return a.Name == b.Name && a.Server == b.Server && a.unwrappedOutput == b.unwrappedOutput &&
			(a.Item == b.Item || bytes.Equal(a.Item.Raw, b.Item.Raw))
	})
}

// Bounds on instructions, which a model reads on every turn.
const (
	maxServerInstructions = 8 << 10
	maxInstructions       = 32 << 10
)

// Instructions merges those of the servers from which scope sees anything. Each
// is quoted under its server's name, so that none can pass for another's.
func (s *Snapshot) Instructions(scope Scope) string {
	var speakers []*source
	for _, src := range s.sources {
		if src.offersTo(scope) && strings.TrimSpace(src.Listing.Instructions) != "" && src.Listing.Review.Instructions.Held == "" {
			speakers = append(speakers, src)
		}
	}
	sections := make([]string, len(speakers))
	for i, src := range speakers {
		lines := strings.FieldsFunc(src.Listing.Instructions, func(r rune) bool { return strings.ContainsRune("\n\r\v\f\u0085\u2028\u2029", r) })
		text := "> " + strings.Join(lines, "\n> ")
		if share := min(maxServerInstructions, maxInstructions/len(speakers)); len(text) > share {
			text = strings.ToValidUTF8(text[:share], "") + " [cut]"
		}
		naming := src.prefix + "<tool>" + src.suffix
		sections[i] = fmt.Sprintf("## Instructions from MCP server %q (its tools are named %s)\n%s", src.Config.Name, naming, text)
	}
	return strings.Join(sections, "\n\n")
}

func (src *source) offersTo(scope Scope) bool {
	return slices.ContainsFunc(src.entries[:], func(entries []*Entry) bool {
		return slices.ContainsFunc(entries, func(e *Entry) bool { return e.visibleTo(scope) })
	})
}

// ServerEntry returns a stand-in that routes calls to a server as a whole, such
// as those about its tasks, or nil if scope does not cover it.
func (s *Snapshot) ServerEntry(server string, scope Scope) *Entry {
	for _, src := range s.sources {
		if src.Config.Name == server && src.Listing != nil && scope.CoversServer(src.toolset) {
			return src.newEntry(Tool, &Item{})
		}
	}
	return nil
}
