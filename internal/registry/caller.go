package registry

import (
	"context"
	"fmt"
	"time"
)

// A Caller is on whose behalf a call is made. The zero value may do nothing.
type Caller struct {
	// Principal owns sessions, tasks, parked calls and grants. No later token inherits it.
	Principal string
	Scope     Scope
	// Admin may look at and manage the gateway itself.
	Admin bool

	// Lease, if set, ends when the caller's access does, and all that the caller has open must end with it.
	Lease context.Context
	// Renew, if set, is when a credential lapses that its holder is expected to
	// replace. Standing streams end then, while sessions and calls go on.
	Renew time.Time
	// Quota, if set, is shared by all requests of the principal.
	Quota *Quota
}

// LocalUser returns the person who started this process, who may use all that it offers.
func LocalUser() Caller {
	return Caller{Principal: "local", Scope: Scope{All: true, Private: true}, Admin: true}
}

// Ended returns why the caller's access has ended, or nil while it lasts.
func (c *Caller) Ended() error {
	if c.Lease == nil || c.Lease.Err() == nil {
		return nil
	}
	return context.Cause(c.Lease)
}

// Bind returns a context that also ends with the caller's lease.
func (c *Caller) Bind(ctx context.Context) (_ context.Context, release func()) {
	if c.Lease == nil {
		return ctx, func() {}
	}
	bound, cancel := context.WithCancelCause(ctx)
	stop := c.OnEnd(cancel)
	return bound, func() {
		stop()
		cancel(nil)
	}
}

// OnEnd tells ended what to say to open calls, once the caller's access has ended.
func (c *Caller) OnEnd(ended func(error)) (stop func() bool) {
	lease := c.Lease
	if lease == nil {
		return func() bool { return true }
	}
	return context.AfterFunc(lease, func() {
		ended(&Failure{Text: fmt.Sprintf("The call was cancelled, because %v. It may have run, so check its effect before repeating it.", context.Cause(lease))})
	})
}

// BindStream is [Caller.Bind] for a stream that has no end of its own.
func (c *Caller) BindStream(ctx context.Context) (_ context.Context, release func()) {
	if c.Renew.IsZero() {
		return c.Bind(ctx)
	}
	ctx, cancel := context.WithDeadline(ctx, c.Renew)
	ctx, unbind := c.Bind(ctx)
	return ctx, func() {
		unbind()
		cancel()
	}
}
