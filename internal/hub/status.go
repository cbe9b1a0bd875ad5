package hub

import (
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream"
)

// ServerStatus describes one server that the hub runs.
type ServerStatus struct {
	Name string `json:"name"`
	upstream.Status
	Tools  int `json:"tools"`  // the number of offered tools
	Hidden int `json:"hidden"` // the number of hidden tools
	Queued int `json:"queued"` // the number of calls that wait in its queue
}

// Status returns the status of each server that the hub runs, in the order of the config.
func (h *Hub) Status() []ServerStatus {
	current := h.state.Load()
	offered, hidden := map[string]int{}, map[string]int{}
	for _, e := range current.snapshot.All(registry.Tool) {
		if e.Hidden == "" {
			offered[e.Server]++
		} else {
			hidden[e.Server]++
		}
	}
	statuses := []ServerStatus{}
	for _, server := range current.config.Servers {
		if running := current.servers[server.Name]; running != nil {
			statuses = append(statuses, ServerStatus{
				Name:   server.Name,
				Status: running.upstream.Status(),
				Tools:  offered[server.Name],
				Hidden: hidden[server.Name],
				Queued: running.queue.waitingCalls(),
			})
		}
	}
	return statuses
}

// Listing returns a server's unfiltered listing. It returns nil if the hub does not run the server, or
// if the server has not listed yet.
func (h *Hub) Listing(server string) *registry.Listing {
	running := h.state.Load().servers[server]
	if running == nil {
		return nil
	}
	listing, _ := running.upstream.Listing()
	return listing
}

// Tail returns the last lines of a running server's stderr.
func (h *Hub) Tail(server string) []string {
	if running := h.state.Load().servers[server]; running != nil {
		return running.upstream.Tail()
	}
	return nil
}

// Restart makes a server reconnect, and reports whether the hub runs that server. Calls in flight
// finish on the old connection.
func (h *Hub) Restart(server string) bool {
	running := h.state.Load().servers[server]
	if running != nil {
		running.upstream.Restart()
	}
	return running != nil
}
