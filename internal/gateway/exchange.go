package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// An exchange is one client's request and all that passes before its answer.
// It is the call's [registry.Peer], [registry.OrderedPeer] and [registry.TracedPeer].
type exchange struct {
	gateway      *Gateway
	session      *session // nil for stateless HTTP
	id           json.RawMessage
	header       http.Header // nil on stdio
	capabilities wire.Capabilities
	call         registry.Call
	meta         wire.Object           // as it came
	inputs       *inputQueue           // set if the call can be parked
	trace        registry.TraceContext // from the HTTP headers
	onQueued     func()                // lets the client's next request start; may be nil

	mu            sync.Mutex // guards what follows
	out           stream     // nil once answered, and while parked
	progressToken json.RawMessage
	task          taskIDs
}

func (g *Gateway) newExchange(s *session, caller registry.Caller, view registry.View, m *wire.Message, out stream) *exchange {
	x := &exchange{gateway: g, session: s, id: m.ID, out: out}
	x.call = registry.Call{Method: m.Method, Params: m.Outline.Of(m.Params), Caller: caller, View: view, Peer: x}
	x.meta = x.call.Params.Meta()
	return x
}

func (x *exchange) Client() string {
	if x.session == nil {
		return ""
	}
	return x.session.id
}

func (x *exchange) Capabilities() wire.Capabilities { return x.capabilities }

func (x *exchange) Notify(method string, params wire.Object) {
	switch method {
	case wire.Log:
		wanted := x.capabilities.LogLevel
		if x.capabilities.Stateless && wanted == 0 || wire.ParseLevel(params.Text("level")) < wanted {
			return
		}
	case wire.Progress:
		x.mu.Lock()
		token := x.progressToken
		x.mu.Unlock()
		if token == nil {
			return
		}
		params = params.With("progressToken", token)
	default:
		if x.capabilities.Stateless { // that era has no other notification about a call
			return
		}
		if method == wire.TaskStatus {
			params = x.renameTask(params)
		}
	}
	x.post(notification(method, x.renameRelatedTask(params)))
}

// post sends on the request's own stream, or else on its session's.
func (x *exchange) post(m *wire.Message) bool {
	x.mu.Lock()
	sent := x.out != nil && x.out(m)
	x.mu.Unlock()
	return sent || !x.capabilities.Stateless && (x.session.post(m) || x.session.backend.postRemote(m))
}

func (x *exchange) Ask(ctx context.Context, method string, params wire.Object) (json.RawMessage, error) {
	if x.capabilities.Stateless {
		return x.inputs.ask(ctx, method, params.Without("elicitationId", "task").WithoutMeta(wire.MetaRelatedTask))
	}
	answer, err := x.session.ask(ctx, x.post, method, x.renameRelatedTask(params.Without("task")))
	if err != nil {
		return nil, err
	}
	return x.restoreRelatedTask(answer), nil
}

// attach directs what the call sends to a stream, or to none.
func (x *exchange) attach(out stream, progressToken json.RawMessage) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.out, x.progressToken = out, progressToken
}

func (x *exchange) Queued() {
	if x.onQueued != nil {
		x.onQueued()
	}
}

func (x *exchange) TraceContext() registry.TraceContext { return x.trace }
