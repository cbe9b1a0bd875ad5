package auth

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	// rereadInterval is how soon a database that hangs, and so reports no change, is noticed.
	rereadInterval = 10 * time.Second
	readTimeout    = 5 * time.Second
	// minReadInterval bounds the work that made-up secrets can cause.
	minReadInterval = 20 * time.Millisecond
)

var errTokenExpired = errors.New("the token has expired")

// tokenCache mirrors the stored tokens in memory, so that a call costs no query.
type tokenCache struct {
	*Options
	table atomic.Pointer[tokenTable]

	ctx       context.Context
	cancel    context.CancelFunc
	startOnce sync.Once // nothing is read until a stored token is shown, or a replica is asked whether it is ready
	watcher   sync.WaitGroup
	reading   sync.Mutex // held while the table is replaced
}

// A tokenTable is one reading of the tokens. It never changes.
type tokenTable struct {
	byDigest     map[digest]*cachedToken
	readAt       time.Time
	failingSince time.Time // zero while the database answers
	graceExpired bool      // it has not answered for longer than the grace
	hadNoTokens  bool      // it held no tokens when it last answered
}

type cachedToken struct {
	caller registry.Caller
	end    context.CancelCauseFunc
}

func newTokenCache(options *Options) *tokenCache {
	c := &tokenCache{Options: options}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.table.Store(&tokenTable{})
	return c
}

func (c *tokenCache) close() {
	c.cancel()
	c.startOnce.Do(func() {})
	c.watcher.Wait()
}

func (c *tokenCache) authenticate(sum digest) (registry.Caller, *Denial) {
	table := c.table.Load()
	if table.byDigest[sum] == nil { // it may have been made a moment ago
		table = c.refresh()
	}
	switch found := table.byDigest[sum]; {
	case found == nil && !table.failingSince.IsZero():
		return registry.Caller{}, unavailable("the token can't be checked, because the gateway's database is away")
	case found == nil:
		return registry.Caller{}, unknownToken()
	case found.caller.Ended() != nil:
		return registry.Caller{}, invalidToken(found.caller.Ended().Error())
	default:
		return found.caller, nil
	}
}

// leaseOf returns an ended lease for a token that is gone.
func (c *tokenCache) leaseOf(principal string) context.Context {
	for _, read := range []func() *tokenTable{c.table.Load, c.refresh} {
		for _, found := range read().byDigest {
			if found.caller.Principal == principal {
				return found.caller.Lease
			}
		}
	}
	lease, end := context.WithCancelCause(context.Background())
	end(errors.New("the token was revoked, or can't be checked"))
	return lease
}

func (c *tokenCache) start() { c.startOnce.Do(func() { c.watcher.Go(c.watch) }) }

func (c *tokenCache) refresh() *tokenTable {
	c.start()
	return c.readAfter(time.Now())
}

func (c *tokenCache) watch() {
	changed, stop := c.Store.Watch(store.TopicTokens)
	defer stop()
	for {
		c.readAfter(time.Now())
		wait := rereadInterval
		if !c.table.Load().failingSince.IsZero() {
			wait = time.Second
		}
		select {
		case <-c.ctx.Done():
			return
		case <-changed:
		case <-time.After(wait):
		}
	}
}

// readAfter returns a table whose reading began after a moment. Those who wait together share one.
func (c *tokenCache) readAfter(moment time.Time) *tokenTable {
	c.reading.Lock()
	defer c.reading.Unlock()
	before := c.table.Load()
	if before.readAt.After(moment) {
		return before
	}
	time.Sleep(minReadInterval - time.Since(before.readAt))
	ctx, cancel := context.WithTimeout(c.ctx, readTimeout)
	defer cancel()
	now := &tokenTable{readAt: time.Now(), byDigest: map[digest]*cachedToken{}}
	tokens, err := ListTokens(ctx, c.Store)
	now.hadNoTokens = len(tokens) == 0
	cause := errors.New("the token was revoked")
	switch {
	case c.ctx.Err() != nil:
		return before
	case err != nil:
		c.applyGrace(now, before, err)
		cause = errors.New("the gateway's database has been away for too long")
	case !before.failingSince.IsZero():
		c.Logger.Info("tokens can be checked again")
	}
	for _, token := range tokens {
		if now.byDigest[token.digest] = before.byDigest[token.digest]; now.byDigest[token.digest] == nil {
			now.byDigest[token.digest] = newCachedToken(&token)
		}
	}
	c.table.Store(now)
	for sum, gone := range before.byDigest {
		if now.byDigest[sum] == nil {
			gone.end(cause)
		}
	}
	return now
}

// applyGrace keeps the known tokens through a failure, for as long as the grace allows.
func (c *tokenCache) applyGrace(now, before *tokenTable, err error) {
	grace := c.Config().Limits.DatabaseGrace
	now.hadNoTokens = before.hadNoTokens
	if now.failingSince = before.failingSince; now.failingSince.IsZero() {
		now.failingSince = now.readAt
		c.Logger.Warn("tokens can't be read, so only those already known are admitted, and not for long", "for", grace, "error", err)
	}
	if now.graceExpired = before.graceExpired || time.Since(now.failingSince) >= grace; !now.graceExpired {
		now.byDigest = before.byDigest
	} else if !before.graceExpired {
		c.Logger.Error("stored tokens are refused until the database is back", "error", err)
	}
}

func newCachedToken(t *Token) *cachedToken {
	c := &cachedToken{caller: registry.Caller{Principal: t.Principal, Scope: t.Scope, Admin: t.Admin, Quota: &registry.Quota{Rate: t.Rate}}}
	revocable, revoke := context.WithCancelCause(context.Background())
	if c.caller.Lease, c.end = revocable, revoke; !t.Expires.IsZero() {
		lease, release := context.WithDeadlineCause(revocable, t.Expires, errTokenExpired)
		c.caller.Lease, c.end = lease, func(cause error) {
			revoke(cause)
			release()
		}
	}
	return c
}
