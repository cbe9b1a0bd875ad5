package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/gateway/replica"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// cluster is a gateway's part among others on one store, and its [replica.Handler].
type cluster struct {
	gateway *Gateway
	member  *replica.Member
	store   *store.Store
	leaseOf func(principal string) context.Context

	adopting sync.Mutex // held while a session is made from its handle

	mu sync.Mutex // guards what follows
	// proxies stand in for sessions while their forwarded requests run here.
	proxies       map[*session]struct{}
	pendingWrites map[string]int // by principal
}

// Replicate makes the gateway one of several that share s. It comes before
// serving, and leave comes after. leaseOf is for callers that another replica admitted.
func (g *Gateway) Replicate(s *store.Store, leaseOf func(principal string) context.Context) (leave func(), err error) {
	key, err := s.DeriveKey("handles")
	if err != nil {
		return nil, err
	}
	member, err := replica.New(s, g.hub.Instance(), g.logger)
	if err != nil {
		return nil, err
	}
	g.handles = sealerWithKey(g.hub.Instance(), key)
	g.replicas = &cluster{gateway: g, member: member, store: s, leaseOf: leaseOf, proxies: map[*session]struct{}{}, pendingWrites: map[string]int{}}
	member.Join(g.replicas)
	// Calls that other replicas passed on get the same time to finish as any.
	deadline := make(chan *time.Timer, 1)
	context.AfterFunc(g.draining, func() { deadline <- time.AfterFunc(g.hub.Config().Limits.Drain, g.abort) })
	return func() {
		g.drain()
		member.Leave()
		(<-deadline).Stop()
	}, nil
}

// elsewhere reports whether another replica minted a handle.
func (g *Gateway) elsewhere(c claims) bool {
	return g.replicas != nil && c.Instance != g.handles.instance
}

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

// A sessionNotification concerns one session. With no message, it says that its state has changed.
type sessionNotification struct {
	Session    string `json:"session"`
	FromClient []byte `json:"from_client,omitempty"`
	ToClient   []byte `json:"to_client,omitempty"`
}

func (n sessionNotification) encode() []byte {
	data, _ := json.Marshal(n) // it holds nothing that could fail
	return data
}

// HandleNotification acts on a note, if its session is known here.
func (r *cluster) HandleNotification(body []byte) {
	var n sessionNotification
	if json.Unmarshal(body, &n) != nil {
		return
	}
	if m, invalid := wire.Parse(n.FromClient, wire.AnyKeys); invalid == nil {
		r.receive(n.Session, &m)
	} else if s := r.gateway.sessions.find(n.Session); s == nil {
		return
	} else if m, invalid := wire.Parse(n.ToClient, wire.AnyKeys); invalid == nil {
		s.post(&m)
	} else {
		s.shared.current.Store(false)
		r.gateway.workers.Go(s.reread)
	}
}

// receive gives a client's message to a session and to its guests.
func (r *cluster) receive(id string, m *wire.Message) {
	if s := r.gateway.sessions.find(id); s != nil {
		s.receive(m)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for guest := range r.proxies {
		if guest.id == id {
			guest.receive(m)
		}
	}
}

// Rejoined reads every session's state again.
func (r *cluster) Rejoined() {
	sessions := r.gateway.sessions.all()
	for _, s := range sessions {
		s.shared.current.Store(false)
	}
	r.gateway.workers.Go(func() {
		for _, s := range sessions {
			if s.idleFor() == 0 { // the others are read at their next use
				s.reread()
			}
		}
	})
}

// maxPendingWrites bounds one principal's answers and notifications that wait for the
// store, since they take nothing from its quota.
const maxPendingWrites = 64

func (r *cluster) limitWrites(principal string, tell func() error) error {
	count := func(change int) int {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.pendingWrites[principal] += change; r.pendingWrites[principal] == 0 {
			delete(r.pendingWrites, principal)
		}
		return r.pendingWrites[principal]
	}
	defer count(-1)
	if count(1) > maxPendingWrites {
		return errors.New("too many of this caller's messages are on their way to other replicas")
	}
	return tell()
}

// deliver is [session.receive] for a message whose call may run on another replica.
func (s *session) deliver(m *wire.Message) error {
	g, r := s.gateway, s.gateway.replicas
	if r == nil {
		s.receive(m)
		return nil
	}
	var owner string // empty for all
	switch m.Method {
	case "":
		id, _ := wire.Text(m.ID)
		asked, ok := g.handles.open(forRequest, s.caller.Principal, id)
		if owner = asked.Instance; !ok || !g.elsewhere(asked) {
			r.receive(s.id, m)
			return nil
		}
	case wire.Cancelled:
		id := wire.Fields(m.Params).Get("requestId")
		if id == nil || s.isRunning(id) {
			s.receive(m)
			return nil
		}
		m = notification(wire.Cancelled, wire.Object{}.With("requestId", id))
	case wire.RootsChanged:
		return s.share(func(state *sessionRow) { state.Roots++ })
	default:
		return nil
	}
	return g.unshared(r.limitWrites(s.caller.Principal, func() error {
		return r.member.Notify(s.ctx, owner, sessionNotification{Session: s.id, FromClient: m.Append(nil)}.encode())
	}))
}

func (s *session) isRunning(id json.RawMessage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[string(id)] != nil
}

var errNotReplicated = errors.New("the other replicas could not be told, because their database is away or busy; send it again shortly")

// unshared keeps where the database is, and what it said, from the client.
func (g *Gateway) unshared(err error) error {
	if _, ours := errors.AsType[*wire.Error](err); err == nil || ours {
		return err
	}
	g.logger.Debug("a client's message did not reach the other replicas", "error", err)
	return errNotReplicated
}
