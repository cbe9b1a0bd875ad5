package hub

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A testQueue puts calls named like a1 into a queue, where a is the client.
type testQueue struct {
	*queue
	outcomes sync.Map // by call: nil once it has a slot, else why it gave up
}

func newTestQueue(depth int) *testQueue {
	r := &testQueue{queue: newQueue()}
	r.configure(&config.Server{Timeout: time.Minute}, config.Limits{QueuedCalls: depth})
	return r
}

func (r *testQueue) add(ctx context.Context, calls string) {
	for call := range strings.FieldsSeq(calls) {
		go func() { r.outcomes.Store(call, r.acquire(ctx, clientKey{"local", call[:1]}, nil)) }()
		synctest.Wait()
	}
}

// expect checks that just these calls have come out since it last looked, with err.
func (r *testQueue) expect(t *testing.T, err error, calls ...string) {
	t.Helper()
	synctest.Wait()
	for _, call := range calls {
		outcome, ended := r.outcomes.LoadAndDelete(call)
		if got, _ := outcome.(error); !ended || !errors.Is(got, err) {
			t.Errorf("%s: out of the queue %t, with %v; want %v", call, ended, got, err)
		}
	}
	for call, outcome := range r.outcomes.Range {
		t.Errorf("%s came out of the queue too, with %v", call, outcome)
	}
}

// serve ends the running call and each of those that should follow it, in order.
func (r *testQueue) serve(t *testing.T, order string) {
	t.Helper()
	for call := range strings.FieldsSeq(order) {
		r.release()
		r.expect(t, nil, call)
	}
	r.release()
	r.expectIdle(t)
}

func (r *testQueue) expectIdle(t *testing.T) {
	t.Helper()
	if r.running != 0 || len(r.waiting) != 0 || len(r.turns) != 0 {
		t.Errorf("left behind: %d running, waiting %v, turns %v", r.running, r.waiting, r.turns)
	}
}

func TestQueueServesCallersInTurnAndEachInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestQueue(10)
		r.add(t.Context(), "a0 a1 a2 a3 a4 b1 b2 c1")
		r.expect(t, nil, "a0")
		if r.waitingCalls() != 7 {
			t.Errorf("%d calls wait", r.waitingCalls())
		}
		r.serve(t, "a1 b1 c1 a2 b2 a3 a4")
	})
}

func TestQueueBoundsEachCallerApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestQueue(2)
		r.add(t.Context(), "a0 a1 a2")
		r.expect(t, nil, "a0")
		r.add(t.Context(), "a3 b1")
		r.expect(t, errQueueFull, "a3")
		r.serve(t, "a1 b1 a2")
	})
}

func TestQueueGivesUpAfterTheServersTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTestQueue(10)
		r.add(t.Context(), "a0 a1 b1")
		time.Sleep(time.Minute - time.Second)
		r.add(t.Context(), "a2")
		r.expect(t, nil, "a0")
		time.Sleep(time.Second)
		r.expect(t, errQueueTimeout, "a1", "b1")
		r.serve(t, "a2")
	})
}

func TestQueueForgetsACancelledCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, cause := newTestQueue(10), errors.New("the client left")
		ctx, cancel := context.WithCancelCause(t.Context())
		r.add(t.Context(), "a0 a1")
		r.add(ctx, "a2 b1")
		r.add(t.Context(), "a3 c1")
		r.expect(t, nil, "a0")
		cancel(cause)
		r.expect(t, cause, "a2", "b1")
		r.serve(t, "a1 c1 a3")
	})
}

func TestQueueFollowsItsSettings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, limits := newTestQueue(10), config.Limits{QueuedCalls: 10}
		r.add(t.Context(), "a0 a1 b1")
		r.configure(&config.Server{Timeout: time.Minute, Parallel: true}, limits)
		r.expect(t, nil, "a0", "a1", "b1")
		for range maxParallelCalls - 3 {
			if err := r.acquire(t.Context(), clientKey{}, nil); err != nil {
				t.Fatal(err)
			}
		}
		r.add(t.Context(), "c1")
		r.configure(&config.Server{Timeout: time.Minute}, limits)
		for range maxParallelCalls - 1 {
			r.release()
		}
		r.expect(t, nil)
		r.serve(t, "c1")
	})
}

// Deadlines fall on the very instants at which slots are given, and none may be lost or doubled.
func TestQueueKeepsItsSlotThroughRaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, random := newTestQueue(3), rand.New(rand.NewPCG(3, 3))
		var inside, placed, served atomic.Int32
		var calls sync.WaitGroup
		const total = 1000
		for range total {
			start, timeout := time.Duration(random.IntN(300))*time.Second, time.Duration(random.IntN(4))*time.Second
			key := clientKey{client: string(rune('a' + random.IntN(4)))}
			calls.Go(func() {
				time.Sleep(start)
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				if r.acquire(ctx, key, func() { placed.Add(1) }) != nil {
					return
				}
				served.Add(1)
				if inside.Add(1) > 1 {
					t.Error("two calls run at once")
				}
				time.Sleep(time.Second)
				inside.Add(-1)
				r.release()
			})
		}
		calls.Wait()
		r.expectIdle(t)
		if placed.Load() != total || served.Load() < 200 {
			t.Errorf("%d calls were reported as queued, and %d ran", placed.Load(), served.Load())
		}
	})
}
