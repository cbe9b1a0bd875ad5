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

// SignIns is where a config's sign-ins are kept. s is its store.
func SignIns(cfg *config.Config, s *store.Store) oauth.Store {
	if cfg.Database.Shared() {
		return oauth.Database(s)
	}
	return oauth.Files(cfg.Home)
}

// A SignInSession is a sign-in with a store of its own.
type SignInSession struct {
	*oauth.Session
	store *store.Store
}

// Close ends both.
func (s SignInSession) Close() {
	s.Session.Close()
	s.store.Close()
}

// SignIn returns the sign-in of a server with auth: oauth. browser may be nil. It must be closed.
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
