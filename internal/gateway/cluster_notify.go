package gateway

import (
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A sessionNotification concerns one session. With no message, it says that its state has changed.
type sessionNotification struct {
	Session    string `json:"session"`
	FromClient []byte `json:"from_client,omitempty"`
	ToClient   []byte `json:"to_client,omitempty"`
}

func (n sessionNotification) encode() []byte {
	data, _ := json.Marshal(n) // it holds nothing that could fail
	return data
}

// HandleNotification acts on a note, if its session is known here.
func (r *cluster) HandleNotification(body []byte) {
	var n sessionNotification
	if json.Unmarshal(body, &n) != nil {
		return
	}
	if m, invalid := wire.Parse(n.FromClient, wire.AnyKeys); invalid == nil {
		r.receive(n.Session, &m)
	} else if s := r.gateway.sessions.find(n.Session); s == nil {
		return
	} else if m, invalid := wire.Parse(n.ToClient, wire.AnyKeys); invalid == nil {
		s.post(&m)
	} else {
		s.shared.current.Store(false)
		r.gateway.workers.Go(s.reread)
	}
}

// receive gives a client's message to a session and to its guests.
func (r *cluster) receive(id string, m *wire.Message) {
	if s := r.gateway.sessions.find(id); s != nil {
		s.receive(m)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for guest := range r.proxies {
		if guest.id == id {
			guest.receive(m)
		}
	}
}

// Rejoined reads every session's state again.
func (r *cluster) Rejoined() {
	sessions := r.gateway.sessions.all()
	for _, s := range sessions {
		s.shared.current.Store(false)
	}
	r.gateway.workers.Go(func() {
		for _, s := range sessions {
			if s.idleFor() == 0 { // the others are read at their next use
				s.reread()
			}
		}
	})
}

// deliver is [session.receive] for a message whose call may run on another replica.
func (s *session) deliver(m *wire.Message) error {
	g, r := s.gateway, s.gateway.replicas
	if r == nil {
		s.receive(m)
		return nil
	}
	var owner string // empty for all
	switch m.Method {
	case "":
		id, _ := wire.Text(m.ID)
		asked, ok := g.handles.open(forRequest, s.caller.Principal, id)
		if owner = asked.Instance; !ok || !g.elsewhere(asked) {
			r.receive(s.id, m)
			return nil
		}
	case wire.Cancelled:
		id := wire.Fields(m.Params).Get("requestId")
		if id == nil || s.isRunning(id) {
			s.receive(m)
			return nil
		}
		m = notification(wire.Cancelled, wire.Object{}.With("requestId", id))
	case wire.RootsChanged:
		return s.share(func(state *sessionRow) { state.Roots++ })
	default:
		return nil
	}
	return g.unshared(r.limitWrites(s.caller.Principal, func() error {
		return r.member.Notify(s.ctx, owner, sessionNotification{Session: s.id, FromClient: m.Append(nil)}.encode())
	}))
}
