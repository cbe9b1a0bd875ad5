package registry

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
)

// LargeMessage is the size above which a message counts against a [Budget]. Smaller ones are limited
// by the number of open requests.
const LargeMessage = 64 << 10

const (
	// stallTimeout is how long work waits for room after bytes were last taken or given back. If
	// nothing has moved for that long, the holder has stalled, and further work is refused at once.
	stallTimeout = 5 * time.Second
	// mayWaitInterval is how often waiting work checks that it still holds up nobody else.
	mayWaitInterval = 20 * time.Millisecond
	// hugeTurnTime is how long one server's huge result keeps those of other servers waiting.
	hugeTurnTime = time.Second
)

// A Budget limits the bytes in flight, for each caller and for the process. A request is in flight
// until it is answered, and a result until its client has read it.
//
// A request fits if its caller's bytes stay within talaria.limits.in_flight_bytes. The size of a result
// is not known before its call runs, so a call may run, and a result is kept, as long as the caller's
// unread results are less than half of that. A caller that holds nothing can always send or get one
// message, unless the process is at its own limit.
//
// It is safe for concurrent use, and the zero value is empty.
type Budget struct {
	unread atomic.Int64 // all callers' results, so that the usual case of none needs no lock

	mu      sync.Mutex // guards the fields below, and the bytes of each Claim
	total   holding
	callers map[string]*holding // has only callers that hold something
	reading map[readingKey]*turn
	changed chan struct{} // closed when something is given back; nil if nobody waits
}

// A holding is what one caller, or the process, has in flight.
type holding struct {
	requests, results int
	moved             time.Time // when either last changed
}

// A readingKey names the readers that take turns: see [Claim.AwaitTurn] and [Claim.AwaitHugeTurn].
type readingKey struct {
	caller, server string
	huge           bool
}

// A turn is one reader's right to read a result.
type turn struct{ began time.Time }

// A Claim is the part of a [Budget] that one request holds. A nil Claim stands for a call that has no
// budget, such as one from the Go API. Its methods are safe for concurrent use.
type Claim struct {
	budget *Budget
	caller string
	limits *config.Limits
	owners atomic.Int32
	holds  atomic.Bool // whether request or result was ever set

	request, result int
}

// NewClaim returns an empty claim for a request, which must be released. caller names whose budget it is.
func (b *Budget) NewClaim(caller string, limits *config.Limits) *Claim {
	c := &Claim{budget: b, caller: caller, limits: limits}
	c.owners.Store(1)
	return c
}

// NewSibling returns an empty claim on the same caller's budget, which must be released.
func (c *Claim) NewSibling() *Claim {
	if c == nil {
		return nil
	}
	return c.budget.NewClaim(c.caller, c.limits)
}

// Retain makes the claim last until [Claim.Release] has been called once more.
func (c *Claim) Retain() {
	if c != nil {
		c.owners.Add(1)
	}
}

// Release gives back what the claim holds.
func (c *Claim) Release() {
	if c != nil && c.owners.Add(-1) == 0 && c.holds.Load() {
		c.budget.mu.Lock()
		defer c.budget.mu.Unlock()
		c.setLocked(0, 0)
	}
}

// SameCaller reports whether two claims count against the same caller.
func (c *Claim) SameCaller(other *Claim) bool {
	return c != nil && other != nil && c.caller == other.caller
}

// HoldRequest sets the size of the claim's request, and first waits for room if that is an increase.
func (c *Claim) HoldRequest(ctx context.Context, size int) *LimitError {
	if c == nil || size <= LargeMessage && !c.holds.Load() {
		return nil
	}
	return c.await(ctx, nil, func(own, total *holding) *holding {
		more := size - c.request
		exceeds := func(h *holding, limit int) bool {
			others := h.requests + h.results - c.request
			return more > 0 && others > 0 && others+size > limit
		}
		switch {
		case exceeds(own, c.limits.CallerBytes()):
			return own
		case exceeds(total, c.limits.ProcessBytes()):
			return total
		}
		c.setLocked(size, c.result)
		return nil
	})
}

// AwaitRoom waits until the caller may get another result. It gives up when mayWait, which may be nil,
// reports false.
func (c *Claim) AwaitRoom(ctx context.Context, mayWait func() bool) *LimitError {
	if c == nil || c.budget.unread.Load() == 0 {
		return nil
	}
	return c.await(ctx, mayWait, func(own, _ *holding) *holding {
		if own.results-c.result >= c.limits.CallerBytes()/2 {
			return own
		}
		return nil
	})
}

// HoldResult sets the size of the claim's result, and first waits for room. It gives up when mayWait
// reports false. mayWait may be nil.
func (c *Claim) HoldResult(ctx context.Context, size int, mayWait func() bool) *LimitError {
	if c == nil || size <= LargeMessage {
		return nil
	}
	return c.await(ctx, mayWait, func(own, total *holding) *holding {
		full := c.withoutRoomForResult(own, total)
		if full == nil {
			c.setLocked(c.request, size)
		}
		return full
	})
}

