package account

import (
	"context"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// An Owner is a caller together with the store that has their accounts. It implements upstream.Credentials.
type Owner struct {
	Store     *store.Store
	Principal string
}

// Secret returns one secret of the owner's account for a server, and makes the redactor hide it.
func (o Owner) Secret(ctx context.Context, server *config.Server, name string, redactor *redact.Redactor) (string, error) {
	return Account{o.Store, o.Principal, server}.Secret(ctx, name, redactor)
}

// OwnSignIn returns the owner's principal, and the place of their sign-in to a server if they have their own.
func (o Owner) OwnSignIn(server *config.Server) (string, oauth.Store) {
	if a := (Account{o.Store, o.Principal, server}); a.HasOwnSignIn() {
		return o.Principal, a.SignIns()
	}
	return o.Principal, nil
}
