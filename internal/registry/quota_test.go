package registry

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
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
		name            string
		own, configured int
		steps           []step
	}{
		{"a minute's calls may come at once", 0, 6, []step{{0, 6, 10 * time.Second}}},
		{"a token's own rate wins", 2, 6, []step{{0, 2, 30 * time.Second}}},
		{"refused calls do not count", 0, 6, []step{{0, 6, 10 * time.Second}, {9 * time.Second, 0, time.Second}, {time.Second, 1, 10 * time.Second}}},
		{"an idle caller saves up at most a minute", 0, 6, []step{{0, 6, 10 * time.Second}, {time.Hour, 6, 10 * time.Second}}},
		{"no rate", 0, 0, []step{{0, 1000, 0}}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := &Quota{Rate: tt.own}
				limits := &config.Limits{CallsPerMinute: tt.configured}
				for _, s := range tt.steps {
					time.Sleep(s.sleep)
					for range s.allowed {
						expect(t, q.CountCall(limits), nil)
					}
					expect(t, retryAfter(q.CountCall(limits)), s.wait)
				}
			})
		})
	}
}

func TestCheckCallsCountsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &Quota{Rate: 3}
		limits := &config.Limits{}
		for calls, wait := range map[int]time.Duration{0: 0, 3: 0, 4: 20 * time.Second, 100: time.Minute} {
			expect(t, retryAfter(q.CheckCalls(calls, limits)), wait)
		}
		expect(t, q.Idle(), true)

		expect(t, q.CountCall(limits), nil)
		expect(t, retryAfter(q.CheckCalls(3, limits)), 20*time.Second)
		expect(t, q.Idle(), false)
		time.Sleep(20 * time.Second)
		expect(t, q.Idle(), true)
	})
}
