package replica

import (
	"errors"
	"time"

	"github.com/talaria-mcp/talaria/internal/store"
)

type peerStatus struct {
	heartbeats int64
	missed     int // of our beats, since its count last changed
}

// StoreDown reports whether the store failed at the last beat.
func (m *Member) StoreDown() bool { return m.storeDown.Load() }

func (m *Member) heartbeat() {
	listed, err := m.store.Heartbeat(m.ctx, m.id, m.keyID)
	if m.ctx.Err() != nil {
		return
	}
	wasAway := m.storeDown.Swap(err != nil)
	switch {
	case err != nil && !wasAway:
		m.storeDownSince = time.Now()
		m.logger.Error("other replicas can't be reached", "error", err)
	case err != nil && time.Since(m.storeDownSince) > outageTimeout:
		m.abandonCalls(func(string) bool { return true })
	case err == nil:
		if wasAway {
			m.logger.Info("other replicas can be reached again")
		}
		if relisted := m.checkPeers(listed); relisted || wasAway {
			m.handler.Rejoined()
		}
		if m.heartbeats++; m.heartbeats%cleanupHeartbeats == 0 {
			m.cleanups.Add(1)
			_ = m.store.DeleteExpired(m.ctx) // there is a next time
		}
	}
}

// checkPeers unlists the replicas that have stopped, and reports whether this one had been unlisted.
func (m *Member) checkPeers(listed []store.Replica) (relisted bool) {
	others := map[string]peerStatus{}
	for _, r := range listed {
		seen, known := m.peers[r.ID]
		switch {
		case r.ID == m.id:
			relisted = r.Heartbeats == 1
			continue
		case !known && r.KeyID != m.keyID:
			m.logger.Error("another replica has a different TALARIA_DATABASE_KEY, so it can't take this one's sessions; give all the same", "replica", r.ID)
		}
		if seen.missed++; seen.heartbeats != r.Heartbeats {
			seen = peerStatus{heartbeats: r.Heartbeats}
		}
		if seen.missed >= maxMissedHeartbeats && m.store.RemoveReplica(m.ctx, r.ID, r.Heartbeats) == nil {
			m.logger.Warn("another replica has stopped", "replica", r.ID)
		}
		others[r.ID] = seen
	}
	m.peers = others
	m.abandonCalls(func(id string) bool { return others[id] == peerStatus{} })
	return relisted
}

// abandonCalls ends the calls to and from the replicas that are gone at two beats in a
// row. The first may have been read before one joined, or before its last answer.
func (m *Member) abandonCalls(gone func(id string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, c := range m.outgoing {
		if !gone(c.to) {
			c.peerMissing = false
		} else if c.peerMissing {
			delete(m.outgoing, id)
			close(c.result)
		} else {
			c.peerMissing = true
		}
	}
	for id, s := range m.incoming {
		if gone(s.from) && s.peerMissing {
			s.cancel(errors.New("the replica that passed on the call can't be reached"))
		}
		s.peerMissing = gone(s.from)
		m.incoming[id] = s
	}
}
