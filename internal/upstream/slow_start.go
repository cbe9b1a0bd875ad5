package upstream

import (
	"cmp"
	"context"
	"fmt"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// firstStartFactor is how many times its connect_timeout a process may take to send its first
// message, until it has connected once. A launcher such as npx may be downloading the server, and
// would begin again if it were stopped.
const firstStartFactor = 10

// openInTime connects and lists within connect_timeout. If a first start is still silent then, the
// server is reported as down so that nobody waits for it, but its process is left to finish.
func (s *supervisor) openInTime(ctx context.Context, settings *config.Server) (*conn, *registry.Listing, error) {
	limit := settings.ConnectTimeout
	tooSlow := func() error {
		err := fmt.Errorf("it did not answer within %v (connect_timeout)", limit)
		if c := s.connector.newest.Load(); c != nil {
			err = withAdvice(err, c.pending.skippedSince(1))
		}
		return withAdvice(err, timeoutAdvice(settings.Connection))
	}
	isFirstStart := settings.Connection.Transport == config.Stdio && s.connector.lastWorked == strategy{}
	advise := func(err error, timedOut bool) error {
		stderr := s.shared.stderr.report(err)
		err = withAdvice(err, cmp.Or(exitAdvice(err, stderr.cause), childAdvice(settings.Connection, s.server.Environ, stderr.lines, timedOut)))
		if s.connector.newest.Load() == nil { // The guard has kept it from starting.
			return err
		}
		return withAdvice(err, s.sandboxAdvice(err))
	}

	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var c *conn
	var listing *registry.Listing
	var err error
	done := make(chan struct{})
	s.connector.newest.Store(nil)
	go func() {
		defer close(done)
		if err = s.guard.admit(limited, settings); err == nil {
			c, listing, err = s.connector.openAndList(limited, settings, s.listing.current())
		}
	}()
	if !await(ctx, done, limit) {
		starting, stayedSilent := s.connector.newest.Load(), false
		if ctx.Err() == nil && isFirstStart && starting != nil && starting.health.received.Load() == 0 {
			extra := (firstStartFactor - 1) * min(limit, forever/firstStartFactor)
			late := advise(tooSlow(), true)
			s.reportDown(late, extra)
			s.failAttempt(late)
			stayedSilent = !await(ctx, done, extra) && ctx.Err() == nil && starting.health.received.Load() == 0
		}
		cancel(tooSlow())
		<-done
		if stayedSilent {
			// Nothing shows whether the extensions are the cause, so the starts take turns.
			s.connector.omitExtensions = !s.connector.omitExtensions
		}
	}
	timedOut := limited.Err() != nil
	switch {
	case err == nil:
		return c, listing, nil
	case timedOut && !is[*statusError](err) && !is[*wire.Error](err) && !is[exitedError](err):
		return nil, nil, advise(tooSlow(), true)
	}
	return nil, nil, advise(err, false)
}
