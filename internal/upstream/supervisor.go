package upstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

const (
	forever = time.Duration(math.MaxInt64)
	// stableAfter is how long a connection must last for its loss to be retried at once.
	stableAfter = 30 * time.Second
)

// supervise is the one goroutine that makes the server's connections.
func (s *Server) supervise() {
	defer s.finish(nil, nil, errStopped)
	defer s.matchSignIn(nil)
	for pause := s.begin(); s.rest(pause); {
		c, listing, err := s.connect()
		if errors.Is(err, errReconfigured) || errors.Is(err, errStopped) {
			pause = 0
			continue
		}
		if need, ok := errors.AsType[*oauth.NeededError](err); ok {
			s.awaitSignIn(need)
			pause = 0
			continue
		}
		if err != nil {
			s.mu.Lock()
			s.failedStarts++
			s.mu.Unlock()
			pause = s.delays.next()
			s.goDown(err, pause)
			s.finish(nil, nil, err)
			continue
		}
		s.finish(c, listing, nil)
		cause := s.serve(c, listing)
		s.drain(c)
		need, needed := errors.AsType[*oauth.NeededError](cause)
		switch steady := c.proven.Load() || time.Since(c.started) > stableAfter; {
		case needed:
			s.awaitSignIn(need)
			s.delays, pause = backoff{}, 0
		case errors.Is(cause, errRecycled) && len(s.topics.uris()) == 0:
			s.delays, pause = backoff{}, forever
			s.setState(Idle)
		case errors.Is(cause, errRecycled), errors.Is(cause, errReconfigured), errors.Is(cause, errStopped):
			s.delays, pause = backoff{}, 0
		case steady:
			s.delays, pause = backoff{}, 0
			s.goDown(cause, pause)
		default:
			pause = s.delays.next()
			s.goDown(cause, pause)
		}
	}
}

// begin offers the cached listing, and returns the pause before the first connection.
func (s *Server) begin() time.Duration {
	settings := s.config()
	listing := s.reviewed(Cached(s.CacheDir, settings))
	dormant := listing != nil && settings.Lazy && !s.Eager
	defer s.changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.setListingLocked(listing); dormant {
		s.state, s.settled = Idle, true
		return forever
	}
	return 0
}

// rest waits out a pause, unless a call or a new setting ends it, and reports whether to go on.
func (s *Server) rest(pause time.Duration) bool {
	if pause > 0 {
		await(s.ctx, s.wake, pause)
	}
	// A child that is going may still hold a port or a lock that the next one needs.
	s.mu.Lock()
	going := slices.DeleteFunc(slices.Clone(s.draining), func(c *conn) bool { return c.users > 0 && c.ctx.Err() == nil })
	s.mu.Unlock()
	for _, c := range going {
		<-c.closed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.closing
}

func (s *Server) connect() (*conn, *registry.Listing, error) {
	ctx, interrupt := context.WithCancelCause(s.ctx)
	defer interrupt(nil)
	s.mu.Lock()
	if s.interrupt = interrupt; s.closing {
		interrupt(errStopped)
	}
	if s.state != Down && s.state != NeedsSignIn || s.conn != nil || s.outdated {
		s.state, s.since = Starting, time.Now()
	}
	if s.outdated {
		s.worked, s.delays, s.outdated = strategy{}, backoff{}, false
	}
	s.conn = nil
	settings, before := s.config(), s.listing
	s.mu.Unlock()
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}

	s.matchSignIn(settings)
	limit := settings.ConnectTimeout
	limited, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it did not answer within %v (connect_timeout)", limit))
	defer cancel()
	var c *conn
	var listing *registry.Listing
	err := s.admit(limited, settings)
	if err == nil {
		c, listing, err = s.openAndList(limited, settings, before)
	}
	listing = s.reviewed(listing)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupt = nil
	switch cause := context.Cause(ctx); {
	case err == nil: // from here on, Update and Close find the connection
		s.setListingLocked(listing)
		if s.conn, s.lastUsed = c, time.Now(); cause != nil {
			c.retire(cause)
		}
	case cause != nil:
		err = cause
	case limited.Err() != nil && !is[*statusError](err):
		err = context.Cause(limited)
	}
	return c, listing, err
}

