package setup

import (
	"context"
	"log/slog"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/setup/account"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// SignIns returns the place where a config's sign-ins are kept: s, which is the config's store, if
// the database is shared, and otherwise files in the home.
func SignIns(cfg *config.Config, s *store.Store) oauth.Store {
	if cfg.Database.Shared() {
		return account.SharedSignIns(s)
	}
	return oauth.Files(cfg.Home)
}

// SignInStatus describes the local user's sign-in to a server with auth: oauth.
func SignInStatus(ctx context.Context, cfg *config.Config, server *config.Server, redactor *redact.Redactor) oauth.Status {
	s := OpenStore(cfg)
	defer s.Close()
	session := localOptions(cfg, s, redactor, nil).NewSignIn(server)
	defer session.Close()
	return session.Status(ctx)
}

// Login makes a new sign-in for the local user. browser may be nil.
func Login(ctx context.Context, cfg *config.Config, server *config.Server, flow config.Flow, redactor *redact.Redactor, browser oauth.Browser, person *oauth.Terminal) error {
	s := OpenStore(cfg)
	defer s.Close()
	options := localOptions(cfg, s, redactor, browser)
	resolved, err := options.Resolve(ctx, server)
	if err != nil {
		return err
	}
	session := options.NewSignIn(resolved)
	defer session.Close()
	return session.Login(ctx, flow, person)
}

// localOptions returns the options with which the local user signs in.
func localOptions(cfg *config.Config, s *store.Store, redactor *redact.Redactor, browser oauth.Browser) *upstream.Options {
	return &upstream.Options{
		Logger: slog.New(slog.DiscardHandler), Redactor: redactor, Environ: cfg.Environ(),
		Credentials: account.Owner{Store: s, Principal: registry.LocalUser().Principal}, OAuth: oauth.Options{Store: SignIns(cfg, s), Browser: browser},
	}
}

// SignOut deletes a server's token and registration, and reports whether it had a token.
func SignOut(ctx context.Context, cfg *config.Config, server string) (bool, error) {
	s := OpenStore(cfg)
	defer s.Close()
	return oauth.Forget(ctx, SignIns(cfg, s), cfg.TokenKey(server))
}
