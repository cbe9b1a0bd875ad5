package attach

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// noticePatience bounds the sending of a notification or an answer.
const noticePatience = time.Minute

// pass sends a message that has no answer to the present session. Without one it
// is dropped: what it was about has ended, and a new session starts afresh.
func (r *relay) pass(data []byte) {
	s := r.session()
	if s == nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, noticePatience)
	defer cancel()
	if res, err := r.gateway.do(ctx, http.MethodPost, s.header(), data); err == nil {
		_ = res.Body.Close()
	} else {
		r.Logger.Debug("a message did not reach the gateway", "error", err)
	}
}

// spawnNotice runs send, which ends with r.ctx, once there is room.
func (r *relay) spawnNotice(send func()) {
	r.notices <- struct{}{}
	go func() {
		defer func() { <-r.notices }()
		send()
	}()
}

func (r *relay) passInOrder(data []byte) {
	before, placed := r.last, make(chan struct{})
	r.last = placed
	r.spawnNotice(func() {
		defer close(placed)
		awaitTurn(r.ctx, before)
		r.pass(data)
	})
}

func (r *relay) passAnswer(id json.RawMessage, data []byte) {
	if r.forgetAsk(id) {
		r.spawnNotice(func() { r.pass(data) })
	}
}

// cancel ends a request. A stateless one ends with its connection. One in a
// session needs the notification, which must not overtake it.
func (r *relay) cancel(id json.RawMessage, data []byte) {
	r.mu.Lock()
	q := r.open[string(id)]
	r.mu.Unlock()
	if q == nil || !q.batch && q.unwanted.Swap(true) {
		return
	}
	if !q.batch && !q.sent.Load() {
		q.abandon()
		return
	}
	r.spawnNotice(func() {
		awaitTurn(r.ctx, q.placed)
		r.pass(data)
	})
}

// A stream is one response of the gateway, on which it may ask the client things.
type stream struct{ *relay }

func (r *relay) newStream() *stream { return &stream{r} }

// pass gives the client a notification or a request of the gateway.
func (s *stream) pass(m *wire.Message) {
	switch {
	case m.Method == wire.Cancelled:
		s.forgetAsk(wire.Fields(m.Params).Get("requestId"))
	case m.IsRequest():
		s.mu.Lock()
		if len(s.asks) < maxOpenRequests {
			s.asks[string(m.ID)] = s
		}
		s.mu.Unlock()
		if s.unheard.Err() != nil {
			s.declineAsks()
			return
		}
	}
	s.write(m)
}

// withdrawAsks tells the client that nobody waits for its answers any more.
func (s *stream) withdrawAsks() {
	var withdrawn []string
	s.mu.Lock()
	for id, askedOn := range s.asks {
		if askedOn == s {
			withdrawn = append(withdrawn, id)
			delete(s.asks, id)
		}
	}
	s.mu.Unlock()
	for _, id := range withdrawn {
		params := wire.Object{}.With("requestId", json.RawMessage(id)).WithText("reason", "the connection to the gateway ended")
		s.write(&wire.Message{Method: wire.Cancelled, Params: params.JSON()})
	}
}

func (r *relay) forgetAsk(id json.RawMessage) (wasOpen bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, wasOpen = r.asks[string(id)]
	delete(r.asks, string(id))
	return wasOpen
}

// declineAsks answers for a client that has gone.
func (r *relay) declineAsks() {
	r.mu.Lock()
	ids := slices.Collect(maps.Keys(r.asks))
	r.mu.Unlock()
	for _, id := range ids {
		refusal := wire.Message{ID: json.RawMessage(id), Error: wire.Errorf(wire.CodeInternal, "the client has gone")}
		r.passAnswer(refusal.ID, refusal.Append(nil))
	}
}
