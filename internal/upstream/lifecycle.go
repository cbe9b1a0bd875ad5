package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// run is the supervisor's goroutine. It makes one connection after another until the supervisor
// is closed. The methods in this file and in recycle.go are its steps.
func (s *supervisor) run() {
	defer s.failAttempt(errStopped)
	defer s.updateSignIn(nil)
	delay := s.loadCachedListing()
	for s.waitToConnect(delay) {
		c, listing, err := s.connect()
		if err != nil {
			delay = s.handleFailedAttempt(err)
			continue
		}
		s.completeAttempt(c, listing)
		cause := s.serve(c, listing)
		s.drain(c)
		delay = s.handleRetired(c, cause)
	}
}

// loadCachedListing offers the cached listing, and returns the delay before the first attempt.
// A lazy server that has a cached listing waits for its first call.
func (s *supervisor) loadCachedListing() time.Duration {
	if s.startsIdle() {
		return forever
	}
	defer s.server.notifyChanged()
	settings := s.server.config()
	cached := s.listing.loadCache(settings)
	if !cached || !s.server.isLazy(settings) {
		return 0
	}
	s.becomeIdle()
	return forever
}

// startsIdle reports whether the server waits for a call without looking in the cache.
func (s *supervisor) startsIdle() bool {
	return s.server.Start == StartOnCall || s.server.Start >= StartLazily && s.server.Listing != nil
}

func (s *supervisor) becomeIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.setState(Idle)
	s.settled = true
}

// waitToConnect waits for delay, unless a call or a new setting wakes the supervisor sooner.
// It returns false if the supervisor is closing.
func (s *supervisor) waitToConnect(delay time.Duration) bool {
	if delay > 0 {
		await(s.ctx, s.wake, delay)
	}
	// A process that is being stopped may still hold a port or a lock that the next one needs.
	// One that is still working on calls is not waited for.
	s.mu.Lock()
	stopping := slices.DeleteFunc(slices.Clone(s.draining), func(c *supervisedConn) bool {
		return c.users > 0 && c.ctx.Err() == nil
	})
	s.mu.Unlock()
	for _, c := range stopping {
		<-c.closed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.closing
}

// connect makes one attempt to connect and list. On success the connection is in service, and its
// listing is stored.
func (s *supervisor) connect() (*supervisedConn, *registry.Listing, error) {
	ctx, interrupt := context.WithCancelCause(s.ctx)
	defer interrupt(nil)
	s.mu.Lock()
	s.interrupt = interrupt
	if s.closing {
		interrupt(errStopped)
	}
	settings := s.beginAttemptLocked()
	s.mu.Unlock()
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}

	var c *conn
	var listing *registry.Listing
	settings, err := s.server.Resolve(ctx, settings)
	if err == nil {
		s.updateSignIn(settings)
		c, listing, err = s.openInTime(ctx, settings)
	}
	listing = s.listing.reviewed(listing)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupt = nil
	interrupted := context.Cause(ctx)
	switch {
	case err != nil && interrupted != nil:
		return nil, nil, interrupted
	case err != nil:
		return nil, nil, err
	}
	// From here on, restart and close find the connection. An earlier one only cancelled ctx.
	s.listing.set(listing)
	s.conn = &supervisedConn{conn: c, drained: newSignal(), closed: make(chan struct{})}
	s.lastUsed = time.Now()
	if interrupted != nil {
		c.retire(interrupted)
	}
	return s.conn, listing, nil
}

// beginAttemptLocked resets the state for an attempt to connect, and returns the settings to use.
func (s *supervisor) beginAttemptLocked() *config.Server {
	// While a failed attempt is retried with the same settings, the status keeps showing the failure.
	state := s.status.report().State
	retrying := (state == Down || state == NeedsSignIn) && s.conn == nil && !s.outdated
	if !retrying {
		s.status.setState(Starting)
	}
	if s.outdated {
		s.connector.lastWorked, s.connector.omitExtensions = strategy{}, false
		s.backoff.reset()
		s.outdated = false
	}
	s.conn = nil
	return s.server.config()
}

// completeAttempt reports a new connection, and wakes the callers that wait for it.
func (s *supervisor) completeAttempt(c *supervisedConn, listing *registry.Listing) {
	defer s.server.notifyChanged()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.server.Logger.Info("connected", "protocol", listing.Version, "tools", len(listing.Items[registry.Tool]))
	s.breaker.reconnected()
	s.status.setReady(c.settings.Transport, c.pid)
	if session := s.shared.signIn.Load(); session != nil {
		session.pastFirstConnect = true
	}
	s.endAttemptLocked(nil)
}