// withoutRoomForResult returns the holding that has no room for the claim's result, or nil. Requests
// do not count here, because they end only when their results get through.
func (c *Claim) withoutRoomForResult(own, total *holding) *holding {
	switch {
	case own.results-c.result >= c.limits.CallerBytes()/2:
		return own
	case total.results-c.result >= c.limits.ProcessBytes()/2:
		return total
	}
	return nil
}

// AwaitTurn is for results that arrive side by side from one server, or that Talaria itself makes, in which
// case server is empty. It waits until there is room for the claim's result, and no other large one of that
// caller is being read from there. done must be called when the message has been read.
func (c *Claim) AwaitTurn(ctx context.Context, server string) (done func(), _ *LimitError) {
	if c == nil {
		return func() {}, nil
	}
	return c.awaitTurn(ctx, readingKey{caller: c.caller, server: server}, nil)
}

// AwaitHugeTurn is like [Claim.AwaitTurn] for the rest of a result past [wire.HugeMessage], from any server.
// Without it, each of a caller's servers could have a whole result outside the budget. A server that
// sends slowly loses its turn after a second. The wait ends when mayWait, which may be nil, reports false.
func (c *Claim) AwaitHugeTurn(ctx context.Context, mayWait func() bool) (done func(), _ *LimitError) {
	if c == nil {
		return func() {}, nil
	}
	if mayWait == nil { // Nothing signals that a turn has run out, and only a wait with mayWait checks at intervals.
		mayWait = func() bool { return true }
	}
	return c.awaitTurn(ctx, readingKey{caller: c.caller, huge: true}, mayWait)
}

func (c *Claim) awaitTurn(ctx context.Context, key readingKey, mayWait func() bool) (done func(), _ *LimitError) {
	b, own := c.budget, new(turn)
	busy := new(holding) // It never stalls, because the other call's timeout ends its turn.
	err := c.await(ctx, mayWait, func(caller, total *holding) *holding {
		if full := c.withoutRoomForResult(caller, total); full != nil {
			return full
		}
		if other := b.reading[key]; other != nil && (!key.huge || time.Since(other.began) < hugeTurnTime) {
			busy.moved = time.Now()
			return busy
		}
		if b.reading == nil {
			b.reading = map[readingKey]*turn{}
		}
		own.began, b.reading[key] = time.Now(), own
		return nil
	})
	if err != nil {
		return nil, err
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.reading[key] == own {
			delete(b.reading, key)
			b.notifyLocked()
		}
	}, nil
}

// await calls try, with the mutex held, until it returns nil in place of the holding that lacks room.
func (c *Claim) await(ctx context.Context, mayWait func() bool, try func(own, total *holding) *holding) *LimitError {
	b := c.budget
	for {
		b.mu.Lock()
		own := b.callers[c.caller]
		if own == nil {
			own = new(holding)
		}
		full := try(own, &b.total)
		if full == nil {
			b.mu.Unlock()
			return nil
		}
		if b.changed == nil {
			b.changed = make(chan struct{})
		}
		changed, timeLeft := b.changed, stallTimeout-time.Since(full.moved)
		b.mu.Unlock()
		if timeLeft <= 0 || ctx.Err() != nil || mayWait != nil && !mayWait() {
			return c.limitError(full == &b.total)
		}
		if mayWait != nil {
			timeLeft = min(timeLeft, mayWaitInterval)
		}
		select {
		case <-changed:
		case <-time.After(timeLeft):
		case <-ctx.Done():
		}
	}
}

func (c *Claim) limitError(ofProcess bool) *LimitError {
	whose, limit, key := "this caller's", c.limits.CallerBytes(), "in_flight_bytes"
	if ofProcess {
		whose, limit, key = "all callers'", c.limits.ProcessBytes(), "total_in_flight_bytes"
	}
	return &LimitError{fmt.Sprintf("%s open requests and unread results have used up their %d bytes (talaria.limits.%s)", whose, limit, key), time.Second}
}

// setLocked sets what the claim holds. A claim that has been released can only give back.
func (c *Claim) setLocked(request, result int) {
	// Release writes owners and then reads holds. With the opposite order here, one of the two always
	// sees the other's write, so bytes that are taken during a release are never left behind.
	c.holds.Store(true)
	if c.owners.Load() == 0 {
		request, result = 0, 0
	}
	b := c.budget
	own := b.callers[c.caller]
	if own == nil {
		own = new(holding)
		if b.callers == nil {
			b.callers = map[string]*holding{}
		}
		b.callers[c.caller] = own
	}
	for _, h := range []*holding{own, &b.total} {
		h.requests += request - c.request
		h.results += result - c.result
		h.moved = time.Now()
	}
	if own.requests+own.results == 0 {
		delete(b.callers, c.caller)
	}
	c.request, c.result = request, result
	b.unread.Store(int64(b.total.results))
	b.notifyLocked()
}

func (b *Budget) notifyLocked() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}
