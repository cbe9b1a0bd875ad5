// Package store keeps the state that all Talaria processes on a home, or all replicas of a gateway,
// share: pins, approvals, tokens, the audit log, chats and their events, OAuth sign-ins, callers' credentials, HTTP sessions
// and the messages between replicas.
//
// Create a [Store] with [SQLite] or [Postgres], and call [Store.Close] when done. [Store.Watch]
// reports changes made by any process, and [Store.TryLead] elects one process for a job.
//
// Outside the two backends, statements use only the SQL that SQLite and PostgreSQL have in common.
// The schema is in the migrations folder. Times are stored as Unix milliseconds.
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

// A Store is a database that is opened on first use, so that a process which never needs it does
// not pay for opening it. If opening fails, the next use tries again. A Store is safe for
// concurrent use. Its zero value is not usable.
type Store struct {
	backend backend
	watches watchSet

	keyFile  string     // where the secret is kept if none is given; may be empty
	secretMu sync.Mutex // guards secret
	secret   string     // the secret from which encryption keys are derived; may be empty

	mu     sync.Mutex // guards the fields below
	db     *sql.DB
	closed bool
}

// A backend implements the operations that differ between SQLite and PostgreSQL.
type backend interface {
	// open opens the database and migrates it to the current schema.
	open(ctx context.Context) (*sql.DB, error)
	// attempt runs work, which is one query or transaction, under the backend's timeout, if it has
	// one.
	attempt(ctx context.Context, work func(context.Context) error) error
	// checkBeforeWrite fails if the database is damaged, since a write could damage it further.
	checkBeforeWrite(ctx context.Context, db *sql.DB) error
	// explain adds the database's location to err, and advice if there is any.
	explain(err error) error
	// tryLead implements [Store.TryLead].
	tryLead(ctx context.Context, role string) (leading context.Context, resign func(), err error)
	// notify notifies other processes that t changes a topic, if the database supports
	// notifications.
	notify(t tx, topic Topic) error
	// schedulePolls sends on pollNow whenever something may have changed, until ctx ends.
	schedulePolls(ctx context.Context, pollNow chan<- struct{})
	// close releases what the backend owns apart from the connection pool.
	close()
}

// ErrNotFound means that a row does not exist, or is no longer in the state that the operation
// needs.
var ErrNotFound = errors.New("not found")

var errClosed = errors.New("it is closed")

// database returns the connection pool, and opens it if necessary.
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

// Close ends every watch, waits for running statements, and closes the database.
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

// Check opens the database, and returns an error if it is damaged or unreachable.
func (s *Store) Check(ctx context.Context) error {
	return s.use(ctx, func(ctx context.Context, db *sql.DB) error {
		if err := db.PingContext(ctx); err != nil {
			return err
		}
		return s.backend.checkBeforeWrite(ctx, db)
	})
}

// CheckWritable is like [Store.Check], and also commits a change that nothing reads. It fails if the
// database is read-only or locked, or has no room.
func (s *Store) CheckWritable(ctx context.Context) error {
	return s.write(ctx, "", func(t tx) error { return t.bumpRevision("check") })
}

// use runs work on the database, and passes its error through [Store.explain].
func (s *Store) use(ctx context.Context, work func(context.Context, *sql.DB) error) error {
	db, err := s.database(ctx)
	if err == nil {
		err = s.backend.attempt(ctx, func(ctx context.Context) error { return work(ctx, db) })
	}
	return s.explain(ctx, err)
}

// explain prepares an error for the store's callers. The errors that they test for are returned
// unwrapped, and a failure of the database gains its location.
func (s *Store) explain(ctx context.Context, err error) error {
	switch {
	case err == nil, errors.Is(err, ErrNotFound), errors.Is(err, ErrTooManyWaiting), errors.Is(err, ErrTooMuchWaiting), errors.Is(err, ErrNoKey):
		return err
	case errors.Is(err, sql.ErrNoRows):
		return ErrNotFound
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return s.backend.explain(err)
}

// selectAll runs a query and returns one T for each row. fields returns the scan targets within a
// T, in the order of the columns. The result is nil only after an error.
func selectAll[T any](ctx context.Context, s *Store, fields func(*T) []any, query string, args ...any) ([]T, error) {
	var all []T
	err := s.use(ctx, func(ctx context.Context, db *sql.DB) (err error) {
		all, err = scanAll(ctx, db, fields, query, args...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// A querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// scanAll is like selectAll, for a database that is already open or for a transaction.
func scanAll[T any](ctx context.Context, q querier, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// selectOne is like selectAll, but returns the first row, or [ErrNotFound] if there is none.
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

// singleColumn is the fields argument of selectAll for a query that has one column.
func singleColumn[T any](value *T) []any { return []any{value} }

// A tx is a transaction together with the context in which its statements run.
type tx struct {
	*sql.Tx
	ctx context.Context
}

func (t tx) exec(statement string, args ...any) error {
	_, err := t.ExecContext(t.ctx, statement, args...)
	return err
}

// execChange is like exec, but returns [ErrNotFound] if the statement changed no row.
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

// bumpRevision increments a topic's revision, which is how watches detect a change. The topic's row
// stays locked until the transaction ends.
func (t tx) bumpRevision(topic Topic) error {
	return t.exec(`INSERT INTO revisions VALUES ($1, 1) ON CONFLICT (topic) DO UPDATE SET revision = revisions.revision + 1`, string(topic))
}

// write runs work as one transaction, and then notifies the watches of topic. An empty topic
// notifies nobody.
func (s *Store) write(ctx context.Context, topic Topic, work func(tx) error) error {
	err := s.use(ctx, func(ctx context.Context, db *sql.DB) error {
		if err := s.backend.checkBeforeWrite(ctx, db); err != nil {
			return err
		}
		return transact(ctx, db, func(t tx) error {
			if topic == "" {
				return work(t)
			}
			// The revision is bumped first, because its row lock also serializes the topic's
			// writers.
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

// transact runs work in a transaction, which is committed only if work succeeds.
func transact(ctx context.Context, db *sql.DB, work func(tx) error) error {
	t, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx{t, ctx}); err != nil {
		_ = t.Rollback() // work's error is the more useful one
		return err
	}
	return t.Commit()
}

// newID returns a random id that is short enough for a person to type.
func newID() string { return strings.ToLower(rand.Text()[:8]) }

// millis is an [sql.Scanner] that reads Unix milliseconds into a time.
type millis struct{ into *time.Time }

func (m millis) Scan(value any) error {
	n, ok := value.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", value)
	}
	*m.into = time.UnixMilli(n)
	return nil
}
