package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// call implements [Server.Call]. It applies the circuit breaker, and removes secrets from errors
// and from results that report an error.
func (s *supervisor) call(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	if err := s.shared.tasks.checkOwner(call, nil); err != nil {
		return nil, err
	}
	ticket, err := s.breaker.admit(s.server.name)
	if err != nil {
		return nil, err
	}
	result, err := s.deliverSignedIn(ctx, call)
	settings := s.server.config().Breaker
	if opened := s.breaker.record(ticket, outcomeOf(ctx, err), settings); opened {
		s.server.Logger.Warn("calls are paused after repeated failures", "for", settings.Cooldown)
	}
	if err != nil {
		return nil, s.server.explain(ctx, s.withExitCause(err, call))
	}
	if reportsError(call.Outline.Of(result)) {
		return s.withSandboxNote(s.server.Redactor.JSON(result)), nil
	}
	return result, nil
}

// withExitCause adds to the error of a call, during which the process exited, the line of its stderr
// that says why. Only the owner of the gateway gets that, since it may be about another caller's call.
func (s *supervisor) withExitCause(err error, call *registry.Call) error {
	if !is[exitedError](err) || is[notConnectedError](err) || !call.Caller.Scope.Private {
		return err
	}
	if cause := s.shared.stderr.report(err).cause; cause != "" {
		err = fmt.Errorf("%w; its stderr says: %s", err, cause)
	}
	return withAdvice(err, s.sandboxAdvice(err))
}

// reportsError reports whether a result describes a failed tool call or a failed task.
func reportsError(fields wire.Object) bool {
	return fields.IsTrue("isError") || fields.Text("status") == "failed" || fields.Object("result").IsTrue("isError")
}

// deliver makes a call on the connection in service. If the call provably did not run and that
// connection is now out of service, it tries once more on the next connection.
func (s *supervisor) deliver(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	for resent := false; ; resent = true {
		c, err := s.acquire(ctx)
		if err != nil {
			return nil, err
		}
		// Connecting may have produced a newer listing than the one that routed the call.
		if err := call.CheckCurrent(s.listing.current()); err != nil {
			s.release(c)
			return nil, err
		}
		s.listing.called.Store(true)
		result, err := c.call(ctx, call)
		s.release(c)
		if need, ok := errors.AsType[*oauth.NeededError](err); ok {
			if !need.MoreScopes {
				c.retire(need)
			}
			return nil, err
		}
		c.health.noteCall(outcomeOf(ctx, err))
		if is[headerMismatchError](err) {
			// If the tool's definition has changed, the hub checks the call against it and sends it again.
			await(ctx, c.freshness.refresh(registry.Tool), longestRefreshPause+auxiliaryTimeout)
			return nil, cmp.Or(call.CheckCurrent(s.listing.current()), err)
		}
		if resent || !is[notRunError](err) || c.inService.Err() == nil {
			return result, err
		}
	}
}

// subscribe implements [Server.Subscribe].
func (s *supervisor) subscribe(ctx context.Context, uri string, updated func(params wire.Object)) (stop func(), err error) {
	c, err := s.acquire(ctx)
	if err != nil {
		return nil, s.server.explain(ctx, err)
	}
	defer s.release(c)
	s.listing.called.Store(true)
	sub := &subscriber{updated}
	s.shared.subscribers.add(uri, sub)
	if err := c.syncSubscription(ctx, uri); err != nil {
		s.shared.subscribers.remove(uri, sub)
		return nil, s.server.explain(ctx, err)
	}
	return sync.OnceFunc(func() {
		s.shared.subscribers.remove(uri, sub)
		if c := s.current(); c != nil {
			// If unsubscribing fails, the server only sends updates that are dropped.
			c.workers.spawn(func() { _ = c.syncSubscription(c.ctx, uri) })
		}
	}), nil
}
