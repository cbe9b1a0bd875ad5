// Package replica lets gateways that share a store reach each other. All that
// passes between them is a row, so they need no addresses and no open ports.
package replica

import (
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	beatInterval = time.Second
	// missedBeats is how many of our own beats another's count may stand still.
	// Ours stop too while the store is away, so an outage kills nobody.
	missedBeats = 10
	// patience is how long a call to another replica outlasts the store.
	patience = time.Minute
	// sweepBeats is also how long, at least, the ids of handled letters are
	// remembered, which is longer than a sender tries again.
	sweepBeats = 300
	// farewell is how long the last answers may take when a member leaves.
	farewell = 2 * time.Second
)

// A Handler is what a member does for the others.
type Handler interface {
	// Note takes what another replica told this one. It must not block.
	Note(body []byte)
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
	away      atomic.Bool
	sweeps    atomic.Int64
	outbox    outbox
	// writers leaves most of the store's connections to everything else.
	writers chan struct{}

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// Only the beat uses these.
	others    map[string]sighting
	beats     int
	awaySince time.Time

	mu      sync.Mutex // guards what follows
	calls   map[string]*call
	served  map[string]served
	serving sync.WaitGroup
	leaving bool
}

type sighting struct {
	beats int64
	still int // of our beats, since its count last changed
}

// New returns a member that has yet to join. It fails if the store has no key.
func New(s *store.Store, id string, logger *slog.Logger) (*Member, error) {
	key, err := s.DeriveKey("key id")
	if err != nil {
		return nil, err
	}
	return &Member{
		store: s, id: id, keyID: hex.EncodeToString(key[:8]), logger: logger, writers: make(chan struct{}, 3),
		outbox: outbox{filled: make(chan struct{}, 1)}, calls: map[string]*call{}, served: map[string]served{},
	}, nil
}

// Join lasts until [Member.Leave], whether or not the store can be reached now.
func (m *Member) Join(handler Handler) {
	m.handler = handler
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.beat() // so that it is listed before it gives out a handle
	m.workers.Go(m.receive)
	m.workers.Go(m.send)
	m.workers.Go(func() {
		for pause(m.ctx, beatInterval) {
			m.beat()
		}
	})
}

// Leave takes no more calls, and waits for those that it serves, which the handler must end.
func (m *Member) Leave() {
	m.mu.Lock()
	m.leaving = true
	m.mu.Unlock()
	m.serving.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	for m.outbox.size() > 0 && !m.Away() && ctx.Err() == nil {
		pause(ctx, 10*time.Millisecond)
	}
	m.cancel()
	m.workers.Wait()
	_ = m.store.RemoveReplica(ctx, m.id, math.MaxInt64) // or else the others do it
}

// Away reports whether the store failed at the last beat.
func (m *Member) Away() bool { return m.away.Load() }

func (m *Member) beat() {
	listed, err := m.store.Heartbeat(m.ctx, m.id, m.keyID)
	if m.ctx.Err() != nil {
		return
	}
	wasAway := m.away.Swap(err != nil)
	switch {
	case err != nil && !wasAway:
		m.awaySince = time.Now()
		m.logger.Error("other replicas can't be reached", "error", err)
	case err != nil && time.Since(m.awaySince) > patience:
		m.abandon(func(string) bool { return true })
	case err == nil:
		if wasAway {
			m.logger.Info("other replicas can be reached again")
		}
		if relisted := m.review(listed); relisted || wasAway {
			m.handler.Rejoined()
		}
		if m.beats++; m.beats%sweepBeats == 0 {
			m.sweeps.Add(1)
			_ = m.store.DeleteExpired(m.ctx) // there is a next time
		}
	}
}

// review unlists the replicas that have stopped, and reports whether this one had been unlisted.
func (m *Member) review(listed []store.Replica) (relisted bool) {
	others := map[string]sighting{}
	for _, r := range listed {
		seen, known := m.others[r.ID]
		switch {
		case r.ID == m.id:
			relisted = r.Heartbeats == 1
			continue
		case !known && r.KeyID != m.keyID:
			m.logger.Error("another replica has a different TALARIA_DATABASE_KEY, so it can't take this one's sessions; give all the same", "replica", r.ID)
		}
		if seen.still++; seen.beats != r.Heartbeats {
			seen = sighting{beats: r.Heartbeats}
		}
		if seen.still >= missedBeats && m.store.RemoveReplica(m.ctx, r.ID, r.Heartbeats) == nil {
			m.logger.Warn("another replica has stopped", "replica", r.ID)
		}
		others[r.ID] = seen
	}
	m.others = others
	m.abandon(func(id string) bool { return others[id] == sighting{} })
	return relisted
}

// abandon ends the calls to and from the replicas that are gone at two beats in a
// row. The first may have been read before one joined, or before its last answer.
func (m *Member) abandon(gone func(id string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, c := range m.calls {
		if !gone(c.to) {
			c.doubted = false
		} else if c.doubted {
			delete(m.calls, id)
			close(c.result)
		} else {
			c.doubted = true
		}
	}
	for id, s := range m.served {
		if gone(s.from) && s.doubted {
			s.cancel(errors.New("the replica that passed on the call can't be reached"))
		}
		s.doubted = gone(s.from)
		m.served[id] = s
	}
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
