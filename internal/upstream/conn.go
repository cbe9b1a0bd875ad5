package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A transport carries one connection's messages. It hands what arrives to
// conn.receive, and its own end to conn.fail.
type transport interface {
	// send starts a request. It may block until the answer has been received.
	send(ctx context.Context, r *request) error
	// post sends a notification or a response.
	post(ctx context.Context, m *wire.Message) error
	// reached reports whether a sent request may have reached a server that is now gone.
	reached(r *request) bool
	// established completes a handshake that agreed on version.
	established(ctx context.Context, version string)
	// close ends it once the connection has failed.
	close()
}

// A conn is one connection to a server: one child process, or one HTTP session.
type conn struct {
	server    *Server
	settings  config.Connection
	limits    config.Limits
	transport transport
	kind      config.Transport // after any fallback
	pid       int
	started   time.Time

	ctx  context.Context // ends when the connection fails
	fail context.CancelCauseFunc
	// inService ends when it is to take no new calls, which includes failing.
	inService context.Context
	retire    context.CancelCauseFunc
	drained   signal
	closed    chan struct{}
	users     int // guarded by server.mu

	// Fixed by the handshake, before any call.
	stateless bool
	declared  registry.Listing
	toolsOnly bool // its other lists end the connection

	confirmedRefusal atomic.Pointer[string] // how it refuses everything, once it has forgotten the handshake

	heard   atomic.Int64 // messages received
	proven  atomic.Bool  // it has answered a call
	suspect signal       // asks for a keepalive now
	retime  signal       // says that the keepalive's interval changed
	silence silence
	stale   signal // asks for the lists in dirty

	subscribing chan struct{}     // held while using subscribed
	subscribed  map[string]func() // URI to the end of its subscription

	mu           sync.Mutex // guards what follows
	closing      bool
	workers      sync.WaitGroup
	lastID       int64
	pending      map[int64]*request
	visits       map[*inflightCall]struct{}
	abandoned    map[string]time.Time // by client: until when its cancelled call may still be running
	asks         map[string]context.CancelFunc
	elicitations map[string]registry.Peer
	dirty        map[registry.Kind]bool
	freshUntil   map[registry.Kind]time.Time // of lists whose changes are not announced
	logLevel     wire.Level
	roots        rootsState
}

// A request is one of ours that waits for its answer.
type request struct {
	method    string
	params    wire.Object
	stateless bool
	headers   []wire.ParamHeader
	call      *inflightCall // nil unless it is made for a caller
	// acknowledged is called when a subscriptions/listen takes effect.
	acknowledged func(filter wire.Object)

	ctx      context.Context
	id       int64
	message  wire.Message
	position int64 // in a stdio outbox
	done     chan reply
	outline  wire.Outline // of its result
}

type reply struct {
	result  json.RawMessage
	outline wire.Outline
	err     error
}

func (r *request) answered() bool { return len(r.done) > 0 }

func (r *request) resolve(result json.RawMessage, err error) {
	r.deliver(reply{result: result, err: err})
}

func (r *request) deliver(answer reply) {
	if r.ctx.Err() != nil { // cancelling also dismisses its questions, whose outcome must not pass for a result
		return
	}
	select {
	case r.done <- answer:
	default: // a second answer to one request
	}
}

func (s *Server) newConn(settings config.Connection) *conn {
	c := &conn{
		server: s, settings: settings, limits: s.settings.Load().limits, kind: settings.Transport, started: time.Now(),
		drained: newSignal(), closed: make(chan struct{}), suspect: newSignal(), retime: newSignal(), stale: newSignal(),
		subscribing: make(chan struct{}, 1), subscribed: map[string]func(){},
		pending: map[int64]*request{}, visits: map[*inflightCall]struct{}{}, abandoned: map[string]time.Time{},
		asks: map[string]context.CancelFunc{}, elicitations: map[string]registry.Peer{}, dirty: map[registry.Kind]bool{},
		freshUntil: map[registry.Kind]time.Time{},
	}
	c.ctx, c.fail = context.WithCancelCause(s.ctx)
	c.inService, c.retire = context.WithCancelCause(c.ctx)
	return c
}