// finish ends the attempt that callers wait for.
func (s *Server) finish(c *conn, listing *registry.Listing, err error) {
	defer s.changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	if c == nil && s.outdated && !s.closing {
		return // the callers wait on, for the attempt with the new settings
	}
	if c != nil {
		s.Logger.Info("connected", "protocol", listing.Version, "tools", len(listing.Items[registry.Tool]))
		s.breaker.reconnected()
		s.state, s.since, s.retryAt = Ready, time.Now(), time.Time{}
		if s.starts++; s.need != nil {
			s.need, s.lastErr = nil, ""
		}
		if session := s.signIn.Load(); session != nil {
			session.offered = true
		}
	}
	if len(s.lastTail) > 0 && err != nil {
		err = fmt.Errorf("%w; its stderr ended with:\n%s", err, strings.Join(s.lastTail, "\n"))
	}
	s.attempt.err, s.settled = err, !s.outdated
	close(s.attempt.done)
	s.attempt = &attempt{done: make(chan struct{})}
	if !s.closing && !s.outdated {
		s.wake.clear() // whoever raised it has had an answer
	}
}

func (s *Server) setState(state State) {
	defer s.changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state, s.since = state, time.Now()
}

func (s *Server) goDown(cause error, pause time.Duration) {
	s.stderr.flush()
	text, tail := s.Redactor.String(cause.Error()), s.stderr.lines()
	s.mu.Lock()
	repeated := s.state == Down && text == s.lastErr
	if s.state != Down {
		s.state, s.since = Down, time.Now()
	}
	s.lastErr, s.lastTail, s.retryAt = text, tail, time.Now().Add(pause)
	s.mu.Unlock()
	if s.changed(); !repeated {
		s.Logger.Warn("the server is down, and will be tried again", "error", text, "stderr", strings.Join(tail, "\n"))
	}
}

// publish offers a listing that c fetched, unless c has been replaced.
func (s *Server) publish(c *conn, listing *registry.Listing) {
	listing = s.reviewed(listing)
	s.mu.Lock()
	current := s.conn == c
	if current {
		s.setListingLocked(listing)
	}
	s.mu.Unlock()
	if current {
		s.changed()
		s.remember(c, listing)
	}
}

func (s *Server) remember(c *conn, listing *registry.Listing) {
	settings := c.settings
	if settings.Transport == config.SSE { // it may be a fallback from what the config says
		settings.Transport = s.config().Connection.Transport
	}
	if err := s.saveCache(settings, listing); err != nil {
		s.Logger.Debug("the list of tools could not be cached", "error", err)
	}
}

// serve looks after a connection until it is out of service, and returns why.
func (s *Server) serve(c *conn, listing *registry.Listing) error {
	c.spawn(func() {
		s.remember(c, listing)
		c.refresh(listing)
	})
	c.spawn(c.keepalive)
	c.spawn(c.resubscribe)
	for c.inService.Err() == nil {
		await(c.inService, s.retune, s.recycle(c))
	}
	return context.Cause(c.inService)
}

func (s *Server) recycle(c *conn) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recycleLocked(c)
}

// recycleLocked retires a child that is idle or old, or else returns when to look again.
func (s *Server) recycleLocked(c *conn) time.Duration {
	settings, next := s.config(), forever
	if c.kind != config.Stdio || s.state != Ready {
		return next
	}
	if limit := settings.IdleTimeout; limit > 0 {
		if next = limit; c.users == 0 && len(s.topics.uris()) == 0 {
			next -= time.Since(s.lastUsed)
		}
	}
	if limit := settings.MaxLifetime; limit > 0 {
		left := limit - time.Since(s.since)
		if left <= 0 && c.users > 0 { // wait for a moment between calls, but not for ever
			left = min(left+settings.Timeout, time.Second)
		}
		next = min(next, left)
	}
	switch {
	case next > 0:
		return next
	case s.tasks.needs(c):
		return time.Second
	}
	s.Logger.Debug("recycling the server's process")
	c.retire(errRecycled)
	return 0
}

// drain closes a connection once its last call has ended.
func (s *Server) drain(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining = append(s.draining, c); c.users == 0 {
		c.drained.raise()
	}
	s.workers.Go(func() {
		await(c.ctx, c.drained, forever)
		c.close()
		s.stderr.flush()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.draining = slices.DeleteFunc(s.draining, func(other *conn) bool { return other == c })
	})
}
