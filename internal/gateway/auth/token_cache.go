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
	// rereadInterval is how often the tokens are read when the store reports no change. A database
	// that hangs reports none, so this is how the outage is noticed.
	rereadInterval = 10 * time.Second
	readTimeout    = 5 * time.Second
	// minReadInterval limits the load that requests with unknown tokens can cause.
	minReadInterval = 20 * time.Millisecond
)

var errTokenExpired = errors.New("the token has expired")

// A tokenCache keeps the stored tokens and their access tokens in memory, so that authenticating a
// request needs no query. It reads nothing until it is first needed. From then until it is closed, one
// goroutine keeps it current. It is safe for concurrent use.
type tokenCache struct {
	*Options
	table atomic.Pointer[tokenTable]

	ctx       context.Context // ends when the cache is closed
	cancel    context.CancelFunc
	startOnce sync.Once      // starts the goroutine that runs watch
	watcher   sync.WaitGroup // waits for that goroutine
	reading   sync.Mutex     // held while the table is replaced
}

// A tokenTable is the result of one attempt to read the tokens. It never changes once it is stored.
type tokenTable struct {
	byDigest       map[digest]*cachedToken
	authorizations map[string]*cachedAuthorization // by id
	accessTokens   map[digest]accessToken

	readAt       time.Time // when the attempt began
	failingSince time.Time // when reads began to fail; zero if this one succeeded
	graceExpired bool      // reads have failed for longer than the grace period
	hadNoTokens  bool      // the last successful read found no tokens
}

// A cachedToken is carried over from each table to the next, so that all requests with the token
// share one lease and one quota.
type cachedToken struct {
	caller registry.Caller
	end    context.CancelCauseFunc // ends caller.Lease
}

func newTokenCache(options *Options) *tokenCache {
	c := &tokenCache{Options: options}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.table.Store(&tokenTable{})
	return c
}

func (c *tokenCache) close() {
	c.cancel()
	c.startOnce.Do(func() {}) // Keep the goroutine from starting later.
	c.watcher.Wait()
}

// authenticate returns the caller whose token has the given digest.
func (c *tokenCache) authenticate(sum digest) (registry.Caller, *Denial) {
	table := c.table.Load()
	if table.byDigest[sum] == nil { // The token may have been created a moment ago.
		table = c.refresh()
	}
	switch found := table.byDigest[sum]; {
	case found == nil:
		return registry.Caller{}, table.denyUnknown()
	case found.caller.Ended() != nil:
		return registry.Caller{}, invalidToken(found.caller.Ended().Error())
	default:
		return found.caller, nil
	}
}

// denyUnknown returns the denial of a token that the table lacks.
func (t *tokenTable) denyUnknown() *Denial {
	if !t.failingSince.IsZero() {
		return unavailable("the token can't be checked, because the gateway's database is unavailable")
	}
	return unknownToken()
}

// leaseOf returns the lease of the token with that principal. If there is no such token, even after
// reading the store again, it returns a lease that has already ended.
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

// refresh reads the tokens again, and returns the new table.
func (c *tokenCache) refresh() *tokenTable {
	c.start()
	return c.readAfter(time.Now())
}

// watch reads the tokens whenever they change, and at intervals, until the cache is closed.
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

// readAfter returns a table that was read after moment, and reads one if necessary. Concurrent
// callers share one read. It ends the leases of tokens that are no longer in the table.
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
	resource := c.Config().HTTP.SignIn.Resource
	tokens, authorizations, err := c.read(ctx, resource != "")
	now.hadNoTokens = len(tokens) == 0
	cause := errors.New("the token was revoked")
	switch {
	case c.ctx.Err() != nil:
		return before
	case err != nil:
		c.applyGrace(now, before, err)
		cause = errors.New("the gateway's database has been unavailable for too long")
	case !before.failingSince.IsZero():
		c.Logger.Info("tokens can be checked again")
	}
	for _, token := range tokens {
		cached := before.byDigest[token.digest]
		if cached == nil {
			cached = newCachedToken(&token)
		}
		now.byDigest[token.digest] = cached
	}
	if err == nil {
		now.addAuthorizations(authorizations, resource, before)
	}
	c.table.Store(now)
	for sum, gone := range before.byDigest {
		if now.byDigest[sum] == nil {
			gone.end(cause)
		}
	}
	for id, gone := range before.authorizations {
		if now.authorizations[id] == nil {
			gone.end(errSignedOut)
		}
	}
	return now
}

// read returns the stored tokens, and their authorizations if those are wanted. After an error it returns neither.
func (c *tokenCache) read(ctx context.Context, withAuthorizations bool) (tokens []Token, authorizations []store.Authorization, err error) {
	tokens, err = ListTokens(ctx, c.Store)
	if err == nil && withAuthorizations {
		authorizations, err = c.Store.Authorizations(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	return tokens, authorizations, nil
}

// applyGrace fills in the table now after a failed read. It keeps the tokens of the table before,
// until reads have failed for talaria.limits.database_grace_seconds.
func (c *tokenCache) applyGrace(now, before *tokenTable, err error) {
	grace := c.Config().Limits.DatabaseGrace
	now.hadNoTokens = before.hadNoTokens
	now.failingSince = before.failingSince
	if now.failingSince.IsZero() {
		now.failingSince = now.readAt
		c.Logger.Warn("tokens can't be read, so only those already known are admitted, and not for long", "for", grace, "error", err)
	}
	now.graceExpired = before.graceExpired || time.Since(now.failingSince) >= grace
	if !now.graceExpired {
		now.byDigest, now.authorizations, now.accessTokens = before.byDigest, before.authorizations, before.accessTokens
	} else if !before.graceExpired {
		c.Logger.Error("stored tokens are refused until the database is back", "error", err)
	}
}

// newCachedToken returns a token whose lease ends when the token expires, or when its end
// function is called.
func newCachedToken(t *Token) *cachedToken {
	c := &cachedToken{caller: registry.Caller{Principal: t.Principal, VerifiedName: t.Name, Scope: t.Scope, Admin: t.Admin, Quota: new(registry.Quota), Rate: t.Rate}}
	revocable, revoke := context.WithCancelCause(context.Background())
	c.caller.Lease, c.end = revocable, revoke
	if !t.Expires.IsZero() {
		lease, release := context.WithDeadlineCause(revocable, t.Expires, errTokenExpired)
		c.caller.Lease, c.end = lease, func(cause error) {
			revoke(cause)
			release()
		}
	}
	return c
}
