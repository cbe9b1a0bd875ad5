package attach

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// openTimeout bounds the making of a session.
const openTimeout = 30 * time.Second

var errNotInitialized = wire.Errorf(wire.CodeInvalidParams, "send initialize first, or put %s in each request's _meta", wire.MetaVersion)

// clientState is what a handshake-era client has set up, and expects to last.
type clientState struct {
	initialize    json.RawMessage // params, here and below
	level         json.RawMessage
	subscriptions map[string]json.RawMessage // by URI
}

func changesSessionState(method string) bool {
	return method == wire.SetLevel || method == wire.Subscribe || method == wire.Unsubscribe
}

// remember notes a request that succeeded.
func (r *relay) remember(m *wire.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch m.Method {
	case wire.Initialize:
		r.state = clientState{initialize: m.Params, subscriptions: map[string]json.RawMessage{}}
	case wire.SetLevel:
		r.state.level = m.Params
	case wire.Subscribe:
		r.state.subscriptions[wire.Fields(m.Params).Text("uri")] = m.Params
	case wire.Unsubscribe:
		delete(r.state.subscriptions, wire.Fields(m.Params).Text("uri"))
	}
}

func (r *relay) remembered() clientState {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.state
	state.subscriptions = maps.Clone(state.subscriptions)
	return state
}

// A session is the client's session in one run of the gateway.
type session struct {
	id, version string
	ctx         context.Context
	end         context.CancelFunc
	// needsResubscribe is set while some subscription is not in force.
	needsResubscribe atomic.Bool
}

func (s *session) header() http.Header {
	header := http.Header{wire.HeaderVersion: {s.version}}
	if s.id != "" {
		header.Set(wire.HeaderSession, s.id)
	}
	return header
}

func (r *relay) session() *session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

func (r *relay) setSession(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		r.current.end()
	}
	r.current = s
}

// replaceSession drops a session that the gateway no longer knows, and sees to another.
func (r *relay) replaceSession(s *session) {
	s.end()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == s {
		r.current = nil
		r.background.Go(r.reconnect)
	}
}

// reconnect makes a session without waiting for a request, since the client may be waiting for news.
func (r *relay) reconnect() {
	for delays := (backoff{}); delays.wait(r.draining); {
		if _, err := r.ensureSession(r.draining); err == nil {
			return
		}
	}
}

// lockOpening lets one session be made at a time.
func (r *relay) lockOpening(ctx context.Context) (unlock func(), err error) {
	select {
	case r.openingLock <- struct{}{}:
		return func() { <-r.openingLock }, nil
	case <-ctx.Done():
		return nil, unreachableError{ctx.Err()}
	}
}

// initialize carries the client's own initialize.
func (r *relay) initialize(q *request) (*wire.Message, error) {
	unlock, err := r.lockOpening(q.ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(q.ctx, openTimeout)
	defer cancel()
	s, answer, err := r.openSession(ctx, q.data)
	if s == nil {
		return answer, err
	}
	r.remember(&q.parts[0])
	r.setSession(s)
	// Nothing may reach the client before its answer.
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

// roundTrip posts a request of which only the answer matters.
func (r *relay) roundTrip(ctx context.Context, header http.Header, data []byte) (answer *wire.Message, _ http.Header, err error) {
	res, err := r.gateway.do(ctx, http.MethodPost, header, data)
	if err != nil {
		return nil, nil, err
	}
	err = receive(res, r.maxReceived(), func(m *wire.Message) bool {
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

// ownRequest encodes a request with an id that can't be one of the client's.
func ownRequest(method string, params json.RawMessage) []byte {
	return (&wire.Message{ID: wire.Quote(rand.Text()), Method: method, Params: params}).Append(nil)
}

// ensureSession returns the session, which it makes again if need be. Its errors
// all mean that the client's request has not run.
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

// restoreSession sets up in a new session what the client had in the last.
func (r *relay) restoreSession(ctx context.Context, state clientState) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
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

// notifyAllChanged tells the client of all that may have changed while nobody listened.
func (r *relay) notifyAllChanged() {
	for _, method := range []string{wire.ToolsChanged, wire.PromptsChanged, wire.ResourcesChanged} {
		r.write(&wire.Message{Method: method})
	}
	for _, uri := range slices.Sorted(maps.Keys(r.remembered().subscriptions)) {
		r.write(&wire.Message{Method: wire.ResourceUpdated, Params: wire.Object{}.WithText("uri", uri).JSON()})
	}
}

// startEventStream opens the session's stream for what belongs to no request, and keeps it
// open. Its messages wait until ready is closed.
func (r *relay) startEventStream(ctx context.Context, s *session, ready <-chan struct{}) {
	tried := make(chan struct{})
	r.background.Go(func() { r.runEventStream(s, sync.OnceFunc(func() { close(tried) }), ready) })
	select {
	case <-tried:
	case <-ctx.Done():
	}
}

func (r *relay) runEventStream(s *session, tried func(), ready <-chan struct{}) {
	standing := r.newStream()
	defer standing.cancelServerRequests()
	for first, delays := true, (backoff{}); first || delays.wait(s.ctx); first = false {
		res, err := r.gateway.do(s.ctx, http.MethodGet, s.header(), nil)
		tried()
		awaitTurn(s.ctx, ready)
		if errors.Is(err, errSessionGone) {
			r.replaceSession(s)
		}
		if err != nil {
			continue
		}
		if !first {
			r.notifyAllChanged()
		}
		opened := time.Now()
		_ = receive(res, r.maxReceived(), func(m *wire.Message) bool { // however it ends, it is opened again
			if m.Method == wire.ResourcesChanged && s.needsResubscribe.Swap(false) {
				_ = r.resubscribe(s.ctx, s) // a failure leaves it lapsed
			}
			if !isAnswer(m) {
				standing.deliver(m)
			}
			return true
		})
		if time.Since(opened) > time.Second {
			delays = backoff{}
		}
	}
}

func (r *relay) sendInSession(q *request) (*wire.Message, error) {
	s, err := r.ensureSession(q.ctx)
	if errors.Is(err, errNotInitialized) {
		return nil, refusedError{err}
	} else if err != nil {
		return nil, err
	}
	if q.sent.Store(true); q.cancelled.Load() {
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

// answerLocally answers in place of a gateway that can't be reached, if the request
// can be made good later. Few clients try again after a failed initialize.
func (r *relay) answerLocally(q *request, err error) *wire.Message {
	if !isUnreachable(err) || q.batch || q.stateless() {
		return nil
	}
	m, result := &q.parts[0], wire.Empty()
	switch version := q.params().Text("protocolVersion"); {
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

// endSession frees what the gateway holds for the client, and cancels what is left of its calls.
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
