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

const (
	// maxSubscriptionBytes limits the total size of the subscribed URIs in a session's row.
	maxSubscriptionBytes = 256 << 10
	// rowReadTimeout is how long a request waits for its session's row.
	rowReadTimeout = time.Second
)

// A sessionRow is what has changed in a session since initialize. It is stored as JSON,
// whose members must not change. A session without a row has the zero value.
type sessionRow struct {
	Ended         bool       `json:"ended,omitempty"` // the client has deleted the session
	LogLevel      wire.Level `json:"log_level,omitempty"`
	RootsRevision int        `json:"roots,omitempty"`
	Stream        string     `json:"stream,omitempty"`  // the replica that got the last GET
	Subscriptions []string   `json:"follows,omitempty"` // resource URIs
	Tasks         []string   `json:"tasks,omitempty"`   // task handles, oldest first
}

func decodeRow(data []byte) (row sessionRow, err error) {
	if data != nil {
		err = json.Unmarshal(data, &row)
	}
	return row, err
}

// A sharedBackend is the [sessionBackend] of an HTTP session in a [cluster]. It keeps this
// replica's copy of the session in step with the session's row. A change is written to the
// row, and the row is then applied to the copy, here and on the other replicas.
type sharedBackend struct {
	cluster *cluster
	session *session

	row          atomic.Pointer[sessionRow] // as last read or written; nil before that
	fresh        atomic.Bool                // no change is known since the row was read
	claimPending atomic.Bool                // the GET stream is here, but the row does not say so yet

	reloading, syncing coalescedJob // run reload and syncSubscriptions in the background

	rowMu sync.Mutex // held from reading or writing the row until it is applied
	// subscriptionsMu is held while the subscriptions change, until the row agrees with them.
	// Otherwise syncSubscriptions could undo a change that is not yet written. It is taken before rowMu.
	subscriptionsMu sync.Mutex
}

func (c *cluster) newBackend(s *session) sessionBackend {
	return &sharedBackend{cluster: c, session: s}
}

// sharedBackendOf returns the backend of a session that [cluster.newBackend] was used
// for. That includes every session in the session table of a replica.
func sharedBackendOf(s *session) *sharedBackend { return s.backend.(*sharedBackend) }

// rowID returns a digest of the session's handle, which keeps handles out of the database.
func (b *sharedBackend) rowID() string {
	sum := sha256.Sum256([]byte(b.session.id))
	return hex.EncodeToString(sum[:])
}

func (b *sharedBackend) refresh() (alive bool) {
	b.readIfStale()
	row := b.row.Load()
	return row == nil || !row.Ended
}

func (b *sharedBackend) reload() {
	// Wait for a read that is under way. It may have begun before the change, and
	// would otherwise mark the session as fresh after this has marked it as stale.
	b.rowMu.Lock()
	b.fresh.Store(false)
	b.rowMu.Unlock()
	b.readIfStale()
}

// readIfStale reads and applies the row if it may have changed, and writes a pending claim
// of the stream. If the store fails, the session goes on as it is and stays stale.
func (b *sharedBackend) readIfStale() {
	if b.fresh.Load() || b.cluster.member.StoreDown() {
		return
	}
	b.rowMu.Lock()
	defer b.rowMu.Unlock()
	if b.fresh.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(b.session.ctx, rowReadTimeout)
	defer cancel()
	if b.claimPending.Load() {
		err := b.updateLocked(ctx, func(*sessionRow) {})
		b.fresh.Store(err == nil)
		return
	}
	data, err := b.cluster.store.SessionState(ctx, b.rowID())
	if err != nil {
		return
	}
	if row, err := decodeRow(data); err == nil {
		b.applyLocked(row)
		b.fresh.Store(true)
	}
}

// update changes the row, notifies the other replicas, and applies the new row here.
func (b *sharedBackend) update(change func(*sessionRow)) error {
	return b.cluster.writeFor(b.session.caller.Principal, func() error {
		b.rowMu.Lock()
		defer b.rowMu.Unlock()
		return b.updateLocked(b.session.ctx, change)
	})
}

