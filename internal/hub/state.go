package hub

import (
	"context"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/search"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

// A state is the hub's state at one moment. It never changes.
type state struct {
	snapshot      *registry.Snapshot
	index         func() *search.Index // of the snapshot
	config        *config.Config
	servers       map[string]*runningServer
	builtins      []*registry.Entry
	awaitsListing bool // some server is still starting, and nothing is known of its tools
	settled       bool // no server is on its first attempt
	ready         bool // the first list need wait no longer
	replaced      chan struct{}
}

type runningServer struct {
	upstream *upstream.Server
	queue    *queue
	tasks    openTasks
}

// Snapshot returns the registry as it is now.
func (h *Hub) Snapshot() *registry.Snapshot { return h.state.Load().snapshot }

// Config returns the config in force.
func (h *Hub) Config() *config.Config { return h.state.Load().config }

// Ready returns the registry once it is worth listing: when every server has
// started or failed, or the first list's patience has run out, or ctx ends.
func (h *Hub) Ready(ctx context.Context) *registry.Snapshot {
	return h.waitForState(ctx, func(v *state) bool { return v.ready }).snapshot
}

// IsReady reports whether [Hub.Ready] would return at once.
func (h *Hub) IsReady() bool { return h.state.Load().ready }

// ReadyOrCached is [Hub.Ready] for those content with what servers listed last time.
func (h *Hub) ReadyOrCached(ctx context.Context) *registry.Snapshot {
	return h.waitForState(ctx, func(v *state) bool { return v.ready || !v.awaitsListing }).snapshot
}

// Settled returns the registry once every server has started or failed, or ctx ends.
func (h *Hub) Settled(ctx context.Context) *registry.Snapshot {
	return h.waitForState(ctx, func(v *state) bool { return v.settled }).snapshot
}

func (h *Hub) waitForState(ctx context.Context, enough func(*state) bool) *state {
	for {
		v := h.state.Load()
		if enough(v) {
			return v
		}
		select {
		case <-v.replaced:
		case <-ctx.Done():
			return v
		case <-h.stop:
			return v
		}
	}
}
