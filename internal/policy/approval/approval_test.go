package approval

import (
	"context"
	"encoding/json"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A progressRecorder is a client without elicitation that records the progress it receives.
type progressRecorder struct {
	registry.Peer
	progress []string
}

func (*progressRecorder) Capabilities() wire.Capabilities { return wire.Capabilities{} }

func (p *progressRecorder) Notify(_ string, params wire.Object) {
	p.progress = append(p.progress, string(params.Get("progress")))
}

func newBroker(t *testing.T) *Broker {
	s := store.SQLite(filepath.Join(t.TempDir(), "talaria.db"))
	t.Cleanup(s.Close)
	return &Broker{Store: s, Logger: slog.New(slog.DiscardHandler)}
}

func newCall(peer registry.Peer, arguments string) *registry.Call {
	return &registry.Call{
		Params: wire.Object{}.With("arguments", json.RawMessage(arguments)).WithMeta("progressToken", wire.Quote("p")),
		Caller: registry.LocalUser(), Peer: peer,
		Entry: &registry.Entry{Server: "git", Item: &registry.Item{Name: "drop", Digest: "d"}},
	}
}

func wantRefusal(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "did not run") || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want a refusal with %q", err, part)
	}
}

func TestARequestExpiresAndSendsProgressMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Another waiter starts the heartbeats earlier. Otherwise one is written at the very moment at which
		// the request expires, and the call may wait a millisecond for the database's lock.
		b := newBroker(t)
		_, stop := b.monitor.watch(b.Store, &store.Request{ID: "other"})
		defer stop()
		time.Sleep(time.Second)

		peer, started := &progressRecorder{}, time.Now()
		wantRefusal(t, b.Await(t.Context(), newCall(peer, `{}`)), "within 10 minutes")
		if waited := time.Since(started); waited != Lifetime {
			t.Errorf("waited %v of fake time, want %v", waited, Lifetime)
		}
		if len(peer.progress) < int(Lifetime/heartbeatInterval) {
			t.Errorf("progress came %d times", len(peer.progress))
		}
		last := -1.0
		for _, text := range peer.progress {
			progress, err := strconv.ParseFloat(text, 64)
			if err != nil || progress <= last {
				t.Fatalf("progress went from %v to %s", last, text)
			}
			last = progress
		}
	})
}

func TestALateApprovalExpiresWithItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(t)
		briefly := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return b.Await(ctx, newCall(&progressRecorder{}, `{}`))
		}
		for _, delay := range []time.Duration{Lifetime - time.Minute, Lifetime} {
			if briefly() == nil {
				t.Fatal("a call ran without approval")
			}
			waiting, err := b.Store.WaitingRequests(t.Context())
			if err != nil || len(waiting) != 1 || b.Store.Decide(t.Context(), waiting[0].ID, store.Once) != nil {
				t.Fatalf("could not answer %v: %v", waiting, err)
			}
			time.Sleep(delay)
			if err := briefly(); (err == nil) != (delay < Lifetime) {
				t.Errorf("a retry after %v gave %v", delay, err)
			}
		}
	})
}

func TestNothingRunsWhenTheStoreFailsDuringTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(t)
		time.AfterFunc(7*time.Second, b.Store.Close)
		wantRefusal(t, b.Await(t.Context(), newCall(&progressRecorder{}, `{}`)), "database failed")
	})
}

func TestArgumentsAreBounded(t *testing.T) {
	call := newCall(&progressRecorder{}, `{"text":"`+strings.Repeat("x", maxArgumentBytes)+`"}`)
	wantRefusal(t, newBroker(t).Await(t.Context(), call), "too large")
}

// startWaiting starts n different calls, of as few principals as possible, and returns where their
// outcomes arrive. The calls end with the test.
func startWaiting(t *testing.T, b *Broker, n int) <-chan error {
	outcomes := make(chan error, n)
	var calls sync.WaitGroup
	t.Cleanup(calls.Wait)
	for i := range n {
		call := newCall(&progressRecorder{}, `{"n":`+strconv.Itoa(i)+`}`)
		call.Caller.Principal = strconv.Itoa(i / store.MaxWaiting)
		call.Params = call.Params.Without("_meta")
		calls.Go(func() { outcomes <- b.Await(t.Context(), call) })
		synctest.Wait()
	}
	return outcomes
}

func TestWaitingCallsShareTheirStatementsAndHearAnotherProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "talaria.db")
		b, other := &Broker{Store: store.SQLite(path), Logger: slog.New(slog.DiscardHandler)}, store.SQLite(path)
		t.Cleanup(b.Store.Close)
		t.Cleanup(other.Close)
		idle := func() float64 {
			return testing.AllocsPerRun(1, func() { time.Sleep(2 * presenceTimeout); synctest.Wait() })
		}
		first := startWaiting(t, b, 1)
		one := idle()
		outcomes := startWaiting(t, b, 50)
		// A transaction for each call takes over 100 allocations in each heartbeat.
		if each := (idle() - one) / 50 / 6; each > 20 {
			t.Errorf("a waiting call takes %.0f allocations in each heartbeat", each)
		}
		waiting, err := other.WaitingRequests(t.Context())
		if err != nil || len(waiting) != 51 || slices.ContainsFunc(waiting, func(r store.Request) bool { return r.CallerLeft }) {
			t.Fatalf("got %v and %v, want 51 requests whose callers wait", waiting, err)
		}

		decide := func(r store.Request, decision store.Decision, want int) {
			t.Helper()
			if err := other.Decide(t.Context(), r.ID, decision); err != nil {
				t.Fatal(err)
			}
			time.Sleep(250 * time.Millisecond)
			synctest.Wait()
			if got := len(first) + len(outcomes); got != want {
				t.Fatalf("after %q, %d calls have ended, want %d", decision, got, want)
			}
		}
		decide(waiting[1], store.Deny, 1)
		wantRefusal(t, <-outcomes, "denied")
		decide(waiting[2], store.Once, 1)
		decide(waiting[3], store.Always, 2)
		for i, r := range append(waiting[4:], waiting[0]) {
			decide(r, store.Once, 3+i)
		}
		for range 49 {
			if err := <-outcomes; err != nil {
				t.Error(err)
			}
		}
	})
}
