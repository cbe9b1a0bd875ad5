package upstream

import (
	"context"
	"sync/atomic"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A Guard checks a server's command before it runs, and each listing before it is offered.
type Guard interface {
	// Admit returns an error if the server's command must not run.
	Admit(context.Context, *config.Server) (warning string, err error)
	// Review returns the verdicts on a listing.
	Review(context.Context, *config.Server, *registry.Listing) registry.Review
	// Watch signals once immediately, and then whenever something may have been approved.
	Watch() (changed <-chan struct{}, stop func())
}

// A guardWatcher keeps the guard's verdicts on one server's command and listing in step with
// approvals and settings. One goroutine calls run, and any may call the other methods.
type guardWatcher struct {
	ctx     context.Context // bounds run's calls of the guard
	server  *serverConfig
	listing *listingStore

	reviewNeeded signal
	commandHeld  atomic.Bool // whether the guard refused the command at the last attempt to connect
	stopped      atomic.Bool
}

func newGuardWatcher(ctx context.Context, server *serverConfig, listing *listingStore) *guardWatcher {
	return &guardWatcher{ctx: ctx, server: server, listing: listing, reviewNeeded: newSignal()}
}

// admit returns an error if the guard holds the server's command. run then watches for its approval.
func (w *guardWatcher) admit(ctx context.Context, settings *config.Server) error {
	if w.server.Guard == nil {
		return nil
	}
	// The guard stores a digest of the command, which must not depend on secrets.
	typed := *settings
	typed.Connection = settings.Connection.Unresolved()
	warning, err := w.server.Guard.Admit(ctx, &typed)
	if warning != "" {
		w.server.Logger.Warn("its command: " + warning)
	}
	held := err != nil
	if wasHeld := w.commandHeld.Swap(held); wasHeld != held {
		w.requestReview()
	}
	return err
}

// requestReview makes run check the verdicts again.
func (w *guardWatcher) requestReview() { w.reviewNeeded.raise() }

// stop makes run return. It does not wait for that.
func (w *guardWatcher) stop() {
	w.stopped.Store(true)
	w.reviewNeeded.raise()
}

// run renews the verdicts until stop is called, and calls commandApproved when a held command may
// run. It watches the database for approvals only while something is held.
func (w *guardWatcher) run(commandApproved func()) {
	var approvals <-chan struct{} // nil while nothing is held
	stopWatching := func() {}
	defer func() { stopWatching() }()
	for {
		select {
		case <-w.reviewNeeded:
		case <-w.listing.replaced:
		case <-approvals:
		}
		if w.stopped.Load() {
			return
		}
		listingPending := w.listing.reviewAgain()
		commandHeld := w.commandHeld.Load()
		if commandHeld {
			if _, err := w.server.Guard.Admit(w.ctx, w.server.config()); err == nil {
				commandApproved()
			}
		}
		switch {
		case !listingPending && !commandHeld:
			stopWatching()
			approvals, stopWatching = nil, func() {}
		case approvals == nil:
			approvals, stopWatching = w.server.Guard.Watch()
		}
	}
}