// spawn runs work that ends with c.ctx, and that close waits for.
func (c *conn) spawn(work func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closing {
		c.workers.Go(work)
	}
	return !c.closing
}

// close ends the connection and returns when nothing of it is left.
func (c *conn) close() {
	c.fail(errStopped)
	c.mu.Lock()
	c.closing = true
	c.mu.Unlock()
	if c.transport != nil {
		c.transport.close()
	}
	c.workers.Wait()
	close(c.closed)
}

// ownRequest makes a request of our own.
func (c *conn) ownRequest(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
	result, err := c.roundTrip(ctx, &request{method: method, params: params, stateless: c.stateless})
	return wire.Fields(result), err
}

func (c *conn) roundTrip(ctx context.Context, r *request) (json.RawMessage, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	r.ctx, r.done = ctx, make(chan reply, 1)
	c.mu.Lock()
	c.lastID++
	r.id = c.lastID
	c.pending[r.id] = r
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		delete(c.pending, r.id)
		c.mu.Unlock()
	}()
	c.encode(r)

	err := c.transport.send(ctx, r)
	if err == nil {
		select {
		case answer := <-r.done:
			r.outline = answer.outline
			return answer.result, answer.err
		case <-ctx.Done():
		case <-c.ctx.Done():
		}
	}
	switch {
	case r.answered():
		answer := <-r.done
		return answer.result, answer.err
	case c.ctx.Err() != nil && (is[notRunError](err) || !c.transport.reached(r)):
		return nil, notRunError{context.Cause(c.ctx)}
	case c.ctx.Err() != nil:
		return nil, context.Cause(c.ctx)
	case ctx.Err() != nil:
		c.abandon(r)
		return nil, context.Cause(ctx)
	}
	return nil, err
}

func (c *conn) encode(r *request) {
	id := strconv.AppendInt(nil, r.id, 10)
	params := r.params
	if r.call != nil && r.call.progressToken != nil {
		params = params.WithMeta("progressToken", id)
	}
	if r.stateless {
		meta := params.Meta().WithText(wire.MetaVersion, wire.VersionStateless).
			With(wire.MetaClientInfo, c.server.identity).With(wire.MetaCapabilities, c.capabilitiesFor(r).JSON())
		if r.call != nil && r.call.capabilities.LogLevel != 0 {
			meta = meta.WithText(wire.MetaLogLevel, r.call.capabilities.LogLevel.String())
		}
		params = params.With("_meta", meta.JSON())
	}
	r.message = wire.Message{ID: id, Method: r.method, Params: params.JSON()}
}

// abandonedCallGrace is how long a server may go on with a call after we gave it up.
const abandonedCallGrace = 30 * time.Second

// abandon tells the server that nobody waits for a request any more.
func (c *conn) abandon(r *request) {
	if r.call != nil {
		c.silence.abandoned(r.call, c.heard.Load())
		c.mu.Lock()
		c.forgetAbandonedLocked()
		c.abandoned[r.call.client] = time.Now().Add(abandonedCallGrace)
		c.mu.Unlock()
	}
	closingTheStreamSaidIt := r.stateless && c.kind == config.HTTPStream
	if r.method != wire.Initialize && r.method != wire.Discover && !closingTheStreamSaidIt {
		c.postAsync(&wire.Message{Method: wire.Cancelled, Params: wire.Object{}.With("requestId", r.message.ID).JSON()})
	}
}

func (c *conn) forgetAbandonedLocked() {
	for client, until := range c.abandoned {
		if time.Now().After(until) {
			delete(c.abandoned, client)
		}
	}
}

// auxiliaryTimeout bounds a message whose sender needs no answer to carry on.
const auxiliaryTimeout = 5 * time.Second

// postAsync sends a notification or response without waiting for it to arrive.
func (c *conn) postAsync(m *wire.Message) {
	post := func() {
		ctx, cancel := context.WithTimeout(c.ctx, auxiliaryTimeout)
		defer cancel()
		if err := c.transport.post(ctx, m); err != nil && !errors.Is(err, context.Canceled) {
			c.server.Logger.Debug("a message was not delivered", "method", m.Method, "error", err)
		}
	}
	if c.kind == config.Stdio { // it never blocks, and this keeps the order
		post()
	} else {
		c.spawn(post)
	}
}
