// Package upstream supervises one MCP server: it connects over any transport
// and either era, keeps the server's lists current, carries calls and whatever
// the server sends back during them, and reconnects, recycles and pauses it.
package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Options are a server's surroundings. Its functions must not block, and may be nil.
type Options struct {
	Logger   *slog.Logger
	Redactor *redact.Redactor
	Environ  []string // of which a child gets the safe part
	ChildEnv []string // added to each child's environment
	NodeDirs []string // where else node, npm and npx may be
	CacheDir string   // empty for no cache
	Instance string   // of this process, which must not connect to itself
	Guard    Guard    // nil for none
	Eager    bool     // start even a lazy server

	OAuth oauth.Options // its Store and Browser
	// AwaitsSignIn has the first connection, and calls, wait for as long as the browser is open.
	AwaitsSignIn bool

	// Sample answers a sampling request that no client takes, and may block. It is asked
	// only for a server with a sampling block, unless SamplesForAll.
	Sample        func(context.Context, *config.Server, wire.Object) (json.RawMessage, error)
	SamplesForAll bool

	Changed func()                   // the listing or the state did
	Stderr  func(line string)        // takes the server's stderr, redacted
	Log     func(params wire.Object) // takes log messages that belong to no call
}

// A Server is one configured server, through all its connections.
type Server struct {
	Options
	name     string
	identity json.RawMessage
	settings atomic.Pointer[settings]
	signIn   atomic.Pointer[signIn] // nil without auth: oauth
	// startChild is replaced in tests, whose fake time can't wait on a process.
	startChild func(*conn) (transport, error)

	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	wake    signal
	restudy signal // the guard may have something else to say
	retune  signal // a setting changed that needs no new connection

	breaker     breaker
	stderr      stderrLog
	topics      subscriberTable
	tasks       taskTable
	shunsPing   atomic.Bool
	commandHeld atomic.Bool
	worked      strategy // the supervisor's own
	delays      backoff  // likewise

	mu           sync.Mutex // guards what follows
	state        State
	since        time.Time
	conn         *conn
	draining     []*conn
	attempt      *attempt
	interrupt    context.CancelCauseFunc // ends the attempt under way
	listing      *registry.Listing
	settled      bool
	outdated     bool // the settings changed since the last attempt began
	lastUsed     time.Time
	lastErr      string
	need         *oauth.NeededError // while the state is NeedsSignIn
	lastTail     []string
	retryAt      time.Time
	starts       int
	failedStarts int // attempts that ended without a connection
	closing      bool
}

type settings struct {
	server *config.Server
	limits config.Limits
}

// An attempt is the connection attempt that is under way, or the next one.
type attempt struct {
	done chan struct{}
	err  error
}

// Start begins to supervise a server, and returns at once. It must be closed.
func Start(server *config.Server, limits config.Limits, options Options) *Server {
	s := newServer(server, limits, options)
	s.workers.Go(s.supervise)
	if s.Guard != nil {
		s.workers.Go(s.reconsider)
	}
	return s
}

func newServer(server *config.Server, limits config.Limits, options Options) *Server {
	s := &Server{
		Options: options, name: server.Name, identity: wire.Identity(), startChild: startChild,
		wake: newSignal(), retune: newSignal(), restudy: newSignal(),
		stderr: stderrLog{redactor: options.Redactor, sink: options.Stderr},
		topics: subscriberTable{byURI: map[string][]*subscriber{}}, tasks: taskTable{byID: map[string]*task{}},
		state: Starting, since: time.Now(), attempt: &attempt{done: make(chan struct{})},
	}
	s.Logger = s.Logger.With("server", server.Name)
	s.settings.Store(&settings{server, limits})
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

func (s *Server) config() *config.Server { return s.settings.Load().server }

func (s *Server) changed() {
	if s.Changed != nil {
		s.Changed()
	}
}

// Update applies new settings, and reports whether they need a new connection.
// Calls in flight finish on the old one.
func (s *Server) Update(server *config.Server, limits config.Limits) (restarts bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.settings.Swap(&settings{server, limits})
	restarts = !old.server.Connection.Equal(server.Connection) || old.limits.MessageBytes != limits.MessageBytes ||
		old.limits.ListItems != limits.ListItems || old.limits.ListPages != limits.ListPages
	if restarts {
		s.restartLocked()
	} else if old.server.Lazy && !server.Lazy && s.state == Idle {
		s.wake.raise()
	}
	if s.conn != nil && old.server.Keepalive != server.Keepalive {
		s.conn.retime.raise()
	}
	s.retune.raise()
	s.restudy.raise()
	return restarts
}

// Restart makes a new connection now, as changed settings would, and closes the breaker.
func (s *Server) Restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restartLocked()
}

func (s *Server) restartLocked() {
	s.breaker.reset()
	s.settled, s.outdated = false, true
	if s.conn != nil {
		s.conn.retire(errReconfigured)
	}
	if s.interrupt != nil {
		s.interrupt(errReconfigured)
	}
	s.wake.raise()
}

// Close lets calls in flight finish until ctx ends, and then stops the server.
func (s *Server) Close(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { s.cancel(errStopped) })()
	s.mu.Lock()
	s.closing = true
	if s.conn != nil {
		s.conn.retire(errStopped)
	}
	if s.interrupt != nil {
		s.interrupt(errStopped)
	}
	s.mu.Unlock()
	s.wake.raise()
	s.restudy.raise()
	s.workers.Wait()
	s.cancel(errStopped)
}

func (s *Server) current() *conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conn
}

// downWaitTimeout is how long a call waits for a server whose last start failed.
const downWaitTimeout = 5 * time.Second

// acquire returns the connection, which then stays up until release. If there
// is none, one attempt to connect serves all who wait.
func (s *Server) acquire(ctx context.Context) (*conn, error) {
	if err := s.unmetNeed(ctx); err != nil {
		return nil, err
	}
	var patience <-chan time.Time
	for {
		s.mu.Lock()
		if c := s.conn; c != nil && c.inService.Err() == nil {
			c.users++
			s.mu.Unlock()
			return c, nil
		}
		next, closing, lastErr := s.attempt, s.closing, s.lastErr
		if patience == nil && s.state == Down && s.conn == nil && !s.outdated {
			patience = time.After(downWaitTimeout)
		} else if patience == nil {
			patience = time.After(s.config().ConnectTimeout + downWaitTimeout)
		}
		s.wake.raise()
		s.mu.Unlock()
		if closing {
			return nil, notConnectedError{errStopped}
		}
		select {
		case <-next.done:
			if is[*oauth.NeededError](next.err) {
				return nil, next.err
			} else if next.err != nil {
				return nil, notConnectedError{next.err}
			}
		case <-patience:
			return nil, notConnectedError{errors.New(cmp.Or(lastErr, "it is still starting"))}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (s *Server) release(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastUsed = time.Now()
	if c.users--; c.users > 0 {
		return
	}
	if s.config().MaxLifetime > 0 && c.inService.Err() == nil {
		s.recycleLocked(c) // under steady use, this is the only moment between calls
	}
	if c.inService.Err() != nil {
		c.drained.raise()
	}
}
