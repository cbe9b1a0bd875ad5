package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"
)

// MaxEvents is how many of the latest events can be read.
const MaxEvents = 100_000

// An Event is something that happened on the home. Cursors count from 1 in the
// order of commits, so a reader never finds a new event behind its cursor.
type Event struct {
	Cursor     int64  `json:"cursor,omitempty"`
	Type       string `json:"type"`
	SessionKey string `json:"session_key"`

	Role      string `json:"role,omitempty"`
	Content   string `json:"content,omitempty"`
	Truncated bool   `json:"truncated,omitempty"`
	Timestamp string `json:"timestamp,omitempty"`
	MessageID string `json:"message_id,omitempty"`

	ApprovalID string    `json:"approval_id,omitempty"`
	Server     string    `json:"server,omitempty"`
	Tool       string    `json:"tool,omitempty"`
	Expires    time.Time `json:"expires_at,omitzero"`
	Decision   string    `json:"decision,omitempty"`
}

// The types of event.
const (
	MessageEvent      = "message"
	ApprovalRequested = "approval_requested"
	ApprovalResolved  = "approval_resolved"
)

// BridgeName is a decision as the bridge's tools and events spell it.
func (d Decision) BridgeName() string {
	if d == Once || d == Always {
		return "allow-" + string(d)
	}
	return string(Deny)
}

// nextCursor also makes the writers of events take turns, and wakes their readers.
func (t tx) nextCursor() (cursor int64, err error) {
	if err := t.bumpRevision(TopicEvents); err != nil {
		return 0, err
	}
	err = t.row(`SELECT coalesce(max(seq), 0) + 1 FROM events`).Scan(&cursor)
	return cursor, err
}

func (t tx) addEvent(e Event) (err error) {
	if e.Cursor == 0 {
		if e.Cursor, err = t.nextCursor(); err != nil {
			return err
		}
	}
	fields, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if err := t.exec(`DELETE FROM events WHERE seq <= $1`, e.Cursor-MaxEvents); err != nil {
		return err
	}
	return t.exec(`INSERT INTO events VALUES ($1, $2, $3, $4)`, e.Cursor, e.Type, validText(e.SessionKey), fields)
}

// EventsAfter returns the events past a cursor, oldest first: all, or one conversation's.
func (s *Store) EventsAfter(ctx context.Context, cursor int64, sessionKey string, limit int) ([]Event, error) {
	fields := func(e *Event) []any { return []any{asJSON{e}} }
	if sessionKey == "" {
		return selectAll(ctx, s, fields, `SELECT fields FROM events WHERE seq > $1 ORDER BY seq LIMIT $2`, cursor, limit)
	}
	return selectAll(ctx, s, fields, `SELECT fields FROM events WHERE session_key = $1 AND seq > $2 ORDER BY seq LIMIT $3`, validText(sessionKey), cursor, limit)
}

// LatestCursor returns 0 before the first event.
func (s *Store) LatestCursor(ctx context.Context) (int64, error) {
	return selectOne(ctx, s, singleColumn[int64], `SELECT coalesce(max(seq), 0) FROM events`)
}

// Checkpoint returns the value last stored under a name, or "".
func (s *Store) Checkpoint(ctx context.Context, name string) (string, error) {
	value, err := selectOne(ctx, s, singleColumn[string], `SELECT value FROM marks WHERE name = $1`, name)
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return value, err
}

// SetCheckpoint stores a value under a name.
func (s *Store) SetCheckpoint(ctx context.Context, name, value string) error {
	return s.write(ctx, "", func(t tx) error { return t.setCheckpoint(name, value) })
}

func (t tx) setCheckpoint(name, value string) error {
	return t.exec(`INSERT INTO marks VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value`, name, []byte(value))
}

// AdvanceCheckpoint adds the events that lie between two values of a mark, and moves it.
// If another process has moved it first, nothing is added.
func (s *Store) AdvanceCheckpoint(ctx context.Context, name, from, to string, events []Event) error {
	return s.write(ctx, TopicEvents, func(t tx) error {
		var now string
		if err := t.row(`SELECT value FROM marks WHERE name = $1`, name).Scan(&now); err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		if now != from {
			return nil
		}
		for _, e := range events {
			if err := t.addEvent(e); err != nil {
				return err
			}
		}
		return t.setCheckpoint(name, to)
	})
}

// asJSON scans a column of JSON.
type asJSON struct{ into any }

func (j asJSON) Scan(value any) error {
	text, _ := value.([]byte) // anything else fails as empty JSON
	return json.Unmarshal(text, j.into)
}
