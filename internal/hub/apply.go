package hub

import (
	"errors"
	"maps"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// Changes names the servers that a new config started, stopped or restarted.
type Changes struct {
	Started   []string `json:"started"`
	Stopped   []string `json:"stopped"`
	Restarted []string `json:"restarted"`
}

// withoutRepeats removes the names that have occurred earlier in the list.
func withoutRepeats(names []string) []string {
	seen := make(map[string]bool, len(names))
	return slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

var errClosed = errors.New("this Talaria is shutting down")

// Apply makes cfg the current config, and returns once the new state has been published. A server
// restarts only if its connection settings have changed, and calls in flight finish. If cfg is nil,
// Apply keeps the config and only brings the snapshot up to date. It fails only if the hub has been
// closed.
func (h *Hub) Apply(cfg *config.Config) (Changes, error) {
	if cfg != nil {
		return h.ApplyAll(map[*Hub]*config.Config{h: cfg})
	}
	if !h.reconciler.do(h.reconciler.publishAll) {
		return Changes{}, errClosed
	}
	return Changes{}, nil
}

// ApplyAll is like [Hub.Apply] for several of the hubs that have joined h, and h itself. They get their
// configs in one step, so that a connection which they share changes its settings and stays shared.
func (h *Hub) ApplyAll(configs map[*Hub]*config.Config) (Changes, error) {
	// The lists are empty and not nil, so that they are encoded as JSON arrays.
	changes := Changes{Started: []string{}, Stopped: []string{}, Restarted: []string{}}
	r := h.reconciler
	applied := r.do(func() {
		next := map[*Hub]*config.Config{}
		for _, each := range r.hubs {
			if cfg := configs[each.first()]; cfg != nil {
				next[each] = cfg
			}
		}
		r.endLingering() // Their settings may be outdated, or their servers turned off.
		updates := r.planUpdates(next)
		// The hubs learn of the config first, so that a call which waits for a restart finds itself stale.
		for _, each := range r.hubs {
			if cfg := next[each]; cfg != nil {
				r.assign(each, cfg, &changes)
			}
		}
		for _, u := range updates {
			u.connection.server = u.server
			u.connection.queue.configure(u.server, u.limits)
			if u.connection.upstream.Update(u.server, u.limits) {
				changes.Restarted = append(changes.Restarted, u.server.Name)
			}
		}
		r.publishAll()
	})
	if !applied {
		return Changes{}, errClosed
	}
	// Several hubs may have reported the same server.
	return Changes{withoutRepeats(changes.Started), withoutRepeats(changes.Stopped), withoutRepeats(changes.Restarted)}, nil
}

// An update is the new settings of a connection that stays.
type update struct {
	connection *connection
	server     *config.Server
	limits     config.Limits
}

// planUpdates finds the connections whose holders all need the same new settings for them, and files
// those under their new keys. The others are replaced when their holders are assigned their configs.
func (r *reconciler) planUpdates(next map[*Hub]*config.Config) []update {
	type need struct {
		update
		key     connectionKey
		holders int // how many need that key
	}
	var needs []*need
	byConnection := map[*connection]*need{}
	for _, h := range r.hubs {
		if next[h] == nil {
			continue
		}
		for _, server := range next[h].Servers {
			c := h.held.Load().connections[server.Name]
			if c == nil || !h.runs(server) {
				continue
			}
			key := h.keyOf(next[h], server)
			if key.owner != c.owner || key.kind.server != c.kind.server || key.kind.inherited != c.kind.inherited || key.kind.account != c.kind.account {
				continue
			}
			if byConnection[c] == nil {
				byConnection[c] = &need{update: update{c, server, next[h].Limits}, key: key}
				needs = append(needs, byConnection[c])
			}
			if byConnection[c].key == key {
				byConnection[c].holders++
			}
		}
	}
	var updates []update
	for _, n := range needs {
		c := n.connection
		if n.key.kind != c.kind {
			if n.holders < len(c.holders) || r.connections[n.key.kind][c.owner] != nil {
				continue
			}
			r.remove(c)
			c.kind = n.key.kind
			r.add(c)
		}
		updates = append(updates, n.update)
	}
	return updates
}

// runs reports whether the hub needs a connection to a server.
func (h *Hub) runs(server *config.Server) bool { return server.Off == nil && h.Selects(server) }

// Selects applies [Options.Selects].
func (h *Hub) Selects(server *config.Server) bool {
	return h.options.Selects == nil || h.options.Selects(server)
}

// assign makes a hub hold the connections that it needs for cfg, and no others.
func (r *reconciler) assign(h *Hub, cfg *config.Config, changes *Changes) {
	var before map[string]*connection
	if held := h.held.Load(); held != nil {
		before = held.connections
	}
	held := &holding{config: cfg, connections: map[string]*connection{}, servers: map[string]*config.Server{}, connectTools: map[string]*registry.Entry{}}
	for _, server := range cfg.Servers {
		if !h.runs(server) {
			continue
		}
		key := h.keyOf(cfg, server)
		held.hasPrivate = held.hasPrivate || key.owner.isPrivate()
		if h.needsAccount(server) {
			held.connectTools[server.Name] = h.newConnectTool(server)
			if key.kind.account == "" {
				continue
			}
		}
		c := r.connections[key.kind][key.owner]
		if c == nil {
			c = r.connect(h, cfg, server, key)
		}
		c.hold(h)
		held.connections[server.Name], held.servers[server.Name] = c, server
		if before[server.Name] == nil {
			changes.Started = append(changes.Started, server.Name)
		} else if before[server.Name] != c {
			changes.Restarted = append(changes.Restarted, server.Name)
		}
	}
	h.held.Store(held)
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if held.connections[name] != before[name] {
			r.release(h, before[name], 0)
		}
		if held.connections[name] == nil {
			changes.Stopped = append(changes.Stopped, name)
		}
	}
}
