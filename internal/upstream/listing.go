package upstream

import (
	"context"
	"sync/atomic"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A listingStore holds the listing that a server offers, and keeps the copy in the cache. It knows
// nothing about connections: whoever fetched a listing passes it through reviewed, and then to set.
//
// A stored listing is immutable and carries the guard's verdicts. All methods may be called
// concurrently, and reading takes no lock.
type listingStore struct {
	ctx    context.Context // bounds the guard's reviews
	server *serverConfig

	listing  atomic.Pointer[registry.Listing] // nil until there is one
	common   atomic.Pointer[registry.Listing] // see [Server.CommonListing]
	called   atomic.Bool                      // whether a call or subscription has reached the server
	replaced signal                           // raised by set, for the guardWatcher
}

func newListingStore(ctx context.Context, server *serverConfig) *listingStore {
	return &listingStore{ctx: ctx, server: server, replaced: newSignal()}
}

// current returns the listing, or nil if there is none yet.
func (l *listingStore) current() *registry.Listing { return l.listing.Load() }

// set replaces the listing with one that reviewed returned. It never blocks, so it may be called
// with a lock held. The caller then calls [serverConfig.notifyChanged].
func (l *listingStore) set(listing *registry.Listing) {
	l.listing.Store(listing)
	if !l.server.listsForOneCaller() && (!l.server.Private || !l.called.Load()) {
		l.common.Store(listing)
	}
	l.replaced.raise()
}

// reviewed returns a copy of listing that carries the guard's verdicts. It may block on the
// database. Without a guard, or for nil, it returns its argument.
func (l *listingStore) reviewed(listing *registry.Listing) *registry.Listing {
	if l.server.Guard == nil || listing == nil {
		return listing
	}
	result := *listing
	result.Review = l.server.Guard.Review(l.ctx, l.server.config(), listing)
	return &result
}

// reviewAgain renews the verdicts if an approval or new guard settings could have changed them.
// It reports whether something in the listing still waits for approval.
func (l *listingStore) reviewAgain() (pending bool) {
	old := l.current()
	if old == nil {
		return false
	}
	if !old.Review.Pending() && old.Review.Guard == l.server.config().Guard {
		return false
	}
	fresh := l.reviewed(old)
	if !fresh.Review.Equal(&old.Review) {
		// If the swap fails, set was called meanwhile, and its signal leads to another review.
		l.listing.CompareAndSwap(old, fresh)
		l.server.notifyChanged()
	}
	return fresh.Review.Pending()
}

// loadCache sets the listing to the cached one for the given settings, and reports whether there is one.
func (l *listingStore) loadCache(settings *config.Server) bool {
	listing, isLatest := l.server.cached(settings)
	listing = l.reviewed(listing)
	if listing != nil && !isLatest && (len(listing.Review.Verdicts) > 0 || listing.Review.Instructions != registry.Verdict{}) {
		// The pins may have been approved from a later listing. A tool that is held because this one is
		// outdated could not be called, so nothing would start the server and replace the listing.
		listing = nil
	}
	l.set(listing)
	return listing != nil
}

// saveCache caches a listing that was fetched with the given settings. A failure is only logged,
// because the cache is an optimization.
func (l *listingStore) saveCache(settings config.Connection, listing *registry.Listing) {
	if l.server.CacheDir == "" || l.server.listsForOneCaller() || l.server.Private && listing != l.common.Load() {
		return
	}
	settings = settings.Unresolved()
	if settings.Transport == config.SSE {
		// SSE may have been a fallback, and the cache is looked up by the configured transport.
		settings.Transport = l.server.config().Connection.Transport
	}
	key, data := encodeCache(l.server.Folder, settings, listing, l.server.Redactor)
	if err := cacheOf(l.server.CacheDir, l.server.config().ID()).write(key, data); err != nil {
		l.server.Logger.Debug("the list of tools could not be cached", "error", err)
	}
}
