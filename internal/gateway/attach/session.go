package attach

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/awake"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// openTimeout limits the time to open or restore a session.
const openTimeout = 30 * time.Second

var errNotInitialized = wire.Errorf(wire.CodeInvalidParams, "send initialize first, or put %s in each request's _meta", wire.MetaVersion)

// A session is the client's HTTP session with the gateway. It lasts until the gateway forgets
// it. Its id and version never change.
type session struct {
	id, version string
	ctx         context.Context
	end         context.CancelFunc // cancels ctx, which closes the session's event stream
	// needsResubscribe is set while one of the client's subscriptions could not be restored.
	needsResubscribe atomic.Bool
}

// header returns new HTTP headers for a request in this session.
func (s *session) header() http.Header {
	header := http.Header{wire.HeaderVersion: {s.version}}
	if s.id != "" {
		header.Set(wire.HeaderSession, s.id)
	}
	return header
}

// session returns the current session, or nil if there is none.
func (r *relay) session() *session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

// setSession ends the current session and makes s, which may be nil, the current one.
func (r *relay) setSession(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		r.current.end()
	}
	r.current = s
}

// replaceSession drops a session that the gateway no longer knows, and starts to open a new
// one in the background.
func (r *relay) replaceSession(s *session) {
	s.end()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == s {
		r.current = nil
		r.background.Go(r.reconnect)
	}
}

// reconnect retries until there is a session or shutdown begins. It does not wait for the
// client's next request, because the client may be waiting for notifications.
func (r *relay) reconnect() {
	for delays := (backoff{}); delays.wait(r.draining); {
		if _, err := r.ensureSession(r.draining); err == nil {
			return
		}
	}
}

// lockOpening takes the lock that lets only one session be opened at a time. It gives up when
// ctx ends.
func (r *relay) lockOpening(ctx context.Context) (unlock func(), err error) {
	select {
	case r.openingLock <- struct{}{}:
		return func() { <-r.openingLock }, nil
	case <-ctx.Done():
		return nil, unreachableError{ctx.Err()}
	}
}

