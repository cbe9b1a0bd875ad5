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

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Bounds on talking to an issuer.
const (
	issuerTimeout    = 10 * time.Second
	maxIssuerBytes   = 1 << 20
	minFetchInterval = time.Second // each forged signature asks for the keys again
	// keysLifetime is how long a key that the issuer has withdrawn may still be trusted.
	keysLifetime = time.Hour
)

var errIssuerUnreachable = errors.New("the gateway can't reach the token's issuer")

// issuerKeys checks JWTs against the keys that an issuer publishes. It contacts
// the issuer only once a JWT is shown.
type issuerKeys struct {
	settings config.OIDC
	logger   *slog.Logger
	failing  atomic.Bool // the last request did

	mu       sync.Mutex // guards what follows, and is held during discovery
	verifier *oidc.IDTokenVerifier
	renewAt  time.Time

	fetchMu   sync.Mutex // guards fetched
	lastFetch map[string]time.Time
}

func newIssuerKeys(settings config.OIDC, logger *slog.Logger) *issuerKeys {
	return &issuerKeys{settings: settings, logger: logger, lastFetch: map[string]time.Time{}}
}

func (k *issuerKeys) verify(ctx context.Context, jwt string) (*oidc.IDToken, error) {
	verifier := k.discover(context.WithoutCancel(ctx))
	if verifier == nil {
		return nil, errIssuerUnreachable
	}
	token, err := verifier.Verify(ctx, jwt)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); err != nil && !expired && k.failing.Load() {
		return nil, errIssuerUnreachable
	} else if err != nil {
		k.logger.Debug("refused a JWT", "because", err)
	}
	return token, err
}

// discover keeps the last verifier, and so its keys, while the issuer is away.
func (k *issuerKeys) discover(ctx context.Context) *oidc.IDTokenVerifier {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Now().Before(k.renewAt) {
		return k.verifier
	}
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, &http.Client{Transport: k, Timeout: issuerTimeout}), k.settings.Issuer)
	if err != nil {
		k.logger.Warn("the OIDC issuer's metadata can't be read", "issuer", k.settings.Issuer, "error", err)
		if k.renewAt = time.Now().Add(minFetchInterval); k.verifier != nil {
			k.renewAt = time.Now().Add(time.Minute)
		}
		return k.verifier
	}
	// An issuer lists the algorithms of its ID tokens only. None of these has a shared secret.
	k.verifier = provider.Verifier(&oidc.Config{ClientID: k.settings.Audience, SupportedSigningAlgs: []string{
		oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
	}})
	k.renewAt = time.Now().Add(keysLifetime)
	return k.verifier
}

// RoundTrip paces and bounds the requests that go-oidc makes.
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
	if k.failing.Store(err != nil || response.StatusCode >= http.StatusBadRequest); err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxIssuerBytes)
	return response, nil
}
