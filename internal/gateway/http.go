package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// An endpoint is Streamable HTTP for both eras on one URL.
type endpoint struct {
	*Gateway
	authenticate auth.Authenticator
	view         registry.View // of each client that connects here
}

// Endpoint returns the handler for [Path]. It belongs behind [Gateway.CheckSite].
func (g *Gateway) Endpoint(authenticate auth.Authenticator, view registry.View) http.Handler {
	return &endpoint{g, authenticate, view}
}

// NotFound answers a request for a path that has no route.
func NotFound(w http.ResponseWriter, _ *http.Request) {
	writeError(w, http.StatusNotFound, "the MCP endpoint is %s", Path)
}

func writeError(w http.ResponseWriter, status int, format string, args ...any) {
	writeJSON(w, status, &wire.Message{Error: wire.Errorf(wire.CodeInvalidRequest, format, args...)})
}

func writeUnavailable(w http.ResponseWriter, err error) {
	w.Header().Set("Retry-After", "1")
	writeError(w, http.StatusServiceUnavailable, "%v", err)
}

func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if origin := wire.Header(r.Header, "Origin"); origin != "" && allowCrossOrigin(w, r, origin) {
		return
	}
	caller, denial := e.authenticate(r)
	if denial != nil {
		denial.SetHeaders(w.Header())
		writeError(w, denial.Status, "%s", denial.Reason)
		return
	}
	held := reservation{quota: caller.Quota}
	defer held.release()
	switch {
	case r.Method == http.MethodPost:
		e.servePost(w, r, caller, &held)
	case r.Method != http.MethodGet && r.Method != http.MethodDelete || wire.Header(r.Header, wire.HeaderSession) == "":
		w.Header().Set("Allow", http.MethodPost)
		writeError(w, http.StatusMethodNotAllowed, "send MCP messages by POST; GET and DELETE need a session")
	default:
		if s := e.requireSession(w, r, caller, nil); s != nil {
			defer s.release()
			if r.Method == http.MethodDelete {
				if err := s.endEverywhere(); err != nil {
					writeUnavailable(w, err)
				}
			} else if e.reserve(w, &held, registry.Demand{Streams: 1}, nil) {
				ctx, release := caller.BindStream(r.Context())
				defer release()
				s.serveStream(&responder{w: w, r: r.WithContext(ctx)})
			}
		}
	}
}

// requireSession returns the request's session, to be released, or answers why it has none.
func (e *endpoint) requireSession(w http.ResponseWriter, r *http.Request, caller registry.Caller, id []byte) *session {
	status, handle, version := http.StatusBadRequest, wire.Header(r.Header, wire.HeaderSession), wire.Header(r.Header, wire.HeaderVersion)
	var refusal *wire.Error
	if version == wire.VersionStateless {
		refusal = wire.Errorf(wire.CodeInvalidRequest, "protocol %s has no sessions or batches; POST each request by itself", version)
	} else if version != "" && !wire.IsHandshakeVersion(version) {
		refusal = unsupportedVersion(version)
	} else if handle == "" {
		refusal = wire.Errorf(wire.CodeInvalidRequest, "the %s header is missing; send initialize first", wire.HeaderSession)
	} else if s := e.acquireSession(handle, caller, e.view); s != nil {
		return s
	} else {
		status, refusal = http.StatusNotFound, wire.Errorf(wire.CodeInvalidRequest, "session not found; send initialize again")
	}
	writeJSON(w, status, &wire.Message{ID: id, Error: refusal})
	return nil
}

// smallBodyBytes is how much of a body is read without asking the caller's quota.
const smallBodyBytes = 64 << 10

func (e *endpoint) readBody(w http.ResponseWriter, r *http.Request, held *reservation) ([]byte, bool) {
	if media, _, _ := strings.Cut(wire.Header(r.Header, "Content-Type"), ";"); !strings.EqualFold(strings.TrimSpace(media), "application/json") {
		writeError(w, http.StatusUnsupportedMediaType, "Content-Type must be application/json")
		return nil, false
	}
	limit := e.hub.Config().Limits.MessageBytes
	if 0 < r.ContentLength && r.ContentLength <= int64(min(smallBodyBytes, limit)) {
		body := make([]byte, r.ContentLength)
		_, err := io.ReadFull(r.Body, body)
		return body, wasRead(w, err)
	}
	source := http.MaxBytesReader(w, r.Body, int64(limit))
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), smallBodyBytes)+bytes.MinRead))
	n, err := body.ReadFrom(io.LimitReader(source, smallBodyBytes))
	if n == smallBodyBytes && err == nil {
		expected := limit
		if r.ContentLength > 0 {
			expected = int(min(r.ContentLength, int64(limit)))
			body.Grow(min(expected, 2<<20)) // a length that is only claimed gets no more than a start
		}
		if !e.reserve(w, held, registry.Demand{Bytes: expected}, nil) {
			return nil, false
		}
		_, err = body.ReadFrom(source)
	}
	return body.Bytes(), wasRead(w, err)
}

// wasRead answers a request whose body was not.
func wasRead(w http.ResponseWriter, err error) bool {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		writeError(w, http.StatusRequestEntityTooLarge, "%v", &wire.TooLargeError{Limit: int(tooLarge.Limit)})
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		writeError(w, http.StatusRequestTimeout, "the request took longer to arrive than talaria.limits.request_seconds")
	} else if err != nil {
		writeError(w, http.StatusBadRequest, "the body could not be read: %v", err)
	}
	return err == nil
}

