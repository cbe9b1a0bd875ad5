// Package attach puts stdio in front of a running gateway, so that several
// clients share its servers. Messages cross as they are. When the gateway
// restarts, the client's session and subscriptions are made again behind its
// back, and a request that may have run is never sent a second time.
package attach

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const (
	maxOpenRequests   = 1024
	maxOneWayMessages = 256     // notifications and answers on their way to the gateway
	backlogBytes      = 4 << 20 // that may wait for the client
	// closeTimeout bounds each step of leaving, once no call is left.
	closeTimeout = time.Second
)

// Options say how to reach the gateway.
type Options struct {
	URL string
	// Token returns the bearer token, or "". It is asked again after a refusal.
	Token  func() string
	Limits config.Limits
	Logger *slog.Logger
	// Capabilities is what the gateway declares to a client of that protocol
	// version, for answering initialize while it is down.
	Capabilities func(version string) json.RawMessage
}

// A relay serves one client.
type relay struct {
	Options
	gateway *endpoint
	out     *wire.Outbox

	ctx         context.Context // of all that talks to the gateway
	draining    context.Context // ends when only calls in flight are left to do
	clientGone  context.Context // ends when the client can no longer answer
	requests    sync.WaitGroup
	background  sync.WaitGroup // what keeps sessions open
	oneWaySlots chan struct{}  // a semaphore
	openingLock chan struct{}  // held while a session is made
	lastQueued  chan struct{}  // the reader's own: closed once the latest message has its place

	mu             sync.Mutex // guards what follows
	closed         bool
	open           map[string]*request // by id
	serverRequests map[string]*stream  // the gateway's unanswered requests, by id
	state          clientState
	current        *session
	paramHeaders   map[string][]wire.ParamHeader // by tool
}

// Serve relays between one client and the gateway until in ends or ctx does, and
// then lets calls finish for talaria.limits.drain_seconds. A read or write that
// is still blocked then is left to end when in or out is closed.
func Serve(ctx context.Context, in io.Reader, out io.Writer, options Options) error {
	gateway, err := newEndpoint(options)
	if err != nil {
		return err
	}
	return serve(ctx, in, out, gateway, options)
}

func serve(ctx context.Context, in io.Reader, out io.Writer, gateway *endpoint, options Options) (err error) {
	defer gateway.client.CloseIdleConnections()
	r := &relay{
		Options: options, gateway: gateway, out: wire.NewOutbox(out, wire.Lines, backlogBytes),
		oneWaySlots: make(chan struct{}, maxOneWayMessages), openingLock: make(chan struct{}, 1),
		open: map[string]*request{}, serverRequests: map[string]*stream{},
	}
	var abort, leave, hangUp context.CancelFunc
	r.ctx, abort = context.WithCancel(context.WithoutCancel(ctx))
	r.draining, leave = context.WithCancel(r.ctx)
	r.clientGone, hangUp = context.WithCancel(r.ctx)
	defer hangUp()

	ended := make(chan error, 1)
	go func() { ended <- r.read(wire.NewLineReader(in, options.Limits.MessageBytes)) }()
	select {
	case err = <-ended:
		hangUp()
		r.failServerRequests()
	case <-ctx.Done():
	}
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	leave()

	waitAtMost(options.Limits.Drain, r.requests.Wait)
	abort()
	if !waitAtMost(closeTimeout, func() { r.requests.Wait(); r.background.Wait(); r.out.Close() }) {
		r.out.Abandon()
	}
	r.endSession()
	return err
}

// waitAtMost reports whether wait returned in time.
func waitAtMost(limit time.Duration, wait func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait()
	}()
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

func (r *relay) read(lines *wire.LineReader) error {
	for {
		data, err := lines.Next()
		if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
			r.reject(&tooLarge.Message, wire.Errorf(wire.CodeInvalidRequest, "%v", err))
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else {
			r.handle(data)
		}
	}
}

func (r *relay) handle(data []byte) {
	if batch, ok := wire.Batch(data); ok {
		r.startBatch(data, batch)
		return
	}
	switch m, invalid := wire.Parse(data, wire.UniqueKeys); {
	case invalid != nil:
		r.reject(&m, invalid)
	case m.IsRequest():
		r.start(&request{data: data, parts: []wire.Message{m}})
	case m.Method == "":
		r.forwardAnswer(m.ID, data)
	case m.Method == wire.Cancelled:
		r.cancel(wire.Fields(m.Params).Get("requestId"), data)
	default:
		r.forwardNotification(data)
	}
}

// reject answers an unreadable message, and ends the wait of whoever it was to answer.
func (r *relay) reject(m *wire.Message, reason *wire.Error) {
	refusal := &wire.Message{ID: m.ID, Error: reason}
	if m.Method == "" && m.ID != nil {
		r.forwardAnswer(m.ID, refusal.Append(nil))
	}
	r.write(refusal)
}

func (r *relay) write(m *wire.Message) {
	_ = r.out.Send(m) // it fails only when the client has gone
}

// A backoff paces attempts to reach the gateway.
type backoff struct{ delay time.Duration }

// wait reports false if ctx ended first.
func (b *backoff) wait(ctx context.Context) bool {
	b.delay = min(max(2*b.delay, 50*time.Millisecond), time.Second)
	select {
	case <-ctx.Done():
		return false
	case <-time.After(b.delay):
		return true
	}
}
