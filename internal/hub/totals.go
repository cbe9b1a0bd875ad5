package hub

import "github.com/talaria-mcp/talaria/internal/upstream"

// ServerTotals sums up all connections to one server, whoever owns them.
type ServerTotals struct {
	Name  string
	Up    bool // whether the hub's own connection is ready, or idle until its next call
	Tools int  // the number of offered tools
	// These two include the connections that have ended, so they never decrease.
	Starts, FailedStarts int
	Queued               int
	BreakerOpen          bool // whether any connection's breaker is open or half-open
}

// startCounts counts the attempts to connect to a server.
type startCounts struct{ succeeded, failed int }

func (c startCounts) plus(status upstream.Status) startCounts {
	return startCounts{c.succeeded + status.Starts, c.failed + status.FailedStarts}
}

// Totals returns the totals of each server that the hub runs, in the order of the config. It returns nil once
// the hub has been closed.
func (h *Hub) Totals() (all []ServerTotals) {
	servers := h.Status()
	h.reconciler.do(func() {
		all = make([]ServerTotals, len(servers))
		byID := map[string]*ServerTotals{}
		for i, s := range servers {
			ended := h.reconciler.endedStarts[s.ID()]
			all[i] = ServerTotals{
				Name: s.Name, Up: s.State == upstream.Ready || s.State == upstream.Idle, Tools: s.Tools,
				Starts: ended.succeeded, FailedStarts: ended.failed,
			}
			byID[s.ID()] = &all[i]
		}
		for kind, sameKind := range h.reconciler.connections {
			if totals := byID[kind.server]; totals != nil {
				for _, c := range sameKind {
					totals.add(c)
				}
			}
		}
	})
	return all
}

func (t *ServerTotals) add(c *connection) {
	status := c.upstream.Status()
	t.Starts += status.Starts
	t.FailedStarts += status.FailedStarts
	t.Queued += c.queue.waitingCalls()
	t.BreakerOpen = t.BreakerOpen || c.upstream.Paused() != nil
}
