package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// TopicReplicaMessages is the topic of the messages that replicas send each other. They are stored
// in the table "letters".
const TopicReplicaMessages Topic = "letters"

// replicaMessageTTL is how long a message is kept if its recipient does not delete it.
const replicaMessageTTL = 10 * time.Minute

// A Replica is one of the gateway processes that share the store.
type Replica struct {
	ID string
	// Heartbeats counts the replica's heartbeats. It is a counter rather than a time, so that the
	// clocks of different hosts are never compared.
	Heartbeats int64
	KeyID      string // equal for replicas that have the same encryption key
}

// Heartbeat registers a replica or increments its heartbeat count, and returns all registered
// replicas.
func (s *Store) Heartbeat(ctx context.Context, id, keyID string) ([]Replica, error) {
	err := s.write(ctx, "", func(t tx) error {
		return t.exec(`INSERT INTO replicas VALUES ($1, 1, $2) ON CONFLICT (id) DO UPDATE SET beats = replicas.beats + 1`, id, keyID)
	})
	if err != nil {
		return nil, err
	}
	return selectAll(ctx, s, func(r *Replica) []any { return []any{&r.ID, &r.Heartbeats, &r.KeyID} }, `SELECT id, beats, key_id FROM replicas`)
}

// RemoveReplica unregisters a replica, unless its heartbeat count has risen above heartbeats.
func (s *Store) RemoveReplica(ctx context.Context, id string, heartbeats int64) error {
	return s.write(ctx, "", func(t tx) error { return t.exec(`DELETE FROM replicas WHERE id = $1 AND beats <= $2`, id, heartbeats) })
}

// HasReplica reports whether a replica is registered.
func (s *Store) HasReplica(ctx context.Context, id string) (bool, error) {
	return selectOne(ctx, s, singleColumn[bool], `SELECT EXISTS (SELECT 1 FROM replicas WHERE id = $1)`, id)
}

// A ReplicaMessage is a message for a replica. It is stored encrypted until its recipient deletes
// it or it expires.
type ReplicaMessage struct {
	ID   string
	To   string // the recipient's id; empty means every registered replica
	Body []byte // nil if it was encrypted with another key
}

// SendToReplicas stores messages in one transaction. Sending a message again while it is still
// stored has no effect.
func (s *Store) SendToReplicas(ctx context.Context, messages ...ReplicaMessage) error {
	return s.write(ctx, TopicReplicaMessages, func(t tx) error { return s.insertReplicaMessages(t, messages...) })
}

// insertReplicaMessages stores one row for each message and recipient. The topic's revision and the
// position in messages give the order of delivery, so t must have bumped the revision.
func (s *Store) insertReplicaMessages(t tx, messages ...ReplicaMessage) error {
	const values = `CAST($2 AS TEXT), (SELECT revision FROM revisions WHERE topic = $6), CAST($3 AS BIGINT), $4, CAST($5 AS BIGINT)`
	for position, m := range messages {
		body, err := s.Encrypt("letter "+m.ID, m.Body)
		if err != nil {
			return err
		}
		// SQLite needs a WHERE clause to parse ON CONFLICT after a SELECT.
		rows := `SELECT CAST($1 AS TEXT), ` + values + ` WHERE true`
		if m.To == "" {
			rows = `SELECT id, ` + values + ` FROM replicas WHERE id <> $1`
		}
		if err := t.exec(`INSERT INTO letters `+rows+` ON CONFLICT DO NOTHING`, m.To, m.ID, position, body, time.Now().UnixMilli(), string(TopicReplicaMessages)); err != nil {
			return err
		}
	}
	return nil
}

// ReplicaMessages returns the oldest messages for a replica, up to limit, in the order in which
// they were sent.
func (s *Store) ReplicaMessages(ctx context.Context, replica string, limit int) ([]ReplicaMessage, error) {
	messages, err := selectAll(ctx, s, func(m *ReplicaMessage) []any { return []any{&m.ID, &m.To, &m.Body} },
		`SELECT id, recipient, body FROM letters WHERE recipient = $1 ORDER BY seq, place LIMIT $2`, replica, limit)
	for i, m := range messages {
		// A message that can't be decrypted gets a nil body, so that it does not block the rest.
		messages[i].Body, _ = s.Decrypt("letter "+m.ID, m.Body)
	}
	return messages, err
}

// DeleteReplicaMessages deletes messages that [Store.ReplicaMessages] returned.
func (s *Store) DeleteReplicaMessages(ctx context.Context, messages []ReplicaMessage) error {
	var keys [][]any
	for _, m := range messages {
		keys = append(keys, []any{m.To, m.ID})
	}
	return s.write(ctx, "", func(t tx) error {
		return t.execRows(`DELETE FROM letters WHERE (recipient, id) IN (VALUES ROWS)`, keys)
	})
}

// DeleteExpired deletes expired replica messages and expired sessions.
func (s *Store) DeleteExpired(ctx context.Context) error {
	return s.write(ctx, "", func(t tx) error {
		if err := t.exec(`DELETE FROM letters WHERE written < $1`, time.Now().Add(-replicaMessageTTL).UnixMilli()); err != nil {
			return err
		}
		return t.exec(`DELETE FROM sessions WHERE expires < $1`, time.Now().UnixMilli())
	})
}

// SessionState returns the stored state of an HTTP session, or nil if the session has never been
// changed.
func (s *Store) SessionState(ctx context.Context, id string) ([]byte, error) {
	sealed, err := selectOne(ctx, s, singleColumn[[]byte], `SELECT state FROM sessions WHERE id = $1`, id)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return s.Decrypt("session "+id, sealed)
}

// A SessionChange describes an update of an HTTP session's stored state.
type SessionChange struct {
	ID, Principal string
	Expires       time.Time // used only when the session's first state is stored
	// Keep is the number of sessions whose state is kept for one principal. Those that expire first
	// are deleted to make room.
	Keep int
	// Change returns the new state, given the current one, which is nil if there is none. It runs
	// inside the transaction.
	Change func(state []byte) ([]byte, error)
}

// ChangeSession applies a change and sends the notification of it to replicas, in one transaction.
func (s *Store) ChangeSession(ctx context.Context, c SessionChange, notification ReplicaMessage) error {
	return s.write(ctx, TopicReplicaMessages, func(t tx) error {
		var state []byte
		err := t.row(`SELECT state FROM sessions WHERE id = $1`, c.ID).Scan(&state)
		if err == nil {
			state, err = s.Decrypt("session "+c.ID, state)
		} else if errors.Is(err, sql.ErrNoRows) {
			err = t.exec(`DELETE FROM sessions WHERE principal = $1 AND expires <= (
				SELECT expires FROM sessions WHERE principal = $1 ORDER BY expires DESC LIMIT 1 OFFSET $2)`, validText(c.Principal), c.Keep-1)
		}
		if err == nil {
			state, err = c.Change(state)
		}
		if err == nil {
			state, err = s.Encrypt("session "+c.ID, state)
		}
		if err == nil {
			err = t.exec(`INSERT INTO sessions VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET state = excluded.state`,
				c.ID, validText(c.Principal), state, c.Expires.UnixMilli())
		}
		if err != nil {
			return err
		}
		return s.insertReplicaMessages(t, notification)
	})
}
