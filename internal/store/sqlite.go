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
	// pollInterval is how often watches check for changes by other processes.
	pollInterval = 200 * time.Millisecond
	// maxCheckedBytes is the size of the largest file whose integrity is checked before a process's
	// first write. Checking a larger one takes too long.
	maxCheckedBytes = 64 << 20
)

var errDamaged = errors.New("it is damaged, or is not Talaria's")

// SQLite returns a store in the SQLite file at path. The file is created on first use, and so is the
// one beside it that holds the key for encrypted values.
func SQLite(path string) *Store {
	return &Store{backend: &sqliteFile{path: path}, keyFile: filepath.Join(filepath.Dir(path), keyFileName)}
}

// sqliteFile is the backend for SQLite.
type sqliteFile struct {
	path    string
	checked atomic.Bool // whether checkBeforeWrite has succeeded in this process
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
	db.SetMaxIdleConns(4) // keep them all open, since each new connection parses the schema
	if err := f.upgrade(ctx, db); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// upgrade creates the file if it is missing, and migrates it to the current schema.
func (f *sqliteFile) upgrade(ctx context.Context, db *sql.DB) error {
	if _, err := os.Stat(f.path); err == nil {
		if version, err := f.version(ctx, db); err == nil && version == len(migrations()) {
			return nil
		}
	}
	// SQLite ignores the busy timeout while it switches to WAL mode, so processes take turns
	// through a lock file.
	waiting, cancel := context.WithTimeout(ctx, busyTimeout)
	defer cancel()
	unlock, err := safefile.Lock(waiting, f.path+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	// Create the file here so that only the user can read it; SQLite gives its -wal and -shm files
	// the same mode. An existing file must not be opened, because closing any descriptor of it
	// would release this process's locks on it.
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

// useWAL switches the database to WAL mode. It retries while the file is busy, which happens when
// another process is reading the schema version.
func useWAL(ctx context.Context, db *sql.DB) error {
	for {
		_, err := db.ExecContext(ctx, `PRAGMA journal_mode = WAL`)
		if codeOf(err) != sqlite3.SQLITE_BUSY || ctx.Err() != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// version returns the schema version, or 0 for an empty database. A database that has tables but no
// schema_version table is reported as damaged.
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

// checkBeforeWrite runs SQLite's integrity check, until it has succeeded once in this process.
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

// notify does nothing: SQLite has no notifications, so other processes poll.
func (f *sqliteFile) notify(tx, Topic) error { return nil }

func (f *sqliteFile) schedulePolls(ctx context.Context, pollNow chan<- struct{}) {
	tick(ctx, pollNow, pollInterval)
}

func (f *sqliteFile) close() {}

func (f *sqliteFile) explain(err error) error {
	if code := codeOf(err); code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB || errors.Is(err, errDamaged) {
		return fmt.Errorf("the database %s can't be used: %w; restore it from a backup, or move it and its -wal file elsewhere to start with an empty one", f.path, errDamaged)
	}
	var advice string
	switch codeOf(err) {
	case sqlite3.SQLITE_FULL:
		advice = "; free some space on its disk"
	case sqlite3.SQLITE_IOERR:
		advice = "; check whether its disk is full"
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN:
		advice = "; check that this user may write to it and to its folder"
	case sqlite3.SQLITE_BUSY:
		advice = fmt.Sprintf("; it stayed locked for %v, so look for a stopped or hung process that has it open", busyTimeout)
	}
	return fmt.Errorf("the database %s can't be used: %w%s", f.path, err, advice)
}

// codeOf returns the primary SQLite result code in err, or 0 if err is not from SQLite.
func codeOf(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}
