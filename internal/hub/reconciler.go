package hub

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup/account"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

// cachedListWait is how long the first list request waits for a server that has a cached listing.
const cachedListWait = time.Second

// These set the pause after changes have been published. It grows with the number of servers and tools
// that had to be handled, so that publishing takes a small share of the time however many there are.
const (
	pausePerItem = 50 * time.Microsecond
	minPause     = 2 * time.Millisecond // a shorter pause is left out
	maxPause     = time.Second
)

// The reconciler owns the connections of all the hubs that stem from one call of [Start], and publishes
// each hub's state. It does so on one goroutine, which never waits for I/O.
type reconciler struct {
	// Only that goroutine uses these four.
	hubs        []*Hub // parents before the hubs derived from them; replaced and never modified
	connections map[connectionKind]map[Owner]*connection
	endedStarts map[string]startCounts // of the connections that have been stopped, by server ID
	work        int                    // the servers and tools that publish has handled since run reset it

	budget       registry.Budget
	accounts     *account.Index
	accountLists upstream.ParsedLists

	requests chan func()   // from do
	changed  chan struct{} // from wake
	stopped  chan struct{} // closed when the goroutine has returned

	// background counts the goroutines that the first hub's Close waits for: one for each connection
	// that is being stopped, and those that poll the built-in tools.
	background sync.WaitGroup
	// A connection that is being stopped lets its calls finish until abort cancels abortCtx.
	abortCtx context.Context
	abort    context.CancelFunc

	mu       sync.Mutex               // guards the fields below
	counted  map[*connection]struct{} // those that count against talaria.limits.connections
	watchers map[Watcher]*Hub         // each with the hub that it watches
}

func newReconciler() *reconciler {
	r := &reconciler{
		connections: map[connectionKind]map[Owner]*connection{}, endedStarts: map[string]startCounts{},
		requests: make(chan func()), changed: make(chan struct{}, 1), stopped: make(chan struct{}),
		counted: map[*connection]struct{}{}, watchers: map[Watcher]*Hub{},
	}
	r.abortCtx, r.abort = context.WithCancel(context.Background())
	return r
}

// run publishes new states after each event, until the last hub has been removed. After it has published
// changes it lets the next ones gather, so that many servers which connect together cause few rebuilds.
func (r *reconciler) run() {
	defer close(r.stopped)
	changed := r.changed        // nil during a pause
	var resume <-chan time.Time // receives at the end of the pause
	for len(r.hubs) > 0 {
		select {
		case <-changed:
			r.work = 0
			r.publishAll()
			if pause := min(time.Duration(r.work)*pausePerItem, maxPause); pause >= minPause {
				changed, resume = nil, time.After(pause)
			}
		case <-resume:
			changed = r.changed
		case request := <-r.requests:
			request()
		}
	}
}

// do runs f on the reconciler's goroutine, and waits for it. It reports false, and does not run f, if
// that goroutine has ended.
func (r *reconciler) do(f func()) bool {
	done := make(chan struct{})
	select {
	case r.requests <- func() { defer close(done); f() }:
		<-done
		return true
	case <-r.stopped:
		return false
	}
}

// wake makes the reconciler publish what has changed. It never blocks.
func (r *reconciler) wake() {
	select {
	case r.changed <- struct{}{}:
	default: // It has already been woken.
	}
}

// addHub gives a new hub its connections and its first state.
func (r *reconciler) addHub(h *Hub, cfg *config.Config) {
	r.hubs = append(slices.Clip(r.hubs), h)
	r.assign(h, cfg, new(Changes))
	r.publish(h)
	// The hub may become ready at either of these times without any server having changed.
	h.deadlines = []*time.Timer{time.AfterFunc(cachedListWait, r.wake), time.AfterFunc(cfg.Limits.FirstListWait, r.wake)}
}

// removeHub closes a hub and those derived from it, and releases their connections. It does nothing if
// the hub has been removed before.
func (r *reconciler) removeHub(h *Hub, linger time.Duration) {
	if !slices.Contains(r.hubs, h) {
		return
	}
	r.hubs = slices.DeleteFunc(slices.Clone(r.hubs), func(other *Hub) bool { return other == h })
	for _, other := range r.hubs {
		if other.parent == h {
			r.removeHub(other, linger)
		}
	}
	for _, deadline := range h.deadlines {
		deadline.Stop()
	}
	close(h.stop)
	for _, c := range h.held.Load().connections {
		r.release(h, c, linger)
	}
}