// updateLocked does the work of update, with rowMu held. It also writes a pending claim of the stream.
func (b *sharedBackend) updateLocked(ctx context.Context, change func(*sessionRow)) error {
	c, s := b.cluster, b.session
	claiming := b.claimPending.Load()
	var (
		row         sessionRow
		streamMoved bool  // the stream was on another replica before
		overLimit   error // returned as it is, whatever the store makes of it
	)
	rewrite := func(data []byte) ([]byte, error) {
		var err error
		row, err = decodeRow(data)
		if err != nil {
			return nil, err
		}
		if claiming {
			streamMoved = row.Stream != "" && !c.isSelf(row.Stream)
			row.Stream = c.gateway.handles.instance
		}
		change(&row)
		uris, _ := json.Marshal(row.Subscriptions) // Strings can always be encoded.
		if len(uris) > maxSubscriptionBytes || len(row.Subscriptions) > maxSubscriptions {
			overLimit = wire.Errorf(wire.CodeInvalidRequest, "a session may subscribe to at most %d resources, with %d bytes of URIs", maxSubscriptions, maxSubscriptionBytes)
			return nil, overLimit
		}
		return json.Marshal(row)
	}
	// The row expires with the handle. A handle that has just expired leaves an expired row.
	handle, _ := c.gateway.handles.open(forSession, s.caller.Principal, s.id)
	err := c.member.ChangeSession(ctx, store.SessionChange{
		ID:        b.rowID(),
		Principal: s.caller.Principal,
		Expires:   time.Unix(handle.Expires, 0),
		Keep:      c.gateway.hub.Config().Limits.Sessions,
		Change:    rewrite,
	}, sessionNotification{Session: s.id}.encode())
	if err != nil {
		return cmp.Or(overLimit, err)
	}
	b.claimPending.CompareAndSwap(claiming, false)
	b.applyLocked(row)
	if streamMoved { // The client may have missed a list change between its two streams.
		for _, kind := range registry.Kinds() {
			s.notifyListChanged(kind.Notification())
		}
	}
	return nil
}

// applyLocked makes this replica's copy of the session match row. rowMu must be held.
func (b *sharedBackend) applyLocked(row sessionRow) {
	s := b.session
	b.row.Store(&row)
	if row.Ended {
		s.gateway.sessions.remove(s)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capabilities.LogLevel = row.LogLevel
	s.capabilities.RootsRevision = row.RootsRevision
	s.tasks = slices.Clone(row.Tasks)
	if !b.hasStream() && s.closeStream != nil {
		s.closeStream()
	}
	if len(row.Subscriptions) > 0 || len(s.subscriptions) > 0 {
		b.syncing.start(&s.gateway.workers, b.syncSubscriptions)
	}
}

func (b *sharedBackend) setLogLevel(level wire.Level) error {
	return b.update(func(row *sessionRow) { row.LogLevel = level })
}

func (b *sharedBackend) saveTask(handle string) {
	// The task has begun, so its call must not fail just because other replicas can't list it.
	_ = b.update(func(row *sessionRow) { row.Tasks = appendTask(row.Tasks, handle) })
}

func (b *sharedBackend) end() error {
	// Applying the row removes the session from the table, here and on the other replicas.
	return b.update(func(row *sessionRow) { *row = sessionRow{Ended: true} })
}

// hasStream reports whether this replica got the session's last GET, as far as it knows.
func (b *sharedBackend) hasStream() bool {
	row := b.row.Load()
	return b.claimPending.Load() || row != nil && b.cluster.isSelf(row.Stream)
}

// claimStream makes the other replicas send here what belongs on the GET stream.
// If the store is down, the claim is written once the store is back.
func (b *sharedBackend) claimStream() {
	b.claimPending.Store(true)
	b.reload()
}

func (b *sharedBackend) subscribe(ctx context.Context, call *registry.Call) error {
	b.subscriptionsMu.Lock()
	defer b.subscriptionsMu.Unlock()
	if err := b.session.subscribe(ctx, call); err != nil {
		return err
	}
	uri := call.Params.Text("uri")
	err := b.update(func(row *sessionRow) { row.Subscriptions = append(without(row.Subscriptions, uri), uri) })
	// A subscription that can't be recorded is undone, unless an earlier request had recorded it.
	if row := b.row.Load(); err != nil && (row == nil || !slices.Contains(row.Subscriptions, uri)) {
		b.session.unsubscribe(uri)
	}
	return err
}

func (b *sharedBackend) unsubscribe(uri string) error {
	b.subscriptionsMu.Lock()
	defer b.subscriptionsMu.Unlock()
	b.session.unsubscribe(uri)
	return b.update(func(row *sessionRow) { row.Subscriptions = without(row.Subscriptions, uri) })
}

func without(uris []string, uri string) []string {
	return slices.DeleteFunc(uris, func(other string) bool { return other == uri })
}

// syncSubscriptions subscribes to the resources in the row if this replica has the GET
// stream, and to none if it does not, so that the client gets each update once.
func (b *sharedBackend) syncSubscriptions() {
	b.subscriptionsMu.Lock()
	defer b.subscriptionsMu.Unlock()
	s := b.session
	var wanted []string
	if b.hasStream() {
		wanted = b.row.Load().Subscriptions
	}
	s.mu.Lock()
	current := slices.Collect(maps.Keys(s.subscriptions))
	s.mu.Unlock()
	for _, uri := range current {
		if !slices.Contains(wanted, uri) {
			s.unsubscribe(uri)
		}
	}
	for _, uri := range wanted {
		if slices.Contains(current, uri) {
			continue
		}
		request := &wire.Message{Method: wire.Subscribe, Params: wire.Object{}.WithText("uri", uri).JSON()}
		x := s.gateway.newExchange(s, s.caller, s.view, request, nil)
		if err := s.subscribe(s.ctx, &x.call); err != nil && s.ctx.Err() == nil {
			s.gateway.logger.Warn("a session's subscription could not move to this replica", "error", err)
		}
	}
}
