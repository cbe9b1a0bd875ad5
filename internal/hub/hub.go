// Package hub is the running registry. One goroutine owns the set of servers and
// publishes a snapshot after each change; calls are dispatched against the latest.
package hub

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

// Options set up a hub.
type Options struct {
	// Upstream is given to each server. The hub fills in its functions.
	Upstream upstream.Options
	// Selects says which servers to run. Nil selects all that are on.
	Selects func(*config.Server) bool
	MaxName int
	// Stderr, if set, takes what servers say outside the protocol. It must not block.
	Stderr func(server, line string)
	// Approve waits for a person's yes. Without it, a call that needs one fails.
	Approve func(context.Context, *registry.Call) error
	// Record, if set, takes each finished call. It must not block.
	Record func(activity.Record)
	// Trace, if set, is told of each call that is to be recorded, and may add to its _meta.
	Trace func(*registry.Call) (end func(*activity.Record))
}

// A Hub connects to the configured servers and dispatches calls to them.
type Hub struct {
	options  Options
	logger   *slog.Logger
	handler  registry.Handler
	state    atomic.Pointer[state]
	builtins builtins

	serverChanged chan struct{}
	applyRequests chan applyRequest
	stop          chan struct{}
	stopped       chan struct{}
	// background holds servers that are finishing their calls, until halt ends those too.
	background sync.WaitGroup
	abortCtx   context.Context
	abort      context.CancelFunc

	mu       sync.Mutex // guards watchers
	watchers map[Watcher]struct{}
}

// Start starts the servers side by side, and returns without waiting for them.
func Start(cfg *config.Config, options Options) *Hub {
	h := &Hub{
		options: options, logger: options.Upstream.Logger, watchers: map[Watcher]struct{}{},
		serverChanged: make(chan struct{}, 1), applyRequests: make(chan applyRequest), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	h.abortCtx, h.abort = context.WithCancel(context.Background())
	h.handler = h.chain()
	o := &reconciler{Hub: h, servers: map[string]*runningServer{}, started: time.Now()}
	o.apply(cfg)
	o.publish()
	go o.run()
	return h
}

// Close lets calls in flight finish until ctx ends, and stops every server.
func (h *Hub) Close(ctx context.Context) {
	defer context.AfterFunc(ctx, h.abort)()
	close(h.stop)
	<-h.stopped
	h.background.Wait()
	h.abort()
}

// Instance identifies this process among those on its home.
func (h *Hub) Instance() string { return h.options.Upstream.Instance }

// Revalidate has the lists of a kind whose time to live is over fetched again.
// It waits for no server: a difference comes as a new snapshot.
func (h *Hub) Revalidate(kind registry.Kind) {
	if kind == registry.Tool {
		h.checkAvailability()
	}
	for _, m := range h.state.Load().servers {
		m.upstream.Revalidate(kind)
	}
}
