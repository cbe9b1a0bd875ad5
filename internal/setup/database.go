package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/account"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// DatabasePath is where a home's SQLite database is.
func DatabasePath(home config.Home) string { return filepath.Join(home.StateDir(), "talaria.db") }

// OpenStore returns the config's store, which must be closed.
func OpenStore(cfg *config.Config) *store.Store {
	switch d := cfg.Database; {
	case d.Off != "":
		return store.Unusable(errors.New(d.Off))
	case d.URL != "":
		return store.Postgres(d.URL).WithSecret(d.Key)
	}
	return store.SQLite(DatabasePath(cfg.Home))
}

// CopyDatabase copies the home's SQLite database and its servers' sign-ins into the config's
// PostgreSQL database. projects is the same config as each project sees it, for the sign-ins of
// their own servers. It returns the number of rows copied, by table.
func CopyDatabase(ctx context.Context, cfg *config.Config, projects ...*config.Config) (map[string]int, error) {
	if !cfg.Database.Shared() {
		return nil, errors.New("there is no database to copy into; set TALARIA_DATABASE or talaria.database to a postgres:// URL")
	}
	servers := map[string]string{} // their IDs, by token key
	for _, view := range append(projects, cfg) {
		for _, server := range view.Servers {
			servers[view.TokenKey(server.Name)] = server.ID()
		}
	}
	var signIns []store.SignIn
	for key, server := range servers {
		parts, err := exportSignIn(ctx, oauth.Files(cfg.Home), key)
		if err != nil {
			return nil, fmt.Errorf("reading the sign-in of %q: %w", server, err)
		}
		signIns = append(signIns, parts...)
	}
	path := DatabasePath(cfg.Home)
	if _, err := os.Stat(path); err != nil && signIns == nil {
		return nil, fmt.Errorf("there is nothing to copy: %w; name the old home with --home", err)
	}
	source, target := store.SQLite(path), OpenStore(cfg)
	defer source.Close()
	defer target.Close()
	rows, err := target.CopyFrom(ctx, source, signIns)
	if errors.Is(err, store.ErrNotEmpty) {
		err = fmt.Errorf("nothing was copied: %w; copy into a new database or schema, before any replica starts on it", err)
	}
	return rows, err
}

// exportSignIn returns the parts of a sign-in in the form in which the database keeps them.
func exportSignIn(ctx context.Context, from oauth.Store, key string) (documents []store.SignIn, err error) {
	for _, part := range oauth.PortableParts() {
		data, written, err := from.Read(ctx, key, part)
		if err != nil {
			return nil, err
		} else if data != nil {
			documents = append(documents, store.SignIn{Name: account.SignInName(key, part), Data: data, Written: written})
		}
	}
	return documents, nil
}
