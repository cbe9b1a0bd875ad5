// Package messaging offers chat conversations as tools, and puts calls that wait
// for approval to a chat. It holds all that is the same on every platform: who is
// heard, where may be written, storage, events, splitting and retries.
package messaging

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/messaging/hermes"
	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
)

// Options are what a [Bridge] is made from.
type Options struct {
	// Config returns the config in force.
	Config   func() *config.Config
	Kinds    []platform.Kind
	Store    *store.Store
	Logger   *slog.Logger
	Redactor *redact.Redactor
	// Listen receives from every platform that is set up.
	Listen bool
	// Draining, if set, returns what is closed when serving ends. A wait for events would only hold that up.
	Draining func() <-chan struct{}
}

// A Bridge is one process's view of the chats. It costs nothing until it is used.
type Bridge struct {
	options Options
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	// listeners has a goroutine for each account that is listened to, and notices one for each post about an approval.
	listeners, backgroundPosts sync.WaitGroup
	// hermesIsNew says that there was no state.db when this process looked, so none of one is history.
	hermesIsNew atomic.Bool

	mu             sync.Mutex // guards what follows
	closed         bool
	accounts       map[string]*account
	postedRequests map[string]time.Time // the requests that were posted, until they expire
	pendingPosts   int                  // notices
}

// New returns a bridge, which must be closed.
func New(options Options) *Bridge {
	b := &Bridge{options: options, accounts: map[string]*account{}, postedRequests: map[string]time.Time{}}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

// Close gives posts about approvals a moment to go out, and stops listening.
func (b *Bridge) Close() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	defer time.AfterFunc(2*time.Second, b.cancel).Stop()
	b.backgroundPosts.Wait()
	b.cancel()
	b.listeners.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, a := range b.accounts {
		a.transport.CloseIdleConnections()
	}
}

func (b *Bridge) settings() *config.Messaging { return &b.options.Config().Messaging }

func (b *Bridge) hermes() hermes.Home { return hermes.Home(b.options.Config().Home.Dir) }

// checkEnabled says why nothing may be done, if that is so.
func (b *Bridge) checkEnabled() error {
	if reason := b.settings().Off; reason != "" {
		return fmt.Errorf("messaging is off, because of a mistake in the config: %s", reason)
	}
	return nil
}
