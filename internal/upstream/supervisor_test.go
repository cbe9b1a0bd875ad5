package upstream

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func wantJittered(t *testing.T, got, step time.Duration) {
	t.Helper()
	if got < step*8/10 || got > step*12/10 {
		t.Errorf("paused for %v, want %v give or take a fifth", got, step)
	}
}

func TestBackoffDoublesWithJitterAndNeverGivesUp(t *testing.T) {
	inFakeTime(t, behavior{missing: true}, nil, func(t *testing.T, r *fixture) {
		advance(24 * time.Hour)
		r.want(Down, 0)
		if status := r.Status(); status.LastError != "no such command" || !status.RetryAt.After(time.Now()) {
			t.Errorf("status: %+v", status)
		}
		pauses, step := r.pauses(), time.Second
		for _, pause := range pauses {
			wantJittered(t, pause, step)
			step = min(2*step, time.Minute)
		}
		if capped := pauses[6:]; slices.Min(capped) > 50*time.Second || slices.Max(capped) < 70*time.Second {
			t.Errorf("a day's pauses only range from %v to %v", slices.Min(capped), slices.Max(capped))
		}
		r.behave(behavior{})
		advance(72 * time.Second)
		r.want(Ready, 1)
	})
}

func TestServerThatKeepsCrashingBacksOff(t *testing.T) {
	inFakeTime(t, behavior{lifetime: time.Second}, nil, func(t *testing.T, r *fixture) {
		advance(time.Minute)
		for i, pause := range r.pauses()[:5] {
			wantJittered(t, pause-time.Second, time.Second<<i)
		}
	})
}

func TestSteadyServerRestartsAtOnce(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		advance(stableAfter + time.Second)
		r.newest().Stop()
		r.want(Ready, 2)
		wantSuccess(t, r.call("work"))
		r.newest().Stop()
		r.want(Ready, 3)
		r.newest().Stop()
		r.want(Down, 3)
	})
}

func TestCallCutsTheBackoffShort(t *testing.T) {
	inFakeTime(t, behavior{missing: true}, nil, func(t *testing.T, r *fixture) {
		advance(time.Hour)
		wantFailure(t, r.call("work"), "'fake' is not connected", "did not run", "no such command")
		r.behave(behavior{})
		wantEqual(t, "wait", took(func() { wantSuccess(t, r.call("work")) }), 0)
	})
}

func TestCallWaitsOnlyBrieflyForAServerThatIsDown(t *testing.T) {
	inFakeTime(t, behavior{startDelay: time.Hour}, nil, func(t *testing.T, r *fixture) {
		for _, want := range []time.Duration{time.Minute, downWaitTimeout} {
			wantEqual(t, "wait", took(func() { wantFailure(t, r.call("work"), "did not run", "connect_timeout") }), want)
		}
	})
}

func TestCrashFailsCallsAtOnceAndRepeatsNone(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		calls := r.begin(5, "1m")
		r.newest().Stop()
		wantEqual(t, "wait", took(func() {
			for range 5 {
				wantFailure(t, <-calls, "exit status 1", "outcome is unknown")
			}
		}), 0)
		advance(time.Hour)
		wantEqual(t, "calls received", r.received(wire.CallTool), 5)
	})
}

func TestCallThatNeverReachedAChildGoesToTheNext(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		wantSuccess(t, r.newest().stdin.Close())
		wantSuccess(t, r.call("work"))
		r.want(Ready, 2)
		wantEqual(t, "calls received", r.received(wire.CallTool), 1)
	})
}

func TestNewSettingsResetTheServer(t *testing.T) {
	t.Run("backoff", func(t *testing.T) {
		inFakeTime(t, behavior{missing: true}, nil, func(t *testing.T, r *fixture) {
			advance(time.Hour)
			r.reconfigure(newArguments)
			wantJittered(t, time.Until(r.Status().RetryAt), time.Second)
		})
	})
	t.Run("how long calls wait", func(t *testing.T) {
		inFakeTime(t, behavior{missing: true}, nil, func(t *testing.T, r *fixture) {
			r.behave(behavior{startDelay: 20 * time.Second})
			r.reconfigure(newArguments)
			r.want(Starting, 0)
			wantSuccess(t, r.call("work"))
		})
	})
	t.Run("era", func(t *testing.T) {
		inFakeTime(t, behavior{}, idleAfter(time.Minute), func(t *testing.T, r *fixture) {
			advance(time.Minute)
			r.reconfigure(func(s *config.Server) { s.Connection.Protocol = config.ProtocolStateless })
			wantEqual(t, "stateless handshakes", r.received(wire.Discover), 1)
		})
	})
	t.Run("attempt under way", func(t *testing.T) {
		inFakeTime(t, behavior{startDelay: time.Hour}, nil, func(t *testing.T, r *fixture) {
			call := r.begin(1, "work")
			r.behave(behavior{})
			r.reconfigure(newArguments)
			wantEqual(t, "wait", took(func() { wantSuccess(t, <-call) }), 0)
			wantEqual(t, "children", r.living(), 1)
		})
	})
}

func TestCallsFinishOnTheOldChild(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		call := r.begin(1, "1m")
		wantEqual(t, "a new timeout restarts", r.reconfigure(func(s *config.Server) { s.Timeout = time.Second }), false)
		wantEqual(t, "new arguments restart", r.reconfigure(newArguments), true)
		r.want(Ready, 2)
		wantEqual(t, "children during the call", r.living(), 2)
		wantSuccess(t, <-call)
		advance(0)
		wantEqual(t, "children after it", r.living(), 1)
	})
}

func TestCloseDrainsForABoundedTime(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		short, long := r.begin(1, "5s"), r.begin(1, "1m")
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		wantEqual(t, "wait", took(func() { r.Close(ctx) }), 10*time.Second)
		wantSuccess(t, <-short)
		wantFailure(t, <-long, "outcome is unknown")
		wantFailure(t, r.call("work"), "did not run")
	})
}

func TestTimeoutStartsAtTheSend(t *testing.T) {
	inFakeTime(t, behavior{startDelay: 20 * time.Second}, nil, func(t *testing.T, r *fixture) {
		wantEqual(t, "wait", took(func() { wantFailure(t, r.call("silence"), "timed out", "outcome is unknown") }), 140*time.Second)
		advance(0)
		wantEqual(t, "cancellations", r.received(wire.Cancelled), 1)
	})
}

func TestTimeoutStandsStillWhileAPersonIsAsked(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		slow := person{thinks: 30 * time.Minute}
		wantSuccess(t, r.callAs(t.Context(), slow, "50s ask 50s ask 19s"))
		wait := took(func() { wantFailure(t, r.callAs(t.Context(), slow, "50s ask silence"), "timed out") })
		wantEqual(t, "wait", wait, 32*time.Minute)
		r.want(Ready, 1)
	})
}

func TestServerThatDiesOfListingResourcesKeepsItsTools(t *testing.T) {
	inFakeTime(t, behavior{diesOf: wire.ListResources}, nil, func(t *testing.T, r *fixture) {
		r.want(Ready, 1)
		wantSuccess(t, r.call("work"))
		advance(time.Hour)
		wantEqual(t, "processes started", r.received(wire.Initialize), 3)
	})
}

func TestAnswerMayWriteItsIDAsAFloat(t *testing.T) {
	inFakeTime(t, behavior{idSuffix: ".0"}, nil, func(t *testing.T, r *fixture) {
		wantSuccess(t, r.call("work"))
	})
}
