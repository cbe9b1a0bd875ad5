package upstream

import (
	"context"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// Resolve returns a server's entry with the values in place of its references. Only the Account and the
// Redactor of the options are used.
func (o *Options) Resolve(ctx context.Context, server *config.Server) (*config.Server, error) {
	if server.Connection.References == nil {
		return server, nil
	}
	account := o.Account
	account.Server = server
	resolved := *server
	var err error
	resolved.Connection, err = server.Connection.Resolve(func(r config.SecretReference) (string, error) {
		return account.Secret(ctx, r.Argument, o.Redactor)
	})
	return &resolved, err
}

// NewSignIn returns the OAuth session for a server's resolved entry, which must have auth: oauth. That is the
// account's own sign-in if it has one. The session must be closed.
func (o *Options) NewSignIn(server *config.Server) *oauth.Session {
	options := o.OAuth
	options.Logger, options.Redactor, options.TLS = o.Logger, o.Redactor, tlsLoader(server)
	account := o.Account
	if account.Server = server; account.HasOwnSignIn() {
		options.Store, options.Caller, options.Browser = account.SignIns(), account.Principal, nil
	}
	return oauth.NewSession(server, options)
}
