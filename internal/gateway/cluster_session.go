package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Among replicas, a session is its handle, which holds what initialize agreed, and
// a row for what has changed since. Each replica's own session is a cache of those.

const (
	// maxSealedCapabilities keeps a handle well within a proxy's 4 KB for headers.
	maxSealedCapabilities = 1 << 10
	maxSubscriptionBytes  = 256 << 10
	// rowReadTimeout is how long a request waits for its session's row.
	rowReadTimeout = time.Second
)

// A sessionRow is a session's row.
type sessionRow struct {
	Ended         bool       `json:"ended,omitempty"`
	LogLevel      wire.Level `json:"log_level,omitempty"`
	Roots         int        `json:"roots,omitempty"`
	Stream        string     `json:"stream,omitempty"` // the replica that got the last GET
	Subscriptions []string   `json:"follows,omitempty"`
	Tasks         []string   `json:"tasks,omitempty"`
}

type shared struct {
	state    atomic.Pointer[sessionRow] // nil until it is read
	current  atomic.Bool                // no change is known since it was
	claiming atomic.Bool                // the stream is here, and the row has yet to say so

	turn      sync.Mutex // held from reading or writing the row until it is applied
	following sync.Mutex // held while subscriptions are made to match it
}

// openSession returns the session for an initialize over HTTP.
func (g *Gateway) openSession(call *registry.Call) *session {
	if g.replicas == nil {
		return g.newSession(call.Caller, call.View)
	}
	s := g.sessionWithID(g.handles.seal(forSession, call.Caller.Principal, sessionLifetime, claims{
		Version: negotiateVersion(call.Params.Text("protocolVersion")), Scope: scopeDigest(call.Caller.Scope),
		Declared: shortenCapabilities(call.Params.Object("capabilities")),
	}), call.Caller, call.View)
	s.shared.current.Store(true)
	return s
}

// shortenCapabilities cuts a long declaration down to what decides whether a client can be asked.
func shortenCapabilities(declared wire.Object) []byte {
	if whole := declared.JSON(); len(whole) <= maxSealedCapabilities {
		return whole
	}
	var short wire.Object
	for _, name := range []string{"elicitation", "sampling", "roots"} {
		if members, ok := wire.Split(declared.Get(name)); ok {
			members = slices.DeleteFunc(members, func(m wire.Member) bool {
				return !slices.Contains([]string{"form", "url", "tools", "context"}, m.Name)
			})
			for i := range members {
				members[i].Value = wire.Empty()
			}
			short = short.With(name, members.JSON())
		}
	}
	return short.JSON()
}

// acquireSession is [sessionTable.acquire] for a session that any replica may have opened.
func (g *Gateway) acquireSession(handle string, caller registry.Caller, view registry.View) *session {
	s := g.sessions.acquire(handle, caller)
	if g.replicas == nil {
		return s
	}
	if s == nil {
		if s = g.adopt(handle, caller, view); s == nil {
			return nil
		}
	}
	s.refresh()
	if state := s.shared.state.Load(); state != nil && state.Ended {
		s.release()
		return nil
	}
	return s
}

func (g *Gateway) adopt(handle string, caller registry.Caller, view registry.View) *session {
	agreed, ok := g.handles.open(forSession, caller.Principal, handle)
	if !ok || !slices.Equal(agreed.Scope, scopeDigest(caller.Scope)) {
		return nil
	}
	g.replicas.adopting.Lock()
	defer g.replicas.adopting.Unlock()
	if g.sessions.find(handle) == nil {
		s := g.sessionWithID(handle, caller, view)
		s.version, s.capabilities.Declared = agreed.Version, wire.Fields(agreed.Declared)
		if g.subscribers.add(&s.subscriber); !g.sessions.add(s, g.hub.Config().Limits.Sessions) {
			s.close()
		}
	}
	return g.sessions.acquire(handle, caller)
}

// rowID keeps handles out of the database.
func (s *session) rowID() string {
	sum := sha256.Sum256([]byte(s.id))
	return hex.EncodeToString(sum[:])
}

func decodeRow(row []byte) (state sessionRow, err error) {
	if row != nil {
		err = json.Unmarshal(row, &state)
	}
	return state, err
}

// refresh reads the row if it may have changed. Without the store, the session goes on as it is.
func (s *session) refresh() {
	r := s.gateway.replicas
	if s.shared.current.Load() || r.member.StoreDown() {
		return
	}
	s.shared.turn.Lock()
	defer s.shared.turn.Unlock()
	if s.shared.current.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, rowReadTimeout)
	defer cancel()
	if s.shared.claiming.Load() {
		s.shared.current.Store(s.change(ctx, func(*sessionRow) {}) == nil)
		return
	}
	row, err := r.store.SessionState(ctx, s.rowID())
	if state, damaged := decodeRow(row); err == nil && damaged == nil {
		s.apply(state)
		s.shared.current.Store(true)
	}
}

// reread is refresh after news that the row has changed. It takes its turn first,
// or a read that began before the change could count as current.
func (s *session) reread() {
	if s.gateway.replicas == nil {
		return
	}
	s.shared.turn.Lock()
	s.shared.current.Store(false)
	s.shared.turn.Unlock()
	s.refresh()
}

