package replica

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/store"
)

const (
	// backlogBytes is how much may wait for the store before messages are dropped. Results never are.
	backlogBytes = 16 << 20
	batchBytes   = 1 << 20
	batchLetters = 32
	retryPause   = 250 * time.Millisecond
)

// The kinds of letter. All but a note belong to a call.
const (
	note    = "note"
	request = "request"
	message = "message"
	result  = "result"
	refusal = "refusal"
	cancel  = "cancel"
)

func (m *Member) letter(to, kind, call string, body []byte) store.ReplicaMessage {
	return store.ReplicaMessage{ID: rand.Text(), To: to, Body: append(fmt.Appendf(nil, "%s %s %s ", kind, m.id, call), body...)}
}

func (m *Member) write(ctx context.Context, work func() error) error {
	select {
	case m.writers <- struct{}{}:
		defer func() { <-m.writers }()
		return work()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Tell stores a note for one replica, or for all if to is empty.
func (m *Member) Tell(ctx context.Context, to string, body []byte) error {
	if m.Away() {
		return ErrAway
	}
	return m.write(ctx, func() error { return m.store.SendToReplicas(ctx, m.letter(to, note, "", body)) })
}

// TellSoon is [Member.Tell] without waiting. It reports whether the note was queued.
func (m *Member) TellSoon(to string, body []byte) bool {
	return !m.Away() && m.outbox.offer(m.letter(to, note, "", body))
}

// ChangeSession changes a session's state, and tells all replicas news, in one step.
func (m *Member) ChangeSession(ctx context.Context, change store.SessionChange, news []byte) error {
	if m.Away() {
		return ErrAway
	}
	return m.write(ctx, func() error { return m.store.ChangeSession(ctx, change, m.letter("", note, "", news)) })
}

// An outbox holds letters, in order, until the store has them.
type outbox struct {
	filled chan struct{}

	mu      sync.Mutex // guards what follows
	letters []store.ReplicaMessage
	bytes   int
}

func (o *outbox) size() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bytes
}

func (o *outbox) offer(l store.ReplicaMessage) bool {
	room := o.size() < backlogBytes
	if room {
		o.add(l)
	}
	return room
}

func (o *outbox) add(l store.ReplicaMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.letters, o.bytes = append(o.letters, l), o.bytes+len(l.Body)
	select {
	case o.filled <- struct{}{}:
	default:
	}
}

// first returns a batch, which stays until it is removed.
func (o *outbox) first() (batch []store.ReplicaMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for size := 0; len(batch) < min(len(o.letters), batchLetters) && size < batchBytes; {
		next := o.letters[len(batch)]
		batch, size = append(batch, next), size+len(next.Body)
	}
	return batch
}

func (o *outbox) remove(batch []store.ReplicaMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, l := range batch {
		o.bytes -= len(l.Body)
	}
	o.letters = slices.Delete(o.letters, 0, len(batch))
}

// send tries for longer than a caller waits, so none waits for a letter that was dropped.
func (m *Member) send() {
	for m.ctx.Err() == nil {
		batch := m.outbox.first()
		if batch == nil {
			select {
			case <-m.outbox.filled:
			case <-m.ctx.Done():
			}
			continue
		}
		err := m.store.SendToReplicas(m.ctx, batch...)
		for deadline := time.Now().Add(2 * patience); err != nil && time.Now().Before(deadline) && pause(m.ctx, retryPause); {
			err = m.store.SendToReplicas(m.ctx, batch...)
		}
		if m.outbox.remove(batch); err != nil {
			m.logger.Warn("messages for other replicas were lost", "count", len(batch), "error", err)
		}
	}
}

// receive handles each letter once, though a failure of the store may show it twice.
func (m *Member) receive() {
	changed, stop := m.store.Watch(store.TopicReplicaMessages)
	defer stop()
	recent, earlier, sweeps := map[string]bool{}, map[string]bool{}, m.sweeps.Load()
	for {
		if now := m.sweeps.Load(); now != sweeps {
			recent, earlier, sweeps = map[string]bool{}, recent, now
		}
		letters, err := m.store.ReplicaMessages(m.ctx, m.id, batchLetters)
		for _, l := range letters {
			if !recent[l.ID] && !earlier[l.ID] {
				recent[l.ID] = true
				m.handle(l.Body)
			}
		}
		if len(letters) > 0 {
			if err = m.store.DeleteReplicaMessages(m.ctx, letters); err == nil && len(letters) == batchLetters {
				continue
			}
		}
		var again <-chan time.Time
		if err != nil {
			again = time.After(beatInterval)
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
	case note:
		m.handler.Note(body)
	case request:
		m.serve(from, id, body)
	default:
		m.advance(kind, id, body)
	}
}
