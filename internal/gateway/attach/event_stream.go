package attach

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// startEventStream starts [relay.runEventStream] in the background, and waits for its first
// attempt to connect.
func (r *relay) startEventStream(ctx context.Context, s *session, ready <-chan struct{}) {
	tried := make(chan struct{})
	r.background.Go(func() { r.runEventStream(s, sync.OnceFunc(func() { close(tried) }), ready) })
	select {
	case <-tried:
	case <-ctx.Done():
	}
}

// runEventStream reads the session's GET stream, which carries the messages that belong to no
// request, and reopens it until the session ends. It calls tried after each attempt to
// connect, and delivers no message before ready is closed.
func (r *relay) runEventStream(s *session, tried func(), ready <-chan struct{}) {
	events := r.newStream()
	defer events.cancelServerRequests()
	var delays backoff
	for first := true; first || delays.wait(s.ctx); first = false {
		res, err := r.gateway.do(s.ctx, http.MethodGet, s.header(), nil)
		tried()
		awaitTurn(s.ctx, ready)
		if errors.Is(err, errSessionGone) {
			r.replaceSession(s)
		}
		if err != nil {
			continue
		}
		if !first {
			r.notifyAllChanged()
		}
		opened := time.Now()
		// The error is ignored because the stream is reopened however it ends.
		_ = receive(res, maxReceived(r.Limits), func(m *wire.Message) bool {
			if m.Method == wire.ResourcesChanged && s.needsResubscribe.Swap(false) {
				_ = r.resubscribe(s.ctx, s) // a failure sets needsResubscribe again
			}
			if !isAnswer(m) {
				events.deliver(m)
			}
			return true
		})
		// A stream that stayed open for a while resets the backoff.
		if time.Since(opened) > time.Second {
			delays = backoff{}
		}
	}
}
