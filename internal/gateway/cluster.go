package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/gateway/replica"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const (
	// maxSealedCapabilities limits the client capabilities in a session handle, in bytes. It
	// keeps the handle well within the 4 KB that a reverse proxy may allow for headers.
	maxSealedCapabilities = 1 << 10
	// maxPendingWrites limits how many of one principal's messages and session changes may wait for
	// the store. The principal's quota does not limit them, because it counts neither responses nor
	// notifications.
	maxPendingWrites = 64
)

// A cluster is the [deployment] of a gateway that is one of several replicas on a shared
// store. It is also the [replica.Handler] for what the other replicas send to this one.
//
// Any replica can serve any session. A session consists of its handle, which holds what
// initialize negotiated, and a row in the store for what has changed since. The [session]
// in a replica's memory is a cache of those two. A call or task stays on the replica that
// started it, and the others forward the requests that concern it.
type cluster struct {
	gateway *Gateway
	member  *replica.Member
	store   *store.Store
	leaseOf func(principal string) context.Context // see [Gateway.Replicate]

	restoreMu sync.Mutex // held while a session is made from its handle

	mu            sync.Mutex            // guards the fields below
	proxies       map[*session]struct{} // see [cluster.addProxy]
	pendingWrites map[string]int        // by principal
}

// Replicate makes the gateway one of several replicas that share s. It must be called
// before the gateway serves, and leave must be called after. leaseOf returns the
// [registry.Caller.Lease] of a caller whom another replica has authenticated.
func (g *Gateway) Replicate(s *store.Store, leaseOf func(principal string) context.Context) (leave func(), err error) {
	key, err := s.DeriveKey("handles")
	if err != nil {
		return nil, err
	}
	member, err := replica.New(s, g.hub.Instance(), g.logger)
	if err != nil {
		return nil, err
	}
	c := &cluster{
		gateway: g, member: member, store: s, leaseOf: leaseOf,
		proxies: map[*session]struct{}{}, pendingWrites: map[string]int{},
	}
	g.handles = sealerWithKey(g.hub.Instance(), key)
	g.deployment = c
	member.Join(c)

	// At shutdown, calls that other replicas forwarded get as long to finish as any other call.
	abortTimer := make(chan *time.Timer, 1)
	context.AfterFunc(g.draining, func() { abortTimer <- time.AfterFunc(g.hub.Config().Limits.Drain, g.abort) })
	return func() {
		g.drain()
		member.Leave()
		(<-abortTimer).Stop()
	}, nil
}

// isSelf reports whether an instance id is that of this replica.
func (c *cluster) isSelf(instance string) bool { return instance == c.gateway.handles.instance }

func (c *cluster) openSession(initialize *registry.Call) *session {
	g, caller := c.gateway, initialize.Caller
	handle := g.handles.seal(forSession, caller.Principal, sessionLifetime, claims{
		Version:  negotiateVersion(initialize.Params.Text("protocolVersion")),
		Scope:    scopeDigest(caller.Scope),
		Declared: shortenCapabilities(initialize.Params.Get("capabilities")),
		Client:   clientName(initialize.Params.Object("clientInfo")),
	})
	s := g.newSession(handle, caller, initialize.View, c.newBackend)
	sharedBackendOf(s).fresh.Store(true) // A new session has no row to read.
	return s
}

// shortenCapabilities encodes a client's capabilities for its session handle. If they are
// too long, it keeps only what decides which server requests the client can answer.
func shortenCapabilities(declared json.RawMessage) []byte {
	if whole := wire.Compact(declared); len(whole) <= maxSealedCapabilities {
		return whole
	}
	var short wire.Object
	for _, name := range []string{"elicitation", "sampling", "roots"} {
		if capability := wire.Lookup(declared, name); wire.IsObject(capability) {
			members := wire.Pick(capability, "form", "url", "tools", "context")
			for i := range members {
				members[i].Value = wire.Empty()
			}
			short = short.With(name, members.JSON())
		}
	}
	return short.JSON()
}

func (c *cluster) restoreSession(handle string, caller registry.Caller, view registry.View) *session {
	g := c.gateway
	negotiated, ok := g.handles.open(forSession, caller.Principal, handle)
	if !ok || !slices.Equal(negotiated.Scope, scopeDigest(caller.Scope)) {
		return nil
	}
	c.restoreMu.Lock()
	defer c.restoreMu.Unlock()
	if g.sessions.find(handle) == nil { // A concurrent request may have restored it already.
		s := g.newSession(handle, caller, view, c.newBackend)
		s.version, s.clientName = negotiated.Version, negotiated.Client
		s.capabilities.Declared = negotiated.Declared
		g.subscribers.add(&s.subscriber)
		if !g.sessions.add(s, g.hub.Config().Limits.Sessions) {
			s.close()
		}
	}
	return g.sessions.acquire(handle, caller)
}

// errNotReplicated is what a client gets when its message could not be written to the store.
var errNotReplicated = errors.New("the other replicas could not be notified, because their database is unavailable or busy; send the message again shortly")

// writeFor runs write, which writes to the store on behalf of a principal. It returns a
// protocol error as it is. It logs any other error and returns [errNotReplicated], so that
// the client learns neither where the database is nor what it said.
func (c *cluster) writeFor(principal string, write func() error) error {
	defer c.addPendingWrites(principal, -1)
	var err error
	if c.addPendingWrites(principal, 1) > maxPendingWrites {
		err = errors.New("too many of this caller's messages are on their way to other replicas")
	} else {
		err = write()
	}
	if _, isProtocolError := errors.AsType[*wire.Error](err); err == nil || isProtocolError {
		return err
	}
	c.gateway.logger.Debug("a client's message did not reach the other replicas", "error", err)
	return errNotReplicated
}

// addPendingWrites changes a principal's count of pending writes, and returns the new count.
func (c *cluster) addPendingWrites(principal string, delta int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pendingWrites[principal] += delta
	count := c.pendingWrites[principal]
	if count == 0 {
		delete(c.pendingWrites, principal)
	}
	return count
}
