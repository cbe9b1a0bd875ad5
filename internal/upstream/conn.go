package upstream

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A transport carries one connection's messages. It passes what arrives to conn.receive, and
// calls conn.fail if it can carry no more. Its methods may be called concurrently.
type transport interface {
	// send sends a request. It may block until the response has been received.
	send(ctx context.Context, r *request) error
	// post sends a notification or a response. It may block until the server has taken it.
	post(ctx context.Context, m *wire.Message) error
	// reached reports whether a request may have reached the server before the connection failed.
	reached(r *request) bool
	// established completes an initialize handshake that agreed on version.
	established(ctx context.Context, version string)
	// close frees the transport's resources, after the connection has failed.
	close()
}

// A conn is one connection to a server: one child process, or one HTTP session.
//
// A connector sets its plain fields while it opens the connection, and they do not change after
// that. All other state is in the parts at the end, each of which does its own locking, so any
// number of calls may use a conn at once. Its owner calls close exactly once.
type conn struct {
	server    *serverConfig
	shared    *sharedState
	settings  config.Connection // as dialed, so Transport is the one in use after any fallback
	limits    config.Limits
	transport transport
	pid       int // of the child process, or 0

	// ctx ends when the connection fails or is closed, which ends its requests too.
	ctx  context.Context
	fail context.CancelCauseFunc
	// inService ends when the connection must take no new calls: it was retired, or ctx ended.
	inService context.Context
	retire    context.CancelCauseFunc

	stateless bool             // whether the server speaks the stateless era
	declared  registry.Listing // what the server declared in the handshake; it has no items
	toolsOnly bool             // whether asking for the other lists would end the connection

	workers          workerGroup
	pending          pendingRequests
	calls            inflightCalls
	serverRequests   serverRequests
	replies, notices postQueue
	roots            rootsState
	logLevel         logLevelState
	freshness        *listFreshness
	subscriptions    *subscriptionSet
	health           *health
}

// sharedState is what outlives a connection: each connection of a supervisor shares it with the
// earlier and later ones. Every field is safe for concurrent use.
type sharedState struct {
	stderr      stderrLog
	sandbox     sandboxTracker
	subscribers subscriberTable
	tasks       taskTable
	signIn      atomic.Pointer[signIn] // nil without auth: oauth
	avoidPing   atomic.Bool            // set once the server has ignored a ping or died of one

	// These limit what a server makes Talaria do at once, however many of its connections are draining.
	answerSlots, replySlots, noticeSlots, discardSlots slots
}

func newSharedState(server *serverConfig) *sharedState {
	return &sharedState{
		stderr:      stderrLog{redactor: server.Redactor, sink: server.Stderr, tail: new(stderrTail)},
		answerSlots: make(slots, maxServerRequests), replySlots: make(slots, maxSenders),
		noticeSlots: make(slots, maxSenders), discardSlots: make(slots, maxDiscards),
	}
}

// newConn returns a connection that has no transport yet. It fails at the latest when ctx ends.
func newConn(ctx context.Context, server *serverConfig, shared *sharedState, settings config.Connection) *conn {
	c := &conn{
		server: server, shared: shared, settings: settings, limits: server.settings.Load().limits,
		freshness: newListFreshness(), subscriptions: newSubscriptionSet(), health: newHealth(),
	}
	c.serverRequests.slots = shared.answerSlots
	c.replies = postQueue{conn: c, kind: "replies", slots: shared.replySlots}
	c.notices = postQueue{conn: c, kind: "notifications", slots: shared.noticeSlots}
	c.ctx, c.fail = context.WithCancelCause(ctx)
	c.inService, c.retire = context.WithCancelCause(c.ctx)
	return c
}

// close ends the connection, and returns when its process and goroutines have ended.
func (c *conn) close() {
	c.fail(errStopped)
	c.workers.refuseNew()
	if c.transport != nil {
		c.transport.close()
	}
	c.workers.wait()
}

// A workerGroup owns a connection's goroutines. Unlike with a [sync.WaitGroup], work may be
// offered at any time, even during wait. The zero value is ready to use.
type workerGroup struct {
	mu      sync.Mutex // guards closed, and calls of running.Go
	closed  bool
	running sync.WaitGroup
}

// spawn runs work in a goroutine, unless refuseNew was called, and reports whether it did.
// The work must end when the connection's ctx does.
func (g *workerGroup) spawn(work func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.running.Go(work)
	}
	return !g.closed
}

func (g *workerGroup) refuseNew() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
}

// wait waits for all work. It must follow refuseNew.
func (g *workerGroup) wait() { g.running.Wait() }
