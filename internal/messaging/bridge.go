// Package messaging offers chat conversations as MCP tools, and posts calls that wait for approval
// to a chat. It implements everything that is the same on all platforms: whose messages are
// accepted, which chats may be written to, storage, events, the splitting of long messages, and
// retries. Each platform's protocol is in a sub-package that implements [platform.Adapter].
//
// Create a [Bridge] with [New]. [Bridge.Tools] returns the tools, [Bridge.SyncListeners] starts
// receiving messages, [Bridge.PostApprovalRequest] asks for an approval, and [Bridge.Check] finds
// mistakes in the settings.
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

// Options configure a [Bridge].
type Options struct {
	// Config returns the current config. It is called on each use, so reloads take effect.
	Config func() *config.Config
	// Kinds are the supported platforms.
	Kinds    []platform.Kind
	Store    *store.Store
	Logger   *slog.Logger
	Redactor *redact.Redactor
	// Listen makes the bridge receive messages from every platform that is set up.
	Listen bool
	// Draining, if set, returns a channel that is closed when the gateway begins to shut down.
	// events_wait then returns early, so that it does not delay the shutdown.
	Draining func() <-chan struct{}
}

// A Bridge connects one process to the chat platforms. It opens no connection and no database until
// it is used, and it is safe for concurrent use. It owns the goroutines that it starts, which
// [Bridge.Close] ends.
type Bridge struct {
	options Options
	ctx     context.Context // cancelled by Close
	cancel  context.CancelFunc
	// listeners has a goroutine for each account that is listened to. backgroundPosts has one for
	// each message about an approval that is being posted.
	listeners, backgroundPosts sync.WaitGroup
	// hermesIsNew records that Hermes's state.db did not exist when this process last looked. If
	// the file appears later, all of its messages are new and become events.
	hermesIsNew atomic.Bool

	mu             sync.Mutex // guards the fields below
	closed         bool
	accounts       map[string]*account  // by platform name
	postedRequests map[string]time.Time // the expiry of each approval request that was posted, by id
	pendingPosts   int                  // the number of goroutines in backgroundPosts
}

// New returns a bridge. The caller must close it.
func New(options Options) *Bridge {
	b := &Bridge{options: options, accounts: map[string]*account{}, postedRequests: map[string]time.Time{}}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

// Close waits up to two seconds for messages about approvals to be posted, and then stops all
// listeners and waits for them.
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

// checkEnabled returns an error if a mistake in the config has turned messaging off.
func (b *Bridge) checkEnabled() error {
	if reason := b.settings().Off; reason != "" {
		return fmt.Errorf("messaging is off, because of a mistake in the config: %s", reason)
	}
	return nil
}
