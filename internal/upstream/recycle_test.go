package upstream

import (
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func idleAfter(d time.Duration) func(*config.Server) {
	return func(s *config.Server) { s.IdleTimeout = d }
}

func oldAfter(d time.Duration) func(*config.Server) {
	return func(s *config.Server) { s.MaxLifetime = d }
}

func TestIdleChildStopsAndWakesOnce(t *testing.T) {
	inFakeTime(t, behavior{}, idleAfter(10*time.Minute), func(t *testing.T, r *fixture) {
		advance(9 * time.Minute)
		wantSuccess(t, r.call("work"))
		advance(10*time.Minute - time.Second) // keepalives are no use of it
		r.want(Ready, 1)
		advance(time.Second)
		r.want(Idle, 1)
		advance(24 * time.Hour)
		wantEqual(t, "children", r.living(), 0)
		listing, _ := r.Listing()
		wantEqual(t, "tools still listed", len(listing.Items[registry.Tool]), 1)

		r.behave(behavior{startDelay: 20 * time.Second})
		calls := r.begin(50, "work")
		for range 50 {
			wantSuccess(t, <-calls)
		}
		wantEqual(t, "later attempts", len(r.pauses()), 1)
		advance(10 * time.Minute)
		r.want(Idle, 2)
	})
}

func TestRecyclingWaitsForTheCall(t *testing.T) {
	for name, limit := range map[string]func(*config.Server){"idle": idleAfter(10 * time.Second), "old": oldAfter(10 * time.Second)} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, behavior{}, limit, func(t *testing.T, r *fixture) {
				call := r.begin(1, "95s")
				advance(time.Minute)
				r.want(Ready, 1)
				wantSuccess(t, <-call)
				advance(10 * time.Second)
				r.want(Idle, 1)
				wantEqual(t, "children", r.living(), 0)
			})
		})
	}
}

func TestLifetimeEndsBetweenBackToBackCalls(t *testing.T) {
	inFakeTime(t, behavior{}, oldAfter(time.Minute), func(t *testing.T, r *fixture) {
		for range 10 {
			wantSuccess(t, r.call("25s"))
		}
		r.want(Ready, 4)
		wantEqual(t, "children", r.living(), 1)
	})
}

func TestLifetimeEndsUnderOverlappingCalls(t *testing.T) {
	inFakeTime(t, behavior{}, oldAfter(time.Minute), func(t *testing.T, r *fixture) {
		first := r.newest()
		var calls []<-chan error
		for range 40 {
			calls = append(calls, r.begin(1, "20s"))
			advance(7 * time.Second)
		}
		wantEqual(t, "the first child has stopped", first.life.Err() != nil, true)
		for _, call := range calls {
			wantSuccess(t, <-call)
		}
		wantEqual(t, "starts", r.Status().Starts, 2)
	})
}

func TestRecyclingWaitsForATasksResult(t *testing.T) {
	inFakeTime(t, behavior{}, oldAfter(10*time.Second), func(t *testing.T, r *fixture) {
		request := func(method, params string) {
			_, err := r.Call(t.Context(), &registry.Call{Method: method, Params: wire.Fields([]byte(params)), Peer: person{}})
			wantSuccess(t, err)
		}
		request(wire.CallTool, `{"name":"15s task","task":{}}`) // the lifetime ends while it is being made
		advance(30 * time.Minute)
		request(wire.TaskResult, `{"taskId":"t"}`)
		advance(time.Second)
		r.want(Idle, 1)
	})
}

func TestSubscriptionKeepsAChildAndOutlivesIt(t *testing.T) {
	inFakeTime(t, behavior{}, func(s *config.Server) { s.IdleTimeout, s.MaxLifetime = time.Minute, time.Hour }, func(t *testing.T, r *fixture) {
		stop, err := r.Subscribe(t.Context(), "file:///a", func(wire.Object) {})
		wantSuccess(t, err)
		advance(90 * time.Minute)
		r.want(Ready, 2)
		wantEqual(t, "subscriptions", r.received(wire.Subscribe), 2)
		stop()
		advance(time.Minute)
		r.want(Idle, 2)
	})
}

func TestNewLimitsApplyToTheRunningChild(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		advance(time.Hour)
		wantEqual(t, "restarts", r.reconfigure(idleAfter(time.Minute)), false)
		r.want(Idle, 1)
	})
}

func TestEndOfLazinessDoesNotWakeALaterSleep(t *testing.T) {
	inFakeTime(t, behavior{}, func(s *config.Server) { s.Lazy, s.IdleTimeout = true, time.Minute }, func(_ *testing.T, r *fixture) {
		r.reconfigure(func(s *config.Server) { s.Lazy = false })
		advance(time.Minute)
		r.want(Idle, 1)
	})
}
