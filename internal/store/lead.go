package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/talaria-mcp/talaria/internal/safefile"
)

// ErrRoleTaken is a role that another process, or another goroutine, has.
var ErrRoleTaken = errors.New("another process has that role")

// TryLead takes a role that only one among the store's users may have, until resign
// is called or the process ends. The role's name is letters, digits, _ and -.
// Work done in the role runs under leading, which ends if the role is lost.
func (s *Store) TryLead(ctx context.Context, role string) (leading context.Context, resign func(), err error) {
	return s.backend.tryLead(ctx, role)
}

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
