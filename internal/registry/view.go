package registry

import (
	"cmp"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A View says how the part of the registry within a caller's [Scope] is offered to
// one client. It belongs to that client's connection, and every call from the
// connection carries it. A view never widens a scope.
//
// Views are comparable, and the zero value lists every tool.
type View struct {
	Mode Mode
	// DefaultHits and MaxHits, if set, replace [DefaultSearchHits] and [MaxSearchHits].
	DefaultHits, MaxHits int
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
	if v.Mode == SearchTools && kind == Tool {
		return wire.Array(v.searchTools(s, scope)...)
	}
	return s.List(kind, scope, stateless)
}

// Differs reports whether [View.List] gives different lists for two snapshots.
func (v View) Differs(before, after *Snapshot, kind Kind, scope Scope) bool {
	if v.Mode == SearchTools && kind == Tool {
		return before.DescribeToolsets(scope) != after.DescribeToolsets(scope)
	}
	return after.Differs(before, kind, scope)
}
