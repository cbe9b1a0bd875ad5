package upstream

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Server is one MCP server of the config, for as long as it is configured. Its listing outlives
// any connection. All methods may be called concurrently, and the fields never change.
type Server struct {
	config     *serverConfig
	listing    *listingStore
	guard      *guardWatcher
	supervisor *supervisor

	cancel  context.CancelCauseFunc // aborts all of the server's work, calls included
	workers sync.WaitGroup          // the guardWatcher's goroutine
}

// Start begins to supervise a server, and returns without waiting for a connection.
// The server must be closed.
func Start(server *config.Server, limits config.Limits, options Options) *Server {
	s := newServer(server, limits, options)
	s.start()
	return s
}

func newServer(server *config.Server, limits config.Limits, options Options) *Server {
	ctx, cancel := context.WithCancelCause(context.Background())
	s := &Server{config: newServerConfig(server, limits, options), cancel: cancel}
	s.listing = newListingStore(ctx, s.config)
	s.guard = newGuardWatcher(ctx, s.config, s.listing)
	s.supervisor = newSupervisor(ctx, s.config, s.listing, s.guard)
	return s
}

func (s *Server) start() {
	s.supervisor.start()
	if s.config.Guard != nil {
		s.workers.Go(func() { s.guard.run(s.supervisor.wake.raise) })
	}
}

// Call is the server's [registry.Handler]. It connects if necessary, and sends a call a second
// time only if the first provably did not run.
func (s *Server) Call(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	return s.supervisor.call(ctx, call)
}

// Subscribe calls updated for each update of a resource until stop is called, also across
// reconnections. The server gets one subscription for a URI, however many subscribers there are.
// updated must not block.
func (s *Server) Subscribe(ctx context.Context, uri string, updated func(params wire.Object)) (stop func(), err error) {
	return s.supervisor.subscribe(ctx, uri, updated)
}

// Listing returns what the server last listed, which may come from the cache, or nil. settled is
// false until the first attempt to connect with the current settings has ended. A lazy server
// that has a cached listing makes no such attempt, and is settled without one.
func (s *Server) Listing() (listing *registry.Listing, settled bool) {
	// An attempt stores its listing before it settles, so reading in this order never pairs
	// "settled" with the listing from before that attempt.
	settled = s.supervisor.isSettled()
	return s.listing.current(), settled
}

// Revalidate has a list fetched again if its time to live has passed. It does not wait for that.
func (s *Server) Revalidate(kind registry.Kind) {
	if c := s.supervisor.current(); c != nil {
		c.freshness.markStaleIfExpired(kind)
	}
}

// Status returns the server's current state.
func (s *Server) Status() Status {
	status := s.supervisor.status.report()
	status.Breaker = s.supervisor.breaker.status()
	status.Sandbox = s.supervisor.shared.sandbox.report(s.config.config().Connection.Sandbox)
	if status.State != Ready {
		status.Transport = s.config.config().Connection.Transport
	}
	if listing := s.listing.current(); listing != nil {
		status.Protocol = listing.Version
	}
	return status
}

// Paused returns nil while the server's circuit breaker is closed. Otherwise it returns an error
// that says why no call should wait for the server.
func (s *Server) Paused() error { return s.supervisor.breaker.paused(s.config.name) }

// Tail returns the last lines of the newest process's stderr, redacted.
func (s *Server) Tail() []string { return s.supervisor.shared.stderr.lines() }

// Update applies new settings, and reports whether they need a new connection.
// Calls in flight finish on the old connection.
func (s *Server) Update(server *config.Server, limits config.Limits) (restarts bool) {
	next := &settings{server, limits}
	restarts = s.supervisor.update(next)
	s.guard.requestReview()
	return restarts
}

// Restart makes a new connection now, as changed settings would, and closes the circuit breaker.
func (s *Server) Restart() { s.supervisor.restart() }

// Close lets calls in flight finish until ctx ends, and then stops the server.
// It returns when the server's processes and goroutines have ended.
func (s *Server) Close(ctx context.Context) {
	stop := context.AfterFunc(ctx, func() { s.cancel(errStopped) })
	defer stop()
	s.guard.stop()
	s.supervisor.close()
	s.workers.Wait()
	s.cancel(errStopped)
}
