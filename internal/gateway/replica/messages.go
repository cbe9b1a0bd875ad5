package replica

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	// backlogBytes is how much may wait for the store before messages are dropped. Results never are.
	backlogBytes  = 16 << 20
	batchBytes    = 1 << 20
	batchMessages = 32
	retryInterval = 250 * time.Millisecond
)

// The kinds of letter. All but a note belong to a call.
const (
	kindNotification = "note"
	kindRequest      = "request"
	kindEvent        = "message"
	kindResult       = "result"
	kindRefusal      = "refusal"
	kindCancel       = "cancel"
)

func (m *Member) newMessage(to, kind, call string, body []byte) store.ReplicaMessage {
	return store.ReplicaMessage{ID: rand.Text(), To: to, Body: append(fmt.Appendf(nil, "%s %s %s ", kind, m.id, call), body...)}
}

func (m *Member) withWriteSlot(ctx context.Context, work func() error) error {
	select {
	case m.writeSlots <- struct{}{}:
		defer func() { <-m.writeSlots }()
		return work()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Notify stores a note for one replica, or for all if to is empty.
func (m *Member) Notify(ctx context.Context, to string, body []byte) error {
	if m.StoreDown() {
		return ErrStoreDown
	}
	return m.withWriteSlot(ctx, func() error { return m.store.SendToReplicas(ctx, m.newMessage(to, kindNotification, "", body)) })
}

// NotifyAsync is [Member.Notify] without waiting. It reports whether the note was queued.
func (m *Member) NotifyAsync(to string, body []byte) bool {
	return !m.StoreDown() && m.outbox.tryAdd(m.newMessage(to, kindNotification, "", body))
}

// ChangeSession changes a session's state, and tells all replicas news, in one step.
func (m *Member) ChangeSession(ctx context.Context, change store.SessionChange, news []byte) error {
	if m.StoreDown() {
		return ErrStoreDown
	}
	return m.withWriteSlot(ctx, func() error { return m.store.ChangeSession(ctx, change, m.newMessage("", kindNotification, "", news)) })
}

// sendLoop tries for longer than a caller waits, so none waits for a letter that was dropped.
func (m *Member) sendLoop() {
	for m.ctx.Err() == nil {
		batch := m.outbox.nextBatch()
		if batch == nil {
			select {
			case <-m.outbox.added:
			case <-m.ctx.Done():
			}
			continue
		}
		err := m.store.SendToReplicas(m.ctx, batch...)
		for deadline := time.Now().Add(2 * outageTimeout); err != nil && time.Now().Before(deadline) && sleep(m.ctx, retryInterval); {
			err = m.store.SendToReplicas(m.ctx, batch...)
		}
		if m.outbox.remove(batch); err != nil {
			m.logger.Warn("messages for other replicas were lost", "count", len(batch), "error", err)
		}
	}
}

// receiveLoop handles each letter once, though a failure of the store may show it twice.
func (m *Member) receiveLoop() {
	changed, stop := m.store.Watch(store.TopicReplicaMessages)
	defer stop()
	recent, earlier, sweeps := map[string]bool{}, map[string]bool{}, m.cleanups.Load()
	for {
		if now := m.cleanups.Load(); now != sweeps {
			recent, earlier, sweeps = map[string]bool{}, recent, now
		}
		letters, err := m.store.ReplicaMessages(m.ctx, m.id, batchMessages)
		for _, l := range letters {
			if !recent[l.ID] && !earlier[l.ID] {
				recent[l.ID] = true
				m.handle(l.Body)
			}
		}
		if len(letters) > 0 {
			if err = m.store.DeleteReplicaMessages(m.ctx, letters); err == nil && len(letters) == batchMessages {
				continue
			}
		}
		var again <-chan time.Time
		if err != nil {
			again = time.After(heartbeatInterval)
		}
		select {
		case <-changed:
		case <-again:
		case <-m.ctx.Done():
			return
		}
	}
}

func (m *Member) handle(letter []byte) {
	parts := bytes.SplitN(letter, []byte(" "), 4)
	if len(parts) < 4 {
		return
	}
	switch kind, from, id, body := string(parts[0]), string(parts[1]), string(parts[2]), parts[3]; kind {
	case kindNotification:
		m.handler.HandleNotification(body)
	case kindRequest:
		m.serve(from, id, body)
	default:
		m.handleCallMessage(kind, id, body)
	}
}
