package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
)

// migrationFiles holds the schema. Never edit a released migration; add a new file instead.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

// migrations returns the names of the migration files in order. A schema's version is the number of
// migrations that have run on it.
func migrations() []string {
	names, _ := fs.Glob(migrationFiles, "migrations/*.sql") // the pattern is valid
	return names
}

// schemaVersion reads the version from the schema_version table, which must exist.
func schemaVersion(ctx context.Context, db *sql.DB) (version int, err error) {
	err = db.QueryRowContext(ctx, `SELECT version FROM schema_version`).Scan(&version)
	if errors.Is(err, sql.ErrNoRows) || err == nil && version < 1 {
		return 0, errDamaged
	}
	return version, err
}

// checkVersion fails if the schema is newer than this program knows.
func checkVersion(version int) error {
	if known := len(migrations()); version > known {
		return fmt.Errorf("a newer Talaria wrote it (format %d, and this one knows %d); upgrade Talaria", version, known)
	}
	return nil
}

// migrate brings a database from version to the current version in one transaction. The caller must
// keep other processes from migrating at the same time.
func migrate(ctx context.Context, db *sql.DB, version int) error {
	return transact(ctx, db, func(t tx) error {
		if version == 0 {
			if err := t.exec(`CREATE TABLE schema_version (version INTEGER NOT NULL); INSERT INTO schema_version VALUES (0)`); err != nil {
				return err
			}
		}
		for _, name := range migrations()[version:] {
			statements, err := migrationFiles.ReadFile(name)
			if err == nil {
				err = t.exec(string(statements))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return t.exec(`UPDATE schema_version SET version = $1`, len(migrations()))
	})
}
