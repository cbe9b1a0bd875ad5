// Package replica lets gateways that share a store send each other messages. Every message
// is a row in the store, so replicas need neither each other's addresses nor open ports.
//
// Make a [Member] with [New], and call [Member.Join] with a [Handler] for what the other
// replicas send. [Member.Notify] sends a one-way notification, and [Member.Call] has another
// replica serve a request. The package does not look inside their bodies. [Member.Leave]
// ends the membership.
//
// Members count heartbeats in the store. One whose count stops is taken off the list by the
// others, and the calls to and from it end.
package replica

import (
	"context"
	"encoding/hex"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	heartbeatInterval = time.Second
	// maxMissedHeartbeats is how many of our own heartbeats may pass without one from another
	// replica before that replica counts as stopped. Ours are not counted while the store is
	// down, so an outage of the store makes no replica count as stopped.
	maxMissedHeartbeats = 10
	// outageTimeout is how long the calls between replicas go on while the store is down.
	outageTimeout = time.Minute
	// cleanupHeartbeats is the number of heartbeats between deletions of expired rows. The ids of
	// handled messages are remembered for at least that long, which is longer than a sender retries.
	cleanupHeartbeats = 300
	// leaveTimeout is how long a member that leaves waits for its last messages to be stored.
	leaveTimeout = 2 * time.Second
	// maxWriters limits the notifications and session changes that are being written at once,
	// which leaves most of the store's connections for other work.
	maxWriters = 3
)

// A Handler handles what other replicas send to a member. Its methods may be called concurrently.
type Handler interface {
	// HandleNotification takes the body of a notification. It must not block.
	HandleNotification(body []byte)
	// Serve answers a [Member.Call], in a goroutine of its own. It may send the caller events
	// with emit before it returns. emit never blocks, and reports whether the event was queued.
	Serve(ctx context.Context, request []byte, emit func([]byte) bool) []byte
	// Rejoined is called when notifications may have been missed, because the store was down or
	// the member was not on the list of replicas. It must not block.
	Rejoined()
}

// A Member is this process as one of the replicas on a store. It joins once. Between
// [Member.Join] and [Member.Leave] it is safe for concurrent use, and runs three goroutines,
// which send messages, receive messages, and write heartbeats.
type Member struct {
	store      *store.Store
	id         string
	keyID      string // equal for replicas that have the same database key
	logger     *slog.Logger
	handler    Handler
	storeDown  atomic.Bool
	cleanups   atomic.Int64 // the number of times that expired rows were deleted
	outbox     outbox
	writeSlots chan struct{} // a semaphore of maxWriters slots

	ctx     context.Context // ends when the member has left
	cancel  context.CancelFunc
	workers sync.WaitGroup // its three goroutines

	// Only heartbeat uses these, so they need no lock.
	peers          map[string]peerStatus // the other replicas, by id
	heartbeats     int                   // the number that succeeded
	storeDownSince time.Time

	mu       sync.Mutex               // guards the fields below
	outgoing map[string]*outgoingCall // by call id
	incoming map[string]incomingCall  // by call id
	serving  sync.WaitGroup           // the goroutines of incoming calls
	leaving  bool                     // new calls are refused
}

// New returns a member that has not joined yet. id must be unique among the replicas, and have no
// spaces. New fails if the store has no key.
func New(s *store.Store, id string, logger *slog.Logger) (*Member, error) {
	key, err := s.DeriveKey("key id")
	if err != nil {
		return nil, err
	}
	return &Member{
		store: s, id: id, keyID: hex.EncodeToString(key[:8]), logger: logger, writeSlots: make(chan struct{}, maxWriters),
		outbox: outbox{added: make(chan struct{}, 1)}, outgoing: map[string]*outgoingCall{}, incoming: map[string]incomingCall{},
	}, nil
}

// Join puts the member on the list of replicas and starts its goroutines, which run until
// [Member.Leave]. If the store can't be reached now, they keep trying.
func (m *Member) Join(handler Handler) {
	m.handler = handler
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.heartbeat() // The member must be listed before a client can get a handle that names it.
	m.workers.Go(m.receiveLoop)
	m.workers.Go(m.sendLoop)
	m.workers.Go(func() {
		for sleep(m.ctx, heartbeatInterval) {
			m.heartbeat()
		}
	})
}

// Leave refuses new calls, and waits for those that are being served, which the handler must bring
// to an end. It then sends what is queued, and takes the member off the list.
func (m *Member) Leave() {
	m.mu.Lock()
	m.leaving = true
	m.mu.Unlock()
	m.serving.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	for m.outbox.size() > 0 && !m.StoreDown() && ctx.Err() == nil {
		sleep(ctx, 10*time.Millisecond)
	}
	m.cancel()
	m.workers.Wait()
	_ = m.store.RemoveReplica(ctx, m.id, math.MaxInt64) // If this fails, the other replicas remove it later.
}

// sleep waits for d, and reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
