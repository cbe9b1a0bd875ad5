package gateway

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxCachedListBytes limits a [listCache], in which each scope has its own copy of a list.
const maxCachedListBytes = 64 << 20

// A listCache holds the encoded list results of one snapshot, so that a list is not encoded again
// for each request. The zero value is empty. It is safe for concurrent use.
type listCache struct {
	mu       sync.Mutex // guards the fields below
	snapshot *registry.Snapshot
	results  map[listKey]func() json.RawMessage
	bytes    int // the size of the results that have been encoded
}

// A listKey is all that a list result depends on, apart from the snapshot.
type listKey struct {
	kind      registry.Kind
	scope     string // from [registry.Scope.Key]
	view      registry.View
	stateless bool
}

// get returns the cached result, and calls encode once if there is none. Another snapshot empties
// the cache, and so does a new result once the cache is full. encode runs without the mutex, so a long
// list delays only the requests for that list.
func (c *listCache) get(snapshot *registry.Snapshot, key listKey, encode func() json.RawMessage) json.RawMessage {
	c.mu.Lock()
	if c.snapshot != snapshot || c.bytes >= maxCachedListBytes && c.results[key] == nil {
		c.snapshot, c.results, c.bytes = snapshot, map[listKey]func() json.RawMessage{}, 0
	}
	result := c.results[key]
	if result == nil {
		result = sync.OnceValue(func() json.RawMessage {
			encoded := encode()
			c.mu.Lock()
			defer c.mu.Unlock()
			c.bytes += len(encoded)
			return encoded
		})
		c.results[key] = result
	}
	c.mu.Unlock()
	return result()
}

// list answers a request for the tools, prompts, resources or resource templates, always in one
// page. It is tried after all other methods, so it also refuses an unknown one.
func (x *exchange) list(ctx context.Context) (json.RawMessage, error) {
	x.Queued()
	i := slices.IndexFunc(registry.Kinds(), func(k registry.Kind) bool { return k.Method() == x.call.Method })
	switch {
	case i < 0:
		return nil, wire.Errorf(wire.CodeMethodNotFound, "method not found: %.80s", x.call.Method)
	case x.call.Params.Text("cursor") != "":
		return nil, wire.Errorf(wire.CodeInvalidParams, "the cursor is not one of ours: every list comes in one page")
	}
	g := x.gateway
	kind := registry.Kinds()[i]
	scope := x.call.Caller.Scope
	stateless := x.capabilities.Stateless
	view := x.call.View
	view.Apps = x.capabilities.Apps()
	h := x.enterHub(ctx)
	h.Revalidate(kind)
	snapshot := h.Ready(ctx)
	encode := func() json.RawMessage {
		result := wire.Object{}.With(kind.Field(), view.List(snapshot, kind, scope, stateless))
		if stateless {
			return g.encodeStatelessResult(withoutCaching(result))
		}
		return result.JSON()
	}
	if h != g.hub { // Few clients see this snapshot, and caching it would evict the one that all others see.
		return x.encodeWithinBudget(ctx, encode)
	}
	return g.lists.get(snapshot, listKey{kind, scope.Key(), view, stateless}, encode), context.Cause(ctx)
}

// encodeWithinBudget encodes a list that is not shared with other clients, and counts it as the caller's
// unread result.
func (x *exchange) encodeWithinBudget(ctx context.Context, encode func() json.RawMessage) (json.RawMessage, error) {
	done, exceeded := x.call.Claim.AwaitTurn(ctx, "")
	if exceeded != nil {
		return nil, exceeded.ProtocolError()
	}
	defer done()
	result := encode()
	if exceeded := x.call.Claim.HoldResult(ctx, len(result), nil); exceeded != nil {
		return nil, exceeded.ProtocolError()
	}
	return result, context.Cause(ctx)
}
