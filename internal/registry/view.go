package registry

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A View says how the part of the registry within a caller's [Scope] is offered to
// one client. It belongs to that client's connection, and every call from the
// connection carries it. A view never widens a scope.
//
// Views are comparable, and the zero value lists every tool.
type View struct {
	Mode Mode
	// Server, if set, names the one server that the client is offered, as that server presents
	// itself. The snapshot must have it as a [Source.Verbatim], and Mode must be [ListTools].
	Server string
	// DefaultHits and MaxHits, if set, replace [DefaultSearchHits] and [MaxSearchHits].
	DefaultHits, MaxHits int
	// Apps means that the client shows the pages of MCP Apps, and so needs the tools that they call.
	Apps bool
	// ReadOnlyCall adds [ToolCallReadOnly] to the tools of the mode [SearchTools].
	ReadOnlyCall bool
	// Scripts adds [ToolScript] to the tools of that mode, and shows signatures in TypeScript.
	Scripts bool
	// MaxInstructions, if set, is the limit for [Snapshot.InstructionsWithin], whichever client asks.
	MaxInstructions int
	// ApprovalWait, if set, is how long a call waits for an approval when its client can't ask for one.
	ApprovalWait time.Duration

	// onlyReadOnly is set by [Call.Unwrap] in the view of a call that came in a [ToolCallReadOnly].
	onlyReadOnly bool
}

// A Mode is the form in which a view offers tools.
type Mode int

// The modes.
const (
	// ListTools lists every tool.
	ListTools Mode = iota
	// SearchTools offers [ToolSearch], [ToolDescribe] and [ToolCall] instead.
	// The other tools are not listed, but can still be called directly.
	SearchTools
)

// The default and the maximum number of results of a search.
const (
	DefaultSearchHits = 5
	MaxSearchHits     = 25
)

// SearchHits returns the default and the maximum number of results of a search in this view.
func (v View) SearchHits() (defaultHits, maxHits int) {
	maxHits = cmp.Or(v.MaxHits, MaxSearchHits)
	return min(cmp.Or(v.DefaultHits, DefaultSearchHits), maxHits), maxHits
}

// List returns the definitions of one kind that a client with this view and scope is offered, as a
// JSON array.
func (v View) List(s *Snapshot, kind Kind, scope Scope, stateless bool) json.RawMessage {
	if kind != Tool || v.Mode == ListTools && !v.Apps {
		return s.List(kind, scope, stateless)
	}
	var definitions []json.RawMessage
	if v.Server != "" {
		// The tools have the names by which pages call them, so each is listed once, in the server's order.
		for _, e := range s.entries[Tool] {
			if e.visibleTo(scope) {
				definitions = append(definitions, e.definitionFor(scope, stateless).JSON())
			}
		}
		return wire.Array(definitions...)
	}
	if v.Mode == SearchTools {
		definitions = v.searchTools(s, scope)
		for _, e := range s.forEveryone {
			definitions = append(definitions, e.Definition(stateless).JSON())
		}
	}
	if v.Apps {
		for e := range s.Visible(Tool, scope) {
			// A client shows a page only for a tool in its list, so tool search lists those too.
			if v.Mode == ListTools || e.page != "" && scope.coversContent(e.Toolset) {
				definitions = append(definitions, e.definitionFor(scope, stateless).JSON())
			}
		}
		definitions = append(definitions, s.appDefinitions(v, scope, stateless)...)
	}
	return wire.Array(definitions...)
}

// Differs reports whether [View.List] may give different lists for two snapshots. The answer
// does not depend on [View.Apps], which a stateless client may declare in one request and not in another.
func (v View) Differs(before, after *Snapshot, kind Kind, scope Scope) bool {
	if v.Mode == SearchTools && kind == Tool {
		return before.DescribeToolsets(scope) != after.DescribeToolsets(scope) || differ(before.appTools, after.appTools, scope) ||
			differ(before.forEveryone, after.forEveryone, scope)
	}
	return after.Differs(before, kind, scope)
}
