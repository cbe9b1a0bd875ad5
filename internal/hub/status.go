package hub

import (
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

// ServerStatus is one running server as the hub sees it.
type ServerStatus struct {
	Name string `json:"name"`
	upstream.Status
	Tools  int `json:"tools"`  // offered
	Hidden int `json:"hidden"` // tools
	Queued int `json:"queued"` // calls
}

// Status returns the servers that the hub runs, in the config's order.
func (h *Hub) Status() []ServerStatus {
	v := h.state.Load()
	offered, hidden := map[string]int{}, map[string]int{}
	for _, e := range v.snapshot.All(registry.Tool) {
		if e.Hidden == "" {
			offered[e.Server]++
		} else {
			hidden[e.Server]++
		}
	}
	statuses := []ServerStatus{}
	for _, server := range v.config.Servers {
		if m := v.servers[server.Name]; m != nil {
			statuses = append(statuses, ServerStatus{server.Name, m.upstream.Status(), offered[server.Name], hidden[server.Name], m.queue.waitingCalls()})
		}
	}
	return statuses
}

// Listing returns all that a running server listed, unfiltered, or nil.
func (h *Hub) Listing(server string) *registry.Listing {
	m := h.state.Load().servers[server]
	if m == nil {
		return nil
	}
	listing, _ := m.upstream.Listing()
	return listing
}

// Tail returns the last lines of a running server's stderr.
func (h *Hub) Tail(server string) []string {
	if m := h.state.Load().servers[server]; m != nil {
		return m.upstream.Tail()
	}
	return nil
}

// Restart has a server connect afresh, and reports whether the hub runs it.
// Calls in flight finish on the old connection.
func (h *Hub) Restart(server string) bool {
	m := h.state.Load().servers[server]
	if m != nil {
		m.upstream.Restart()
	}
	return m != nil
}
