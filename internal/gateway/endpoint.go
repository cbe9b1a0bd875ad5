package gateway

import (
	"context"
	"net/http"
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
				if err := s.backend.end(); err != nil {
					writeUnavailable(w, err)
				}
			} else if e.reserve(w, &held, registry.Usage{Streams: 1}, nil) {
				ctx, release := caller.BindStream(r.Context())
				defer release()
				s.serveStream(&responder{w: w, r: r.WithContext(ctx)})
			}
		}
	}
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
			} else if err := x.session.backend.deliver(&m); err != nil {
				writeUnavailable(w, err)
			} else {
				re.finish(http.StatusAccepted, nil)
			}
		}
	}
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
