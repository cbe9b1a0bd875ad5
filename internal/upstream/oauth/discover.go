package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// A challenge is what a server's WWW-Authenticate header asks for.
type challenge struct {
	metadata     string // its address
	scopes       []string
	insufficient bool // the token is good, and lacks scopes
}

func challengeOf(res *http.Response) (c challenge) {
	for _, header := range res.Header.Values("WWW-Authenticate") {
		// The parser gives up on an empty value, which servers do send.
		parsed, _ := oauthex.ParseWWWAuthenticate([]string{strings.ReplaceAll(header, `=""`, `=" "`)})
		for _, p := range parsed {
			if p.Scheme == "bearer" {
				return challenge{strings.TrimSpace(p.Params["resource_metadata"]), union(strings.Fields(p.Params["scope"])), p.Params["error"] == "insufficient_scope"}
			}
		}
	}
	return c
}

// A tokenRequest is all that it takes to ask a provider for a token.
type tokenRequest struct {
	transport *safeTransport
	provider  provider
	client    client
	resource  string
	scopes    []string
}

// discover finds the server's provider, and the scopes that it suggests. hint is
// an earlier refusal, or zero.
func (s *Session) discover(ctx context.Context, hint challenge) (*tokenRequest, error) {
	guard, err := s.newSafeTransport()
	if err != nil {
		return nil, err
	}
	// Even with a hint: the guard trusts where the server is only once it has answered there.
	asked, refused, err := s.requestChallenge(ctx, guard)
	if err != nil {
		return nil, fmt.Errorf("the server can't be reached: %w", withoutURL(err))
	}
	origin := originOf(s.url)
	g := &tokenRequest{transport: guard, resource: origin + s.url.EscapedPath(), scopes: asked.scopes}
	if len(g.scopes) == 0 && !hint.insufficient {
		g.scopes = hint.scopes
	}

	const wellKnown = "/.well-known/oauth-protected-resource"
	described, err := firstDocument(ctx, guard, func(d *oauthex.ProtectedResourceMetadata) bool { return len(d.AuthorizationServers) > 0 },
		cmp.Or(asked.metadata, hint.metadata), origin+wellKnown+strings.TrimSuffix(s.url.EscapedPath(), "/"), origin+wellKnown)
	issuer := origin // as in 2025-03-26, when a server was its own provider
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the server's OAuth metadata: %w", err)
	case described == nil:
	case !covers(described.Resource, s.url):
		return nil, fmt.Errorf("the server's OAuth metadata is for another resource, %.200q; if you trust that one, put it in url", described.Resource)
	default:
		issuer, g.resource = described.AuthorizationServers[0], described.Resource
		if len(g.scopes) == 0 {
			g.scopes = described.ScopesSupported
		}
	}

	found, err := findProvider(ctx, guard, issuer)
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the provider's metadata: %w", err)
	case found != nil:
		g.provider = *found
	case described != nil:
		return nil, fmt.Errorf("the provider %.200q publishes no metadata", issuer)
	case !refused:
		return nil, errors.New("the server asks for no sign-in and publishes no OAuth metadata; check url, or remove auth: oauth")
	default:
		g.provider.AuthServerMeta = oauthex.AuthServerMeta{
			Issuer: origin, AuthorizationEndpoint: origin + "/authorize", TokenEndpoint: origin + "/token",
			RegistrationEndpoint: origin + "/register", CodeChallengeMethodsSupported: []string{"S256"},
		}
	}
	if g.provider.ResponseTypesSupported == nil { // Hermes refuses a null
		g.provider.ResponseTypesSupported = []string{"code"}
	}
	return g, guard.checkURL(ctx, g.provider.TokenEndpoint)
}

// requestChallenge makes a harmless request without a token, to see how it is refused.
func (s *Session) requestChallenge(ctx context.Context, guard *safeTransport) (c challenge, refused bool, err error) {
	for _, try := range []struct{ method, body string }{
		{http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`},
		{http.MethodGet, ""}, // legacy SSE
	} {
		req, err := http.NewRequestWithContext(ctx, try.method, s.url.String(), strings.NewReader(try.body))
		if err != nil {
			return c, false, err
		}
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
		res, err := guard.client().Do(req)
		if err != nil {
			return c, false, err
		}
		_ = res.Body.Close()
		if res.StatusCode == http.StatusUnauthorized || res.StatusCode == http.StatusForbidden {
			return challengeOf(res), true, nil
		} else if res.StatusCode == http.StatusOK {
			break
		}
	}
	return c, false, nil
}

// covers reports whether a resource is the server's address, or a folder of it.
func covers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	folder := func(u *url.URL) string { return strings.TrimSuffix(path.Clean("/"+u.Path), "/") + "/" }
	return err == nil && originOf(u) == originOf(server) && strings.HasPrefix(folder(server), folder(u))
}

// findProvider returns nil if the issuer publishes no metadata.
func findProvider(ctx context.Context, guard *safeTransport, issuer string) (*provider, error) {
	if err := guard.checkURL(ctx, issuer); err != nil {
		return nil, err
	}
	u, _ := url.Parse(issuer)
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	origin, tenant := originOf(u), strings.TrimSuffix(u.EscapedPath(), "/")
	found, err := firstDocument(ctx, guard, func(p *provider) bool { return p.TokenEndpoint != "" },
		origin+oauth+tenant, origin+openID+tenant, origin+tenant+openID)
	if found != nil && !sameIssuer(found.Issuer, issuer) {
		return nil, fmt.Errorf("it names the issuer %.200q in place of %.200q", found.Issuer, issuer)
	}
	return found, err
}

// firstDocument returns the first complete document at any of the addresses, or nil.
func firstDocument[T any](ctx context.Context, guard *safeTransport, complete func(*T) bool, addresses ...string) (*T, error) {
	var failure error
	for i, address := range addresses {
		if address == "" || slices.Contains(addresses[:i], address) {
			continue
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return nil, fmt.Errorf("%.100q is not an address", address)
		}
		req.Header.Set("Accept", "application/json")
		res, err := guard.client().Do(req)
		if err != nil {
			return nil, withoutURL(err)
		}
		document := new(T)
		err = json.NewDecoder(io.LimitReader(res.Body, maxDocument)).Decode(document)
		_ = res.Body.Close()
		if res.StatusCode == http.StatusOK && err == nil && complete(document) {
			return document, nil
		} else if res.StatusCode >= 500 || res.StatusCode == http.StatusTooManyRequests {
			failure = fmt.Errorf("%s answered HTTP %d", originOf(req.URL), res.StatusCode)
		}
	}
	return nil, failure
}

// withoutURL takes the address out of a request's error, as it may hold a secret.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
