package gateway

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestAWorkerPoolNeverWaitsAndKeepsFewGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		pool := newWorkerPool(ctx)
		wantIdle := func(when string, want int32) {
			t.Helper()
			synctest.Wait()
			if got := pool.idle.Load(); got != want {
				t.Errorf("%s: %d goroutines are idle, want %d", when, got, want)
			}
		}
		const functions = 3 * maxIdleWorkers
		var started atomic.Int32
		release := make(chan struct{})
		for range functions {
			pool.run(func() {
				started.Add(1)
				<-release
			})
		}
		wantIdle("while all run", 0)
		if got := started.Load(); got != functions {
			t.Errorf("%d functions run at once, want %d", got, functions)
		}
		close(release)
		wantIdle("after they have ended", maxIdleWorkers)

		pool.run(func() { <-ctx.Done() })
		wantIdle("while one more runs", maxIdleWorkers-1)
		cancel()
		wantIdle("after the end", 0)
	})
}
