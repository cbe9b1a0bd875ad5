package hub

import (
	"context"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Subscribe follows the resource that a resources/subscribe names, until stop is
// called. Updates go to updated, which must not block, for as long as the caller may see it.
func (h *Hub) Subscribe(ctx context.Context, call *registry.Call, updated func(wire.Object)) (stop func(), err error) {
	if err := checkParams(call); err != nil {
		return nil, err
	}
	err = notFound(call)
	for _, e := range h.Resolve(ctx, call) {
		m := h.state.Load().servers[e.Server]
		if m == nil {
			continue
		}
		stop, err = m.upstream.Subscribe(ctx, e.Item.Name, func(params wire.Object) {
			for _, now := range matchingEntries(h.Snapshot(), call) {
				if now.Server == e.Server {
					updated(params.WithText("uri", aliasOf(e, params.Text("uri"))))
				}
			}
		})
		if err == nil {
			break
		}
	}
	return stop, err
}
