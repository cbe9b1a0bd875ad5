package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Options configure a [Gate].
type Options struct {
	// Config returns the current config. It must return the same pointer until the config changes.
	Config func() *config.Config
	Store  *store.Store
	Logger *slog.Logger
	// NoAuth admits direct requests from this machine as the local user, and no others.
	NoAuth bool
}

// A Gate authenticates callers according to the current config. It is safe for concurrent use.
type Gate struct {
	options Options
	tokens  *tokenCache

	mu          sync.Mutex // held while credentials is replaced
	credentials atomic.Pointer[credentials]
}

// credentials are those that one config accepts, apart from stored tokens. A new config gets a new
// value.
type credentials struct {
	config *config.Config
	owner  *owner  // nil without TALARIA_TOKEN
	issuer *issuer // nil without OIDC
}

// A digest is the SHA-256 of a secret.
type digest = [sha256.Size]byte

// ownerPrincipal is the principal of the [owner].
const ownerPrincipal = "token"

// The owner is whoever holds TALARIA_TOKEN.
type owner struct {
	digest digest
	caller registry.Caller
	end    context.CancelCauseFunc // ends caller.Lease
}

// OwnerToken returns TALARIA_TOKEN, or "" if it is not set.
func OwnerToken(cfg *config.Config) string { return strings.TrimSpace(cfg.Getenv("TALARIA_TOKEN")) }

// NewGate returns a gate, which must be closed. It contacts neither the store nor the OIDC issuer
// until it needs to.
func NewGate(options Options) *Gate {
	g := &Gate{options: options}
	g.tokens = newTokenCache(&g.options)
	g.credentials.Store(&credentials{})
	return g
}

// Close stops the gate's background reading of stored tokens.
func (g *Gate) Close() { g.tokens.close() }

// Unavailable returns the denial that callers with valid credentials currently get, or nil if the
// gate is working. The readiness check uses it.
func (g *Gate) Unavailable() *Denial {
	cfg := g.options.Config()
	if cfg.HTTP.Off != "" {
		return paused()
	}
	if cfg.Database.Shared() && !g.options.NoAuth {
		g.tokens.start() // A replica must notice an outage before its first caller arrives.
	}
	// A long database outage matters only if there were stored tokens, which can no longer be checked.
	if table := g.tokens.table.Load(); table.graceExpired && !table.hadNoTokens {
		return unavailable("the database has been unavailable for longer than talaria.limits.database_grace_seconds")
	}
	return nil
}

// NoAuth reports whether the gate asks for no credentials.
func (g *Gate) NoAuth() bool { return g.options.NoAuth }

// Reload ends the access ([registry.Caller.Lease]) of the callers whose credentials the current config
// no longer accepts.
func (g *Gate) Reload() { g.current() }

