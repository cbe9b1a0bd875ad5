package hub

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// With [Options.ManyClients], a caller or a session gets a hub of its own when it first uses a server
// that is isolated for it. That hub is derived from the first one: it has the same config and the
// same connections to the other servers. Its snapshot shows what its own connections list.

// A clientKey identifies one client of one principal. The client is "" for requests without a session.
type clientKey struct{ principal, client string }

// derivedHubs are the hubs that have been derived from one hub. The zero value is empty.
type derivedHubs struct {
	mu       sync.RWMutex // guards the fields below, and those of each derivedHub
	byKey    map[clientKey]*derivedHub
	sessions int // how many sessions have had a hub, which numbers them for people
}

// A derivedHub is a hub, together with what decides when it ends.
type derivedHub struct {
	*Hub
	users    int         // its calls and subscriptions in progress
	lastUsed time.Time   // when the last of those ended
	idle     *time.Timer // nil for a session's hub, which ends with the session
	unbind   func() bool // stops watching for the end of the session or of the caller's access
}

// For returns the hub whose snapshot a client sees. That is h until the client has used an isolated
// server. client is the id from [registry.Peer.Client].
func (h *Hub) For(principal, client string) *Hub {
	if !h.options.ManyClients || h.parent != nil {
		return h
	}
	h.derived.mu.RLock()
	defer h.derived.mu.RUnlock()
	if d := h.derived.findLocked(principal, client); d != nil {
		return d.Hub
	}
	return h
}

// findLocked returns the client's own hub, or else its caller's, or nil.
func (t *derivedHubs) findLocked(principal, client string) *derivedHub {
	if d := t.byKey[clientKey{principal, client}]; d != nil {
		return d
	}
	return t.byKey[clientKey{principal, ""}]
}

// serves is the [Audience] of the clients that see this hub's snapshot.
func (h *Hub) serves(principal, client string) bool { return h.first().For(principal, client) == h }

// first returns the hub from which h was derived, or else h.
func (h *Hub) first() *Hub {
	if h.parent != nil {
		return h.parent
	}
	return h
}

// sessionOf returns the id and the context of a call's session, or "" and nil if it has none.
func sessionOf(call *registry.Call) (string, context.Context) {
	if call.Session == nil {
		return "", nil
	}
	return call.Peer.Client(), call.Session
}

// hubFor returns the hub that must run a call, and derives one if necessary. That hub does not end
// for being idle before release is called. If no hub can be derived, the call goes to one that refuses
// it: see [Hub.checkOwner].
func (h *Hub) hubFor(ctx context.Context, call *registry.Call) (_ *Hub, release func()) {
	if !h.options.ManyClients || h.parent != nil || !h.held.Load().hasPrivate {
		return h, func() {}
	}
	session, _ := sessionOf(call)
	current := h.Enter(ctx, call)
	var needed *clientKey
	if !wire.IsTaskMethod(call.Method) { // A task's connection exists already, or else the task is lost.
		call.Unwrap()
		for _, e := range current.Resolve(ctx, call) {
			switch c := current.held.Load().connections[e.Server]; {
			case c == nil:
			case c.owner.Isolate == config.IsolateClient:
				needed = &clientKey{call.Caller.Principal, session}
			case c.owner.Isolate == config.IsolateCaller && needed == nil && current == h:
				needed = &clientKey{call.Caller.Principal, ""}
			}
		}
	}
	return h.acquireOrDerive(call, needed)
}

// acquireOrDerive is the second half of [Hub.hubFor]. needed is the key of the hub that the call needs, or nil if
// any that its client sees will do.
func (h *Hub) acquireOrDerive(call *registry.Call, needed *clientKey) (_ *Hub, release func()) {
	session, sessionCtx := sessionOf(call)
	if d := h.derived.acquire(call.Caller.Principal, session, needed); d != nil {
		return d.Hub, func() { h.derived.release(d) }
	}
	if needed == nil {
		return h, func() {}
	}
	var d *derivedHub
	h.reconciler.do(func() {
		d = h.derived.acquire(call.Caller.Principal, session, needed)
		if d == nil {
			d = h.derive(sessionCtx, &call.Caller, *needed)
		}
	})
	if d == nil {
		return h, func() {}
	}
	if d.key.client != "" {
		d.clientName.Store(new(call.ClientName))
	}
	return d.Hub, func() { h.derived.release(d) }
}

// acquire returns the hub with the key needed, or if that is nil the one that the client sees, and
// counts one more user of it. It returns nil if there is none.
func (t *derivedHubs) acquire(principal, client string, needed *clientKey) *derivedHub {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := t.findLocked(principal, client)
	if d == nil || needed != nil && needed.client != "" && d.key != *needed {
		return nil
	}
	d.users++
	return d
}

