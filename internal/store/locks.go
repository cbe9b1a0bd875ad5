package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// lockCheckInterval is how often the holder of a role makes sure that it still is.
const lockCheckInterval = time.Second

// advisoryLocks are a process's advisory locks. They share a connection outside the pool,
// so that however many are held, their holders can still read and write.
type advisoryLocks struct {
	settings *pgx.ConnConfig
	checking sync.WaitGroup

	mu      sync.Mutex // guards what follows, and the use of a line's connection
	session *lockSession
	closed  bool
}

// A lockSession is one connection, and the locks that end with it.
type lockSession struct {
	conn *pgx.Conn
	held map[string]context.CancelCauseFunc
	stop context.CancelFunc
}

var errRoleLost = errors.New("the connection that held the role was lost")

func (p *postgres) tryLead(ctx context.Context, role string) (context.Context, func(), error) {
	l := &p.locks
	leading, lose := context.WithCancelCause(ctx)
	var line *lockSession
	// A cancelled statement would close the connection, and end the other roles.
	err := p.attempt(context.WithoutCancel(ctx), func(ctx context.Context) (err error) {
		line, err = l.acquire(ctx, role, lose)
		return err
	})
	if err != nil {
		lose(err)
		if !errors.Is(err, ErrRoleTaken) {
			err = p.explain(err)
		}
		return nil, nil, err
	}
	return leading, sync.OnceFunc(func() {
		lose(nil)
		l.release(line, role)
	}), nil
}

func (l *advisoryLocks) acquire(ctx context.Context, role string, lose context.CancelCauseFunc) (*lockSession, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session == nil {
		if err := l.connectLocked(ctx); err != nil {
			return nil, err
		}
	}
	if l.session.held[role] != nil { // PostgreSQL would grant it again
		return nil, ErrRoleTaken
	}
	var granted bool
	if err := l.session.conn.QueryRow(ctx, `SELECT pg_try_advisory_lock(`+lockID+`)`, role).Scan(&granted); err != nil {
		l.dropLocked()
		return nil, err
	} else if !granted {
		return nil, ErrRoleTaken
	}
	l.session.held[role] = lose
	return l.session, nil
}

func (l *advisoryLocks) connectLocked(ctx context.Context) error {
	if l.closed {
		return errClosed
	}
	conn, err := pgx.ConnectConfig(ctx, l.settings)
	if err != nil {
		return err
	}
	// The server frees the locks of a holder that froze, or whose host is gone.
	// That takes longer than the holder needs to notice by itself.
	if _, err := conn.Exec(ctx, `SET idle_session_timeout = '15s'`); err != nil {
		closeConn(conn)
		return err
	}
	life, stop := context.WithCancel(context.Background())
	line := &lockSession{conn, map[string]context.CancelCauseFunc{}, stop}
	l.session = line
	l.checking.Go(func() {
		for {
			select {
			case <-life.Done():
				return
			case <-time.After(lockCheckInterval):
				l.check(line)
			}
		}
	})
	return nil
}

// check ends a line that is broken, or holds nothing.
func (l *advisoryLocks) check(line *lockSession) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	if l.session == line && (len(line.held) == 0 || line.conn.Ping(ctx) != nil) {
		l.dropLocked()
	}
}

func (l *advisoryLocks) release(line *lockSession, role string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session != line {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	delete(line.held, role)
	if _, err := line.conn.Exec(ctx, `SELECT pg_advisory_unlock(`+lockID+`)`, role); err != nil {
		l.dropLocked()
	}
}

func (l *advisoryLocks) dropLocked() {
	for _, lose := range l.session.held {
		lose(errRoleLost)
	}
	l.session.stop()
	closeConn(l.session.conn)
	l.session = nil
}

func (l *advisoryLocks) close() {
	l.mu.Lock()
	l.closed = true
	if l.session != nil {
		l.dropLocked()
	}
	l.mu.Unlock()
	l.checking.Wait()
}
