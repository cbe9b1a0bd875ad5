package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Limits on requests to an issuer.
const (
	issuerTimeout  = 10 * time.Second
	maxIssuerBytes = 1 << 20
	// minFetchInterval is the least time between two requests for one path. It is needed because
	// go-oidc fetches the keys again for each JWT with a bad signature.
	minFetchInterval = time.Second
	// keysLifetime is how long the keys are cached, and so how long a key that the issuer has
	// withdrawn may still be trusted.
	keysLifetime = time.Hour
)

var errIssuerUnreachable = errors.New("the gateway can't reach the token's issuer")

// issuerKeys verifies JWTs against the keys that an issuer publishes. It does not contact the
// issuer before the first JWT arrives. It is safe for concurrent use.
type issuerKeys struct {
	settings config.OIDC
	logger   *slog.Logger
	failing  atomic.Bool // whether the last request to the issuer failed

	mu       sync.Mutex // guards the three fields below, and is held during discovery
	verifier *oidc.IDTokenVerifier
	endpoint oauth2.Endpoint
	renewAt  time.Time // when to run discovery again

	fetchMu   sync.Mutex           // guards lastFetch
	lastFetch map[string]time.Time // by URL path
}

func newIssuerKeys(settings config.OIDC, logger *slog.Logger) *issuerKeys {
	return &issuerKeys{settings: settings, logger: logger, lastFetch: map[string]time.Time{}}
}

// verify checks a JWT's signature, issuer, audience and expiry. It returns errIssuerUnreachable if
// the JWT may have failed only because the keys can't be fetched.
func (k *issuerKeys) verify(ctx context.Context, jwt string) (*oidc.IDToken, error) {
	verifier := k.discover(context.WithoutCancel(ctx))
	if verifier == nil {
		return nil, errIssuerUnreachable
	}
	token, err := verifier.Verify(ctx, jwt)
	_, expired := errors.AsType[*oidc.TokenExpiredError](err)
	if err != nil && !expired && k.failing.Load() {
		return nil, errIssuerUnreachable
	}
	if err != nil {
		k.logger.Debug("refused a JWT", "because", err)
	}
	return token, err
}

// discover returns the verifier, and reads the issuer's metadata again if that is due. While the
// issuer is unreachable it keeps the last verifier, with its cached keys. It returns nil if the
// metadata has never been read.
func (k *issuerKeys) discover(ctx context.Context) *oidc.IDTokenVerifier {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Now().Before(k.renewAt) {
		return k.verifier
	}
	client := &http.Client{Transport: k, Timeout: issuerTimeout}
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, client), k.settings.Issuer)
	if err != nil {
		k.logger.Warn("the OIDC issuer's metadata can't be read", "issuer", k.settings.Issuer, "error", err)
		k.renewAt = time.Now().Add(minFetchInterval)
		if k.verifier != nil {
			k.renewAt = time.Now().Add(time.Minute)
		}
		return k.verifier
	}
	// The issuer's metadata lists the algorithms of its ID tokens, but not of its access
	// tokens. So accept every algorithm that uses a public key rather than a shared secret.
	k.verifier = provider.Verifier(&oidc.Config{ClientID: k.settings.Audience, SupportedSigningAlgs: []string{
		oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
	}})
	k.endpoint, k.renewAt = provider.Endpoint(), time.Now().Add(keysLifetime)
	return k.verifier
}

// currentEndpoint returns where people sign in to the issuer, or the zero value if its metadata has never been read.
func (k *issuerKeys) currentEndpoint(ctx context.Context) oauth2.Endpoint {
	k.discover(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.endpoint
}

// RoundTrip sends go-oidc's requests. It refuses plain HTTP to other machines, spaces out repeated
// requests, and limits the size of responses.
func (k *issuerKeys) RoundTrip(r *http.Request) (*http.Response, error) {
	if !config.IsSecureURL(r.URL) {
		k.failing.Store(true)
		return nil, fmt.Errorf("%s is not https", r.URL.Redacted())
	}
	k.fetchMu.Lock()
	time.Sleep(minFetchInterval - time.Since(k.lastFetch[r.URL.Path]))
	if len(k.lastFetch) > 16 {
		clear(k.lastFetch)
	}
	k.lastFetch[r.URL.Path] = time.Now()
	k.fetchMu.Unlock()

	r = r.Clone(r.Context())
	r.Header.Set("User-Agent", "talaria/"+wire.ProductVersion())
	response, err := http.DefaultTransport.RoundTrip(r)
	k.failing.Store(err != nil || response.StatusCode >= http.StatusBadRequest)
	if err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxIssuerBytes)
	return response, nil
}
