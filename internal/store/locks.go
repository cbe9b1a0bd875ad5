package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// lockCheck is how often the holder of a role makes sure that it still is.
const lockCheck = time.Second

// locks are a process's advisory locks. They share a connection outside the pool,
// so that however many are held, their holders can still read and write.
type locks struct {
	settings *pgx.ConnConfig
	checking sync.WaitGroup

	mu     sync.Mutex // guards what follows, and the use of a line's connection
	line   *lockLine
	closed bool
}

// A lockLine is one connection, and the locks that end with it.
type lockLine struct {
	conn *pgx.Conn
	held map[string]context.CancelCauseFunc
	stop context.CancelFunc
}

var errRoleLost = errors.New("the connection that held the role was lost")

func (p *postgres) tryLead(ctx context.Context, role string) (context.Context, func(), error) {
	l := &p.locks
	leading, lose := context.WithCancelCause(ctx)
	var line *lockLine
	// A cancelled statement would close the connection, and end the other roles.
	err := p.attempt(context.WithoutCancel(ctx), func(ctx context.Context) (err error) {
		line, err = l.take(ctx, role, lose)
		return err
	})
	if err != nil {
		if lose(err); !errors.Is(err, ErrRoleTaken) {
			err = p.explain(err)
		}
		return nil, nil, err
	}
	return leading, sync.OnceFunc(func() {
		lose(nil)
		l.release(line, role)
	}), nil
}

func (l *locks) take(ctx context.Context, role string, lose context.CancelCauseFunc) (*lockLine, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.line == nil {
		if err := l.connect(ctx); err != nil {
			return nil, err
		}
	}
	if l.line.held[role] != nil { // PostgreSQL would grant it again
		return nil, ErrRoleTaken
	}
	var granted bool
	if err := l.line.conn.QueryRow(ctx, `SELECT pg_try_advisory_lock(`+lockID+`)`, role).Scan(&granted); err != nil {
		l.drop()
		return nil, err
	} else if !granted {
		return nil, ErrRoleTaken
	}
	l.line.held[role] = lose
	return l.line, nil
}

func (l *locks) connect(ctx context.Context) error {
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
		hangUp(conn)
		return err
	}
	life, stop := context.WithCancel(context.Background())
	line := &lockLine{conn, map[string]context.CancelCauseFunc{}, stop}
	l.line = line
	l.checking.Go(func() {
		for {
			select {
			case <-life.Done():
				return
			case <-time.After(lockCheck):
				l.check(line)
			}
		}
	})
	return nil
}

// check ends a line that is broken, or holds nothing.
func (l *locks) check(line *lockLine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), statementLimit)
	defer cancel()
	if l.line == line && (len(line.held) == 0 || line.conn.Ping(ctx) != nil) {
		l.drop()
	}
}

func (l *locks) release(line *lockLine, role string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.line != line {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), statementLimit)
	defer cancel()
	delete(line.held, role)
	if _, err := line.conn.Exec(ctx, `SELECT pg_advisory_unlock(`+lockID+`)`, role); err != nil {
		l.drop()
	}
}

func (l *locks) drop() {
	for _, lose := range l.line.held {
		lose(errRoleLost)
	}
	l.line.stop()
	hangUp(l.line.conn)
	l.line = nil
}

func (l *locks) close() {
	l.mu.Lock()
	if l.closed = true; l.line != nil {
		l.drop()
	}
	l.mu.Unlock()
	l.checking.Wait()
}
