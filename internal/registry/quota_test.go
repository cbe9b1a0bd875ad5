package registry

import (
	"testing"
	"testing/synctest"
	"time"
)

func retryAfter(err *LimitError) time.Duration {
	if err == nil {
		return 0
	}
	return err.RetryAfter
}

func TestQuotaRate(t *testing.T) {
	// After sleeping, a step makes calls that are allowed, and then one more that must wait.
	type step struct {
		sleep   time.Duration
		allowed int
		wait    time.Duration
	}
	for _, tt := range []struct {
		name  string
		rate  int
		steps []step
	}{
		{"a minute's calls may come at once", 6, []step{{0, 6, 10 * time.Second}}},
		{"refused calls do not count", 6, []step{{0, 6, 10 * time.Second}, {9 * time.Second, 0, time.Second}, {time.Second, 1, 10 * time.Second}}},
		{"an idle caller saves up at most a minute", 6, []step{{0, 6, 10 * time.Second}, {time.Hour, 6, 10 * time.Second}}},
		{"no rate", 0, []step{{0, 1000, 0}}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := new(Quota)
				for _, s := range tt.steps {
					time.Sleep(s.sleep)
					for range s.allowed {
						expect(t, q.CountCall(tt.rate), nil)
					}
					expect(t, retryAfter(q.CountCall(tt.rate)), s.wait)
				}
			})
		})
	}
}

func TestCheckCallsCountsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := new(Quota)
		const rate = 3
		for calls, wait := range map[int]time.Duration{0: 0, 3: 0, 4: 20 * time.Second, 100: time.Minute} {
			expect(t, retryAfter(q.CheckCalls(calls, rate)), wait)
		}
		expect(t, q.Idle(), true)

		expect(t, q.CountCall(rate), nil)
		expect(t, retryAfter(q.CheckCalls(3, rate)), 20*time.Second)
		expect(t, q.Idle(), false)
		time.Sleep(20 * time.Second)
		expect(t, q.Idle(), true)
	})
}
