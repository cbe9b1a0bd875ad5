package upstream

import (
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
)

// recycleLocked retires a child process that has been idle or alive for too long. Otherwise it
// returns how long to wait before checking again. release calls it too.
func (s *supervisor) recycleLocked(c *supervisedConn) time.Duration {
	if c.settings.Transport != config.Stdio {
		return forever
	}
	status := s.status.report()
	if status.State != Ready {
		return forever
	}
	settings := s.server.config()
	next := forever
	idleTimeout := settings.IdleTimeout
	if s.server.Start == StartToList {
		idleTimeout = listingLinger
	}
	if idleTimeout > 0 {
		next = idleTimeout
		if c.users == 0 && s.shared.subscribers.empty() {
			next -= time.Since(s.lastUsed)
		}
	}
	if settings.MaxLifetime > 0 {
		left := settings.MaxLifetime - time.Since(status.Since)
		if left <= 0 && c.users > 0 {
			// Wait for a moment between calls, but no longer than one call's timeout.
			left = min(left+settings.Timeout, time.Second)
		}
		next = min(next, left)
	}
	switch {
	case next > 0:
		return next
	case s.shared.tasks.needs(c.conn):
		return time.Second
	}
	s.server.Logger.Debug("recycling the server's process")
	c.retire(errRecycled)
	return 0
}

// drain closes a retired connection in the background, once its last call has ended or it has failed.
func (s *supervisor) drain(c *supervisedConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = append(s.draining, c)
	if c.users == 0 {
		c.drained.raise()
	}
	s.workers.Go(func() {
		await(c.ctx, c.drained, forever)
		c.close()
		s.shared.stderr.flush()
		close(c.closed)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.draining = slices.DeleteFunc(s.draining, func(other *supervisedConn) bool { return other == c })
	})
}