// initialize forwards the client's initialize request, and makes the resulting session the
// current one.
func (r *relay) initialize(q *request) (*wire.Message, error) {
	unlock, err := r.lockOpening(q.ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	ctx, cancel := awake.WithTimeout(q.ctx, openTimeout)
	defer cancel()
	s, answer, err := r.openSession(ctx, q.data)
	if s == nil {
		return answer, err
	}
	r.remember(&q.parts[0])
	r.setSession(s)
	// The stream's messages wait for q.queued, so that none reaches the client before the
	// answer to initialize.
	r.startEventStream(ctx, s, q.queued)
	return answer, nil
}

// openSession sends initialize, and returns a session if the answer is a result.
func (r *relay) openSession(ctx context.Context, data []byte) (*session, *wire.Message, error) {
	answer, header, err := r.roundTrip(ctx, nil, data)
	if err != nil || answer.Error != nil {
		return nil, answer, err
	}
	s := &session{id: header.Get(wire.HeaderSession), version: wire.Fields(answer.Result).Text("protocolVersion")}
	s.ctx, s.end = context.WithCancel(r.ctx)
	return s, answer, nil
}

// roundTrip posts a request, and returns its answer and the response's header. It discards any
// other messages in the response.
func (r *relay) roundTrip(ctx context.Context, header http.Header, data []byte) (answer *wire.Message, _ http.Header, err error) {
	res, err := r.gateway.do(ctx, http.MethodPost, header, data)
	if err != nil {
		return nil, nil, err
	}
	err = receive(res, maxReceived(r.Limits), func(m *wire.Message) bool {
		if isAnswer(m) {
			answer = m
		}
		return answer == nil
	})
	if err == nil && answer == nil {
		err = errors.New("it ended the response without an answer")
	}
	return answer, res.Header, err
}

// ownRequest encodes a request of the relay itself. Its id is random, so that it does not
// collide with the client's ids.
func ownRequest(method string, params json.RawMessage) []byte {
	return (&wire.Message{ID: wire.Quote(rand.Text()), Method: method, Params: params}).Append(nil)
}

// ensureSession returns the current session, restoring one first if there is none. After any
// error from it, the client's request has not run.
func (r *relay) ensureSession(ctx context.Context) (*session, error) {
	if s := r.session(); s != nil {
		return s, nil
	}
	unlock, err := r.lockOpening(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	state := r.remembered()
	if s := r.session(); s != nil {
		return s, nil
	} else if state.initialize == nil {
		return nil, errNotInitialized
	}
	s, err := r.restoreSession(ctx, state)
	if err != nil && !isRefused(err) {
		return nil, unreachableError{err}
	}
	return s, err
}

// restoreSession opens a new session, repeats the requests in state, and makes the session the
// current one. The caller holds the opening lock.
func (r *relay) restoreSession(ctx context.Context, state clientState) (*session, error) {
	ctx, cancel := awake.WithTimeout(ctx, openTimeout)
	defer cancel()
	s, answer, err := r.openSession(ctx, ownRequest(wire.Initialize, state.initialize))
	if err != nil {
		return nil, err
	} else if s == nil {
		return nil, refusedError{fmt.Errorf("initialize: %s", answer.Error.Message)}
	}
	res, err := r.gateway.do(ctx, http.MethodPost, s.header(), (&wire.Message{Method: wire.Initialized}).Append(nil))
	if err == nil {
		_ = res.Body.Close()
	}
	if err == nil && state.level != nil {
		_, _, err = r.roundTrip(ctx, s.header(), ownRequest(wire.SetLevel, state.level))
	}
	ready := make(chan struct{})
	defer close(ready)
	if err == nil {
		r.startEventStream(ctx, s, ready)
		err = r.resubscribe(ctx, s)
	}
	if err != nil {
		s.end()
		return nil, err
	}
	r.setSession(s)
	r.notifyAllChanged()
	return s, nil
}

// resubscribe repeats the client's resource subscriptions in s. A subscription that the
// gateway rejects is not an error: it is tried again when the list of resources changes.
func (r *relay) resubscribe(ctx context.Context, s *session) error {
	for uri, params := range r.remembered().subscriptions {
		answer, _, err := r.roundTrip(ctx, s.header(), ownRequest(wire.Subscribe, params))
		if err != nil {
			s.needsResubscribe.Store(true)
			return err
		} else if answer.Error != nil {
			s.needsResubscribe.Store(true)
			r.Logger.Warn("a subscription was not renewed; trying again when the resources change", "uri", uri, "error", answer.Error.Message)
		}
	}
	return nil
}

// sendInSession makes one attempt to send a request of the handshake era, and remembers any
// change that it made to the session's state.
func (r *relay) sendInSession(q *request) (*wire.Message, error) {
	s, err := r.ensureSession(q.ctx)
	if errors.Is(err, errNotInitialized) {
		return nil, refusedError{err}
	} else if err != nil {
		return nil, err
	}
	// relay.cancel sets cancelled and then reads sent. With the opposite order here,
	// at least one of the two sees what the other has set.
	q.sent.Store(true)
	if q.cancelled.Load() {
		return nil, nil
	}
	answer, err := r.exchange(q, s.header())
	if errors.Is(err, errSessionGone) {
		r.replaceSession(s)
	}
	if answer == nil {
		return nil, err
	}
	for _, reply := range append([]*wire.Message{answer}, answer.Batch...) {
		for i, part := range q.parts {
			if reply.Result != nil && changesSessionState(part.Method) && string(part.ID) == string(reply.ID) {
				r.remember(&q.parts[i])
			}
		}
	}
	return answer, nil
}

// answerLocally answers initialize, logging/setLevel and resources/unsubscribe while the
// gateway is unreachable, since restoring the session will apply them later. This matters
// because few clients retry a failed initialize. It returns nil for any other request or
// error.
func (r *relay) answerLocally(q *request, err error) *wire.Message {
	if !isUnreachable(err) || q.batch || q.stateless() {
		return nil
	}
	m, result := &q.parts[0], wire.Empty()
	version := q.params().Text("protocolVersion")
	switch {
	case m.Method == wire.Initialize && version != "":
		if !wire.IsHandshakeVersion(version) {
			version = wire.VersionHandshake
		}
		result = wire.Object{}.WithText("protocolVersion", version).With("serverInfo", wire.Identity()).With("capabilities", r.Capabilities(version)).JSON()
		r.setSession(nil)
		r.background.Go(func() {
			awaitTurn(r.ctx, q.queued)
			r.reconnect()
		})
	case m.Method == wire.SetLevel && wire.ParseLevel(q.params().Text("level")) != 0, m.Method == wire.Unsubscribe:
	default:
		return nil
	}
	r.remember(m)
	return &wire.Message{ID: m.ID, Result: result}
}

// endSession deletes the session at the gateway, which also cancels its remaining calls.
func (r *relay) endSession() {
	s := r.session()
	if s == nil || s.id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if res, err := r.gateway.do(ctx, http.MethodDelete, s.header(), nil); err == nil {
		_ = res.Body.Close()
	}
}
