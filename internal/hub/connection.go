package hub

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup/account"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A connection is one owner's connection to a server, with its own queue, circuit breaker and roots.
// The same value is used when the server restarts. Several hubs may hold it.
type connection struct {
	upstream *upstream.Server
	queue    *queue
	tasks    openTasks
	owner    Owner
	created  time.Time
	used     atomic.Bool // whether a call has been admitted to it

	// Only the reconciler uses the fields below.
	kind    connectionKind
	server  *config.Server
	holders map[*Hub]struct{}
	common  *registry.Listing // the common listing that was last passed on to the others of its kind
	listed  time.Time         // when common was first seen
	linger  *time.Timer       // set while it has no holder
}

// A connectionKind is equal for connections that differ only in their owner.
type connectionKind struct {
	server string // its [config.Server.ID]
	// account is set if the connection uses a caller's own account. No other caller's connection is then of its kind.
	account string
	// These are empty unless hubs have joined, since only those can differ in them.
	inherited string // from [Options.Inherited], and the folder
	settings  string // from [upstream.SettingsKey]
}

// A connectionKey identifies a connection.
type connectionKey struct {
	kind  connectionKind
	owner Owner
}

// keyOf returns the key of the connection that this hub needs for a server of cfg.
func (h *Hub) keyOf(cfg *config.Config, server *config.Server) connectionKey {
	key := connectionKey{connectionKind{server: server.ID()}, h.ownerOf(cfg, server)}
	if h.needsAccount(server) {
		key.kind.account = h.accountVersion(server)
	}
	if h.joined {
		key.kind.settings = upstream.SettingsKey(server)
		key.kind.inherited = h.options.Inherited(server)
		if server.Connection.Transport == config.Stdio && server.Project == "" {
			key.kind.inherited += "\x00" + h.folderOf(cfg, key.owner)
		}
	}
	return key
}

// connect makes the connection with that key. It starts with the newest common listing of its kind, if
// there is one.
func (r *reconciler) connect(h *Hub, cfg *config.Config, server *config.Server, key connectionKey) *connection {
	c := &connection{queue: newQueue(), owner: key.owner, created: time.Now(), kind: key.kind, server: server, holders: map[*Hub]struct{}{}}
	for _, other := range r.connections[key.kind] {
		if other.listed.After(c.listed) {
			c.common, c.listed = other.common, other.listed
		}
	}
	options := h.options.Upstream
	options.Start, options.Private, options.Listing = h.startModeOf(key.owner), key.owner.isPrivate(), c.common
	options.Identity = h.identityOf(key.owner)
	options.Folder = h.folderOf(cfg, key.owner)
	options.Credentials = account.Owner{Store: h.options.Accounts, Principal: localPrincipal}
	if key.kind.account != "" {
		// What it lists is its caller's alone, so nothing is cached, and it must connect to have a list.
		options.Start, options.CacheDir, options.ParsedLists = upstream.StartLazily, "", &r.accountLists
		options.Credentials = account.Owner{Store: h.options.Accounts, Principal: h.principal}
		options.OAuth.AccountLink = h.options.AccountLink(h.principal, server)
		options.Logger = options.Logger.With("caller", h.principal)
		time.AfterFunc(cfg.Limits.FirstListWait, r.wake)
	}
	options.Changed = r.wake
	options.Log = func(params wire.Object) { r.notifyLogged(c, server, params) }
	if stderr := h.options.Stderr; stderr != nil {
		options.Stderr = func(line string) { stderr(server.Name, line) }
	}
	c.upstream = upstream.Start(server, cfg.Limits, options)
	c.queue.paused = c.upstream.Paused
	c.queue.configure(server, cfg.Limits)
	r.add(c)
	return c
}

func (r *reconciler) add(c *connection) {
	if r.connections[c.kind] == nil {
		r.connections[c.kind] = map[Owner]*connection{}
	}
	r.connections[c.kind][c.owner] = c
}

func (r *reconciler) remove(c *connection) {
	delete(r.connections[c.kind], c.owner)
	if len(r.connections[c.kind]) == 0 {
		delete(r.connections, c.kind)
	}
}

