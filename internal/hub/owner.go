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

// cachedPatience is how long the first list waits for a server whose last list is known.
const cachedPatience = time.Second

// The owner is the goroutine that changes the set of servers. It never waits on I/O.
type owner struct {
	*Hub
	started time.Time
	config  *config.Config
	members map[string]*member // replaced, never changed: views share it
	sources []registry.Source
	noticed map[registry.Notice]bool
	polling bool // the built-ins' availability
}

type reconfiguration struct {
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
	r := reconfiguration{cfg, make(chan Changes, 1)}
	select {
	case h.configs <- r:
		return <-r.done, nil
	case <-h.stop:
		return Changes{}, errors.New("this Talaria is shutting down")
	}
}

func (o *owner) run() {
	defer close(o.stopped)
	cachedDeadline, deadline := time.After(cachedPatience), time.After(o.config.Limits.FirstListWait)
	for {
		select {
		case <-o.changed:
		case <-cachedDeadline:
		case <-deadline:
		case r := <-o.configs:
			var changes Changes
			if r.config != nil {
				changes = o.apply(r.config)
			}
			o.publish()
			r.done <- changes
			continue
		case <-o.stop:
			for _, m := range o.members {
				o.dismiss(m)
			}
			return
		}
		o.publish()
	}
}

func (o *owner) selects(server *config.Server) bool {
	return o.options.Selects == nil || o.options.Selects(server)
}

func (o *owner) apply(cfg *config.Config) Changes {
	changes := Changes{[]string{}, []string{}, []string{}}
	members := map[string]*member{}
	for _, server := range cfg.Servers {
		if server.Off != nil || !o.selects(server) {
			continue
		}
		m := o.members[server.Name]
		if m == nil {
			m = &member{server: upstream.Start(server, cfg.Limits, o.upstreamOptions(server)), queue: newQueue()}
			m.queue.paused = m.server.Paused
			changes.Started = append(changes.Started, server.Name)
		} else if m.server.Update(server, cfg.Limits) {
			changes.Restarted = append(changes.Restarted, server.Name)
		}
		m.queue.configure(server, cfg.Limits)
		members[server.Name] = m
	}
	for _, name := range slices.Sorted(maps.Keys(o.members)) {
		if members[name] == nil {
			o.dismiss(o.members[name])
			changes.Stopped = append(changes.Stopped, name)
		}
	}
	o.config, o.members = cfg, members
	return changes
}

func (o *owner) dismiss(m *member) {
	o.leaving.Go(func() { m.server.Close(o.halted) })
}

func (h *Hub) upstreamOptions(server *config.Server) upstream.Options {
	options := h.options.Upstream
	options.Changed = func() {
		select {
		case h.changed <- struct{}{}:
		default:
		}
	}
	options.Log = func(params wire.Object) { h.tell(func(w Watcher) { w.Logged(server.Toolset(), params) }) }
	if h.options.Stderr != nil {
		options.Stderr = func(line string) { h.options.Stderr(server.Name, line) }
	}
	return options
}

func (o *owner) publish() {
	before := o.view.Load()
	v := &view{config: o.config, members: o.members, builtins: o.builtins.entries(), settled: true, replaced: make(chan struct{})}
	var sources []registry.Source
	for _, server := range o.config.Servers {
		if m := o.members[server.Name]; m != nil {
			listing, settled := m.server.Listing()
			v.settled, v.unlisted = v.settled && settled, v.unlisted || !settled && listing == nil
			sources = append(sources, registry.Source{Config: server, Listing: listing, Handler: m.server.Call})
		} else if server.Off != nil && server.Off.Kind == config.OffInvalid && o.selects(server) {
			sources = append(sources, registry.Source{Config: server}) // a typo must not hand its names to another
		}
	}
	waited := time.Since(o.started)
	v.ready = before != nil && before.ready || v.settled || waited >= o.config.Limits.FirstListWait || !v.unlisted && waited >= cachedPatience

	if !o.polling && slices.ContainsFunc(v.builtins, func(e *registry.Entry) bool { return e.Available != nil }) {
		o.polling = true
		o.leaving.Go(o.pollAvailability)
	}

	sameSource := func(a, b registry.Source) bool { return a.Config == b.Config && a.Listing == b.Listing }
	if before != nil && slices.EqualFunc(sources, o.sources, sameSource) && slices.Equal(v.builtins, before.builtins) {
		v.snapshot, v.index = before.snapshot, before.index
	} else {
		v.snapshot, o.sources = registry.Build(sources, v.builtins, o.options.MaxName), sources
		v.index = lazyIndex(v.snapshot)
		o.report(v.snapshot.Notices)
	}
	o.view.Store(v)
	if before == nil {
		return
	}
	close(before.replaced)
	if before.ready && before.snapshot != v.snapshot {
		o.tell(func(w Watcher) { w.Changed(before.snapshot, v.snapshot) })
	}
}

// report logs each notice once for as long as it holds.
func (o *owner) report(notices []registry.Notice) {
	noticed := make(map[registry.Notice]bool, len(notices))
	for _, n := range notices {
		if !o.noticed[n] && !noticed[n] {
			attributes := []any{"server", n.Server}
			if n.Line > 0 {
				attributes = append(attributes, "at", fmt.Sprintf("%s:%d", o.config.Path, n.Line))
			}
			o.logger.Log(context.Background(), n.Level, n.Message, attributes...)
		}
		noticed[n] = true
	}
	o.noticed = noticed
}
