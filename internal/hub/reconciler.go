package hub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// cachedListWait is how long the first list waits for a server whose last list is known.
const cachedListWait = time.Second

// The reconciler is the goroutine that changes the set of servers. It never waits on I/O.
type reconciler struct {
	*Hub
	started time.Time
	config  *config.Config
	servers map[string]*runningServer // replaced, never changed: views share it
	sources []registry.Source
	logged  map[registry.Notice]bool
	polling bool // the built-ins' availability
}

type applyRequest struct {
	config *config.Config
	done   chan Changes
}

// Changes names the servers that a new config started, stopped or restarted.
type Changes struct {
	Started   []string `json:"started"`
	Stopped   []string `json:"stopped"`
	Restarted []string `json:"restarted"`
}

// Apply puts a new config in force. Only servers whose connection settings
// changed restart, and calls in flight finish. Nil keeps the config, and only publishes.
func (h *Hub) Apply(cfg *config.Config) (Changes, error) {
	r := applyRequest{cfg, make(chan Changes, 1)}
	select {
	case h.applyRequests <- r:
		return <-r.done, nil
	case <-h.stop:
		return Changes{}, errors.New("this Talaria is shutting down")
	}
}

func (o *reconciler) run() {
	defer close(o.stopped)
	cachedDeadline, deadline := time.After(cachedListWait), time.After(o.config.Limits.FirstListWait)
	for {
		select {
		case <-o.serverChanged:
		case <-cachedDeadline:
		case <-deadline:
		case r := <-o.applyRequests:
			var changes Changes
			if r.config != nil {
				changes = o.apply(r.config)
			}
			o.publish()
			r.done <- changes
			continue
		case <-o.stop:
			for _, m := range o.servers {
				o.stopServer(m)
			}
			return
		}
		o.publish()
	}
}

func (o *reconciler) selects(server *config.Server) bool {
	return o.options.Selects == nil || o.options.Selects(server)
}

func (o *reconciler) apply(cfg *config.Config) Changes {
	changes := Changes{[]string{}, []string{}, []string{}}
	members := map[string]*runningServer{}
	for _, server := range cfg.Servers {
		if server.Off != nil || !o.selects(server) {
			continue
		}
		m := o.servers[server.Name]
		if m == nil {
			m = &runningServer{upstream: upstream.Start(server, cfg.Limits, o.upstreamOptions(server)), queue: newQueue()}
			m.queue.paused = m.upstream.Paused
			changes.Started = append(changes.Started, server.Name)
		} else if m.upstream.Update(server, cfg.Limits) {
			changes.Restarted = append(changes.Restarted, server.Name)
		}
		m.queue.configure(server, cfg.Limits)
		members[server.Name] = m
	}
	for _, name := range slices.Sorted(maps.Keys(o.servers)) {
		if members[name] == nil {
			o.stopServer(o.servers[name])
			changes.Stopped = append(changes.Stopped, name)
		}
	}
	o.config, o.servers = cfg, members
	return changes
}

func (o *reconciler) stopServer(m *runningServer) {
	o.background.Go(func() { m.upstream.Close(o.abortCtx) })
}

func (h *Hub) upstreamOptions(server *config.Server) upstream.Options {
	options := h.options.Upstream
	options.Changed = func() {
		select {
		case h.serverChanged <- struct{}{}:
		default:
		}
	}
	options.Log = func(params wire.Object) { h.notifyWatchers(func(w Watcher) { w.Logged(server.Toolset(), params) }) }
	if h.options.Stderr != nil {
		options.Stderr = func(line string) { h.options.Stderr(server.Name, line) }
	}
	return options
}

func (o *reconciler) publish() {
	before := o.state.Load()
	v := &state{config: o.config, servers: o.servers, builtins: o.builtins.entries(), settled: true, replaced: make(chan struct{})}
	var sources []registry.Source
	for _, server := range o.config.Servers {
		if m := o.servers[server.Name]; m != nil {
			listing, settled := m.upstream.Listing()
			v.settled, v.awaitsListing = v.settled && settled, v.awaitsListing || !settled && listing == nil
			sources = append(sources, registry.Source{Config: server, Listing: listing, Handler: m.upstream.Call})
		} else if server.Off != nil && server.Off.Kind == config.OffInvalid && o.selects(server) {
			sources = append(sources, registry.Source{Config: server}) // a typo must not hand its names to another
		}
	}
	waited := time.Since(o.started)
	v.ready = before != nil && before.ready || v.settled || waited >= o.config.Limits.FirstListWait || !v.awaitsListing && waited >= cachedListWait

	if !o.polling && slices.ContainsFunc(v.builtins, func(e *registry.Entry) bool { return e.Available != nil }) {
		o.polling = true
		o.background.Go(o.pollAvailability)
	}

	sameSource := func(a, b registry.Source) bool { return a.Config == b.Config && a.Listing == b.Listing }
	if before != nil && slices.EqualFunc(sources, o.sources, sameSource) && slices.Equal(v.builtins, before.builtins) {
		v.snapshot, v.index = before.snapshot, before.index
	} else {
		v.snapshot, o.sources = registry.Build(sources, v.builtins, o.options.MaxName), sources
		v.index = lazyIndex(v.snapshot)
		o.logNotices(v.snapshot.Notices)
	}
	o.state.Store(v)
	if before == nil {
		return
	}
	close(before.replaced)
	if before.ready && before.snapshot != v.snapshot {
		o.notifyWatchers(func(w Watcher) { w.Changed(before.snapshot, v.snapshot) })
	}
}

// logNotices logs each notice once for as long as it holds.
func (o *reconciler) logNotices(notices []registry.Notice) {
	noticed := make(map[registry.Notice]bool, len(notices))
	for _, n := range notices {
		if !o.logged[n] && !noticed[n] {
			attributes := []any{"server", n.Server}
			if n.Line > 0 {
				attributes = append(attributes, "at", fmt.Sprintf("%s:%d", o.config.Path, n.Line))
			}
			o.logger.Log(context.Background(), n.Level, n.Message, attributes...)
		}
		noticed[n] = true
	}
	o.logged = noticed
}
