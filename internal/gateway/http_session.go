package gateway

import (
	"context"
	"fmt"
	"net/http"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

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

// serveInitialize answers initialize with a new session.
func (e *endpoint) serveInitialize(re *responder, x *exchange) {
	s := e.deployment.openSession(&x.call)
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

// answerInSession runs a handshake-era request, which a dropped connection does not cancel.
func (x *exchange) answerInSession() *wire.Message {
	ctx, err := x.session.beginRequest(x.id)
	if err != nil {
		return &wire.Message{ID: x.id, Error: wire.AsError(err)}
	}
	return x.answer(ctx)
}

// serveStream serves a session's GET stream. A new one takes over from the last, whose
// client may have lost it without our knowing.
func (s *session) serveStream(re *responder) {
	if !accepts(re.r, "text/event-stream") {
		writeError(re.w, http.StatusNotAcceptable, "Accept must include text/event-stream")
		return
	}
	s.backend.claimStream()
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
