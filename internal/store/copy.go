package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
)

// ErrNotEmpty means that the destination of a copy already has rows. Copies are never merged.
var ErrNotEmpty = errors.New("it is not empty")

// CopyFrom fills an empty store with a consistent snapshot of a SQLite store's rows, and with
// signIns, in one transaction. It returns the number of rows copied to each table. The short-lived
// state of replicas and sessions is not copied.
func (s *Store) CopyFrom(ctx context.Context, source *Store, signIns []SignIn) (map[string]int, error) {
	if err := source.Check(ctx); err != nil {
		return nil, err
	}
	tables, err := selectAll(ctx, source, singleColumn[string], `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'
		AND name NOT IN ('schema_version', 'revisions', 'replicas', 'letters', 'sessions', 'credentials') ORDER BY name`)
	if err != nil {
		return nil, err
	}
	topics, err := selectAll(ctx, source, singleColumn[Topic], `SELECT topic FROM revisions ORDER BY topic`)
	if err != nil {
		return nil, err
	}
	db, err := s.database(ctx)
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	snapshot, err := source.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, source.explain(ctx, err)
	}
	defer func() { _ = snapshot.Rollback() }() // the transaction only read

	counts := map[string]int{}
	err = transact(ctx, db, func(t tx) (err error) {
		for _, topic := range topics {
			if err := t.bumpRevision(topic); err != nil {
				return err
			}
		}
		for _, table := range tables {
			counts[table], err = copyTable(tx{snapshot, ctx}, t, table)
			if err != nil {
				return fmt.Errorf("table %s: %w", table, err)
			}
		}
		counts["credentials"], err = s.copyCredentials(source, tx{snapshot, ctx}, t)
		if err != nil {
			return err
		}
		for _, d := range signIns {
			if err := s.putSignIn(t, d); err != nil {
				return err
			}
			counts["sign_ins"]++
		}
		return nil
	})
	if errors.Is(err, ErrNotEmpty) {
		return nil, err
	}
	return counts, s.explain(ctx, err)
}

// copyTable copies all rows of a table, and returns their number. It returns [ErrNotEmpty] if the
// destination table has any, unless that is the audit log, which only gains the entries that it lacks.
func copyTable(from, to tx, table string) (count int, err error) {
	mayHaveRows := table == "audit"
	table = `"` + strings.ReplaceAll(table, `"`, `""`) + `"`
	var hasRows bool
	if err := to.row(`SELECT EXISTS (SELECT 1 FROM ` + table + `)`).Scan(&hasRows); err != nil {
		return 0, err
	} else if hasRows && !mayHaveRows {
		return 0, ErrNotEmpty
	}
	rows, err := from.QueryContext(from.ctx, `SELECT * FROM `+table)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return 0, err
	}
	var pending [][]any
	insert := `INSERT INTO ` + table + ` VALUES ROWS`
	if mayHaveRows {
		insert += ` ON CONFLICT DO NOTHING`
	}
	flush := func() error {
		defer func() { pending = nil }()
		return to.execRows(insert, pending)
	}
	for rows.Next() {
		row := make([]any, len(columns))
		for i, column := range columns {
			row[i] = scanTarget(column)
		}
		if err := rows.Scan(row...); err != nil {
			return 0, err
		}
		pending = append(pending, row)
		count++
		if count%rowsPerStatement == 0 {
			if err := flush(); err != nil {
				return 0, err
			}
		}
	}
	if err := rows.Err(); err != nil {
		return 0, err
	}
	return count, flush()
}

// scanTarget returns a scan target of the type that a column declares. SQLite does not enforce that
// type, but PostgreSQL does.
func scanTarget(column *sql.ColumnType) any {
	switch column.DatabaseTypeName() {
	case "BOOLEAN":
		return new(sql.NullBool)
	case "BYTEA":
		return new(blob)
	case "TEXT":
		return new(sql.NullString)
	}
	return new(sql.NullInt64)
}

// A blob is a nullable binary value that keeps an empty value distinct from NULL.
type blob struct{ sql.NullString }

func (b blob) Value() (driver.Value, error) {
	if !b.Valid {
		return nil, nil
	}
	return append([]byte{}, b.String...), nil
}
