package gateway

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/talaria-mcp/talaria/internal/gateway/replica"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A forwardedRequest request is one about a call or task that its recipient holds.
// Raw JSON goes as bytes, so that it arrives as it was sent.
type forwardedRequest struct {
	Principal string         `json:"principal"`
	Scope     registry.Scope `json:"scope"`
	Session   string         `json:"session,omitempty"`

	Method        string                `json:"method"`
	Params        []byte                `json:"params"`
	Trace         registry.TraceContext `json:"trace"`
	ProgressToken []byte                `json:"progress_token"`

	Declared []byte     `json:"capabilities"`
	LogLevel wire.Level `json:"log_level"`
	Roots    int        `json:"roots"`
}

// forward has the owner answer the request. This replica has admitted the caller,
// and ends ctx when the caller's access ends.
func (x *exchange) forward(ctx context.Context, owner string) (json.RawMessage, error) {
	x.Queued()
	call, can := &x.call, x.capabilities
	request, err := json.Marshal(forwardedRequest{
		Principal: call.Caller.Principal, Scope: call.Caller.Scope, Session: x.Client(),
		Method: call.Method, Params: call.Params.JSON(), Trace: x.trace, ProgressToken: x.progressToken,
		Declared: can.Declared.JSON(), LogLevel: can.LogLevel, Roots: can.RootsRevision,
	})
	if err != nil {
		return nil, err
	}
	reply, err := x.gateway.replicas.member.Call(ctx, owner, request, func(data []byte) {
		if m, invalid := wire.Parse(data, wire.AnyKeys); invalid == nil {
			x.post(&m)
		}
	})
	if err != nil {
		return nil, err
	}
	answer, invalid := wire.Parse(reply, wire.AnyKeys)
	if invalid != nil {
		return nil, invalid
	} else if answer.Error != nil {
		return nil, answer.Error
	}
	return answer.Result, nil
}

const storeDownText = "The request did not run: it belongs to another replica, and the database that links them is away. Send it again shortly."

// retryElsewhere passes on a retry whose state lives in another replica or its
// stdio server. It reports false for one that is to run here.
func (x *exchange) retryElsewhere(ctx context.Context, state claims) (result wire.Object, passed bool, err error) {
	if !x.gateway.elsewhere(state) {
		return nil, false, nil
	}
	if server := x.gateway.hub.Config().Server(state.Server); !state.Parked && (server == nil || server.Connection.Command == "") {
		return nil, false, nil
	}
	// The other replica knows nothing of the caller's rate. A parked call was counted when it began.
	if !state.Parked {
		if err := x.gateway.hub.CountCall(&x.call); err != nil {
			return nil, true, err
		}
	}
	result, err = splitResult(x.forward(ctx, state.Instance))
	var text string
	switch failure, failed := errors.AsType[*registry.Failure](err); {
	case !state.Parked && (errors.Is(err, replica.ErrGone) || errors.Is(err, replica.ErrStoreDown)):
		return nil, false, nil // a requestState is meant to need no memory, so our own server may do
	case errors.Is(err, replica.ErrStoreDown):
		text = storeDownText
	case errors.Is(err, replica.ErrGone), errors.Is(err, replica.ErrLost):
		text = "The replica that held the call has stopped, or can't be reached. The outcome is unknown: the call may have run, so check its effect before repeating it."
	case failed:
		text = failure.Text
	default:
		return result, true, err
	}
	result, err = x.failedResult(wire.Errorf(wire.CodeInternal, "%s", text))
	return result, true, err
}

func (x *exchange) taskElsewhere(ctx context.Context, owner string) (json.RawMessage, error) {
	result, err := x.forward(ctx, owner)
	switch {
	case errors.Is(err, replica.ErrGone):
		err = wire.Errorf(wire.CodeInvalidParams, "task not found: the replica that ran it has stopped")
	case errors.Is(err, replica.ErrStoreDown):
		err = wire.Errorf(wire.CodeInternal, "%s", storeDownText)
	}
	return result, err
}

// Serve answers a forwarded request.
func (r *cluster) Serve(ctx context.Context, request []byte, emit func([]byte) bool) []byte {
	result, err := r.serve(ctx, request, func(m *wire.Message) bool { return m == nil || emit(m.Append(nil)) })
	answer := wire.Response(json.RawMessage("0"), result, err)
	return answer.Append(nil)
}

func (r *cluster) serve(ctx context.Context, request []byte, out stream) (json.RawMessage, error) {
	var f forwardedRequest
	if err := json.Unmarshal(request, &f); err != nil {
		return nil, err
	}
	g, caller := r.gateway, registry.Caller{Principal: f.Principal, Scope: f.Scope}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(g.ctx, func() { cancel(context.Cause(g.ctx)) })()

	// The other replica has unwrapped a tool_call, so the view makes no difference here.
	x := g.newExchange(nil, caller, registry.View{}, &wire.Message{Method: f.Method, Params: f.Params}, out)
	x.trace, x.progressToken = f.Trace, f.ProgressToken
	x.capabilities = wire.Capabilities{Declared: wire.Fields(f.Declared), Stateless: f.Session == "", LogLevel: f.LogLevel, RootsRevision: f.Roots}
	if f.Session != "" {
		x.session = g.sessionWithID(f.Session, caller, registry.View{})
		defer r.addProxy(x.session)()
	}
	switch f.Method {
	case wire.CallTool, wire.GetPrompt, wire.Read:
		x.call.Caller.Lease = r.leaseOf(f.Principal) // a call that is parked outlives ctx
		result, err := x.runRound(ctx)
		return result.JSON(), err
	}
	return x.relayTaskRequest(ctx)
}

// addProxy keeps a guest out of the session table, since its caller has no lease.
func (r *cluster) addProxy(guest *session) (end func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.proxies[guest] = struct{}{}
	return func() {
		guest.close()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.proxies, guest)
	}
}
