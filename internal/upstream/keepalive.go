package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxProbeTimeout is how long a keepalive waits for any sign of life.
const maxProbeTimeout = 30 * time.Second

// keepalive probes the connection after a quiet interval, or at once when it is
// under suspicion, and ends it if the server is hung or gone.
func (c *conn) keepalive() {
	for {
		interval, heard, began := c.server.config().Keepalive, c.heard.Load(), time.Now()
		suspected := false
		select {
		case <-c.suspect:
			suspected = true
		case <-time.After(interval):
		case <-c.retime:
			continue
		case <-c.inService.Done():
			return
		}
		if !suspected && c.stateless && !c.declared.Capabilities.Object("tools").IsTrue("listChanged") {
			c.markStale() // it won't tell us of a change
		}
		if !suspected && (c.heard.Load() != heard || c.busy() && !c.silence.abandonedSince(began)) {
			continue
		}
		// A probe that a restart cut short must not cost the calls that are finishing.
		if err := c.probe(min(interval, maxProbeTimeout)); err != nil && c.inService.Err() == nil {
			// Calls on their own HTTP streams may yet be answered.
			if c.retire(err); c.kind != config.HTTPStream {
				c.fail(err)
			}
		}
	}
}

// busy reports whether the server may have a call's work as its reason for silence.
func (c *conn) busy() bool { return c.silence.excused(c.unfinishedCalls(), c.heard.Load()) }

// A silence knows which calls can explain why a server says nothing. One that
// was sent after a keepalive that is still unanswered can't, or else callers
// who keep trying would hide a hung server for ever.
type silence struct {
	mu           sync.Mutex // guards what follows
	ignoredAt    time.Time  // when the first keepalive of this silence was given up on
	heard        int64      // messages received by then
	abandonedAt  time.Time
	workingUntil time.Time // on calls that nobody waits for
}

func (s *silence) unbrokenLocked(heard int64) bool { return !s.ignoredAt.IsZero() && s.heard == heard }

func (s *silence) explainsLocked(call *inflightCall, heard int64) bool {
	return !s.unbrokenLocked(heard) || !call.began.After(s.ignoredAt)
}

func (s *silence) ignored(heard int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.unbrokenLocked(heard) {
		s.ignoredAt, s.heard = time.Now(), heard
	}
}

func (s *silence) abandoned(call *inflightCall, heard int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.abandonedAt = time.Now(); s.explainsLocked(call, heard) {
		s.workingUntil = s.abandonedAt.Add(abandonedCallGrace)
	}
}

func (s *silence) abandonedSince(t time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.abandonedAt.After(t)
}

func (s *silence) excused(unfinished []*inflightCall, heard int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.workingUntil) || slices.ContainsFunc(unfinished, func(call *inflightCall) bool { return s.explainsLocked(call, heard) })
}

// probe returns an error only for a server that is certainly no use. Any answer
// is a sign of life, an error too.
func (c *conn) probe(limit time.Duration) error {
	methods := []string{wire.Ping, wire.ListTools}
	if c.stateless {
		methods[0] = wire.Discover
	}
	if c.server.shunsPing.Load() {
		methods = methods[1:]
	}
	heard := c.heard.Load()
	for i, method := range methods {
		ctx, cancel := context.WithTimeoutCause(c.inService, limit, timeoutError(limit))
		_, err := c.ownRequest(ctx, method, nil)
		cancel()
		refusal, refused := errors.AsType[*statusError](err)
		switch {
		case err == nil || is[*wire.Error](err) || is[unreadableError](err) || refused && refusal.status < 500:
			if i > 0 {
				c.server.shunsPing.Store(true)
			}
			return nil
		case c.ctx.Err() != nil && c.kind == config.Stdio:
			c.server.shunsPing.Store(true) // the ping may be what it died of
			return nil
		case !is[timeoutError](err) && (i > 0 || !refused || len(methods) == 1):
			return err
		case is[timeoutError](err) && c.heard.Load() != heard:
			return nil
		}
	}
	if c.silence.ignored(heard); c.busy() {
		return nil
	}
	return fmt.Errorf("it is hung: a keepalive got no answer within %v", limit)
}
