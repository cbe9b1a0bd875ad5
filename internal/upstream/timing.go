package upstream

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// A callTimer enforces a call's timeout. It is paused while the server waits for a client's
// answer. Pauses may overlap, and pause and resume may be called from any goroutine.
type callTimer struct {
	cancel context.CancelCauseFunc // cancels the context that start returned

	mu       sync.Mutex // guards the fields below
	timer    *time.Timer
	deadline time.Time
	pausedAt time.Time
	pauses   int // calls of pause that have not been resumed
	stopped  bool
}

// start returns a context that ends with a [timeoutError] once limit has passed, not counting
// pauses. The caller must call stop.
func (t *callTimer) start(parent context.Context, limit time.Duration) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	t.cancel = cancel
	t.deadline = time.Now().Add(limit)
	t.timer = time.AfterFunc(limit, func() { cancel(timeoutError(limit)) })
	return ctx
}

// stop ends the timer, and cancels the context that start returned.
func (t *callTimer) stop() {
	defer t.cancel(nil)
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

// A backoff yields delays that start at a second and double up to a minute. They are jittered,
// so that processes that lost a server together do not all retry together. The zero value is
// ready.
type backoff struct{ step time.Duration }

func (b *backoff) next() time.Duration {
	b.step = min(max(2*b.step, time.Second), time.Minute)
	return time.Duration(float64(b.step) * (0.8 + 0.4*rand.Float64()))
}

func (b *backoff) reset() { b.step = 0 }

// forever is a delay that only an event can end.
const forever = time.Duration(math.MaxInt64)

// sleep waits for d, and returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// await waits for an event, and returns false if limit passes or ctx ends first.
func await(ctx context.Context, event <-chan struct{}, limit time.Duration) bool {
	select {
	case <-event:
		return true
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return false
}

// A signal wakes one goroutine, which receives from it. Raising it never blocks, and raising it
// several times before it is received has the same effect as raising it once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// clear undoes a raise that has not been received.
func (s signal) clear() {
	select {
	case <-s:
	default:
	}
}
