package gateway

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/talaria-mcp/talaria/internal/gateway/replica"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A forwardedRequest is a client's request on its way to the replica that holds the call or
// task that it concerns. Replicas of different releases exchange this JSON, so its members must
// not change. Raw JSON is carried as bytes, so that it arrives exactly as the client sent it.
type forwardedRequest struct {
	Principal string         `json:"principal"`
	Scope     registry.Scope `json:"scope"`
	Session   string         `json:"session,omitempty"` // empty for a stateless request
	Client    string         `json:"client,omitempty"`  // its name

	CallerName   string `json:"caller_name,omitempty"`
	VerifiedName string `json:"verified_name,omitempty"`

	Method        string                `json:"method"`
	Params        []byte                `json:"params"`
	Trace         registry.TraceContext `json:"trace"`
	ProgressToken []byte                `json:"progress_token"`

	Declared      []byte     `json:"capabilities"`
	LogLevel      wire.Level `json:"log_level"`
	RootsRevision int        `json:"roots"`
}

// These are the messages for a client whose request could not be forwarded, or was not answered.
const (
	storeDownText   = "The request did not run: it belongs to another replica, and the database that links them is unavailable. Send it again shortly."
	replicaLostText = "The replica that held the call has stopped, or can't be reached. The outcome is unknown: the call may have run, so check its effect before repeating it."
)

func (c *cluster) forwardRetry(ctx context.Context, x *exchange, state claims) (result wire.Object, forwarded bool, err error) {
	if c.isSelf(state.Instance) {
		return nil, false, nil
	}
	// A parked call exists only on its replica. Any other state is forwarded only if it came
	// from a stdio server, because each replica runs its own copy of such a server.
	if !state.Parked {
		server := c.gateway.hub.Config().Server(state.Server)
		if server == nil || server.Connection.Command == "" {
			return nil, false, nil
		}
		// The other replica does not know the caller's rate, so the call is counted here.
		// A parked call was counted when it began.
		if err := c.gateway.hub.CountCall(&x.call); err != nil {
			return nil, true, err
		}
	}
	result, err = splitResult(c.forward(ctx, x, state.Instance))
	failure, failed := errors.AsType[*registry.Failure](err)
	var text string
	switch {
	case !state.Parked && (errors.Is(err, replica.ErrGone) || errors.Is(err, replica.ErrStoreDown)):
		// A requestState is meant to be self-contained, so our own copy of the server may accept it.
		return nil, false, nil
	case errors.Is(err, replica.ErrStoreDown):
		text = storeDownText
	case errors.Is(err, replica.ErrGone), errors.Is(err, replica.ErrLost):
		text = replicaLostText
	case failed:
		text = failure.Text
	default:
		return result, true, err
	}
	result, err = x.failedResult(wire.Errorf(wire.CodeInternal, "%s", text))
	return result, true, err
}

func (c *cluster) forwardTaskRequest(ctx context.Context, x *exchange, task claims) (result json.RawMessage, forwarded bool, err error) {
	if c.isSelf(task.Instance) {
		return nil, false, nil
	}
	result, err = c.forward(ctx, x, task.Instance)
	switch {
	case errors.Is(err, replica.ErrGone):
		err = wire.Errorf(wire.CodeInvalidParams, "task not found: the replica that ran it has stopped")
	case errors.Is(err, replica.ErrStoreDown):
		err = wire.Errorf(wire.CodeInternal, "%s", storeDownText)
	}
	return result, true, err
}

