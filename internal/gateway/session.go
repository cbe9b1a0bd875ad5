package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Bounds on what one session holds.
const (
	maxOpenRequests  = 1024
	maxSubscriptions = 1024
	maxListedTasks   = 256
	sessionLifetime  = 30 * 24 * time.Hour
)

// A session is one client that we can tell from others: a stdio connection of
// either era, or a handshake-era HTTP session.
type session struct {
	gateway *Gateway
	id      string
	caller  registry.Caller
	view    registry.View
	ctx     context.Context
	cancel  context.CancelCauseFunc
	// reachable ends when the client can no longer answer or listen.
	reachable       context.Context
	markUnreachable context.CancelFunc
	subscriber      subscriber
	backend         sessionBackend

	mu             sync.Mutex  // guards what follows
	unbind         func() bool // from the caller's lease
	version        string      // agreed by initialize; empty before
	capabilities   wire.Capabilities
	requests       map[string]context.CancelCauseFunc
	serverRequests map[string]chan wire.Message
	subscriptions  map[string]func()
	tasks          []string // their handles
	stream         stream   // for what belongs to no request; may be nil
	closeStream    context.CancelFunc
	missed         map[string]bool // list changes that found no stream
	inUse          int             // HTTP requests under way
	lastUsed       time.Time
}

func (g *Gateway) newSession(id string, caller registry.Caller, view registry.View, newBackend func(*session) sessionBackend) *session {
	s := &session{
		gateway: g, id: id, caller: caller, view: view, lastUsed: time.Now(),
		requests: map[string]context.CancelCauseFunc{}, serverRequests: map[string]chan wire.Message{},
		subscriptions: map[string]func(){}, missed: map[string]bool{},
	}
	s.backend = newBackend(s)
	s.ctx, s.cancel = context.WithCancelCause(g.ctx)
	s.reachable, s.markUnreachable = context.WithCancel(s.ctx)
	s.subscriber = subscriber{scope: caller.Scope, view: view, changed: s.notifyListChanged, logged: s.notifyLog}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unbind = caller.OnEnd(func(failure error) {
		s.cancel(failure)
		g.sessions.remove(s)
	})
	return s
}

func (s *session) close() {
	s.cancel(errCancelled)
	s.gateway.subscribers.remove(&s.subscriber)
	s.mu.Lock()
	s.unbind()
	subscriptions := s.subscriptions
	s.subscriptions = nil
	s.mu.Unlock()
	for _, stop := range subscriptions {
		stop()
	}
}

func (s *session) negotiated() (version string, capabilities wire.Capabilities) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version, s.capabilities
}

// beginRequest gives a request the context that notifications/cancelled ends.
func (s *session) beginRequest(id json.RawMessage) (context.Context, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.requests[string(id)] != nil:
		return nil, wire.Errorf(wire.CodeInvalidRequest, "the id %s belongs to a request that is still running", id)
	case len(s.requests) >= maxOpenRequests:
		return nil, wire.Errorf(wire.CodeInvalidRequest, "the request did not run: %d others are open", maxOpenRequests)
	}
	ctx, cancel := context.WithCancelCause(s.ctx)
	s.requests[string(id)] = cancel
	return ctx, nil
}

// endRequest reports whether the client still wants the request's answer.
func (s *session) endRequest(ctx context.Context, id json.RawMessage) bool {
	wanted := !errors.Is(context.Cause(ctx), errCancelled)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[string(id)](nil)
	delete(s.requests, string(id))
	return wanted
}

// receive takes a client's notification or response.
func (s *session) receive(m *wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m.Method {
	case "":
		id, _ := wire.Text(m.ID)
		if answer := s.serverRequests[id]; answer != nil {
			delete(s.serverRequests, id)
			answer <- *m
		}
	case wire.Cancelled:
		if cancel := s.requests[string(wire.Fields(m.Params).Get("requestId"))]; cancel != nil {
			cancel(errCancelled)
		}
	case wire.RootsChanged:
		s.capabilities.RootsRevision++
	}
}

// post sends a message that belongs to no open request.
func (s *session) post(m *wire.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stream != nil && s.stream(m)
}

// notifyListChanged tells of a list change, now or when there next is a way to.
func (s *session) notifyListChanged(method string) {
	s.mu.Lock()
	s.missed[method] = true
	s.mu.Unlock()
	s.sendMissedChanges()
}

func (s *session) sendMissedChanges() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for method := range s.missed {
		if s.stream != nil && s.stream(&wire.Message{Method: method}) {
			delete(s.missed, method)
		}
	}
}

// notifyLog passes on a message that belongs to no call, if the client asked for logs.
func (s *session) notifyLog(params wire.Object) {
	if _, capabilities := s.negotiated(); capabilities.LogLevel != 0 && wire.ParseLevel(params.Text("level")) >= capabilities.LogLevel {
		s.post(notification(wire.Log, params))
	}
}

// ask sends the client a request through out, and waits for the answer.
func (s *session) ask(ctx context.Context, out stream, method string, params wire.Object) (json.RawMessage, error) {
	id, answer := s.gateway.handles.seal(forRequest, s.caller.Principal, time.Hour, claims{}), make(chan wire.Message, 1)
	s.mu.Lock()
	s.serverRequests[id] = answer
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		delete(s.serverRequests, id)
		s.mu.Unlock()
	}()
	if !out(&wire.Message{ID: wire.Quote(id), Method: method, Params: params.JSON()}) {
		return nil, errors.New("the client has no stream open on which it could be asked")
	}
	select {
	case m := <-answer:
		if m.Error != nil {
			return nil, m.Error
		}
		return m.Result, nil
	case <-s.reachable.Done():
		return nil, errors.New("the client has gone")
	case <-ctx.Done():
		out(notification(wire.Cancelled, wire.Object{}.WithText("requestId", id)))
		return nil, context.Cause(ctx)
	}
}

func (s *session) subscribe(ctx context.Context, call *registry.Call) error {
	uri := call.Params.Text("uri")
	stop, err := s.gateway.hub.Subscribe(ctx, call, func(params wire.Object) { s.post(notification(wire.ResourceUpdated, params)) })
	if err != nil {
		return err
	}
	s.mu.Lock()
	keep := s.subscriptions != nil && s.subscriptions[uri] == nil
	if keep && len(s.subscriptions) >= maxSubscriptions {
		keep, err = false, wire.Errorf(wire.CodeInvalidRequest, "a session may follow at most %d resources", maxSubscriptions)
	}
	if keep {
		s.subscriptions[uri] = stop
	}
	s.mu.Unlock()
	if !keep {
		stop()
	}
	return err
}

func (s *session) unsubscribe(uri string) {
	s.mu.Lock()
	stop := s.subscriptions[uri]
	delete(s.subscriptions, uri)
	s.mu.Unlock()
	if stop != nil {
		stop()
	}
}

func (s *session) isRunning(id json.RawMessage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[string(id)] != nil
}
