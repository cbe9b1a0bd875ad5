package upstream

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// A clock is a call's timeout. It is paused while a person is being asked.
type clock struct {
	mu       sync.Mutex // guards the fields below
	timer    *time.Timer
	deadline time.Time
	pausedAt time.Time
	pauses   int
	stopped  bool
}

// start makes the clock cancel the call with a [timeoutError] once limit has passed.
func (c *clock) start(limit time.Duration, cancel context.CancelCauseFunc) {
	c.deadline = time.Now().Add(limit)
	c.timer = time.AfterFunc(limit, func() { cancel(timeoutError(limit)) })
}

func (c *clock) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	c.timer.Stop()
}

func (c *clock) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauses++
	if c.pauses == 1 {
		c.pausedAt = time.Now()
		c.timer.Stop()
	}
}

func (c *clock) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauses--
	if c.pauses == 0 && !c.stopped {
		c.deadline = c.deadline.Add(time.Since(c.pausedAt))
		c.timer.Reset(time.Until(c.deadline))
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
