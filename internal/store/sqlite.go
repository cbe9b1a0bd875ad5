package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/talaria-mcp/talaria/internal/safefile"
)

const (
	// busyTimeout is how long a statement waits for another process's write.
	busyTimeout = 15 * time.Second
	// pollInterval is how soon a change by another process is noticed.
	pollInterval = 200 * time.Millisecond
	// A larger file takes too long to check before each process's first write.
	maxCheckedBytes = 64 << 20
)

var errDamaged = errors.New("it is damaged, or is not Talaria's")

// SQLite returns the store in a file, which is made when it is first needed.
func SQLite(path string) *Store { return &Store{backend: &sqliteFile{path: path}} }

type sqliteFile struct {
	path    string
	checked atomic.Bool
}

func (f *sqliteFile) open(ctx context.Context) (*sql.DB, error) {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return nil, err
	}
	settings := url.Values{"_txlock": {"immediate"}, "_pragma": {fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds())}}
	location := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(f.path), "/"), RawQuery: settings.Encode()}
	db, err := sql.Open("sqlite", location.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4) // each new one parses the schema
	if err := f.upgrade(ctx, db); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

func (f *sqliteFile) upgrade(ctx context.Context, db *sql.DB) error {
	if _, err := os.Stat(f.path); err == nil {
		if version, err := f.version(ctx, db); err == nil && version == len(migrations()) {
			return nil
		}
	}
	// SQLite does not wait for its own lock while it switches to WAL.
	waiting, cancel := context.WithTimeout(ctx, busyTimeout)
	defer cancel()
	unlock, err := safefile.Lock(waiting, f.path+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	// Made here, the file is private, and SQLite's side files take its mode. One that
	// exists is left alone: closing any descriptor would drop this process's locks on it.
	if file, err := os.OpenFile(f.path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		file.Close()
	}
	version, err := f.version(ctx, db)
	if err != nil || version >= len(migrations()) {
		return errors.Join(err, checkVersion(version))
	}
	if err := f.checkBeforeWrite(ctx, db); err != nil {
		return err
	}
	if err := useWAL(waiting, db); err != nil {
		return err
	}
	return migrate(ctx, db, version)
}

// useWAL tries again while another process takes its first look at the file.
func useWAL(ctx context.Context, db *sql.DB) error {
	for {
		_, err := db.ExecContext(ctx, `PRAGMA journal_mode = WAL`)
		if codeOf(err) != sqlite3.SQLITE_BUSY || ctx.Err() != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// version returns 0 for an empty database.
func (f *sqliteFile) version(ctx context.Context, db *sql.DB) (int, error) {
	var objects, ours int
	err := db.QueryRowContext(ctx, `SELECT count(*), count(CASE name WHEN 'schema_version' THEN 1 END) FROM sqlite_schema`).Scan(&objects, &ours)
	switch {
	case err != nil || objects == 0:
		return 0, err
	case ours == 0:
		return 0, errDamaged
	}
	return schemaVersion(ctx, db)
}

func (f *sqliteFile) checkBeforeWrite(ctx context.Context, db *sql.DB) error {
	if f.checked.Load() {
		return nil
	}
	if info, err := os.Stat(f.path); err == nil && info.Size() <= maxCheckedBytes {
		var verdict string
		if err := db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict); err != nil {
			return err
		}
		if verdict != "ok" {
			return errDamaged
		}
	}
	f.checked.Store(true)
	return nil
}

func (f *sqliteFile) attempt(ctx context.Context, work func(context.Context) error) error {
	return work(ctx)
}

func (f *sqliteFile) notify(tx, Topic) error { return nil }

func (f *sqliteFile) schedulePolls(ctx context.Context, look chan<- struct{}) {
	tick(ctx, look, pollInterval)
}

func (f *sqliteFile) close() {}

func (f *sqliteFile) explain(err error) error {
	if code := codeOf(err); code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB || errors.Is(err, errDamaged) {
		return fmt.Errorf("the database %s can't be used: %w; restore it from a backup, or move it and its -wal file away to start afresh", f.path, errDamaged)
	}
	return fmt.Errorf("the database %s can't be used: %w", f.path, err)
}

// codeOf returns SQLite's primary result code, or 0.
func codeOf(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}
