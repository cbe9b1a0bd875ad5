package hub

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

// ServerStatus describes one server that the hub runs, and the hub's own connection to it.
type ServerStatus struct {
	Name    string `json:"name"`
	Project string `json:"project,omitempty"` // the folder of the project that defines it, if one does
	upstream.Status
	Tools  int `json:"tools"`  // the number of offered tools
	Hidden int `json:"hidden"` // the number of hidden tools
	Queued int `json:"queued"` // the number of calls that wait in its queue
	// Connections is not set by [Hub.Status]. It is for the server's part of [Hub.Connections].
	Connections []ConnectionStatus `json:"connections,omitempty"`
}

// ID returns the server's [config.Server.ID].
func (s ServerStatus) ID() string { return (&config.Server{Name: s.Name, Project: s.Project}).ID() }

// Sandboxes returns the different states of the sandboxes in which the server's connections run.
func (s ServerStatus) Sandboxes() (all []*upstream.SandboxStatus) {
	add := func(status *upstream.SandboxStatus) {
		if status != nil && !slices.ContainsFunc(all, func(other *upstream.SandboxStatus) bool { return reflect.DeepEqual(status, other) }) {
			all = append(all, status)
		}
	}
	add(s.Sandbox)
	for _, c := range s.Connections {
		add(c.Sandbox)
	}
	return all
}

// ConnectionStatus describes one connection to a server.
type ConnectionStatus struct {
	Server *config.Server `json:"-"`
	Owner  Owner          `json:"owner"`
	// ClientName is what the client that owns the connection calls itself, if that is known.
	ClientName string `json:"client_name,omitempty"`
	upstream.Status
	Queued int `json:"queued"`
	// Serialized counts the calls that have waited for another client's, because the server takes one call at a time.
	Serialized int `json:"serialized,omitempty"`
	// Memory is the bytes that its process and that process's descendants use, or 0 if that is unknown.
	Memory int64 `json:"memory_bytes,omitempty"`
}

// OwnerText describes the connection's owner for people.
func (c ConnectionStatus) OwnerText() string {
	if c.ClientName == "" {
		return c.Owner.String()
	}
	return c.Owner.String() + ": " + c.ClientName
}

// MemoryText returns the connection's memory for people, or "-" if it is unknown.
func (c ConnectionStatus) MemoryText() string {
	if c.Memory == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f MB", max(1, float64(c.Memory)/1e6))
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
		if c := current.connections[server.Name]; c != nil {
			statuses = append(statuses, ServerStatus{
				Name:    server.Name,
				Project: server.Project,
				Status:  c.upstream.Status(),
				Tools:   offered[server.Name],
				Hidden:  hidden[server.Name],
				Queued:  c.queue.waitingCalls(),
			})
		} else if current.connectTools[server.Name] != nil {
			idle := upstream.Status{State: upstream.Idle, Since: h.started, Transport: server.Connection.Transport}
			statuses = append(statuses, ServerStatus{Name: server.Name, Project: server.Project, Status: idle})
		}
	}
	return statuses
}

// Connections returns every connection that has been started, whichever hub holds it, by server and
// owner. It reads the process table to measure their memory.
func (h *Hub) Connections() []ConnectionStatus {
	var all []ConnectionStatus
	var pids []int
	h.eachStarted(func(c *connection) {
		status := c.upstream.Status()
		if c.onlyLists() && status.State == upstream.Idle {
			return
		}
		all = append(all, ConnectionStatus{
			Server: c.server, Owner: c.owner, ClientName: c.clientName(), Status: status,
			Queued: c.queue.waitingCalls(), Serialized: c.queue.serializedCalls(),
		})
		if status.PID != 0 {
			pids = append(pids, status.PID)
		}
	})
	memory := proc.Memory(pids)
	for i := range all {
		all[i].Memory = memory[all[i].PID]
	}
	slices.SortFunc(all, func(a, b ConnectionStatus) int {
		return cmp.Or(cmp.Compare(a.Server.ID(), b.Server.ID()), cmp.Compare(a.Owner.String(), b.Owner.String()), cmp.Compare(a.PID, b.PID))
	})
	return all
}

// clientName returns the name of the client that owns the connection, or "". It runs on the
// reconciler's goroutine.
func (c *connection) clientName() string {
	if c.owner.Client == "" {
		return ""
	}
	for h := range c.holders {
		if name := h.clientName.Load(); name != nil {
			return *name
		}
	}
	return ""
}

// onlyLists reports whether the connection provides the listing for callers that have none of their own.
func (c *connection) onlyLists() bool { return c.owner.isPrivate() && c.owner.Caller == "" }

// eachStarted calls visit, on the reconciler's goroutine, for each connection that has been started.
func (h *Hub) eachStarted(visit func(*connection)) {
	h.reconciler.do(func() {
		for _, sameKind := range h.reconciler.connections {
			for _, c := range sameKind {
				if c.hasStarted() {
					visit(c)
				}
			}
		}
	})
}

// Listing returns a server's unfiltered listing. It returns nil if the hub does not run the server, or
// if the server has not listed yet.
func (h *Hub) Listing(server string) *registry.Listing {
	c := h.state.Load().connections[server]
	if c == nil {
		return nil
	}
	listing, _ := c.upstream.Listing()
	return listing
}

// Listings returns the different listings that the connections to a server have, the hub's own first.
func (h *Hub) Listings(server *config.Server) []*registry.Listing {
	listings := []*registry.Listing{h.Listing(server.Name)}
	own := h.state.Load().connections[server.Name] // Reading it again could give a second version of its listing.
	h.eachStarted(func(c *connection) {
		if listing, _ := c.upstream.Listing(); c != own && c.kind.server == server.ID() && !slices.Contains(listings, listing) {
			listings = append(listings, listing)
		}
	})
	return listings
}

// Tail returns the last lines of a running server's stderr.
func (h *Hub) Tail(server string) []string {
	if c := h.state.Load().connections[server]; c != nil {
		return c.upstream.Tail()
	}
	return nil
}

// Restart makes each started connection to a server reconnect, or the hub's own if none has been
// started. It reports whether the hub runs that server. Calls in flight finish on the old connection.
func (h *Hub) Restart(server string) bool {
	current := h.state.Load()
	own := current.connections[server]
	if own == nil && current.connectTools[server] == nil {
		return false
	}
	restarted := false
	h.eachStarted(func(c *connection) {
		if c.kind.server == current.config.Server(server).ID() {
			c.upstream.Restart()
			restarted = true
		}
	})
	if !restarted && own != nil {
		own.upstream.Restart()
	}
	return true
}
