package setup

import (
	"context"
	"log/slog"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// SignIns returns the place where a config's sign-ins are kept: s, which is the config's store, if
// the database is shared, and otherwise files in the home.
func SignIns(cfg *config.Config, s *store.Store) oauth.Store {
	if cfg.Database.Shared() {
		return databaseSignIns{s}
	}
	return oauth.Files(cfg.Home)
}

// A SignInSession is an OAuth session that owns the store that it uses.
type SignInSession struct {
	*oauth.Session
	store *store.Store
}

// Close closes the session and its store.
func (s SignInSession) Close() {
	s.Session.Close()
	s.store.Close()
}

// SignIn returns the OAuth session of a server with auth: oauth. browser may be nil. The caller
// must close the session.
func SignIn(cfg *config.Config, server *config.Server, redactor *redact.Redactor, browser oauth.Browser) SignInSession {
	s := OpenStore(cfg)
	return SignInSession{upstream.NewSignIn(server, oauth.Options{Store: SignIns(cfg, s), Logger: slog.New(slog.DiscardHandler), Redactor: redactor, Browser: browser}), s}
}

// SignOut deletes a server's token and registration, and reports whether it had a token.
func SignOut(ctx context.Context, cfg *config.Config, server string) (bool, error) {
	s := OpenStore(cfg)
	defer s.Close()
	return oauth.Forget(ctx, SignIns(cfg, s), cfg.TokenKey(server))
}
