package upstream

import (
	"context"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// Credentials are what one caller has stored for servers.
type Credentials interface {
	// Secret returns the value of ${caller:NAME} for a server, and makes the redactor hide it.
	Secret(ctx context.Context, server *config.Server, name string, redactor *redact.Redactor) (string, error)
	// OwnSignIn returns the caller's principal and the place of their sign-in to a server. The place is nil if
	// the caller uses the sign-in that talaria mcp login makes.
	OwnSignIn(server *config.Server) (principal string, place oauth.Store)
}

// Resolve returns a server's entry with the values in place of its references. Of the options, it uses only
// Credentials, Environ, ChildEnv and Redactor.
func (o *Options) Resolve(ctx context.Context, server *config.Server) (*config.Server, error) {
	if server.Connection.References == nil {
		return server, nil
	}
	resolved := *server
	var err error
	resolved.Connection, err = server.Connection.Resolve(func(r config.SecretReference) (string, error) {
		if r.Source == config.FromCaller {
			return o.Credentials.Secret(ctx, server, r.Argument, o.Redactor)
		}
		return o.localSecret(ctx, server, r)
	})
	return &resolved, err
}

// NewSignIn returns the OAuth session for a server's resolved entry, which must have auth: oauth. That is the
// caller's own sign-in if they have one. The session must be closed.
func (o *Options) NewSignIn(server *config.Server) *oauth.Session {
	options := o.OAuth
	options.Logger, options.Redactor, options.TLS = o.Logger, o.Redactor, tlsLoader(server)
	if server.SignsInEachCaller() {
		if principal, place := o.Credentials.OwnSignIn(server); place != nil {
			options.Store, options.Caller, options.Browser = place, principal, nil
		}
	}
	return oauth.NewSession(server, options)
}
