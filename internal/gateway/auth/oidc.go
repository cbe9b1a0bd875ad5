package auth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Bounds on an issuer's tokens.
const (
	maxJWTBytes     = 32 << 10
	maxSubjectBytes = 255
	maxNameRunes    = 255
	maxCachedJWTs   = 10_000
)

// An issuer authenticates the access tokens of one OIDC provider. Its settings never change: new
// settings get a new issuer. It is safe for concurrent use.
type issuer struct {
	settings config.OIDC
	keys     *issuerKeys
	lease    context.Context // shared by all its callers; ends when the settings change
	end      context.CancelCauseFunc

	mu       sync.Mutex                 // guards the fields below
	verified map[digest]registry.Caller // by the JWT's digest, to avoid a signature check on each request
	quotas   map[string]*registry.Quota // by principal
}

// update returns the issuer for settings, or nil if they name none. That is i itself if the
// settings have not changed. Otherwise it ends i's lease. i may be nil.
func (i *issuer) update(settings config.OIDC, logger *slog.Logger) *issuer {
	if i != nil && reflect.DeepEqual(i.settings, settings) {
		return i
	}
	if i != nil {
		i.end(errors.New("the gateway's OIDC settings were changed"))
	}
	if settings.Issuer == "" {
		return nil
	}
	next := &issuer{settings: settings, keys: newIssuerKeys(settings, logger), verified: map[digest]registry.Caller{}, quotas: map[string]*registry.Quota{}}
	next.lease, next.end = context.WithCancelCause(context.Background())
	return next
}

// authenticate returns the caller of a JWT, whose digest is sum.
func (i *issuer) authenticate(ctx context.Context, jwt string, sum digest) (registry.Caller, *Denial) {
	i.mu.Lock()
	caller, known := i.verified[sum]
	i.mu.Unlock()
	if known && time.Now().Before(caller.Renew) {
		return caller, nil
	}
	if len(jwt) > maxJWTBytes || strings.Count(jwt, ".") != 2 {
		return registry.Caller{}, unknownToken()
	}
	token, err := i.keys.verify(ctx, jwt)
	_, expired := errors.AsType[*oidc.TokenExpiredError](err)
	var claims json.RawMessage
	switch {
	case errors.Is(err, errIssuerUnreachable):
		return registry.Caller{}, unavailable("the token can't be checked, because " + errIssuerUnreachable.Error())
	case expired:
		return registry.Caller{}, invalidToken(errTokenExpired.Error())
	case err != nil || token.Claims(&claims) != nil:
		return registry.Caller{}, unknownToken()
	case !isUsableSubject(token.Subject):
		return registry.Caller{}, invalidToken("the token has no usable sub claim")
	}
	fields := wire.Fields(claims)
	roles := rolesOf(fields, i.settings)
	scope, allowsAny := scopeOf(roles)
	if !allowsAny {
		return registry.Caller{}, insufficientScope("none of the token's scopes and groups is mapped to a toolset")
	}
	return i.cacheCaller(sum, registry.Caller{
		Principal: oidcPrincipalPrefix + i.settings.Issuer + "#" + token.Subject, Name: displayName(fields), VerifiedName: verifiedEmail(fields),
		Scope: scope, Rate: rateOf(roles), Lease: i.lease, Renew: token.Expiry,
	}), nil
}

// displayName returns the name by which people know the subject of a JWT, or "" if its claims have none.
func displayName(claims wire.Object) string {
	return redact.OneLine(cmp.Or(claims.Text("email"), claims.Text("preferred_username"), claims.Text("upn"), claims.Text("name")), maxNameRunes)
}

// verifiedEmail returns the email address of a JWT if its issuer has verified that, and otherwise "".
func verifiedEmail(claims wire.Object) string {
	email := claims.Text("email")
	if string(claims.Get("email_verified")) != "true" || !isUsableSubject(email) || !strings.Contains(email, "@") || strings.Contains(email, ":") {
		return "" // Without a colon, it can't be taken for a principal.
	}
	return email
}

// isUsableSubject reports whether a sub claim can be part of a principal, which is stored
// and logged.
func isUsableSubject(subject string) bool {
	hasControl := strings.ContainsFunc(subject, func(r rune) bool { return r < ' ' })
	return subject != "" && len(subject) <= maxSubjectBytes && !hasControl
}

// cacheCaller gives caller the quota that all JWTs of its principal share, and caches it.
func (i *issuer) cacheCaller(sum digest, caller registry.Caller) registry.Caller {
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.verified) >= maxCachedJWTs {
		clear(i.verified)
		maps.DeleteFunc(i.quotas, func(_ string, q *registry.Quota) bool { return q.Idle() })
	}
	if i.quotas[caller.Principal] == nil {
		i.quotas[caller.Principal] = new(registry.Quota)
	}
	caller.Quota = i.quotas[caller.Principal]
	i.verified[sum] = caller
	return caller
}
