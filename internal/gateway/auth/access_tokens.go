package auth

import (
	"context"
	"errors"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// AccessTokenPrefix begins each access token of the gateway's own authorization server. No stored token's
// secret begins with it, because those have only capital letters and digits after their prefix.
const AccessTokenPrefix = secretPrefix + "access_"

var (
	errSignedOut     = errors.New("the client was signed out")
	errOtherResource = errors.New("the gateway's sign_in or public_url was changed")
)

// A cachedAuthorization is carried over from each table to the next, so that a client's sessions and calls
// outlast its access tokens.
type cachedAuthorization struct {
	cachedToken
	resource string
}

// An accessToken is an access token of an authorization.
type accessToken struct {
	*cachedAuthorization
	expires time.Time
}

// newCachedAuthorization returns the authorization of a client that acts as the holder of a token. The client has
// the token's principal, quota and tools, but none of its rights to administer or approve.
func newCachedAuthorization(holder registry.Caller, resource string) *cachedAuthorization {
	a := &cachedAuthorization{resource: resource}
	a.caller = holder
	a.caller.Admin, a.caller.Scope.Approvals, a.caller.Scope.OwnApprovals = false, false, false
	a.caller.PrincipalLease = holder.Lease
	a.caller.Lease, a.end = context.WithCancelCause(holder.Lease)
	return a
}

// addAuthorizations adds those for the given resource to a table that has its tokens.
func (t *tokenTable) addAuthorizations(rows []store.Authorization, resource string, before *tokenTable) {
	holders := make(map[string]*cachedToken, len(t.byDigest))
	for _, token := range t.byDigest {
		holders[token.caller.Principal] = token
	}
	t.authorizations, t.accessTokens = map[string]*cachedAuthorization{}, map[digest]accessToken{}
	for _, row := range rows {
		holder := holders[row.Principal]
		if holder == nil || row.Resource != resource {
			continue
		}
		cached := before.authorizations[row.ID]
		if cached == nil || cached.caller.Ended() != nil {
			cached = newCachedAuthorization(holder.caller, resource)
		}
		t.authorizations[row.ID] = cached
		for _, token := range []store.AccessToken{row.Access, row.Previous} {
			if len(token.Digest) == len(digest{}) {
				t.accessTokens[digest(token.Digest)] = accessToken{cached, token.Expires}
			}
		}
	}
}

// authenticateAccessToken returns the caller whose access token has the given digest and is for resource.
func (c *tokenCache) authenticateAccessToken(sum digest, resource string) (registry.Caller, *Denial) {
	table := c.table.Load()
	found, ok := table.accessTokens[sum]
	if !ok { // Another replica may have issued it a moment ago.
		table = c.refresh()
		found, ok = table.accessTokens[sum]
	}
	switch {
	case !ok || found.resource != resource:
		return registry.Caller{}, table.denyUnknown()
	case found.caller.Ended() != nil:
		return registry.Caller{}, invalidToken(found.caller.Ended().Error())
	case !time.Now().Before(found.expires):
		return registry.Caller{}, invalidToken(errTokenExpired.Error())
	}
	caller := found.caller
	caller.Renew = found.expires
	return caller, nil
}

// endOtherResources ends the leases of the authorizations that are not for resource.
func (c *tokenCache) endOtherResources(resource string) {
	for _, a := range c.table.Load().authorizations {
		if a.resource != resource {
			a.end(errOtherResource)
		}
	}
}
