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

// oneWayTimeout bounds the sending of a notification or an answer.
const oneWayTimeout = time.Minute

// sendOneWay sends a message that has no answer to the present session. Without one it
// is dropped: what it was about has ended, and a new session starts afresh.
func (r *relay) sendOneWay(data []byte) {
	s := r.session()
	if s == nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, oneWayTimeout)
	defer cancel()
	if res, err := r.gateway.do(ctx, http.MethodPost, s.header(), data); err == nil {
		_ = res.Body.Close()
	} else {
		r.Logger.Debug("a message did not reach the gateway", "error", err)
	}
}

// goOneWay runs send, which ends with r.ctx, once there is room.
func (r *relay) goOneWay(send func()) {
	r.oneWaySlots <- struct{}{}
	go func() {
		defer func() { <-r.oneWaySlots }()
		send()
	}()
}

func (r *relay) forwardNotification(data []byte) {
	before, placed := r.lastQueued, make(chan struct{})
	r.lastQueued = placed
	r.goOneWay(func() {
		defer close(placed)
		awaitTurn(r.ctx, before)
		r.sendOneWay(data)
	})
}

func (r *relay) forwardAnswer(id json.RawMessage, data []byte) {
	if r.removeServerRequest(id) {
		r.goOneWay(func() { r.sendOneWay(data) })
	}
}

// cancel ends a request. A stateless one ends with its connection. One in a
// session needs the notification, which must not overtake it.
func (r *relay) cancel(id json.RawMessage, data []byte) {
	r.mu.Lock()
	q := r.open[string(id)]
	r.mu.Unlock()
	if q == nil || !q.batch && q.cancelled.Swap(true) {
		return
	}
	if !q.batch && !q.sent.Load() {
		q.abandon()
		return
	}
	r.goOneWay(func() {
		awaitTurn(r.ctx, q.queued)
		r.sendOneWay(data)
	})
}

// A stream is one response of the gateway, on which it may ask the client things.
type stream struct{ *relay }

func (r *relay) newStream() *stream { return &stream{r} }

// deliver gives the client a notification or a request of the gateway.
func (s *stream) deliver(m *wire.Message) {
	switch {
	case m.Method == wire.Cancelled:
		s.removeServerRequest(wire.Fields(m.Params).Get("requestId"))
	case m.IsRequest():
		s.mu.Lock()
		if len(s.serverRequests) < maxOpenRequests {
			s.serverRequests[string(m.ID)] = s
		}
		s.mu.Unlock()
		if s.clientGone.Err() != nil {
			s.failServerRequests()
			return
		}
	}
	s.write(m)
}

// cancelServerRequests tells the client that nobody waits for its answers any more.
func (s *stream) cancelServerRequests() {
	var withdrawn []string
	s.mu.Lock()
	for id, askedOn := range s.serverRequests {
		if askedOn == s {
			withdrawn = append(withdrawn, id)
			delete(s.serverRequests, id)
		}
	}
	s.mu.Unlock()
	for _, id := range withdrawn {
		params := wire.Object{}.With("requestId", json.RawMessage(id)).WithText("reason", "the connection to the gateway ended")
		s.write(&wire.Message{Method: wire.Cancelled, Params: params.JSON()})
	}
}

func (r *relay) removeServerRequest(id json.RawMessage) (wasOpen bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, wasOpen = r.serverRequests[string(id)]
	delete(r.serverRequests, string(id))
	return wasOpen
}

// failServerRequests answers for a client that has gone.
func (r *relay) failServerRequests() {
	r.mu.Lock()
	ids := slices.Collect(maps.Keys(r.serverRequests))
	r.mu.Unlock()
	for _, id := range ids {
		refusal := wire.Message{ID: json.RawMessage(id), Error: wire.Errorf(wire.CodeInternal, "the client has gone")}
		r.forwardAnswer(refusal.ID, refusal.Append(nil))
	}
}
