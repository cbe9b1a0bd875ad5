package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/talaria-mcp/talaria/internal/safefile"
)

// ErrRoleTaken means that another process or goroutine has the role.
var ErrRoleTaken = errors.New("another process has that role")

// TryLead takes a role that only one user of the store may have at a time, or returns
// [ErrRoleTaken] without waiting. The caller keeps the role until it calls resign or the process
// ends. The role's name may contain only letters, digits, _ and -. Work done in the role should use
// the context leading, which ends if the role is lost.
func (s *Store) TryLead(ctx context.Context, role string) (leading context.Context, resign func(), err error) {
	return s.backend.tryLead(ctx, role)
}

// tryLead locks a file beside the database. Such a lock can't be lost, so ctx is returned as it is.
func (f *sqliteFile) tryLead(ctx context.Context, role string) (context.Context, func(), error) {
	dir := filepath.Join(filepath.Dir(f.path), "roles")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	unlock, ok, err := safefile.TryLock(filepath.Join(dir, role+".lock"))
	if err == nil && !ok {
		err = ErrRoleTaken
	}
	return ctx, unlock, err
}
