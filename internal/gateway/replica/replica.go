// Package replica lets gateways that share a store reach each other. All that
// passes between them is a row, so they need no addresses and no open ports.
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
	// maxMissedHeartbeats is how many of our own beats another's count may stand still.
	// Ours stop too while the store is away, so an outage kills nobody.
	maxMissedHeartbeats = 10
	// outageTimeout is how long a call to another replica outlasts the store.
	outageTimeout = time.Minute
	// cleanupHeartbeats is also how long, at least, the ids of handled letters are
	// remembered, which is longer than a sender tries again.
	cleanupHeartbeats = 300
	// leaveTimeout is how long the last answers may take when a member leaves.
	leaveTimeout = 2 * time.Second
)

// A Handler is what a member does for the others.
type Handler interface {
	// HandleNotification takes what another replica told this one. It must not block.
	HandleNotification(body []byte)
	// Serve answers a [Member.Call]. emit never blocks, and reports whether it took the message.
	Serve(ctx context.Context, request []byte, emit func([]byte) bool) []byte
	// Rejoined says that notes may have been missed. It must not block.
	Rejoined()
}

// A Member is one replica among others.
type Member struct {
	store     *store.Store
	id, keyID string
	logger    *slog.Logger
	handler   Handler
	storeDown atomic.Bool
	cleanups  atomic.Int64
	outbox    outbox
	// writeSlots leaves most of the store's connections to everything else.
	writeSlots chan struct{}

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// Only the beat uses these.
	peers          map[string]peerStatus
	heartbeats     int
	storeDownSince time.Time

	mu       sync.Mutex // guards what follows
	outgoing map[string]*outgoingCall
	incoming map[string]incomingCall
	serving  sync.WaitGroup
	leaving  bool
}

// New returns a member that has yet to join. It fails if the store has no key.
func New(s *store.Store, id string, logger *slog.Logger) (*Member, error) {
	key, err := s.DeriveKey("key id")
	if err != nil {
		return nil, err
	}
	return &Member{
		store: s, id: id, keyID: hex.EncodeToString(key[:8]), logger: logger, writeSlots: make(chan struct{}, 3),
		outbox: outbox{added: make(chan struct{}, 1)}, outgoing: map[string]*outgoingCall{}, incoming: map[string]incomingCall{},
	}, nil
}

// Join lasts until [Member.Leave], whether or not the store can be reached now.
func (m *Member) Join(handler Handler) {
	m.handler = handler
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.heartbeat() // so that it is listed before it gives out a handle
	m.workers.Go(m.receiveLoop)
	m.workers.Go(m.sendLoop)
	m.workers.Go(func() {
		for sleep(m.ctx, heartbeatInterval) {
			m.heartbeat()
		}
	})
}

// Leave takes no more calls, and waits for those that it serves, which the handler must end.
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
	_ = m.store.RemoveReplica(ctx, m.id, math.MaxInt64) // or else the others do it
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
