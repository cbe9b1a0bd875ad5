package upstream

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/alarm"
)

// A clock runs out a call's timeout, and stands still while a person is asked.
type clock struct {
	limit  time.Duration
	alarm  *alarm.Alarm // its connection's
	expire context.CancelCauseFunc

	mu       sync.Mutex // guards what follows
	deadline time.Time
	pausedAt time.Time
	pauses   int
}

// check ends the call if its time is up, and otherwise has the alarm ring when it is.
func (c *clock) check() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.pauses > 0:
	case time.Until(c.deadline) > 0:
		c.alarm.RingBy(c.deadline)
	default:
		c.expire(timeoutError(c.limit))
	}
}

func (c *clock) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses++; c.pauses == 1 {
		c.pausedAt = time.Now()
	}
}

func (c *clock) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses--; c.pauses == 0 {
		c.deadline = c.deadline.Add(time.Since(c.pausedAt))
		c.alarm.RingBy(c.deadline)
	}
}

// A backoff yields delays from a second, doubling to a minute. The jitter keeps
// processes that lost a server together from returning together.
type backoff struct{ step time.Duration }

func (b *backoff) next() time.Duration {
	b.step = min(max(2*b.step, time.Second), time.Minute)
	return time.Duration(float64(b.step) * (0.8 + 0.4*rand.Float64()))
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// await waits for an event, but no longer than limit.
func await(ctx context.Context, event <-chan struct{}, limit time.Duration) bool {
	select {
	case <-event:
		return true
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return false
}

// A signal wakes one goroutine. Raising it twice before that is raising it once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) clear() {
	select {
	case <-s:
	default:
	}
}
