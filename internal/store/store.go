// Package store keeps the state that all Talaria processes on a home, or all replicas, share.
// Its statements are the SQL that SQLite and PostgreSQL have in common.
package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

// A Store is a database that is opened on first use, so that a process which
// never needs it pays nothing. After a failure, the next use tries again.
type Store struct {
	backend backend
	secret  string // from which keys are derived
	watches watchSet

	mu     sync.Mutex // guards what follows
	db     *sql.DB
	closed bool
}

// A backend is what differs between databases.
type backend interface {
	// open returns the database at the current schema.
	open(ctx context.Context) (*sql.DB, error)
	// attempt runs one query or transaction.
	attempt(ctx context.Context, work func(context.Context) error) error
	// checkBeforeWrite fails if writing could make things worse.
	checkBeforeWrite(ctx context.Context, db *sql.DB) error
	// explain adds where the database is, and what to try.
	explain(err error) error
	// tryLead is [Store.TryLead].
	tryLead(ctx context.Context, role string) (leading context.Context, resign func(), err error)
	// notify tells other processes, if it can, that t changes a topic.
	notify(t tx, topic Topic) error
	// schedulePolls signals look whenever something may have changed, until ctx ends.
	schedulePolls(ctx context.Context, look chan<- struct{})
	close()
}

// ErrNotFound is a row that is not there, or no longer in the state asked for.
var ErrNotFound = errors.New("not found")

var errClosed = errors.New("it is closed")

func (s *Store) database(ctx context.Context) (*sql.DB, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	var err error
	if s.db == nil {
		s.db, err = s.backend.open(ctx)
	}
	return s.db, err
}

// Close ends every watch, and waits for statements under way.
func (s *Store) Close() {
	s.watches.close()
	s.backend.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.db != nil {
		s.db.Close()
	}
}

// Check opens the database, and reports if it is damaged or away.
func (s *Store) Check(ctx context.Context) error {
	return s.use(ctx, func(ctx context.Context, db *sql.DB) error {
		if err := db.PingContext(ctx); err != nil {
			return err
		}
		return s.backend.checkBeforeWrite(ctx, db)
	})
}

// use runs work on the database, and explains a failure.
func (s *Store) use(ctx context.Context, work func(context.Context, *sql.DB) error) error {
	db, err := s.database(ctx)
	if err == nil {
		err = s.backend.attempt(ctx, func(ctx context.Context) error { return work(ctx, db) })
	}
	return s.explain(ctx, err)
}

func (s *Store) explain(ctx context.Context, err error) error {
	switch {
	case err == nil, errors.Is(err, ErrNotFound), errors.Is(err, ErrTooManyWaiting), errors.Is(err, ErrNoKey):
		return err
	case errors.Is(err, sql.ErrNoRows):
		return ErrNotFound
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return s.backend.explain(err)
}

// selectAll runs a query, and makes a T of each row by scanning into its fields.
func selectAll[T any](ctx context.Context, s *Store, fields func(*T) []any, query string, args ...any) ([]T, error) {
	all := []T{}
	err := s.use(ctx, func(ctx context.Context, db *sql.DB) error {
		rows, err := db.QueryContext(ctx, query, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var row T
			if err := rows.Scan(fields(&row)...); err != nil {
				return err
			}
			all = append(all, row)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// selectOne is selectAll for a query that finds one row or [ErrNotFound].
func selectOne[T any](ctx context.Context, s *Store, fields func(*T) []any, query string, args ...any) (row T, err error) {
	rows, err := selectAll(ctx, s, fields, query, args...)
	if err == nil && len(rows) == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return row, err
	}
	return rows[0], nil
}

func singleColumn[T any](value *T) []any { return []any{value} }

// A tx is a transaction that writes.
type tx struct {
	*sql.Tx
	ctx context.Context
}

func (t tx) exec(statement string, args ...any) error {
	_, err := t.ExecContext(t.ctx, statement, args...)
	return err
}

// execChange is exec for a statement that must change a row, or else is [ErrNotFound].
func (t tx) execChange(statement string, args ...any) error {
	result, err := t.ExecContext(t.ctx, statement, args...)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n > 0 {
		return err
	}
	return ErrNotFound
}

func (t tx) row(query string, args ...any) *sql.Row { return t.QueryRowContext(t.ctx, query, args...) }

func (t tx) bumpRevision(topic Topic) error {
	return t.exec(`INSERT INTO revisions VALUES ($1, 1) ON CONFLICT (topic) DO UPDATE SET revision = revisions.revision + 1`, string(topic))
}

// write runs work as one transaction, and tells those who watch topic, if there is one.
func (s *Store) write(ctx context.Context, topic Topic, work func(tx) error) error {
	err := s.use(ctx, func(ctx context.Context, db *sql.DB) error {
		if err := s.backend.checkBeforeWrite(ctx, db); err != nil {
			return err
		}
		return transact(ctx, db, func(t tx) error {
			if topic == "" {
				return work(t)
			}
			// Coming first, this also makes a topic's writers take turns.
			if err := t.bumpRevision(topic); err != nil {
				return err
			}
			if err := work(t); err != nil {
				return err
			}
			return s.backend.notify(t, topic)
		})
	})
	if err == nil && topic != "" {
		s.watches.requestPoll()
	}
	return err
}

func transact(ctx context.Context, db *sql.DB, work func(tx) error) error {
	t, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx{t, ctx}); err != nil {
		_ = t.Rollback() // the first error says more
		return err
	}
	return t.Commit()
}

// newID returns an id that is short enough to type.
func newID() string { return strings.ToLower(rand.Text()[:8]) }

// millis scans Unix milliseconds into a time.
type millis struct{ into *time.Time }

func (m millis) Scan(value any) error {
	n, ok := value.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", value)
	}
	*m.into = time.UnixMilli(n)
	return nil
}