func (t *derivedHubs) release(d *derivedHub) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d.users--
	d.lastUsed = time.Now()
}

// derive makes the hub for a key, with one user. It returns nil if there are too many. It runs on the
// reconciler's goroutine.
func (h *Hub) derive(session context.Context, caller *registry.Caller, key clientKey) *derivedHub {
	lease := cmp.Or(caller.PrincipalLease, caller.Lease)
	cfg := h.held.Load().config
	if h.derived.checkRoom(key.principal, cfg.Limits.Connections) != nil {
		return nil
	}
	d := &derivedHub{Hub: newHub(h.reconciler, h.options), users: 1}
	d.parent, d.builtins, d.key, d.principal = h, h.builtins, key, key.principal
	d.verifiedName = caller.VerifiedName
	if key.client != "" {
		h.derived.sessions++
		d.client = fmt.Sprintf("session %d", h.derived.sessions)
	}
	before := h.For(key.principal, key.client).Snapshot()
	h.reconciler.addHub(d.Hub, cfg)

	ends := session
	if key.client == "" {
		ends = lease
		d.idle = time.AfterFunc(cfg.Limits.ConnectionIdle, func() { h.reconciler.do(func() { h.endIfIdle(d) }) })
	}
	d.unbind = func() bool { return true }
	if ends != nil {
		d.unbind = context.AfterFunc(ends, func() {
			h.reconciler.do(func() {
				// The caller's connections outlast a session, unless it ended with the caller's access.
				linger := h.Config().Limits.ConnectionIdle
				if lease != nil && lease.Err() != nil {
					linger = 0
				}
				h.derived.forget(d)
				h.endDerived(d, linger)
			})
		})
	}
	h.derived.mu.Lock()
	if h.derived.byKey == nil {
		h.derived.byKey = map[clientKey]*derivedHub{}
	}
	h.derived.byKey[key] = d
	h.derived.mu.Unlock()
	h.notifyChanged(d.serves, before, d.Snapshot())
	return d
}

// checkRoom returns an error if no more hubs may be derived for a principal.
func (t *derivedHubs) checkRoom(principal string, limit int) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	held := 0
	for key := range t.byKey {
		if key.principal == principal {
			held++
		}
	}
	return checkConnectionLimit(principal, held, len(t.byKey), limit)
}

// forget keeps later calls from finding a hub.
func (t *derivedHubs) forget(d *derivedHub) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byKey[d.key] == d {
		delete(t.byKey, d.key)
	}
}

// endIfIdle ends a caller's hub if it has been unused for talaria.limits.connection_idle_seconds, and
// otherwise checks again when that could be so.
func (h *Hub) endIfIdle(d *derivedHub) {
	left := h.Config().Limits.ConnectionIdle
	h.derived.mu.Lock()
	if d.users == 0 {
		left -= time.Since(d.lastUsed)
	}
	if left <= 0 && h.derived.byKey[d.key] == d {
		delete(h.derived.byKey, d.key)
	}
	h.derived.mu.Unlock()
	if left <= 0 {
		h.endDerived(d, 0)
	} else if slices.Contains(h.reconciler.hubs, d.Hub) {
		d.idle.Reset(left)
	}
}

// endDerived closes a hub that has been forgotten. A caller's sessions then see the first hub again.
func (h *Hub) endDerived(d *derivedHub, linger time.Duration) {
	d.unbind()
	h.reconciler.removeHub(d.Hub, linger)
	if d.idle != nil {
		d.idle.Stop()
		returned := func(principal, client string) bool { return principal == d.principal && h.serves(principal, client) }
		h.notifyChanged(returned, d.Snapshot(), h.Snapshot())
	}
}

// checkOwner returns an error if a connection of this hub is not for the client that made a call. That
// happens if no hub could be derived for the client, or if the server's isolate changed while the
// call waited.
func (h *Hub) checkOwner(c *connection, call *registry.Call) error {
	if !h.options.ManyClients || !c.owner.isPrivate() {
		return nil
	}
	session, _ := sessionOf(call)
	if h.parent != nil && (c.owner.Isolate == config.IsolateCaller || h.key.client == session) {
		return nil
	}
	if wire.IsTaskMethod(call.Method) {
		return wire.Errorf(wire.CodeInvalidParams, "task not found")
	}
	if err := h.first().derived.checkRoom(call.Caller.Principal, h.Config().Limits.Connections); err != nil {
		return err
	}
	return &registry.Failure{Text: "The call did not run, and is safe to repeat. Its server's isolate setting changed while it waited."}
}
