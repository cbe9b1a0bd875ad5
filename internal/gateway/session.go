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

// Limits on what one session holds.
const (
	maxOpenRequests  = 1024
	maxSubscriptions = 1024 // This also limits one subscriptions/listen request.
	maxListedTasks   = 256
	// sessionLifetime is how long an HTTP session can last, however often it is used.
	sessionLifetime = 30 * 24 * time.Hour
)

// A session holds the state of one client between its requests. It is either a stdio connection or
// an HTTP session that began with initialize; a stateless client on HTTP has none.
// [Gateway.ServeStdio] owns the first kind and the [sessionTable] the second, and the owner closes it.
//
// A session is safe for concurrent use. The fields that come before its [sessionUse] never change. The
// mutexes of the session table and of the subscribers are taken before mu, never while it is held.
type session struct {
	gateway    *Gateway
	id         string // a handle (see [sealer]), which is the Mcp-Session-Id on HTTP
	caller     registry.Caller
	account    string // whose bytes its requests count as: its principal's, or on stdio its own
	view       registry.View
	backend    sessionBackend // shares the session's changes with other replicas, if there are any
	subscriber subscriber     // receives list changes and servers' log messages

	// ctx is the parent of its requests' contexts. It ends with the session.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// reachable ends when the client can send no more responses. On stdio that is at the end
	// of the input, while its requests may still be running.
	reachable       context.Context
	markUnreachable context.CancelFunc

	use sessionUse // guarded by the mutex of the session table

	mu             sync.Mutex  // guards the fields below
	unbind         func() bool // stops watching for the end of the caller's access
	version        string      // negotiated by initialize; empty before that
	clientName     string      // see [registry.Call.ClientName]
	capabilities   wire.Capabilities
	requests       map[string]context.CancelCauseFunc // the client's open requests, by their ids as JSON
	serverRequests map[string]chan wire.Message       // those that wait for the client's response, by id
	subscriptions  map[string]func()                  // the functions that unsubscribe, by URI; nil once the session is closed
	tasks          []string                           // the task ids that tasks/list reports, oldest first
	stream         stream                             // stdout or the latest GET stream; nil while there is none
	closeStream    context.CancelFunc                 // ends the latest GET stream; may be nil
	streams        int                                // how many GET streams it has had
	missed         map[string]bool                    // the methods of list changes that are yet to be sent
}

// newSession returns a session whose backend is made by newBackend. The session ends by itself when
// the caller's access does.
func (g *Gateway) newSession(id string, caller registry.Caller, view registry.View, newBackend func(*session) sessionBackend) *session {
	s := &session{
		gateway: g, id: id, caller: caller, account: caller.Principal, view: view,
		requests: map[string]context.CancelCauseFunc{}, serverRequests: map[string]chan wire.Message{},
		subscriptions: map[string]func(){}, missed: map[string]bool{},
	}
	s.backend = newBackend(s)
	s.ctx, s.cancel = context.WithCancelCause(g.ctx)
	s.reachable, s.markUnreachable = context.WithCancel(s.ctx)
	s.subscriber = subscriber{principal: caller.Principal, client: id, scope: caller.Scope, view: view, changed: s.notifyListChanged, logged: s.notifyLog}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unbind = caller.OnEnd(func(failure error) {
		s.cancel(failure)
		g.sessions.remove(s)
	})
	return s
}

// close cancels the session's requests, which get no responses, and ends its subscriptions. It may
// be called more than once.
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

// newClaim returns the claim for one of the session's requests, which must be released.
func (s *session) newClaim() *registry.Claim { return s.gateway.hub.NewClaim(s.account) }

// negotiated returns the protocol version, which is empty before initialize, and the client's
// current capabilities.
func (s *session) negotiated() (version string, capabilities wire.Capabilities) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version, s.capabilities
}

// beginRequest registers one of the client's requests, and returns the context that
// notifications/cancelled ends. If it succeeds, endRequest must be called.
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

// endRequest unregisters a request and releases its context. It reports whether the client still
// wants the response.
func (s *session) endRequest(ctx context.Context, id json.RawMessage) bool {
	wanted := !errors.Is(context.Cause(ctx), errCancelled)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[string(id)](nil)
	delete(s.requests, string(id))
	return wanted
}

// receive acts on a client's response or notification in this process. It ignores one that refers
// to nothing here. On HTTP, use [sessionBackend.deliver], which also reaches other replicas.
func (s *session) receive(m *wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m.Method {
	case "": // a response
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

// post sends a message on the session's stream, as a [stream] does.
func (s *session) post(m *wire.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream == nil {
		return errNoStream
	}
	return s.stream(m)
}

// notifyListChanged sends a list_changed notification. If the session has no stream or the stream
// is full, the notification is kept for sendMissedChanges.
func (s *session) notifyListChanged(method string) {
	s.mu.Lock()
	s.missed[method] = true
	s.mu.Unlock()
	s.sendMissedChanges()
}

// sendMissedChanges sends the list changes that are yet to be sent, if the stream takes them now.
func (s *session) sendMissedChanges() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for method := range s.missed {
		if s.stream != nil && s.stream(&wire.Message{Method: method}) == nil {
			delete(s.missed, method)
		}
	}
}

// notifyLog passes on a log message that belongs to no call, if the client has set a log level and
// the message is at that level or above.
func (s *session) notifyLog(params wire.Object) {
	_, capabilities := s.negotiated()
	if capabilities.LogLevel != 0 && wire.ParseLevel(params.Text("level")) >= capabilities.LogLevel {
		_ = s.post(notification(wire.Log, params)) // A notification may be dropped.
	}
}

// ask sends the client a server request through out, and waits for the response. The request's id
// is a handle that names this process, so any replica that gets the response can deliver it here.
func (s *session) ask(ctx context.Context, out stream, method string, params wire.Object) (json.RawMessage, error) {
	id := s.gateway.handles.seal(forRequest, s.caller.Principal, time.Hour, claims{})
	answer := make(chan wire.Message, 1)
	s.mu.Lock()
	s.serverRequests[id] = answer
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		delete(s.serverRequests, id)
		s.mu.Unlock()
	}()
	if err := out.sendRequest(ctx, &wire.Message{ID: wire.Quote(id), Method: method, Params: params.JSON()}); err != nil {
		return nil, err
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
		_ = out(notification(wire.Cancelled, wire.Object{}.WithText("requestId", id)))
		return nil, context.Cause(ctx)
	}
}

// subscribe serves resources/subscribe in this process. The resource's updates go to the session's
// stream. Subscribing to a URI again changes nothing.
func (s *session) subscribe(ctx context.Context, call *registry.Call) error {
	uri := call.Params.Text("uri")
	stop, err := s.gateway.hub.Subscribe(ctx, call, func(params wire.Object) { _ = s.post(notification(wire.ResourceUpdated, params)) })
	if err != nil {
		return err
	}
	// Drop the new subscription if the session has closed, already has one for the URI, or has too many.
	s.mu.Lock()
	keep := s.subscriptions != nil && s.subscriptions[uri] == nil
	if keep && len(s.subscriptions) >= maxSubscriptions {
		keep = false
		err = wire.Errorf(wire.CodeInvalidRequest, "a session may subscribe to at most %d resources", maxSubscriptions)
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

// isRunning reports whether the client's request with that id is running in this process.
func (s *session) isRunning(id json.RawMessage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[string(id)] != nil
}
