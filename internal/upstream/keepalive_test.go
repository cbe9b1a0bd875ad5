package upstream

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func pingEvery(d time.Duration) func(*config.Server) {
	return func(s *config.Server) { s.Keepalive = d }
}

func TestKeepaliveGoesOnlyToAQuietServer(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		for range 30 {
			wantSuccess(t, r.call("work"))
			advance(time.Minute)
		}
		wantEqual(t, "pings while in use", r.received(wire.Ping), 0)
		advance(30 * time.Minute)
		wantEqual(t, "pings while quiet", r.received(wire.Ping), 10)
		r.want(Ready, 1)
	})
}

func TestKeepaliveReplacesAHungServer(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		advance(time.Second)
		r.newest().hang()
		advance(7 * time.Minute)
		r.want(Ready, 2)
		wantEqual(t, "children", r.living(), 1)
		wantEqual(t, "the last error says hung", strings.Contains(r.Status().LastError, "hung"), true)
	})
}

func TestTimeoutPromptsAKeepalive(t *testing.T) {
	inFakeTime(t, behavior{}, pingEvery(time.Hour), func(t *testing.T, r *fixture) {
		r.newest().hang()
		wantFailure(t, r.call("work"), "timed out")
		advance(2 * maxProbeTimeout)
		r.want(Ready, 2)
	})
}

func TestCallersWhoKeepTryingDoNotHideAHungServer(t *testing.T) {
	for name, timeout := range map[string]time.Duration{"they time out": time.Hour, "they cancel": 50 * time.Second} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, behavior{}, func(s *config.Server) { s.Breaker.Cooldown = 10 * time.Second }, func(t *testing.T, r *fixture) {
				r.newest().hang()
				for start := time.Now(); time.Since(start) < 15*time.Minute; advance(time.Second) {
					ctx, cancel := context.WithTimeout(t.Context(), timeout)
					err := r.callAs(ctx, person{}, "work")
					cancel()
					if err == nil {
						return
					}
				}
				t.Fatal("the server was never replaced")
			})
		})
	}
}

func TestKeepaliveSparesABusyServer(t *testing.T) {
	often := func(s *config.Server) { s.Keepalive, s.Timeout = 5*time.Second, time.Hour }
	t.Run("with a long call", func(t *testing.T) {
		inFakeTime(t, behavior{oneThread: true}, often, func(t *testing.T, r *fixture) {
			wantSuccess(t, r.call("59m"))
			r.want(Ready, 1)
		})
	})
	t.Run("with a call that timed out, and then the next", func(t *testing.T) {
		inFakeTime(t, behavior{oneThread: true}, often, func(t *testing.T, r *fixture) {
			wantFailure(t, r.call("60m25s"), "timed out")
			wantSuccess(t, r.call("50m"))
			r.want(Ready, 1)
		})
	})
	t.Run("with a long call behind a cancelled one", func(t *testing.T) {
		inFakeTime(t, behavior{oneThread: true}, often, func(t *testing.T, r *fixture) {
			ctx, cancel := context.WithTimeout(t.Context(), 7*time.Second)
			defer cancel()
			wantEqual(t, "error", r.callAs(ctx, person{}, "20s silence"), context.DeadlineExceeded)
			wantSuccess(t, r.call("50m"))
			r.want(Ready, 1)
		})
	})
}

func TestKeepaliveSparesAServerThatMishandlesPing(t *testing.T) {
	for onPing, starts := range map[string]int{"refuse": 1, "ignore": 1, "die": 2} {
		t.Run(onPing, func(t *testing.T) {
			inFakeTime(t, behavior{ping: onPing}, nil, func(t *testing.T, r *fixture) {
				advance(24 * time.Hour)
				r.want(Ready, starts)
				if onPing != "refuse" {
					wantEqual(t, "pings", r.received(wire.Ping), 1)
				}
				r.newest().hang()
				advance(8 * time.Minute)
				r.want(Ready, starts+1)
			})
		})
	}
}

func TestRestartDuringAKeepaliveDropsNoCall(t *testing.T) {
	inFakeTime(t, behavior{ping: "ignore"}, nil, func(t *testing.T, r *fixture) {
		for r.received(wire.Ping) == 0 {
			advance(time.Second)
		}
		call := r.begin(1, "10s")
		r.reconfigure(newArguments)
		wantSuccess(t, <-call)
	})
}

func TestNewKeepaliveIntervalAppliesAtOnce(t *testing.T) {
	inFakeTime(t, behavior{}, pingEvery(24*time.Hour), func(t *testing.T, r *fixture) {
		r.reconfigure(pingEvery(10 * time.Second))
		advance(time.Minute)
		wantEqual(t, "pings", r.received(wire.Ping), 6)
	})
}
