package approval

import (
	"context"
	"encoding/json"
	"log/slog"
	"path/filepath"
	"strconv"
	"strings"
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
		peer, started := &progressRecorder{}, time.Now()
		wantRefusal(t, newBroker(t).Await(t.Context(), newCall(peer, `{}`)), "within 10 minutes")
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
