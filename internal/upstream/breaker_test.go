package upstream

import (
	"context"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const doNotRetry = "Do NOT retry this tool yet"

func (r *fixture) wantBreaker(state string, failures int) {
	r.t.Helper()
	if got := r.Status().Breaker; got.State != state || got.Failures != failures {
		r.t.Fatalf("the breaker is %s after %d failures, want %s after %d", got.State, got.Failures, state, failures)
	}
}

func (r *fixture) openBreaker() {
	r.t.Helper()
	for range 3 {
		wantFailure(r.t, r.call("crash"), "outcome is unknown")
	}
	r.wantBreaker("open", 3)
}

func TestOpenBreakerFailsCallsAtOnce(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		r.openBreaker()
		advance(18 * time.Second)
		wait := took(func() { wantFailure(t, r.call("work"), "'fake'", "3 consecutive failures", "~42s", doNotRetry) })
		wantEqual(t, "wait", wait, 0)
		wantEqual(t, "calls received", r.received(wire.CallTool), 3)
	})
}

func TestExactlyOneProbeFollowsTheCooldown(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		probe := func(tool string) error {
			advance(time.Minute)
			before := r.received(wire.CallTool)
			calls := r.begin(20, tool)
			for range 19 {
				wantFailure(t, <-calls, doNotRetry)
			}
			wantEqual(t, "probes", r.received(wire.CallTool)-before, 1)
			return <-calls
		}
		r.openBreaker()
		wantFailure(t, probe("1s crash"), "outcome is unknown")
		wantFailure(t, r.call("work"), "4 consecutive failures", "~60s")
		wantSuccess(t, probe("1s"))
		r.wantBreaker("closed", 0)
	})
}

func TestCancelledProbeMakesWayForAnother(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		r.openBreaker()
		advance(time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantEqual(t, "error", r.callAs(ctx, person{}, "silence"), context.DeadlineExceeded)
		r.wantBreaker("half-open", 3)
		wantSuccess(t, r.call("work"))
	})
}

func TestWhatTheBreakerCounts(t *testing.T) {
	call := func(tool string) func(*fixture) { return func(r *fixture) { _ = r.call(tool) } }
	for name, c := range map[string]struct {
		act      func(*fixture)
		failures int // after one before it
	}{
		"a crash":              {call("crash"), 2},
		"a timeout":            {call("silence"), 2},
		"a success":            {call("work"), 0},
		"a tool's error":       {call("fail"), 0},
		"a protocol error":     {call("refuse"), 0},
		"an unreadable answer": {call("nonsense"), 0},
		"a slow person":        {func(r *fixture) { _ = r.callAs(r.t.Context(), person{thinks: 2 * time.Hour}, "ask") }, 0},
		"a crash under no call": {func(r *fixture) {
			r.newest().Stop()
			advance(time.Minute)
		}, 1},
		"a crash under many calls": {func(r *fixture) {
			r.begin(10, "1s crash")
			advance(time.Second)
		}, 2},
		"a failed start with many callers": {func(r *fixture) {
			r.behave(behavior{startDelay: time.Hour})
			r.newest().Stop()
			advance(0)
			r.begin(10, "work")
			advance(2 * time.Minute)
		}, 2},
		"a cancellation": {func(r *fixture) {
			ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
			defer cancel()
			_ = r.callAs(ctx, person{}, "silence")
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
				wantFailure(t, r.call("crash"))
				advance(2 * time.Second)
				c.act(r)
				r.wantBreaker("closed", c.failures)
			})
		})
	}
}

func TestOneCrashCountsOnceHoweverItIsFound(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		early := r.begin(1, "silence")
		advance(time.Minute)
		r.begin(1, "silence")
		wantFailure(t, <-early, "timed out")
		r.begin(1, "silence")
		r.newest().Stop()
		advance(0)
		r.wantBreaker("closed", 2)
	})
}

func TestReturnOfAnAbsentServerEndsTheCooldown(t *testing.T) {
	inFakeTime(t, behavior{missing: true}, func(s *config.Server) { s.Breaker = config.Breaker{Failures: 2, Cooldown: time.Hour} }, func(t *testing.T, r *fixture) {
		for _, want := range []string{"not connected", "not connected", "~3600s"} {
			wantFailure(t, r.call("work"), want)
		}
		r.behave(behavior{})
		advance(time.Minute)
		wantSuccess(t, r.call("work"))
	})
}

func TestNewConnectionSettingsResetTheBreaker(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		r.openBreaker()
		r.reconfigure(newArguments)
		r.wantBreaker("closed", 0)

		old := r.begin(3, "silence")
		r.reconfigure(newArguments)
		for range 3 {
			wantFailure(t, <-old, "timed out")
		}
		r.wantBreaker("closed", 0) // they say nothing of the new child
	})
}
