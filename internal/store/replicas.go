package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// TopicReplicaMessages is the topic of what replicas send each other.
const TopicReplicaMessages Topic = "letters"

// replicaMessageTTL is how long a letter that nobody takes is kept.
const replicaMessageTTL = 10 * time.Minute

// A Replica is a gateway that shares the store.
type Replica struct {
	ID         string
	Heartbeats int64
	KeyID      string // equal for those that have the same key
}

// Heartbeat shows that a replica is alive, and returns all that are listed.
func (s *Store) Heartbeat(ctx context.Context, id, keyID string) ([]Replica, error) {
	err := s.write(ctx, "", func(t tx) error {
		return t.exec(`INSERT INTO replicas VALUES ($1, 1, $2) ON CONFLICT (id) DO UPDATE SET beats = replicas.beats + 1`, id, keyID)
	})
	if err != nil {
		return nil, err
	}
	return selectAll(ctx, s, func(r *Replica) []any { return []any{&r.ID, &r.Heartbeats, &r.KeyID} }, `SELECT id, beats, key_id FROM replicas`)
}

// RemoveReplica takes a replica off the list, unless it has more than that many beats.
func (s *Store) RemoveReplica(ctx context.Context, id string, beats int64) error {
	return s.write(ctx, "", func(t tx) error { return t.exec(`DELETE FROM replicas WHERE id = $1 AND beats <= $2`, id, beats) })
}

// HasReplica reports whether a replica is on the list.
func (s *Store) HasReplica(ctx context.Context, id string) (bool, error) {
	return selectOne(ctx, s, singleColumn[bool], `SELECT EXISTS (SELECT 1 FROM replicas WHERE id = $1)`, id)
}

// A ReplicaMessage is a message for a replica. It stays until its recipient discards it.
type ReplicaMessage struct {
	ID   string
	To   string // empty for every replica that is listed
	Body []byte // nil if it was encrypted with another key
}

// SendToReplicas stores letters, all or none. Posting one again while it waits does nothing.
func (s *Store) SendToReplicas(ctx context.Context, letters ...ReplicaMessage) error {
	return s.write(ctx, TopicReplicaMessages, func(t tx) error { return s.insertReplicaMessages(t, letters...) })
}

func (s *Store) insertReplicaMessages(t tx, letters ...ReplicaMessage) error {
	const values = `CAST($2 AS TEXT), (SELECT revision FROM revisions WHERE topic = $6), CAST($3 AS BIGINT), $4, CAST($5 AS BIGINT)`
	for place, l := range letters {
		body, err := s.encrypt("letter "+l.ID, l.Body)
		if err != nil {
			return err
		}
		rows := `SELECT CAST($1 AS TEXT), ` + values + ` WHERE true`
		if l.To == "" {
			rows = `SELECT id, ` + values + ` FROM replicas WHERE id <> $1`
		}
		if err := t.exec(`INSERT INTO letters `+rows+` ON CONFLICT DO NOTHING`, l.To, l.ID, place, body, time.Now().UnixMilli(), string(TopicReplicaMessages)); err != nil {
			return err
		}
	}
	return nil
}

// ReplicaMessages returns a replica's first letters, in the order of their posting.
func (s *Store) ReplicaMessages(ctx context.Context, replica string, limit int) ([]ReplicaMessage, error) {
	letters, err := selectAll(ctx, s, func(l *ReplicaMessage) []any { return []any{&l.ID, &l.To, &l.Body} },
		`SELECT id, recipient, body FROM letters WHERE recipient = $1 ORDER BY seq, place LIMIT $2`, replica, limit)
	for i, l := range letters {
		letters[i].Body, _ = s.decrypt("letter "+l.ID, l.Body) // one stray letter must not block the rest
	}
	return letters, err
}

// DeleteReplicaMessages deletes letters that [Store.ReplicaMessages] returned.
func (s *Store) DeleteReplicaMessages(ctx context.Context, letters []ReplicaMessage) error {
	return s.write(ctx, "", func(t tx) error {
		for _, l := range letters {
			if err := t.exec(`DELETE FROM letters WHERE recipient = $1 AND id = $2`, l.To, l.ID); err != nil {
				return err
			}
		}
		return nil
	})
}

// DeleteExpired deletes old letters and expired sessions.
func (s *Store) DeleteExpired(ctx context.Context) error {
	return s.write(ctx, "", func(t tx) error {
		if err := t.exec(`DELETE FROM letters WHERE written < $1`, time.Now().Add(-replicaMessageTTL).UnixMilli()); err != nil {
			return err
		}
		return t.exec(`DELETE FROM sessions WHERE expires < $1`, time.Now().UnixMilli())
	})
}

// SessionState returns nil for a session in which nothing was changed.
func (s *Store) SessionState(ctx context.Context, id string) ([]byte, error) {
	sealed, err := selectOne(ctx, s, singleColumn[[]byte], `SELECT state FROM sessions WHERE id = $1`, id)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return s.decrypt("session "+id, sealed)
}

// A SessionChange replaces a session's state.
type SessionChange struct {
	ID, Principal string
	Expires       time.Time
	// Keep is how many states a principal may have. Its oldest make room.
	Keep   int
	Change func(state []byte) ([]byte, error)
}

// ChangeSession makes the change and posts the news of it, in one step.
func (s *Store) ChangeSession(ctx context.Context, c SessionChange, news ReplicaMessage) error {
	return s.write(ctx, TopicReplicaMessages, func(t tx) error {
		var state []byte
		err := t.row(`SELECT state FROM sessions WHERE id = $1`, c.ID).Scan(&state)
		if err == nil {
			state, err = s.decrypt("session "+c.ID, state)
		} else if errors.Is(err, sql.ErrNoRows) {
			err = t.exec(`DELETE FROM sessions WHERE principal = $1 AND expires <= (
				SELECT expires FROM sessions WHERE principal = $1 ORDER BY expires DESC LIMIT 1 OFFSET $2)`, validText(c.Principal), c.Keep-1)
		}
		if err == nil {
			state, err = c.Change(state)
		}
		if err == nil {
			state, err = s.encrypt("session "+c.ID, state)
		}
		if err == nil {
			err = t.exec(`INSERT INTO sessions VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET state = excluded.state`,
				c.ID, validText(c.Principal), state, c.Expires.UnixMilli())
		}
		if err != nil {
			return err
		}
		return s.insertReplicaMessages(t, news)
	})
}
