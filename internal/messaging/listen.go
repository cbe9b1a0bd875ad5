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
	// takeoverInterval is how soon a listener's place is taken after it has died.
	takeoverInterval  = time.Second
	firstRetryDelay   = time.Second
	maxRetryDelay     = 2 * time.Minute
	refusedRetryDelay = 5 * time.Minute
)

// SyncListeners starts and stops listeners to suit the config in force. A bot of Talaria's
// own that approvals go to is listened to even without [Options.Listen].
func (b *Bridge) SyncListeners() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	approvals, _ := splitTarget(b.settings().ApprovalsTo.Text)
	for _, name := range b.platforms() {
		if !b.options.Listen && name != approvals && b.accounts[name] == nil {
			continue
		}
		a, err := b.accountLocked(name)
		switch {
		case err != nil:
			if !errors.Is(err, errNotSetUp) {
				b.options.Logger.Error("not listening", "platform", name, "because", err)
			}
		case b.checkEnabled() != nil || !b.options.Listen && (name != approvals || !a.isTalariaBot()):
			a.stopListenerLocked()
		case a.stopListening == nil:
			b.startListening(a)
		}
	}
	if b.options.Listen && len(b.accounts) == 0 {
		b.options.Logger.Warn("there is nothing to listen to; set a platform's variables, such as TELEGRAM_BOT_TOKEN", "in", b.options.Config().DotenvPath())
	}
}

func (b *Bridge) startListening(a *account) {
	if err := a.CanReceive(); err != nil {
		a.variables.Log().Warn("not listening", "because", err)
		return
	}
	if a.allowsNobody() {
		a.variables.Log().Warn("nobody is heard; list the ids of those who may write in "+a.variables.FullName(a.variable("ALLOWED_USERS")), "in", b.options.Config().DotenvPath())
	}
	ctx, stop := context.WithCancel(b.ctx)
	attended := make(chan struct{})
	a.stopListening = stop
	a.receiving = attended
	l := &listener{bridge: b, account: a, markReceiving: sync.OnceFunc(func() { close(attended) }), loggedIgnored: map[string]bool{}}
	b.listeners.Go(func() { l.run(ctx) })
}

// stopListenerLocked ends the account's listener, if it has one. The bridge's lock must be held.
func (a *account) stopListenerLocked() {
	if a.stopListening != nil {
		a.stopListening()
		a.stopListening, a.receiving = nil, nil
	}
}

func (a *account) role() string { return "listen-" + a.id }

// run competes for the account until ctx ends.
func (l *listener) run(ctx context.Context) {
	defer l.markReceiving()
	log := l.account.variables.Log()
	said := "" // the last error that was logged, which is not logged again
	for {
		leading, resign, err := l.bridge.options.Store.TryLead(ctx, l.account.role())
		switch {
		case err == nil:
			l.receive(leading)
			resign()
			said = ""
		case err.Error() == said || ctx.Err() != nil:
		case errors.Is(err, store.ErrRoleTaken):
			log.Info("another process receives for this account; this one takes over when it ends")
			l.markReceiving()
			said = err.Error()
		default:
			log.Error("not listening yet", "because", err)
			said = err.Error()
		}
		if platform.Sleep(ctx, takeoverInterval) != nil {
			return
		}
	}
}

// receive keeps the adapter connected until ctx ends.
func (l *listener) receive(ctx context.Context) {
	for pause := firstRetryDelay; ; pause = min(2*pause, maxRetryDelay) {
		began := time.Now()
		l.connected.Store(false)
		cursor, err := l.bridge.options.Store.Checkpoint(ctx, l.account.role())
		if err == nil {
			err = l.account.Receive(ctx, cursor, l)
		}
		if ctx.Err() != nil {
			return
		}
		if l.connected.Load() && time.Since(began) > time.Minute {
			pause = firstRetryDelay
		}
		fault, wait := platform.FaultOf(err)
		wait = max(wait, pause)
		if fault == platform.Refused {
			wait = max(wait, refusedRetryDelay)
		}
		l.account.variables.Log().Warn("receiving has stopped", "error", err, "retry_in", wait)
		if platform.Sleep(ctx, wait) != nil {
			return
		}
	}
}
