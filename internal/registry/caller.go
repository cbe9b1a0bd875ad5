package registry

import (
	"context"
	"fmt"
	"time"
)

// A Caller is the party on whose behalf a call is made. It is copied freely, and the copies share
// its Lease and Quota. The zero value is not allowed to do anything.
type Caller struct {
	// Principal is the caller's stable id, which owns its sessions, tasks, parked calls and grants.
	// A new token never gets the principal of an earlier one.
	Principal string
	// Name is an OIDC caller's email address or name. It is for display, and the caller may have chosen it.
	Name string
	// VerifiedName is a name that the caller can't choose: that of its stored token, or an email address
	// that its OIDC issuer has verified. It may be empty.
	VerifiedName string
	Scope        Scope
	// Admin allows the caller to inspect and manage the gateway itself.
	Admin bool
	// Process identifies the local program on whose behalf the calls are made. It is empty over HTTP.
	// What follows a semicolon in it is not for people to read.
	Process string

	// Lease, if set, is cancelled when the caller's access ends, as when its token is revoked.
	// Everything that the caller has open must end then.
	Lease context.Context
	// PrincipalLease is set if the principal's access can outlast Lease, as that of a token outlasts each OAuth
	// client that it has signed in. What all of a principal's clients share ends with it.
	PrincipalLease context.Context
	// Renew, if set, is the expiry of a credential that its holder is expected to replace, such as
	// an OIDC access token. Long-lived streams end at that time, while sessions and calls go on.
	Renew time.Time
	// Quota, if set, limits the caller. All requests of the principal share it.
	Quota *Quota
	// Rate, if set, replaces talaria.limits.calls_per_minute.
	Rate int
}

// LocalUser returns the caller for the person who started this process, who may use everything that it
// offers.
func LocalUser() Caller {
	return Caller{Principal: "local", Scope: Scope{All: true, Private: true}, Admin: true}
}

// Owner identifies whose model reads the caller's results: the local program if there is one, and otherwise the
// principal. The flow guard's state and the rest of a cut result belong to it.
func (c *Caller) Owner() string { return c.Principal + "\x00" + c.Process }

// Ended returns the reason why the caller's access has ended, or nil if it has not.
func (c *Caller) Ended() error {
	if c.Lease == nil || c.Lease.Err() == nil {
		return nil
	}
	return context.Cause(c.Lease)
}

// Bind returns a context that ends with ctx or with the caller's access, whichever ends first. The
// release function must be called when the context is no longer needed.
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

// OnEnd calls ended when the caller's access ends, with the [*Failure] that its open calls should
// return. The stop function works like that of [context.AfterFunc].
func (c *Caller) OnEnd(ended func(error)) (stop func() bool) {
	lease := c.Lease
	if lease == nil {
		return func() bool { return true }
	}
	return context.AfterFunc(lease, func() {
		ended(&Failure{Text: fmt.Sprintf("The call was cancelled, because %v. It may have run, so check its effect before repeating it.", context.Cause(lease))})
	})
}

// BindStream is like [Caller.Bind], but the context also ends at [Caller.Renew]. It is for streams
// that would otherwise stay open indefinitely.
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
