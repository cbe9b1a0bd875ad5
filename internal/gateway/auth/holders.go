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
	readPatience   = 5 * time.Second
	// readPause bounds the work that made-up secrets can cause.
	readPause = 20 * time.Millisecond
)

var errTokenExpired = errors.New("the token has expired")

// holders mirrors the stored tokens in memory, so that a call costs no query.
type holders struct {
	*Options
	table atomic.Pointer[holderTable]

	ctx       context.Context
	cancel    context.CancelFunc
	follow    sync.Once // nothing is read until a stored token is shown, or a replica is asked whether it is ready
	following sync.WaitGroup
	reading   sync.Mutex // held while the table is replaced
}

// A holderTable is one reading of the tokens. It never changes.
type holderTable struct {
	byDigest     map[digest]*holder
	began        time.Time
	failingSince time.Time // zero while the database answers
	lapsed       bool      // it has not answered for longer than the grace
	unused       bool      // it held no tokens when it last answered
}

type holder struct {
	caller registry.Caller
	end    context.CancelCauseFunc
}

func newHolders(options *Options) *holders {
	h := &holders{Options: options}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.table.Store(&holderTable{})
	return h
}

func (h *holders) close() {
	h.cancel()
	h.follow.Do(func() {})
	h.following.Wait()
}

func (h *holders) admit(sum digest) (registry.Caller, *Denial) {
	table := h.table.Load()
	if table.byDigest[sum] == nil { // it may have been made a moment ago
		table = h.fresh()
	}
	switch found := table.byDigest[sum]; {
	case found == nil && !table.failingSince.IsZero():
		return registry.Caller{}, unavailable("the token can't be checked, because the gateway's database is away")
	case found == nil:
		return registry.Caller{}, unknownToken()
	case found.caller.Ended() != nil:
		return registry.Caller{}, invalid(found.caller.Ended().Error())
	default:
		return found.caller, nil
	}
}

// leaseOf returns an ended lease for a token that is gone.
func (h *holders) leaseOf(principal string) context.Context {
	for _, read := range []func() *holderTable{h.table.Load, h.fresh} {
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

func (h *holders) start() { h.follow.Do(func() { h.following.Go(h.keepCurrent) }) }

func (h *holders) fresh() *holderTable {
	h.start()
	return h.readAfter(time.Now())
}

func (h *holders) keepCurrent() {
	changed, stop := h.Store.Watch(store.TopicTokens)
	defer stop()
	for {
		h.readAfter(time.Now())
		wait := rereadInterval
		if !h.table.Load().failingSince.IsZero() {
			wait = time.Second
		}
		select {
		case <-h.ctx.Done():
			return
		case <-changed:
		case <-time.After(wait):
		}
	}
}

// readAfter returns a table whose reading began after a moment. Those who wait together share one.
func (h *holders) readAfter(moment time.Time) *holderTable {
	h.reading.Lock()
	defer h.reading.Unlock()
	before := h.table.Load()
	if before.began.After(moment) {
		return before
	}
	time.Sleep(readPause - time.Since(before.began))
	ctx, cancel := context.WithTimeout(h.ctx, readPatience)
	defer cancel()
	now := &holderTable{began: time.Now(), byDigest: map[digest]*holder{}}
	tokens, err := ListTokens(ctx, h.Store)
	now.unused = len(tokens) == 0
	cause := errors.New("the token was revoked")
	switch {
	case h.ctx.Err() != nil:
		return before
	case err != nil:
		h.outlast(now, before, err)
		cause = errors.New("the gateway's database has been away for too long")
	case !before.failingSince.IsZero():
		h.Logger.Info("tokens can be checked again")
	}
	for _, token := range tokens {
		if now.byDigest[token.digest] = before.byDigest[token.digest]; now.byDigest[token.digest] == nil {
			now.byDigest[token.digest] = newHolder(&token)
		}
	}
	h.table.Store(now)
	for sum, gone := range before.byDigest {
		if now.byDigest[sum] == nil {
			gone.end(cause)
		}
	}
	return now
}

// outlast keeps the known tokens through a failure, for as long as the grace allows.
func (h *holders) outlast(now, before *holderTable, err error) {
	grace := h.Config().Limits.DatabaseGrace
	now.unused = before.unused
	if now.failingSince = before.failingSince; now.failingSince.IsZero() {
		now.failingSince = now.began
		h.Logger.Warn("tokens can't be read, so only those already known are admitted, and not for long", "for", grace, "error", err)
	}
	if now.lapsed = before.lapsed || time.Since(now.failingSince) >= grace; !now.lapsed {
		now.byDigest = before.byDigest
	} else if !before.lapsed {
		h.Logger.Error("stored tokens are refused until the database is back", "error", err)
	}
}

func newHolder(t *Token) *holder {
	h := &holder{caller: registry.Caller{Principal: t.Principal, Scope: t.Scope, Admin: t.Admin, Quota: &registry.Quota{Rate: t.Rate}}}
	revocable, revoke := context.WithCancelCause(context.Background())
	if h.caller.Lease, h.end = revocable, revoke; !t.Expires.IsZero() {
		lease, release := context.WithDeadlineCause(revocable, t.Expires, errTokenExpired)
		h.caller.Lease, h.end = lease, func(cause error) {
			revoke(cause)
			release()
		}
	}
	return h
}