// failAttempt gives err to the callers that wait for a connection. If the settings have changed
// meanwhile, they keep waiting for the attempt with the new ones.
func (s *supervisor) failAttempt(err error) {
	defer s.server.notifyChanged()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outdated && !s.closing {
		return
	}
	if tail := s.status.report().Stderr; len(tail) > 0 {
		err = fmt.Errorf("%w; its stderr ended with:\n%s", err, strings.Join(tail, "\n"))
	}
	s.endAttemptLocked(err)
}

func (s *supervisor) endAttemptLocked(err error) {
	s.attempt.err = err
	close(s.attempt.done)
	s.attempt = newConnectAttempt()
	s.settled = !s.outdated
	if !s.closing && !s.outdated {
		s.wake.clear() // The callers that raised it now have their answer.
	}
}

// handleFailedAttempt acts on an error from connect, and returns the delay before the next attempt.
func (s *supervisor) handleFailedAttempt(err error) time.Duration {
	if errors.Is(err, errReconfigured) || errors.Is(err, errStopped) {
		return 0
	}
	if need, ok := errors.AsType[*oauth.NeededError](err); ok {
		s.awaitSignIn(need)
		return 0
	}
	s.status.countFailedStart()
	delay := s.backoff.next()
	s.reportDown(err, delay)
	s.failAttempt(err)
	return delay
}

// handleRetired acts on the reason why c went out of service, and returns the delay before the
// next attempt.
func (s *supervisor) handleRetired(c *supervisedConn, cause error) time.Duration {
	need, needsSignIn := errors.AsType[*oauth.NeededError](cause)
	cause = withAdvice(cause, exitAdvice(cause, s.shared.stderr.report(cause).cause))
	if is[exitedError](cause) {
		cause = withAdvice(cause, s.sandboxAdvice(cause))
	}
	var delay time.Duration
	switch {
	case needsSignIn:
		s.awaitSignIn(need)
	case errors.Is(cause, errRecycled) && s.shared.subscribers.empty():
		delay = forever
		s.status.setState(Idle)
		s.server.notifyChanged()
	case errors.Is(cause, errRecycled), errors.Is(cause, errForeignRoots), errors.Is(cause, errReconfigured), errors.Is(cause, errStopped):
	case c.health.wasStable():
		s.reportDown(cause, 0)
	default:
		// Only a server that fails soon after each start makes the delay grow.
		delay = s.backoff.next()
		s.reportDown(cause, delay)
		return delay
	}
	s.backoff.reset()
	return delay
}

// reportDown records a failure in the status, and logs it unless it repeats the last one.
func (s *supervisor) reportDown(cause error, retryAfter time.Duration) {
	text := s.server.Redactor.String(cause.Error())
	stderr := s.shared.stderr.report(cause)
	repeated := s.status.setDown(text, stderr, retryAfter)
	s.server.notifyChanged()
	if !repeated {
		s.server.Logger.Warn("the server is down, and will be tried again", "error", text, "stderr", strings.Join(stderr.lines, "\n"))
	}
}

// serve starts a connection's background work, waits until the connection is out of service, and
// returns the reason.
func (s *supervisor) serve(c *supervisedConn, listing *registry.Listing) error {
	c.workers.spawn(func() {
		s.listing.saveCache(c.settings, listing)
		c.refreshLists(listing, func(fresh *registry.Listing) { s.publish(c, fresh) })
	})
	c.workers.spawn(c.keepalive)
	c.workers.spawn(c.resubscribe)
	for c.inService.Err() == nil {
		s.mu.Lock()
		next := s.recycleLocked(c)
		s.mu.Unlock()
		await(c.inService, s.settingsChanged, next)
	}
	return context.Cause(c.inService)
}

// publish offers a listing that c fetched, unless c has been replaced. It runs on a worker of c.
func (s *supervisor) publish(c *supervisedConn, listing *registry.Listing) {
	listing = s.listing.reviewed(listing)
	s.mu.Lock()
	current := s.conn == c
	if current {
		s.listing.set(listing)
	}
	s.mu.Unlock()
	if current {
		s.server.notifyChanged()
		s.listing.saveCache(c.settings, listing)
	}
}