// current returns the credentials of the current config, and updates them if it has changed.
func (g *Gate) current() *credentials {
	if creds := g.credentials.Load(); creds.config == g.options.Config() {
		return creds
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.credentials.Load()
	cfg := g.options.Config()
	now := &credentials{
		config: cfg,
		owner:  before.owner.update(OwnerToken(cfg)),
		issuer: before.issuer.update(cfg.HTTP.OIDC, g.options.Logger),
	}
	g.credentials.Store(now)
	g.tokens.endOtherResources(cfg.HTTP.SignIn.Resource)
	return now
}

// update returns the owner for token, or nil if token is empty. That is o itself if the token has
// not changed. Otherwise it ends o's lease. o may be nil.
func (o *owner) update(token string) *owner {
	sum := sha256.Sum256([]byte(token))
	if o != nil && o.digest == sum {
		return o
	}
	if o != nil {
		o.end(errors.New("TALARIA_TOKEN was changed"))
	}
	if token == "" {
		return nil
	}
	next := &owner{digest: sum, caller: registry.Caller{Principal: ownerPrincipal, Scope: registry.LocalUser().Scope, Admin: true, Quota: new(registry.Quota)}}
	next.caller.Lease, next.end = context.WithCancelCause(context.Background())
	return next
}

// paused is the denial of every request while the config's HTTP settings have an error.
func paused() *Denial {
	return unavailable("HTTP is paused by a mistake in the gateway's config; talaria status there names it")
}

// Authenticate is the gate's [Authenticator]. Unless the gate has NoAuth, it requires a bearer
// token in the Authorization header.
func (g *Gate) Authenticate(r *http.Request) (caller registry.Caller, denial *Denial) {
	creds := g.current()
	switch secret, present := bearerToken(r); {
	case creds.config.HTTP.Off != "":
		return caller, paused()
	case g.options.NoAuth:
		return authenticateLoopback(r)
	case present && strings.HasPrefix(secret, AccessTokenPrefix):
		caller, denial = g.tokens.authenticateAccessToken(sha256.Sum256([]byte(secret)), creds.config.HTTP.SignIn.Resource)
	case present:
		caller, denial = g.AuthenticateSecret(r.Context(), secret)
	default:
		denial = &Denial{http.StatusUnauthorized, "send the header Authorization: Bearer TOKEN", realm}
	}
	if denial != nil && denial.Challenge != "" && len(issuersOf(creds.config.HTTP)) > 0 {
		denial.Challenge += challengeParams(creds.config.HTTP)
	}
	return caller, denial
}

func bearerToken(r *http.Request) (secret string, present bool) {
	scheme, secret, _ := strings.Cut(wire.Header(r.Header, "Authorization"), " ")
	return strings.TrimSpace(secret), strings.EqualFold(scheme, "Bearer")
}

// AuthenticateSecret returns the caller who holds a bearer token. Anything that is kept open for
// that caller must end when its Lease does. It refuses the access tokens of the gateway's own
// authorization server, which are for clients and must not open a page.
func (g *Gate) AuthenticateSecret(ctx context.Context, secret string) (registry.Caller, *Denial) {
	secret = strings.TrimSpace(secret)
	creds := g.current()
	sum := sha256.Sum256([]byte(secret))
	switch {
	case creds.config.HTTP.Off != "":
		return registry.Caller{}, paused()
	case creds.owner != nil && subtle.ConstantTimeCompare(sum[:], creds.owner.digest[:]) == 1:
		return creds.owner.caller, nil
	case strings.HasPrefix(secret, secretPrefix):
		return g.tokens.authenticate(sum)
	case creds.issuer != nil:
		return creds.issuer.authenticate(ctx, secret, sum)
	}
	return registry.Caller{}, unknownToken()
}

// AuthenticateStoredToken is like [Gate.AuthenticateSecret], but accepts only a stored token.
func (g *Gate) AuthenticateStoredToken(secret string) (registry.Caller, *Denial) {
	secret = strings.TrimSpace(secret)
	if !strings.HasPrefix(secret, secretPrefix) {
		return registry.Caller{}, unknownToken()
	}
	return g.tokens.authenticate(sha256.Sum256([]byte(secret)))
}

// LeaseOf returns the lease of a principal that another replica has authenticated, or nil if it has
// none.
func (g *Gate) LeaseOf(principal string) context.Context {
	switch creds := g.current(); {
	case strings.HasPrefix(principal, tokenPrincipalPrefix):
		return g.tokens.leaseOf(principal)
	case creds.owner != nil && principal == creds.owner.caller.Principal:
		return creds.owner.caller.Lease
	case creds.issuer != nil && strings.HasPrefix(principal, oidcPrincipalPrefix):
		return creds.issuer.lease
	}
	return nil
}

// ProtectMetrics returns a handler that calls next only for an admin or for the holder of
// TALARIA_METRICS_TOKEN. That token gives access to nothing else.
func (g *Gate) ProtectMetrics(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		secret, present := bearerToken(r)
		metricsToken := strings.TrimSpace(g.options.Config().Getenv("TALARIA_METRICS_TOKEN"))
		got, want := sha256.Sum256([]byte(secret)), sha256.Sum256([]byte(metricsToken))
		if present && secret != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			next.ServeHTTP(w, r)
			return
		}
		switch caller, denial := g.Authenticate(r); {
		case denial != nil:
			denial.Write(w)
		case !caller.Admin:
			insufficientScope("this needs TALARIA_METRICS_TOKEN, or a token that was made with --admin").Write(w)
		default:
			next.ServeHTTP(w, r)
		}
	})
}
