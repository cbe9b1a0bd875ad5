package hub

import (
	"context"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/search"
)

// A state is what the hub knows at one moment. It never changes once it has been published.
type state struct {
	*holding
	sources  []registry.Source // from which snapshot was built
	builtins []*registry.Entry // the entries of the built-in tools from which snapshot was built
	snapshot *registry.Snapshot
	index    func() *search.Index // returns the search index of snapshot

	// settled means that no server is still making its first attempt to connect.
	settled bool
	// awaitsListing means that some server is making that attempt and has no cached listing.
	awaitsListing bool
	// awaitsAccount means that a connection with the caller's own account has only just been started.
	awaitsAccount bool
	// ready means that a client's list request need not wait any longer. Once it is true, it is true in
	// every later state, except for those that have awaitsAccount.
	ready bool

	replaced chan struct{} // closed when the next state has been published
}

// A holding is a config together with a hub's connections for it. It never changes.
type holding struct {
	config      *config.Config
	servers     map[string]*config.Server // those that the hub runs, by name
	connections map[string]*connection    // by the server's name
	hasPrivate  bool                      // whether a server is isolated by caller or client
	// connectTools has a tool for each server that needs a caller's own account, by the server's name.
	connectTools map[string]*registry.Entry
}

// Snapshot returns the current registry without waiting for any server.
func (h *Hub) Snapshot() *registry.Snapshot { return h.state.Load().snapshot }

// Config returns the current config.
func (h *Hub) Config() *config.Config { return h.state.Load().config }

// Ready returns the registry once a client's first list request should be answered. That is when every
// server has connected or failed, or talaria.limits.first_list_seconds have passed. If all the servers
// that are still connecting have a cached listing, it waits for them only briefly. It returns early if
// ctx ends.
func (h *Hub) Ready(ctx context.Context) *registry.Snapshot {
	return h.waitForState(ctx, func(s *state) bool { return s.ready }).snapshot
}

// IsReady reports whether [Hub.Ready] would return at once.
func (h *Hub) IsReady() bool { return h.state.Load().ready }

// ReadyOrCached is like [Hub.Ready], but it does not wait at all for a server that has a cached
// listing.
func (h *Hub) ReadyOrCached(ctx context.Context) *registry.Snapshot {
	return h.waitForState(ctx, func(s *state) bool { return s.ready || !s.awaitsListing }).snapshot
}

// Settled returns the registry once every server has connected or failed, however long that takes. It
// returns early if ctx ends.
func (h *Hub) Settled(ctx context.Context) *registry.Snapshot {
	return h.waitForState(ctx, func(s *state) bool { return s.settled }).snapshot
}

// waitForState returns the first state that satisfies done. If ctx ends or the hub is closed before
// that, it returns the latest state that it has seen.
func (h *Hub) waitForState(ctx context.Context, done func(*state) bool) *state {
	for {
		current := h.state.Load()
		if done(current) {
			return current
		}
		select {
		case <-current.replaced:
		case <-ctx.Done():
			return current
		case <-h.stop:
			return current
		}
	}
}
