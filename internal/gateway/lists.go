package gateway

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A listCache holds the encoded lists of one snapshot.
type listCache struct {
	mu       sync.Mutex // guards what follows
	snapshot *registry.Snapshot
	results  map[listKey]func() json.RawMessage
}

type listKey struct {
	kind      registry.Kind
	scope     string
	view      registry.View
	stateless bool
}

func (c *listCache) get(snapshot *registry.Snapshot, key listKey, encode func() json.RawMessage) json.RawMessage {
	c.mu.Lock()
	if c.snapshot != snapshot {
		c.snapshot, c.results = snapshot, map[listKey]func() json.RawMessage{}
	}
	result := c.results[key]
	if result == nil {
		result = sync.OnceValue(encode)
		c.results[key] = result
	}
	c.mu.Unlock()
	return result()
}

// list answers the four lists, each in one page. Any other method is unknown by now.
func (x *exchange) list(ctx context.Context) (json.RawMessage, error) {
	x.Queued()
	i := slices.IndexFunc(registry.Kinds(), func(k registry.Kind) bool { return k.Method() == x.call.Method })
	switch {
	case i < 0:
		return nil, wire.Errorf(wire.CodeMethodNotFound, "method not found: %.80s", x.call.Method)
	case x.call.Params.Text("cursor") != "":
		return nil, wire.Errorf(wire.CodeInvalidParams, "the cursor is not one of ours: every list comes in one page")
	}
	g, kind, scope, stateless := x.gateway, registry.Kinds()[i], x.call.Caller.Scope, x.capabilities.Stateless
	g.hub.Revalidate(kind)
	snapshot := g.hub.Ready(ctx)
	return g.lists.get(snapshot, listKey{kind, scope.Key(), x.call.View, stateless}, func() json.RawMessage {
		result := wire.Object{}.With(kind.Field(), x.call.View.List(snapshot, kind, scope, stateless))
		if stateless {
			return g.encodeStatelessResult(withoutCaching(result))
		}
		return result.JSON()
	}), context.Cause(ctx)
}