// hold makes h one of a connection's holders.
func (c *connection) hold(h *Hub) {
	c.holders[h] = struct{}{}
	if c.linger != nil {
		c.linger.Stop()
		c.linger = nil
	}
}

// release undoes [connection.hold]. A connection without a holder ends at once if it is a client's, or
// if linger is zero, or if too many others are kept without a holder. Otherwise it ends after that time,
// unless another hub holds it by then.
func (r *reconciler) release(h *Hub, c *connection, linger time.Duration) {
	delete(c.holders, h)
	switch {
	case len(c.holders) > 0:
	case linger == 0 || c.owner.Isolate == config.IsolateClient || !c.hasStarted() || r.countLingering() >= h.Config().Limits.Connections:
		r.disconnect(c)
	default:
		var timer *time.Timer
		timer = time.AfterFunc(linger, func() {
			r.do(func() {
				if c.linger == timer {
					r.disconnect(c)
				}
			})
		})
		c.linger = timer
	}
}

// countLingering returns how many connections are kept without a holder. Clients that differ in what a
// server inherits each leave one behind, even if the server is not isolated.
func (r *reconciler) countLingering() (count int) {
	for _, sameKind := range r.connections {
		for _, c := range sameKind {
			if c.linger != nil {
				count++
			}
		}
	}
	return count
}

// disconnect stops a connection in the background, once its calls in flight have finished.
func (r *reconciler) disconnect(c *connection) {
	if c.linger != nil {
		c.linger.Stop()
		c.linger = nil
	}
	r.remove(c)
	r.endedStarts[c.kind.server] = r.endedStarts[c.kind.server].plus(c.upstream.Status())
	r.mu.Lock()
	delete(r.counted, c)
	c.used.Store(true) // A call that is still on its way must not make it count again.
	r.mu.Unlock()
	r.background.Go(func() { c.upstream.Close(r.abortCtx) })
}

// hasStarted reports whether the connection has ever tried to reach its server.
func (c *connection) hasStarted() bool {
	status := c.upstream.Status()
	return status.State != upstream.Idle || status.Starts > 0
}

// countUse counts a connection that has an owner against the limit when it is first used, and fails if
// the limit has been reached.
func (r *reconciler) countUse(c *connection, limit int) error {
	if c.owner.Isolate == config.IsolateNone || c.used.Load() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !c.used.Load() {
		held := 0
		for other := range r.counted {
			if other.owner.Caller == c.owner.Caller {
				held++
			}
		}
		if err := checkConnectionLimit(c.owner.Caller, held, len(r.counted), limit); err != nil {
			return err
		}
		r.counted[c] = struct{}{}
		c.used.Store(true)
	}
	return nil
}

// checkConnectionLimit returns an error if a principal, which has held of the total connections, may not have
// another. The local user and the projects may have all of them.
func checkConnectionLimit(principal string, held, total, limit int) error {
	const refusal = "The call did not run, and is safe to repeat later. It needs a connection of its own, and "
	switch {
	case total >= limit:
		return &registry.Failure{Text: fmt.Sprintf(refusal+"projects, callers and clients already have %d (talaria.limits.connections).", limit)}
	case principal != "" && principal != localPrincipal && !registry.WithinShare(held, limit-total):
		return &registry.Failure{Text: fmt.Sprintf(refusal+"this caller already has %d, which is its share of %d (talaria.limits.connections).", held, limit)}
	}
	return nil
}

// shareListings gives each new common listing to the idle connections of the same kind, so that a
// client that has made no call yet is not left with an outdated list.
func (r *reconciler) shareListings() {
	for _, sameKind := range r.connections {
		for _, c := range sameKind {
			listing := c.upstream.CommonListing()
			if listing == nil || listing == c.common {
				continue
			}
			c.common, c.listed = listing, time.Now()
			for _, other := range sameKind {
				if other != c && other.upstream.Adopt(listing) {
					other.common, other.listed = c.common, c.listed
				}
			}
		}
	}
}