// forward sends x to the replica whose id is owner, and returns its answer. It relays to the client
// what that replica sends before the answer. This replica has authenticated the caller, and ends
// ctx when the caller's access ends.
func (c *cluster) forward(ctx context.Context, x *exchange, owner string) (json.RawMessage, error) {
	x.Queued() // Let the client's next request start.
	request, err := json.Marshal(forwardedRequest{
		Principal:     x.call.Caller.Principal,
		CallerName:    x.call.Caller.Name,
		VerifiedName:  x.call.Caller.VerifiedName,
		Scope:         x.call.Caller.Scope,
		Session:       x.Client(),
		Client:        x.call.ClientName,
		Method:        x.call.Method,
		Params:        x.call.Params.JSON(),
		Trace:         x.trace,
		ProgressToken: x.progressToken,
		Declared:      x.capabilities.Declared,
		LogLevel:      x.capabilities.LogLevel,
		RootsRevision: x.capabilities.RootsRevision,
	})
	if err != nil {
		return nil, err
	}
	reply, err := c.member.Call(ctx, owner, request, func(data []byte) {
		if m, invalid := wire.Parse(data, wire.AnyKeys); invalid == nil {
			_ = x.post(&m) // The other replica can't be told, and its own timeout ends a server request.
		}
	})
	if err != nil {
		return nil, err
	}
	if exceeded := x.call.Claim.HoldResult(ctx, len(reply), nil); exceeded != nil {
		return nil, exceeded.ResultDiscarded()
	}
	answer, invalid := wire.Parse(reply, wire.AnyKeys)
	if invalid != nil {
		return nil, invalid
	}
	if answer.Error != nil {
		return nil, answer.Error
	}
	return answer.Result, nil
}

// Serve answers a [forwardedRequest] with a JSON-RPC response, whose id is not used.
func (c *cluster) Serve(ctx context.Context, request []byte, emit func([]byte) bool) []byte {
	result, err := c.runForwarded(ctx, request, func(m *wire.Message) error {
		if m == nil || emit(m.Append(nil)) {
			return nil
		}
		return errNoStream
	})
	answer := wire.Response(json.RawMessage("0"), result, err)
	return answer.Append(nil)
}

func (c *cluster) runForwarded(ctx context.Context, request []byte, out stream) (json.RawMessage, error) {
	var f forwardedRequest
	if err := json.Unmarshal(request, &f); err != nil {
		return nil, err
	}
	g := c.gateway
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(g.ctx, func() { cancel(context.Cause(g.ctx)) })()

	// The other replica has already unwrapped a tool_call, so the view makes no difference here.
	caller := registry.Caller{Principal: f.Principal, Name: f.CallerName, VerifiedName: f.VerifiedName, Scope: f.Scope}
	x := g.newExchange(nil, caller, registry.View{}, &wire.Message{Method: f.Method, Params: f.Params}, out)
	x.call.Claim = g.hub.NewClaim(f.Principal)
	defer x.release()
	x.trace, x.call.ClientName = f.Trace, f.Client
	x.progressToken = f.ProgressToken
	x.capabilities = wire.Capabilities{
		Declared: f.Declared, Stateless: f.Session == "", LogLevel: f.LogLevel, RootsRevision: f.RootsRevision,
	}
	if f.Session != "" {
		x.session = c.addProxy(f.Session, caller)
		x.call.Session = x.session.ctx
		defer c.removeProxy(x.session)
	}
	switch f.Method {
	case wire.CallTool, wire.GetPrompt, wire.Read:
		// A call that gets parked outlives ctx, so it needs a lease to end with the caller's access.
		x.call.Caller.Lease = c.leaseOf(f.Principal)
		result, err := x.runRound(ctx)
		return result.JSON(), err
	}
	return x.relayTaskRequest(ctx)
}

// addProxy returns a session that stands in for the session id while one of its forwarded
// requests runs here, and receives the client's responses to that request's server
// requests. A proxy stays out of the session table, because its caller has no lease.
func (c *cluster) addProxy(id string, caller registry.Caller) *session {
	proxy := c.gateway.newSession(id, caller, registry.View{}, newLocalBackend)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.proxies[proxy] = struct{}{}
	return proxy
}

func (c *cluster) removeProxy(proxy *session) {
	proxy.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.proxies, proxy)
}
