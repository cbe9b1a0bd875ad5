package messaging

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	// takeoverInterval is how often a process tries to become an account's listener while another
	// process has that role.
	takeoverInterval = time.Second
	// The delay before reconnecting doubles from firstRetryDelay up to maxRetryDelay. After a
	// refusal, such as for a bad token, it is at least refusedRetryDelay.
	firstRetryDelay   = time.Second
	maxRetryDelay     = 2 * time.Minute
	refusedRetryDelay = 5 * time.Minute
)

// SyncListeners starts and stops listeners to match the current config. If approval requests are
// posted through a bot that is Talaria's alone, that bot is listened to even without
// [Options.Listen].
func (b *Bridge) SyncListeners() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	approvalsPlatform, _ := splitTarget(b.settings().ApprovalsTo.Text)
	for _, name := range b.platforms() {
		if !b.options.Listen && name != approvalsPlatform && b.accounts[name] == nil {
			continue
		}
		a, err := b.accountLocked(name)
		switch {
		case err != nil:
			if !errors.Is(err, errNotSetUp) {
				b.options.Logger.Error("not listening", "platform", name, "because", err)
			}
		case b.checkEnabled() != nil || !b.options.Listen && (name != approvalsPlatform || !a.isTalariaBot()):
			a.stopListenerLocked()
		case a.stopListening == nil:
			b.startListenerLocked(a)
		}
	}
	if b.options.Listen && len(b.accounts) == 0 {
		b.options.Logger.Warn("there is nothing to listen to; set a platform's variables, such as TELEGRAM_BOT_TOKEN", "in", b.options.Config().DotenvPath())
	}
}

// startListenerLocked starts a listener for an account, or logs why the account can't receive. b.mu must
// be locked.
func (b *Bridge) startListenerLocked(a *account) {
	if err := a.CanReceive(); err != nil {
		a.variables.Log().Warn("not listening", "because", err)
		return
	}
	if a.allowsNobody() {
		a.variables.Log().Warn("no sender is allowed; list the ids of those who may write in "+a.variables.FullName(a.variable("ALLOWED_USERS")), "in", b.options.Config().DotenvPath())
	}
	ctx, stop := context.WithCancel(b.ctx)
	receiving := make(chan struct{})
	a.stopListening = stop
	a.receiving = receiving
	l := &listener{bridge: b, account: a, markReceiving: sync.OnceFunc(func() { close(receiving) }), loggedIgnored: map[string]bool{}}
	b.listeners.Go(func() { l.run(ctx) })
}

// stopListenerLocked cancels the account's listener, if it has one. Bridge.mu must be locked.
func (a *account) stopListenerLocked() {
	if a.stopListening != nil {
		a.stopListening()
		a.stopListening, a.receiving = nil, nil
	}
}

// role returns the name of the store role that the account's listener takes. The checkpoint that
// holds the account's cursor has the same name.
func (a *account) role() string { return "listen-" + a.id }

// run tries to take the account's role, and receives messages while it has the role, until ctx
// ends. Only one process receives for an account at a time.
func (l *listener) run(ctx context.Context) {
	defer l.markReceiving()
	log := l.account.variables.Log()
	lastLogged := "" // the last error that was logged, which is not logged again
	for {
		leading, resign, err := l.bridge.options.Store.TryLead(ctx, l.account.role())
		switch {
		case err == nil:
			l.receive(leading)
			resign()
			lastLogged = ""
		case err.Error() == lastLogged || ctx.Err() != nil:
			// There is nothing new to log.
		case errors.Is(err, store.ErrRoleTaken):
			log.Info("another process receives for this account; this one takes over when it ends")
			l.markReceiving()
			lastLogged = err.Error()
		default:
			log.Error("not listening yet", "because", err)
			lastLogged = err.Error()
		}
		if platform.Sleep(ctx, takeoverInterval) != nil {
			return
		}
	}
}

// receive runs the adapter's Receive, and runs it again after a delay each time that it returns,
// until ctx ends.
func (l *listener) receive(ctx context.Context) {
	for delay := firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		began := time.Now()
		l.connected.Store(false)
		cursor, err := l.bridge.options.Store.Checkpoint(ctx, l.account.role())
		if err == nil {
			err = l.account.Receive(ctx, cursor, l)
		}
		if ctx.Err() != nil {
			return
		}
		// A connection that worked for a while resets the delay.
		if l.connected.Load() && time.Since(began) > time.Minute {
			delay = firstRetryDelay
		}
		fault, wait := platform.FaultOf(err)
		wait = max(wait, delay)
		if fault == platform.Refused {
			wait = max(wait, refusedRetryDelay)
		}
		l.account.variables.Log().Warn("receiving has stopped", "error", err, "retry_in", wait)
		if platform.Sleep(ctx, wait) != nil {
			return
		}
	}
}
