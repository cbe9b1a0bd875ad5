package upstream

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A holdingGuard holds a listing's instructions until they are approved.
type holdingGuard struct {
	approved atomic.Bool
	changed  signal
	watchers atomic.Int64
}

func (*holdingGuard) Admit(context.Context, *config.Server) (string, error) { return "", nil }

func (g *holdingGuard) Review(_ context.Context, server *config.Server, _ *registry.Listing) registry.Review {
	review := registry.Review{Guard: server.Guard}
	if !g.approved.Load() {
		review.Instructions.Held = "they are new"
	}
	return review
}

func (g *holdingGuard) Watch() (<-chan struct{}, func()) {
	g.watchers.Add(1)
	g.changed.raise()
	return g.changed, func() { g.watchers.Add(-1) }
}

func TestListingIsCachedAndReviewedWithoutAConnection(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		guard := &holdingGuard{changed: newSignal()}
		var changes atomic.Int64
		settings := defaultSettings()
		server := newServerConfig(settings, defaultLimits(), Options{
			Logger: slog.New(slog.DiscardHandler), Redactor: redact.New(nil), CacheDir: dir, Guard: guard,
			Changed: func() { changes.Add(1) },
		})
		listings := newListingStore(t.Context(), server)
		watcher := newGuardWatcher(t.Context(), server, listings)
		go watcher.run(func() {})
		defer watcher.stop()
		wantEqual(t, "cached at first", listings.loadCache(settings), false)

		fetched := &registry.Listing{Version: wire.VersionHandshake, Instructions: "Work."}
		fetched.Items[registry.Tool] = parseItems(registry.Tool, []json.RawMessage{[]byte(`{"name":"work","inputSchema":{"type":"object"}}`)}, false)
		listings.saveCache(settings.Connection, fetched)
		if !listings.loadCache(settings) {
			t.Fatal("the listing was not cached")
		}
		synctest.Wait()
		held := listings.current()
		wantEqual(t, "tools", len(held.Items[registry.Tool]), 1)
		wantEqual(t, "held before the approval", held.Review.Pending(), true)
		wantEqual(t, "watchers before the approval", guard.watchers.Load(), 1)

		guard.approved.Store(true)
		guard.changed.raise()
		synctest.Wait()
		wantEqual(t, "held after the approval", listings.current().Review.Pending(), false)
		wantEqual(t, "the earlier listing is unchanged", held.Review.Pending(), true)
		wantEqual(t, "watchers after the approval", guard.watchers.Load(), 0)
		wantEqual(t, "notifications", changes.Load(), 1)
	})
}
