package replica

import (
	"errors"
	"time"

	"github.com/talaria-mcp/talaria/internal/store"
)

// A peerStatus is what we know of another replica's heartbeats. The zero value stands for a replica
// that is not listed.
type peerStatus struct {
	heartbeats int64 // its count when we last read it
	missed     int   // our own heartbeats since that count last changed
}

// StoreDown reports whether the last heartbeat could not be written to the store.
func (m *Member) StoreDown() bool { return m.storeDown.Load() }

// heartbeat records in the store that this replica is alive. It also notices when the store goes
// down or comes back, checks the other replicas, and now and then deletes expired rows.
func (m *Member) heartbeat() {
	listed, err := m.store.Heartbeat(m.ctx, m.id, m.keyID)
	if m.ctx.Err() != nil {
		return
	}
	wasDown := m.storeDown.Swap(err != nil)
	switch {
	case err != nil && !wasDown:
		m.storeDownSince = time.Now()
		m.logger.Error("other replicas can't be reached", "error", err)
	case err != nil && time.Since(m.storeDownSince) > outageTimeout:
		m.abandonCalls(func(string) bool { return true })
	case err == nil:
		if wasDown {
			m.logger.Info("other replicas can be reached again")
		}
		relisted := m.checkPeers(listed)
		if relisted || wasDown {
			m.handler.Rejoined()
		}
		m.heartbeats++
		if m.heartbeats%cleanupHeartbeats == 0 {
			m.cleanups.Add(1)
			_ = m.store.DeleteExpired(m.ctx) // After a failure, the next cleanup deletes them.
		}
	}
}

// checkPeers takes the replicas that have stopped off the list, and abandons the calls of those
// that are no longer on it. It reports whether this replica has just been put on the list, because
// it is new or because another replica had taken it off.
func (m *Member) checkPeers(listed []store.Replica) (relisted bool) {
	peers := map[string]peerStatus{}
	for _, r := range listed {
		peer, known := m.peers[r.ID]
		switch {
		case r.ID == m.id:
			relisted = r.Heartbeats == 1
			continue
		case !known && r.KeyID != m.keyID:
			m.logger.Error("another replica has a different TALARIA_DATABASE_KEY, so it can't take this one's sessions; give all the same", "replica", r.ID)
		}
		peer.missed++
		if peer.heartbeats != r.Heartbeats {
			peer = peerStatus{heartbeats: r.Heartbeats}
		}
		if peer.missed >= maxMissedHeartbeats && m.store.RemoveReplica(m.ctx, r.ID, r.Heartbeats) == nil {
			m.logger.Warn("another replica has stopped", "replica", r.ID)
		}
		peers[r.ID] = peer
	}
	m.peers = peers
	m.abandonCalls(func(id string) bool { return peers[id] == peerStatus{} })
	return relisted
}

// abandonCalls ends the calls to and from each replica that is gone at two heartbeats in a row. One
// is not enough: the list may have been read just before the replica joined, or the replica may
// have left and its last result may still be on its way.
func (m *Member) abandonCalls(gone func(id string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, c := range m.outgoing {
		missing := gone(c.to)
		if missing && c.peerMissing {
			delete(m.outgoing, id)
			close(c.result)
		}
		c.peerMissing = missing
	}
	for id, c := range m.incoming {
		missing := gone(c.from)
		if missing && c.peerMissing {
			c.cancel(errors.New("the replica that passed on the call can't be reached"))
		}
		c.peerMissing = missing
		m.incoming[id] = c
	}
}