func (e *endpoint) servePost(w http.ResponseWriter, r *http.Request, caller registry.Caller, held *reservation) {
	body, ok := e.readBody(w, r, held)
	if !ok {
		return
	}
	re := &responder{w: w, r: r}
	if batch, ok := wire.Batch(body); ok {
		if !e.reserveBatch(w, held, caller, batch) {
			return
		}
		if s := e.requireSession(w, r, caller, nil); s != nil {
			defer s.release()
			if wait, refusal := s.startBatch(batch, re.post); refusal != nil {
				re.finish(http.StatusBadRequest, &wire.Message{Error: refusal})
			} else {
				re.finishBatch(wait)
			}
		}
		return
	}
	m, invalid := parse(body)
	if !e.reserve(w, held, demandOf(&m), m.ID) {
		return
	}
	x := e.newExchange(nil, caller, e.view, &m, re.post)
	if parent := r.Header["Traceparent"]; len(parent) == 1 {
		x.trace = registry.TraceContext{Parent: parent[0], State: strings.Join(r.Header["Tracestate"], ",")}
	}
	if wire.Header(r.Header, wire.HeaderAcknowledge) != "" {
		x.onQueued = func() { re.post(nil) }
	}
	switch {
	case invalid != nil:
		if s := e.acquireSession(wire.Header(r.Header, wire.HeaderSession), caller, e.view); s != nil {
			defer s.release()
			s.failServerRequest(&m, invalid.Error)
		}
		re.finish(http.StatusBadRequest, invalid)
	case wire.IsStateless(m.Method, x.meta) || m.Method != wire.Initialize && wire.Header(r.Header, wire.HeaderVersion) == wire.VersionStateless:
		if x.header = r.Header; m.IsRequest() {
			status, answer := x.answerStatelessHTTP(r.Context())
			re.finishCall(&x.call, status, answer)
		} else {
			re.finish(http.StatusAccepted, nil)
		}
	case m.Method == wire.Initialize && m.IsRequest():
		e.serveInitialize(re, x)
	default:
		if x.session = e.requireSession(w, r, caller, m.ID); x.session != nil {
			defer x.session.release()
			if m.IsRequest() {
				re.finishCall(&x.call, http.StatusOK, x.answerInSession())
			} else if err := x.session.deliver(&m); err != nil {
				writeUnavailable(w, err)
			} else {
				re.finish(http.StatusAccepted, nil)
			}
		}
	}
}

func (re *responder) finishBatch(wait func() *wire.Message) {
	if wire.Header(re.r.Header, wire.HeaderAcknowledge) != "" {
		re.post(nil)
	}
	if answer := wait(); answer != nil {
		re.finish(http.StatusOK, answer)
	} else {
		re.finish(http.StatusAccepted, nil)
	}
}

// answerInSession runs a handshake-era request, which a dropped connection does not cancel.
func (x *exchange) answerInSession() *wire.Message {
	ctx, err := x.session.beginRequest(x.id)
	if err != nil {
		return &wire.Message{ID: x.id, Error: wire.AsError(err)}
	}
	return x.answer(ctx)
}

// answerStatelessHTTP runs a stateless request, and returns its status and answer.
func (x *exchange) answerStatelessHTTP(ctx context.Context) (int, *wire.Message) {
	ctx, release := x.call.Caller.Bind(ctx)
	defer release()
	if refusal := x.validateStateless(ctx); refusal != nil {
		return http.StatusBadRequest, &wire.Message{ID: x.id, Error: refusal}
	}
	result, err := x.answerStateless(ctx)
	answer := wire.Response(x.id, result, err)
	switch {
	case wire.HasCode(err, wire.CodeMethodNotFound):
		return http.StatusNotFound, &answer
	case wire.HasCode(err, wire.CodeMissingCapability), wire.HasCode(err, wire.CodeHeaderMismatch):
		return http.StatusBadRequest, &answer
	}
	return http.StatusOK, &answer
}

// serveInitialize answers initialize with a new session.
func (e *endpoint) serveInitialize(re *responder, x *exchange) {
	s := e.openSession(&x.call)
	x.session = s
	answer, limit := x.answerInSession(), e.hub.Config().Limits.Sessions
	switch {
	case answer.Error != nil:
		s.close()
		re.finish(http.StatusBadRequest, answer)
	case !e.sessions.add(s, limit):
		s.close()
		re.w.Header().Set("Retry-After", "10")
		re.finish(http.StatusServiceUnavailable, &wire.Message{ID: x.id, Error: wire.AsError(fmt.Errorf("all %d sessions are in use (talaria.limits.sessions)", limit))})
	default:
		e.subscribers.add(&s.subscriber)
		re.w.Header().Set(wire.HeaderSession, s.id)
		re.finish(http.StatusOK, answer)
	}
}

// serveStream serves a session's GET stream. A new one takes over from the last, whose
// client may have lost it without our knowing.
func (s *session) serveStream(re *responder) {
	if !accepts(re.r, "text/event-stream") {
		writeError(re.w, http.StatusNotAcceptable, "Accept must include text/event-stream")
		return
	}
	s.claimStream()
	ctx, cancel := context.WithCancel(re.r.Context())
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	defer context.AfterFunc(s.gateway.draining, cancel)()
	s.mu.Lock()
	if s.closeStream != nil {
		s.closeStream()
	}
	s.stream, s.closeStream = re.post, cancel
	re.post(nil)
	s.mu.Unlock()
	s.sendMissedChanges()
	keepAlive(ctx, re.post)
	re.finish(http.StatusAccepted, nil)
}
