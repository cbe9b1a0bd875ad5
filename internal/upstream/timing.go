package upstream

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// A callTimer is a call's timeout. It is paused while a person is being asked.
type callTimer struct {
	mu       sync.Mutex // guards the fields below
	timer    *time.Timer
	deadline time.Time
	pausedAt time.Time
	pauses   int
	stopped  bool
}

// start makes the clock cancel the call with a [timeoutError] once limit has passed.
func (t *callTimer) start(limit time.Duration, cancel context.CancelCauseFunc) {
	t.deadline = time.Now().Add(limit)
	t.timer = time.AfterFunc(limit, func() { cancel(timeoutError(limit)) })
}

func (t *callTimer) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	t.timer.Stop()
}

func (t *callTimer) pause() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pauses++
	if t.pauses == 1 {
		t.pausedAt = time.Now()
		t.timer.Stop()
	}
}

func (t *callTimer) resume() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pauses--
	if t.pauses == 0 && !t.stopped {
		t.deadline = t.deadline.Add(time.Since(t.pausedAt))
		t.timer.Reset(time.Until(t.deadline))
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
