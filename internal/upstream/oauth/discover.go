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
	metadata     string // the address of the protected resource metadata
	scopes       []string
	insufficient bool // whether the token is valid, and only lacks OAuth scopes
}

// challengeOf returns a response's Bearer challenge, or the zero value if it has none.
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

// A tokenRequest holds everything that is needed to ask a provider for a token.
type tokenRequest struct {
	transport *safeTransport
	provider  provider
	client    client
	resource  string
	scopes    []string
}

// discover finds the server's provider, and the OAuth scopes that the server suggests. The
// result has no client yet. hint is the challenge of an earlier refusal, or the zero value.
func (s *Session) discover(ctx context.Context, hint challenge) (*tokenRequest, error) {
	transport, err := s.newSafeTransport()
	if err != nil {
		return nil, err
	}
	// This request is made even with a hint. The transport judges other addresses by the server's,
	// and that one can be trusted only once the server has answered there.
	asked, refused, err := s.requestChallenge(ctx, transport)
	if err != nil {
		return nil, fmt.Errorf("the server can't be reached: %w", withoutURL(err))
	}
	origin := originOf(s.url)
	tr := &tokenRequest{transport: transport, resource: origin + s.url.EscapedPath(), scopes: asked.scopes}
	if len(tr.scopes) == 0 && !hint.insufficient {
		tr.scopes = hint.scopes
	}

	const wellKnown = "/.well-known/oauth-protected-resource"
	described, err := firstDocument(ctx, transport, func(d *oauthex.ProtectedResourceMetadata) bool { return len(d.AuthorizationServers) > 0 },
		cmp.Or(asked.metadata, hint.metadata), origin+wellKnown+strings.TrimSuffix(s.url.EscapedPath(), "/"), origin+wellKnown)
	issuer := origin // In protocol version 2025-03-26, a server was its own provider.
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the server's OAuth metadata: %w", err)
	case described == nil:
	case !covers(described.Resource, s.url):
		return nil, fmt.Errorf("the server's OAuth metadata is for another resource, %.200q; if you trust that one, put it in url", described.Resource)
	default:
		issuer, tr.resource = described.AuthorizationServers[0], described.Resource
		if len(tr.scopes) == 0 {
			tr.scopes = described.ScopesSupported
		}
	}

	found, err := findProvider(ctx, transport, issuer)
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the provider's metadata: %w", err)
	case found != nil:
		tr.provider = *found
	case described != nil:
		return nil, fmt.Errorf("the provider %.200q publishes no metadata", issuer)
	case !refused:
		return nil, errors.New("the server asks for no sign-in and publishes no OAuth metadata; check url, or remove auth: oauth")
	default:
		// Without any metadata, use the default endpoints of protocol version 2025-03-26.
		tr.provider.AuthServerMeta = oauthex.AuthServerMeta{
			Issuer: origin, AuthorizationEndpoint: origin + "/authorize", TokenEndpoint: origin + "/token",
			RegistrationEndpoint: origin + "/register", CodeChallengeMethodsSupported: []string{"S256"},
		}
	}
	if tr.provider.ResponseTypesSupported == nil { // Hermes refuses a file in which this is null.
		tr.provider.ResponseTypesSupported = []string{"code"}
	}
	return tr, transport.checkURL(ctx, tr.provider.TokenEndpoint)
}

// requestChallenge makes a harmless request without a token, and returns the challenge if the
// server refuses it.
func (s *Session) requestChallenge(ctx context.Context, transport *safeTransport) (c challenge, refused bool, err error) {
	for _, try := range []struct{ method, body string }{
		{http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`},
		{http.MethodGet, ""}, // for the HTTP+SSE transport
	} {
		req, err := http.NewRequestWithContext(ctx, try.method, s.url.String(), strings.NewReader(try.body))
		if err != nil {
			return c, false, err
		}
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
		res, err := transport.client().Do(req)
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

// covers reports whether a resource identifier is the server's address, or a parent path of it.
func covers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	folder := func(u *url.URL) string { return strings.TrimSuffix(path.Clean("/"+u.Path), "/") + "/" }
	return err == nil && originOf(u) == originOf(server) && strings.HasPrefix(folder(server), folder(u))
}

// findProvider fetches an issuer's metadata. It returns nil if the issuer publishes none.
func findProvider(ctx context.Context, transport *safeTransport, issuer string) (*provider, error) {
	if err := transport.checkURL(ctx, issuer); err != nil {
		return nil, err
	}
	u, _ := url.Parse(issuer)
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	origin, tenant := originOf(u), strings.TrimSuffix(u.EscapedPath(), "/")
	found, err := firstDocument(ctx, transport, func(p *provider) bool { return p.TokenEndpoint != "" },
		origin+oauth+tenant, origin+openID+tenant, origin+tenant+openID)
	if found != nil && !sameIssuer(found.Issuer, issuer) {
		return nil, fmt.Errorf("it names the issuer %.200q in place of %.200q", found.Issuer, issuer)
	}
	return found, err
}

// firstDocument returns the first JSON document at the addresses for which complete is true, or
// nil if there is none. It returns an error instead of nil if an address failed in a way that
// may be temporary.
func firstDocument[T any](ctx context.Context, transport *safeTransport, complete func(*T) bool, addresses ...string) (*T, error) {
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
		res, err := transport.client().Do(req)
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

// withoutURL removes the address from a request's error, because it may hold a secret.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
