package hermes

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "modernc.org/sqlite" // the driver
)

// A database is a read-only transaction on state.db, which lasts for one method call of a [Home].
type database struct {
	*sql.Tx
	// columns is the set of columns that exist, in the form "sessions.id". Newer versions of Hermes
	// have more of them.
	columns map[string]bool
}

// withDatabase opens state.db and calls use. If the file or its tables do not exist yet, it returns
// nil without calling use.
func (h Home) withDatabase(ctx context.Context, use func(*database) error) (err error) {
	path := filepath.Join(string(h), "state.db")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s can't be read: %w", path, err)
		}
	}()
	location := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=ro&_pragma=busy_timeout(5000)"}
	pool, err := sql.Open("sqlite", location.String())
	if err != nil {
		return err
	}
	defer pool.Close()
	db := &database{columns: map[string]bool{}}
	db.Tx, err = pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = db.Rollback() }() // the transaction only read
	var column string
	err = db.forEachRow(ctx, []any{&column}, func() { db.columns[column] = true },
		`SELECT 'sessions.' || name FROM pragma_table_info('sessions') UNION ALL SELECT 'messages.' || name FROM pragma_table_info('messages')`)
	if err != nil || !db.columns["sessions.id"] || !db.columns["messages.id"] {
		return err
	}
	return use(db)
}

// forEachRow runs a query. For each row, it scans the columns into fields and then calls row.
func (db *database) forEachRow(ctx context.Context, fields []any, row func(), query string, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		row()
	}
	return rows.Err()
}

// columnOr returns an SQL expression for a column, which yields fallback if the column is NULL or
// does not exist.
func (db *database) columnOr(name, fallback string) string {
	if !db.columns[name] {
		return "(" + fallback + ")"
	}
	return "coalesce(" + name + ", " + fallback + ")"
}

// columnOf is like columnOr, for a column of the table messages under the given alias.
func (db *database) columnOf(alias, column, fallback string) string {
	return strings.Replace(db.columnOr("messages."+column, fallback), "messages.", alias+".", 1)
}

// sessionKey returns the key of a session, or "" if it has none. keys has the keys from
// sessions.json, or is nil if the database has them. That file names only current sessions, so one
// that a compaction ended takes the key of its successor.
func (db *database) sessionKey(ctx context.Context, id string, keys map[string]string) (key string, err error) {
	if keys == nil {
		err = db.QueryRowContext(ctx, `SELECT coalesce((SELECT session_key FROM sessions WHERE id = ?), '')`, id).Scan(&key)
		return key, err
	}
	if keys[id] != "" || !db.columns["sessions.parent_session_id"] || !db.columns["sessions.end_reason"] {
		return keys[id], nil
	}
	var successor string
	err = db.forEachRow(ctx, []any{&successor}, func() { key = cmp.Or(key, keys[successor]) }, `WITH RECURSIVE successors(id) AS (
		SELECT ? UNION SELECT child.id FROM successors JOIN sessions parent USING (id) JOIN sessions child ON child.parent_session_id = parent.id
		WHERE parent.end_reason = 'compression') SELECT id FROM successors`, id)
	return key, err
}

// hasSessionKeys reports whether any session in the database has a key. Older versions of Hermes
// keep the keys in sessions.json instead.
func (db *database) hasSessionKeys(ctx context.Context) (keyed bool, err error) {
	if db.columns["sessions.session_key"] {
		err = db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM sessions WHERE session_key IS NOT NULL)`).Scan(&keyed)
	}
	return keyed, err
}

// conversations returns the latest session of each key, unless that session has ended.
func (db *database) conversations(ctx context.Context, f Filter) (all []Conversation, err error) {
	var (
		c                Conversation
		originJSON       []byte
		started, updated float64
		columns          []string
	)
	for name := range strings.FieldsSeq("source chat_type chat_id thread_id display_name origin_json") {
		columns = append(columns, db.columnOr("sessions."+name, "''"))
	}
	for name := range strings.FieldsSeq("input_tokens output_tokens started_at") {
		columns = append(columns, db.columnOr("sessions."+name, "0"))
	}
	keyCondition := `session_key IS NOT NULL`
	if f.Key != "" {
		keyCondition = `session_key = :key`
	}
	// current selects the latest session of each key. In a query with max(), SQLite takes the other
	// columns from the row that has the maximum.
	current := `SELECT rowid AS number, id, max(started_at) AS started, ` + db.columnOr("sessions.last_activity_at", "0") + ` AS active, ` +
		db.columnOr("sessions.ended_at", "NULL") + ` AS ended FROM sessions WHERE ` + keyCondition + ` GROUP BY session_key`
	// newest drops the sessions that have ended, and orders the rest by their last activity.
	newest := `SELECT number, max(coalesce(started, 0), active, coalesce((SELECT max(timestamp) FROM messages WHERE session_id = latest.id), 0)) AS updated
		FROM (` + current + `) latest WHERE ended IS NULL ORDER BY updated DESC LIMIT :most`
	err = db.forEachRow(ctx, []any{
		&c.Key, &c.SessionID, &c.Platform, &c.ChatType, &c.ChatID, &c.ThreadID, &c.DisplayName, &originJSON,
		&c.InputTokens, &c.OutputTokens, &started, &updated,
	}, func() {
		var o origin
		_ = json.Unmarshal(originJSON, &o) // if the origin is missing or invalid, the columns are used alone
		c.fillFrom(o)
		c.Created, c.Updated = fromUnixSeconds(started), fromUnixSeconds(updated)
		c.TotalTokens = c.InputTokens + c.OutputTokens
		all = append(all, c)
	}, `SELECT session_key, id, `+strings.Join(columns, ", ")+`, newest.updated FROM (`+newest+`) newest JOIN sessions ON sessions.rowid = newest.number`,
		sql.Named("key", f.Key), sql.Named("most", cmp.Or(f.Newest, -1)))
	return all, err
}

func fromUnixSeconds(seconds float64) time.Time {
	return time.UnixMicro(int64(math.Round(seconds * 1e6)))
}