// share makes a change for all replicas, if there are any.
func (s *session) share(change func(*sessionRow)) error {
	r := s.gateway.replicas
	if r == nil {
		return nil
	}
	return s.gateway.unshared(r.limitWrites(s.caller.Principal, func() error {
		s.shared.turn.Lock()
		defer s.shared.turn.Unlock()
		return s.change(s.ctx, change)
	}))
}

func (s *session) change(ctx context.Context, change func(*sessionRow)) error {
	g := s.gateway
	handle, _ := g.handles.open(forSession, s.caller.Principal, s.id) // one that has just expired leaves an expired row
	claiming, moved := s.shared.claiming.Load(), false
	var state sessionRow
	var refusal error
	err := g.replicas.member.ChangeSession(ctx, store.SessionChange{
		ID: s.rowID(), Principal: s.caller.Principal, Expires: time.Unix(handle.Expires, 0), Keep: g.hub.Config().Limits.Sessions,
		Change: func(row []byte) (_ []byte, err error) {
			if state, err = decodeRow(row); err != nil {
				return nil, err
			}
			if claiming {
				moved, state.Stream = state.Stream != "" && state.Stream != g.handles.instance, g.handles.instance
			}
			change(&state)
			if follows, _ := json.Marshal(state.Subscriptions); len(follows) > maxSubscriptionBytes || len(state.Subscriptions) > maxSubscriptions {
				refusal = wire.Errorf(wire.CodeInvalidRequest, "a session may follow at most %d resources, with %d bytes of URIs", maxSubscriptions, maxSubscriptionBytes)
				return nil, refusal
			}
			return json.Marshal(state)
		},
	}, sessionNotification{Session: s.id}.encode())
	if err != nil {
		return cmp.Or(refusal, err)
	}
	s.shared.claiming.CompareAndSwap(claiming, false)
	if s.apply(state); moved { // the client may have missed news on the way
		for _, kind := range registry.Kinds() {
			s.notifyListChanged(kind.Notification())
		}
	}
	return nil
}

func (s *session) apply(state sessionRow) {
	if s.shared.state.Store(&state); state.Ended {
		s.gateway.sessions.remove(s)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capabilities.LogLevel, s.capabilities.RootsRevision, s.tasks = state.LogLevel, state.Roots, slices.Clone(state.Tasks)
	if !s.hasStream() && s.closeStream != nil {
		s.closeStream()
	}
	if len(state.Subscriptions)+len(s.subscriptions) > 0 {
		s.gateway.workers.Go(s.follow)
	}
}

// endEverywhere is a client's DELETE.
func (s *session) endEverywhere() error {
	err := s.share(func(state *sessionRow) { *state = sessionRow{Ended: true} })
	if err == nil {
		s.gateway.sessions.remove(s)
	}
	return err
}

func (s *session) hasStream() bool {
	state := s.shared.state.Load()
	return s.shared.claiming.Load() || state != nil && state.Stream == s.gateway.handles.instance
}

// claimStream has the other replicas send here what belongs on the GET stream.
// If the store is away, that happens once it is back.
func (s *session) claimStream() {
	if s.gateway.replicas != nil {
		s.shared.claiming.Store(true)
		s.reread()
	}
}

// follow leaves the subscriptions to the replica with the stream, so that no update comes twice.
func (s *session) follow() {
	s.shared.following.Lock()
	defer s.shared.following.Unlock()
	var wanted []string
	if s.hasStream() {
		wanted = s.shared.state.Load().Subscriptions
	}
	s.mu.Lock()
	held := slices.Collect(maps.Keys(s.subscriptions))
	s.mu.Unlock()
	for _, uri := range held {
		if !slices.Contains(wanted, uri) {
			s.unsubscribe(uri)
		}
	}
	for _, uri := range wanted {
		if slices.Contains(held, uri) {
			continue
		}
		x := s.gateway.newExchange(s, s.caller, s.view, &wire.Message{Method: wire.Subscribe, Params: wire.Object{}.WithText("uri", uri).JSON()}, nil)
		if err := s.subscribe(s.ctx, &x.call); err != nil && s.ctx.Err() == nil {
			s.gateway.logger.Warn("a session's subscription could not move to this replica", "error", err)
		}
	}
}

func (s *session) shareFollowing(uri string, follows bool) error {
	err := s.share(func(state *sessionRow) {
		if state.Subscriptions = slices.DeleteFunc(state.Subscriptions, func(other string) bool { return other == uri }); follows {
			state.Subscriptions = append(state.Subscriptions, uri)
		}
	})
	if state := s.shared.state.Load(); err != nil && follows && (state == nil || !slices.Contains(state.Subscriptions, uri)) {
		s.unsubscribe(uri)
	}
	return err
}

// postElsewhere sends a message to the replica that has the session's stream.
func (s *session) postElsewhere(m *wire.Message) bool {
	state := s.shared.state.Load()
	return m != nil && state != nil && state.Stream != "" && !s.hasStream() &&
		s.gateway.replicas.member.NotifyAsync(state.Stream, sessionNotification{Session: s.id, ToClient: m.Append(nil)}.encode())
}
