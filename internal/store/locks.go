package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// lockCheckInterval is how often the connection that holds the locks is tested.
const lockCheckInterval = time.Second

// advisoryLocks manages the PostgreSQL advisory locks behind the roles of one process. The locks
// share one connection outside the pool, so that their holders can still read and write however
// many locks are taken.
type advisoryLocks struct {
	settings *pgx.ConnConfig
	checking sync.WaitGroup // the goroutines that test the connection

	mu      sync.Mutex // guards the fields below, and all use of current
	current *lockConn  // nil while there is no connection
	closed  bool
}

// A lockConn is one database connection and the locks taken on it. PostgreSQL releases the locks
// when the connection ends.
type lockConn struct {
	conn *pgx.Conn
	// held maps each role to the function that cancels its holder's context.
	held map[string]context.CancelCauseFunc
	// stop ends the goroutine that tests the connection.
	stop context.CancelFunc
}

var errRoleLost = errors.New("the connection that held the role was lost")

func (p *postgres) tryLead(ctx context.Context, role string) (context.Context, func(), error) {
	l := &p.locks
	leading, cancelRole := context.WithCancelCause(ctx)
	var lc *lockConn
	// The caller's cancellation is ignored here, because cancelling a statement closes the
	// connection, which would release the locks of the other roles.
	err := p.attempt(context.WithoutCancel(ctx), func(ctx context.Context) (err error) {
		lc, err = l.acquire(ctx, role, cancelRole)
		return err
	})
	if err != nil {
		cancelRole(err)
		if !errors.Is(err, ErrRoleTaken) {
			err = p.explain(err)
		}
		return nil, nil, err
	}
	return leading, sync.OnceFunc(func() {
		cancelRole(nil)
		l.release(lc, role)
	}), nil
}

// acquire takes the lock of a role without waiting, or returns [ErrRoleTaken]. cancelRole is called
// if the lock is lost later.
func (l *advisoryLocks) acquire(ctx context.Context, role string, cancelRole context.CancelCauseFunc) (*lockConn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil {
		if err := l.connectLocked(ctx); err != nil {
			return nil, err
		}
	}
	// PostgreSQL grants a lock again to the connection that has it, so holders within this process are
	// checked here.
	if l.current.held[role] != nil {
		return nil, ErrRoleTaken
	}
	var granted bool
	if err := l.current.conn.QueryRow(ctx, `SELECT pg_try_advisory_lock(`+lockID+`)`, role).Scan(&granted); err != nil {
		l.dropLocked()
		return nil, err
	} else if !granted {
		return nil, ErrRoleTaken
	}
	l.current.held[role] = cancelRole
	return l.current, nil
}

// connectLocked opens a new connection and starts the goroutine that tests it. l.mu must be locked.
func (l *advisoryLocks) connectLocked(ctx context.Context) error {
	if l.closed {
		return errClosed
	}
	conn, err := pgx.ConnectConfig(ctx, l.settings)
	if err != nil {
		return err
	}
	// This timeout makes the server release the locks of a process that froze, or whose host is
	// gone. It is longer than a running process needs to notice the loss itself.
	if _, err := conn.Exec(ctx, `SET idle_session_timeout = '15s'`); err != nil {
		closeConn(conn)
		return err
	}
	checkCtx, stop := context.WithCancel(context.Background())
	lc := &lockConn{conn, map[string]context.CancelCauseFunc{}, stop}
	l.current = lc
	l.checking.Go(func() {
		for {
			select {
			case <-checkCtx.Done():
				return
			case <-time.After(lockCheckInterval):
				l.check(lc)
			}
		}
	})
	return nil
}

// check closes the connection if it is broken or it has no locks left.
func (l *advisoryLocks) check(lc *lockConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	if l.current == lc && (len(lc.held) == 0 || lc.conn.Ping(ctx) != nil) {
		l.dropLocked()
	}
}

// release unlocks a role, unless the connection on which it was acquired has already ended.
func (l *advisoryLocks) release(lc *lockConn, role string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != lc {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	delete(lc.held, role)
	if _, err := lc.conn.Exec(ctx, `SELECT pg_advisory_unlock(`+lockID+`)`, role); err != nil {
		l.dropLocked()
	}
}

// dropLocked closes the connection and cancels the contexts of all its roles. l.mu must be locked.
func (l *advisoryLocks) dropLocked() {
	for _, cancelRole := range l.current.held {
		cancelRole(errRoleLost)
	}
	l.current.stop()
	closeConn(l.current.conn)
	l.current = nil
}

func (l *advisoryLocks) close() {
	l.mu.Lock()
	l.closed = true
	if l.current != nil {
		l.dropLocked()
	}
	l.mu.Unlock()
	l.checking.Wait()
}
