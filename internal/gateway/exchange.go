package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"

	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// An exchange is one client request, with all the messages that pass before its answer. It is
// the [registry.Peer], [registry.OrderedPeer] and [registry.TracedPeer] of the request's call.
//
// One goroutine runs the request and sets the fields above delivery. Once the hub has the call,
// other goroutines may use the methods of those three interfaces.
type exchange struct {
	gateway      *Gateway
	session      *session        // nil for a stateless request over HTTP
	id           json.RawMessage // the request's JSON-RPC id
	header       http.Header     // set only for a stateless request over HTTP
	capabilities wire.Capabilities
	call         registry.Call
	meta         wire.Object           // the request's _meta, as the client sent it
	inputs       *inputQueue           // set only if the call can be parked
	resumed      *registry.Claim       // that of the parked call which this request has resumed
	trace        registry.TraceContext // from the HTTP headers
	onQueued     func()                // lets the client's next request start; may be nil

	*delivery
}

// A delivery says where and how a call's messages are sent. An exchange shares it with the peers that
// [exchange.Detach] returns.
type delivery struct {
	mu            sync.Mutex      // guards the fields below
	out           stream          // nil after a session's request is answered, and while a call is parked
	progressToken json.RawMessage // nil if the client asked for no progress
	task          taskIDs
}

// newExchange returns the exchange for the request m. What comes before the answer is sent to out.
func (g *Gateway) newExchange(s *session, caller registry.Caller, view registry.View, m *wire.Message, out stream) *exchange {
	x := &exchange{gateway: g, session: s, id: m.ID, delivery: &delivery{out: out}}
	x.call = registry.Call{Method: m.Method, Params: m.Outline.Of(m.Params), Caller: caller, View: view, Peer: x, TaskKey: rand.Uint64()}
	x.meta = x.call.Params.Meta()
	return x
}

// hub returns the hub whose snapshot the client sees.
func (x *exchange) hub() *hub.Hub { return x.gateway.hub.For(x.call.Caller.Principal, x.Client()) }

// enterHub is like [exchange.hub], for a request that is to show what the caller's own accounts offer.
func (x *exchange) enterHub(ctx context.Context) *hub.Hub { return x.gateway.hub.Enter(ctx, &x.call) }

// Client returns the session's id, or "" if the request has no session.
func (x *exchange) Client() string {
	if x.session == nil {
		return ""
	}
	return x.session.id
}

func (x *exchange) Capabilities() wire.Capabilities { return x.capabilities }

// Notify passes on a server's notification about the call, if the client wants it, with the
// client's own progress token and task ids.
func (x *exchange) Notify(method string, params wire.Object) {
	switch method {
	case wire.Log:
		// If the client named no level, it gets every message in the handshake era, and none in the stateless era.
		wanted := x.capabilities.LogLevel
		if (x.capabilities.Stateless && wanted == 0) || wire.ParseLevel(params.Text("level")) < wanted {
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
		if x.capabilities.Stateless { // That era has no other notification about a call.
			return
		}
		if method == wire.TaskStatus {
			params = x.renameTask(params)
		}
	}
	_ = x.post(notification(method, x.renameRelatedTask(params))) // A notification may be dropped.
}

// post is the [stream] of the request. In the handshake era it falls back to the session's stream,
// which may be on another replica.
func (x *exchange) post(m *wire.Message) error {
	err := errNoStream
	x.mu.Lock()
	if x.out != nil {
		err = x.out(m)
	}
	x.mu.Unlock()
	if err == nil || x.capabilities.Stateless {
		return err
	}
	sessionErr := x.session.post(m)
	switch {
	case sessionErr == nil || x.session.backend.postRemote(m):
		return nil
	case errors.Is(err, wire.ErrBacklog):
		return err
	}
	return sessionErr
}

// release gives back the bytes that the request holds, once its answer has been written.
func (x *exchange) release() {
	x.call.Claim.Release()
	x.resumed.Release()
}

// Ask passes on a server request, and waits for the client's response. A stateless client gets it
// in an input_required result, and responds in its retry.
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

// Detach returns an exchange that has only what Notify and Ask need once the request has been answered.
func (x *exchange) Detach() registry.Peer {
	if x.capabilities.Stateless { // That era has no way to reach the client after the answer.
		return &exchange{gateway: x.gateway, capabilities: wire.Capabilities{Stateless: true}, delivery: &delivery{}}
	}
	x.mu.Lock()
	x.progressToken = registry.KeepProgressToken(x.progressToken)
	x.mu.Unlock()
	detached := &exchange{gateway: x.gateway, session: x.session, capabilities: x.capabilities, delivery: x.delivery}
	detached.call.Caller, detached.call.TaskKey = x.call.Caller, x.call.TaskKey
	if x.call.Entry != nil {
		detached.call.Entry = &registry.Entry{Server: x.call.Entry.Server, Item: &registry.Item{Name: x.call.Entry.Item.Name}}
	}
	if x.isAboutTask() {
		detached.call.Params = wire.Object{}.With("task", wire.Empty())
	}
	return detached
}

// attach directs the call's later messages to out, with that progress token. If out is nil, they
// are dropped.
func (x *exchange) attach(out stream, progressToken json.RawMessage) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.out, x.progressToken = out, progressToken
}

// Queued lets the client's next request start. A request that never enters a server's queue calls
// it too, before doing anything slow.
func (x *exchange) Queued() {
	if x.onQueued != nil {
		x.onQueued()
	}
}

func (x *exchange) TraceContext() registry.TraceContext { return x.trace }