// endLingering stops the connections that no hub holds.
func (r *reconciler) endLingering() {
	for _, sameKind := range r.connections {
		for _, c := range sameKind {
			if len(c.holders) == 0 {
				r.disconnect(c)
			}
		}
	}
}

func (r *reconciler) publishAll() {
	r.shareListings()
	for _, h := range r.hubs {
		r.publish(h)
	}
}

// publish replaces a hub's state with one that reflects its connections and built-in tools as they
// are now. It builds a new snapshot, and notifies the watchers, only if one of them has changed.
func (r *reconciler) publish(h *Hub) {
	before := h.state.Load() // nil the first time
	next := &state{holding: h.held.Load(), replaced: make(chan struct{})}
	h.collectSources(next)
	next.builtins = append(h.builtinsFor(next.sources), next.builtins...)
	next.ready = before != nil && before.ready || next.settled || h.hasWaitedEnough(next)
	if h.parent != nil {
		next.ready = h.parent.state.Load().ready && !next.awaitsAccount
	} else if !h.polling && slices.ContainsFunc(next.builtins, func(e *registry.Entry) bool { return e.Available != nil }) {
		h.polling = true
		r.background.Go(h.pollAvailability)
	}

	// Configs, listings and entries are immutable, so comparing their pointers is enough.
	sameSource := func(a, b registry.Source) bool { return a.Config == b.Config && a.Listing == b.Listing }
	if before != nil && slices.EqualFunc(next.sources, before.sources, sameSource) && slices.Equal(next.builtins, before.builtins) {
		next.snapshot, next.index = before.snapshot, before.index
	} else {
		next.snapshot = h.build(before, next)
		r.work += len(next.snapshot.All(registry.Tool))
		next.index = lazyIndex(next.snapshot)
		h.logNotices(next)
	}
	r.work += len(next.sources)
	h.state.Store(next)
	if before == nil {
		return
	}
	close(before.replaced)
	if (before.ready || before.awaitsAccount) && before.snapshot != next.snapshot {
		h.notifyChanged(h.serves, before.snapshot, next.snapshot)
	}
}

// build returns the snapshot for a new state. It reuses what it can of the hub's previous snapshot, or
// if before is nil of its parent's.
func (h *Hub) build(before, next *state) *registry.Snapshot {
	if before == nil && h.parent != nil {
		before = h.parent.state.Load()
	}
	if before == nil {
		return registry.Build(next.sources, next.builtins, h.options.MaxName)
	}
	return before.snapshot.Rebuild(next.sources, next.builtins)
}

// collectSources sets a new state's sources, its connect tools, and the fields that say what it waits for.
func (h *Hub) collectSources(s *state) {
	s.settled = true
	for _, server := range s.config.Servers {
		src, settled := registry.Source{Config: server}, true
		c := s.connections[server.Name]
		if c != nil {
			src.Listing, settled = c.upstream.Listing()
			src.Handler, src.Verbatim = h.handlerFor(c), h.options.Verbatim
			s.settled = s.settled && settled
			s.awaitsListing = s.awaitsListing || !settled && src.Listing == nil
		}
		needsAccount := s.connectTools[server.Name] != nil
		if needsAccount {
			s.applyAccountState(&src, c, settled)
		}
		// A server with an invalid entry keeps its names reserved, so that a typo in the config does not
		// give them to another server.
		if c != nil || needsAccount || server.Off != nil && server.Off.Kind == config.OffInvalid && h.Selects(server) {
			s.sources = append(s.sources, src)
		}
	}
}

// hasWaitedEnough reports whether the first list request should stop waiting for the servers that
// are still connecting.
func (h *Hub) hasWaitedEnough(s *state) bool {
	waited := time.Since(h.started)
	return waited >= s.config.Limits.FirstListWait || !s.awaitsListing && waited >= cachedListWait
}

// logNotices logs the notices of a new snapshot, except for those that the previous one had too, and
// those that the hub's parent has logged.
func (h *Hub) logNotices(s *state) {
	logged := make(map[registry.Notice]bool, len(s.snapshot.Notices))
	for _, n := range s.snapshot.Notices {
		if !h.logged[n] && !logged[n] && (h.parent == nil || !h.parent.logged[n]) {
			attributes := []slog.Attr{slog.String("server", n.Server)}
			if n.Line != 0 {
				attributes = append(attributes, slog.String("at", s.config.Place(n.Line)))
			}
			h.logger.LogAttrs(context.Background(), n.Level, n.Message, attributes...)
		}
		logged[n] = true
	}
	h.logged = logged
}
