// Package hub runs the configured MCP servers, keeps the registry of what they offer up to
// date, and passes every call through one chain of checks on its way to a server.
//
// [Start] creates a [Hub], [Hub.Apply] gives it a new config, and [Hub.Close] stops it.
// [Hub.Ready] and [Hub.Snapshot] return the registry, and [Hub.Watch] reports changes to it.
// [Hub.Call] runs a call, whether it comes from an MCP client, the console, a model or the Go
// API. The steps that a call takes are listed in chain.go.
//
// A hub holds one connection to each of its servers. Several hubs can share connections: [Hub.Join]
// adds one for a client that has a config of its own, and derived.go adds one for a caller or a
// session that needs an isolated connection. owner.go decides who shares which.
//
// One goroutine, the reconciler, starts and stops the connections of all those hubs, and publishes an
// immutable state for each hub after each change. Calls read the latest state without a lock.
package hub

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/hub/script"
	"github.com/talaria-mcp/talaria/internal/policy/flow"
	"github.com/talaria-mcp/talaria/internal/policy/results"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup/account"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

// Options configure a [Hub].
type Options struct {
	// Upstream is passed to each server. The hub sets the fields that differ between connections.
	Upstream upstream.Options
	// Selects reports whether the hub should run a server. Nil selects every enabled server.
	Selects func(*config.Server) bool
	// MaxName limits the length of offered names. Zero means [registry.DefaultMaxName].
	MaxName int
	// Verbatim sets [registry.Source.Verbatim] for each server.
	Verbatim bool
	// ManyClients means that the hub serves several callers or sessions, which must get connections
	// of their own where a server's isolate setting says so.
	ManyClients bool
	// Inherited is required by [Hub.Join]. It returns a text that differs between two clients if a
	// connection to the server would inherit something different from them.
	Inherited func(*config.Server) string
	// Accounts has the credentials of callers. It is required if a server needs a caller's own.
	Accounts *store.Store
	// AccountLink is required with ManyClients. It returns the address of the page on which a caller connects
	// an account for a server, or "" if they have none.
	AccountLink func(principal string, server *config.Server) string
	// Stderr, if set, receives each line that a server writes outside the protocol. It must not block.
	Stderr func(server, line string)
	// Approve returns nil once a person has allowed a call. If it is not set, every call that
	// needs an approval fails.
	Approve func(context.Context, *registry.Call) error
	// Flow is required if a server has labels, and Results if one has result guards.
	Flow    *flow.Guard
	Results *results.Guard
	// Scripts is required if a view has scripts.
	Scripts *script.Runner
	// Record, if set, receives the record of each finished call. It must not block.
	Record func(activity.Record)
	// Trace, if set, starts a span for each call that will be recorded, and may add to the call's
	// _meta. The hub calls end with the call's record.
	Trace func(*registry.Call) (end func(*activity.Record))
}

// A Hub offers the servers of one config and dispatches calls to them. Its methods are safe for
// concurrent use.
type Hub struct {
	options    Options
	logger     *slog.Logger
	reconciler *reconciler
	handler    registry.Handler // the call chain
	builtins   *builtins
	readResult *registry.Entry // offered while a server has results.max_chars
	started    time.Time
	stop       chan struct{} // closed when the hub has been closed

	// These say whose hub it is, and never change. They are all zero in the hub that Start returns.
	joined            bool      // whether Join made it
	parent            *Hub      // the hub from which it was derived
	key               clientKey // its key among the derived hubs
	principal, client string    // for the [Owner] of its own connections
	verifiedName      string    // of that principal

	derived       derivedHubs
	subscriptions subscriptionCounts     // includes those made through derived hubs
	clientName    atomic.Pointer[string] // what its one client calls itself; nil if that is unknown

	// Only the reconciler stores these two, and neither is nil once the hub is in use. After a new
	// config, held changes first, and state when the snapshot has been built.
	held  atomic.Pointer[holding]
	state atomic.Pointer[state]

	// Only the reconciler uses the fields below.
	logged    map[registry.Notice]bool // the notices of the current snapshot
	polling   bool                     // whether pollAvailability has been started
	deadlines []*time.Timer            // wake the reconciler when the first list has waited enough
}

func newHub(r *reconciler, options Options) *Hub {
	h := &Hub{options: options, logger: options.Upstream.Logger, reconciler: r, builtins: new(builtins), started: time.Now(), stop: make(chan struct{})}
	h.handler, h.readResult = h.chain(), h.newReadResultTool()
	return h
}

// Start starts the selected servers concurrently, and returns without waiting for them to connect.
func Start(cfg *config.Config, options Options) *Hub {
	h := newHub(newReconciler(), options)
	h.reconciler.accounts = account.NewIndex(options.Accounts, h.logger, h.applyAccounts)
	h.reconciler.addHub(h, cfg)
	go h.reconciler.run()
	return h
}

// Join returns a hub for one client of the local user, which has its own config and options. It shares
// connections with the other hubs that have joined h, as far as each server's isolate setting allows,
// and starts them on first use. client names it for people, and must be unique. The hub must be closed.
func (h *Hub) Join(client string, cfg *config.Config, options Options) (*Hub, error) {
	joined := newHub(h.reconciler, options)
	joined.joined, joined.principal, joined.client = true, localPrincipal, client
	if !h.reconciler.do(func() { h.reconciler.addHub(joined, cfg) }) {
		return nil, errClosed
	}
	return joined, nil
}

// NameClient records what the client of a hub from [Hub.Join] calls itself. It does nothing in other hubs.
func (h *Hub) NameClient(name string) {
	if h.joined {
		h.clientName.Store(&name)
	}
}

// Close stops every connection, and closes the hubs that have joined h. It lets calls in flight finish
// until ctx ends, and then cancels them.
//
// For a hub that has joined another, Close stops only the client's own connections, and does not wait
// for that. The others outlast their last hub by talaria.limits.connection_idle_seconds.
func (h *Hub) Close(ctx context.Context) {
	r := h.reconciler
	if h.joined {
		r.do(func() { r.removeHub(h, h.Config().Limits.ConnectionIdle) })
		return
	}
	defer context.AfterFunc(ctx, r.abort)()
	r.do(func() {
		for _, each := range r.hubs {
			r.removeHub(each, 0)
		}
		r.endLingering()
	})
	<-r.stopped
	r.accounts.Close()
	r.background.Wait()
	r.abort()
}

// NewClaim returns a request's claim on the process's budget for bytes in flight, which must be released.
func (h *Hub) NewClaim(caller string) *registry.Claim {
	return h.reconciler.budget.NewClaim(caller, &h.Config().Limits)
}

// Instance returns the id that distinguishes this process from the others that use the same home.
func (h *Hub) Instance() string { return h.options.Upstream.Instance }

// Revalidate makes each server fetch its list of that kind again if the list's time to live has
// passed. For tools, it also checks which built-in ones are available. It does not wait for any
// server: a changed list arrives later, as a new snapshot.
func (h *Hub) Revalidate(kind registry.Kind) {
	if kind == registry.Tool {
		h.checkAvailability()
	}
	for _, c := range h.state.Load().connections {
		c.upstream.Revalidate(kind)
	}
}
