package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// A tokenRequest holds everything that is needed to ask a provider for a token.
type tokenRequest struct {
	transport *safeTransport
	provider  provider
	client    client
	resource  string
	scopes    []string
}

// resourceMetadata is what a server publishes about signing in to it (RFC 9728). Any field may be
// empty.
type resourceMetadata struct {
	resource  string
	providers []string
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
	asked, refused, err := s.requestChallenge(ctx, transport, listProbe)
	if err != nil {
		return nil, fmt.Errorf("the server can't be reached: %w", withoutURL(err))
	}
	described, err := s.findResourceMetadata(ctx, transport, cmp.Or(asked.metadata, hint.metadata))
	if errors.Is(err, errNoDocument) && !refused {
		// Some servers list their tools for anyone, and challenge only a call.
		asked, refused, _ = s.requestChallenge(ctx, transport, callProbe)
		if asked.metadata != "" {
			described, err = s.findResourceMetadata(ctx, transport, asked.metadata)
		}
	}
	if err != nil && !errors.Is(err, errNoDocument) {
		return nil, fmt.Errorf("reading the server's OAuth metadata: %w", err)
	}
	published := err == nil

	origin := originOf(s.url)
	tr := &tokenRequest{transport: transport, resource: cmp.Or(described.resource, origin+s.url.EscapedPath()), scopes: asked.scopes}
	if len(tr.scopes) == 0 && !hint.insufficient {
		tr.scopes = hint.scopes
	}
	if len(tr.scopes) == 0 {
		tr.scopes = described.scopes
	}

	tr.provider, err = s.chooseProvider(ctx, transport, described.providers)
	switch {
	case err == nil:
	case !errors.Is(err, errNoDocument) || s.settings.Issuer != "":
		return nil, err
	case len(described.providers) > 0:
		return nil, fmt.Errorf("%w; if the provider has another address, put that in oauth.issuer", err)
	case !refused && !published:
		return nil, errors.New("the server asks for no sign-in and publishes no OAuth metadata; check url, set oauth.issuer, or remove auth: oauth")
	default:
		// Without any metadata, use the default endpoints of protocol version 2025-03-26.
		tr.provider.AuthServerMeta = oauthex.AuthServerMeta{
			Issuer: origin, AuthorizationEndpoint: origin + "/authorize", TokenEndpoint: origin + "/token", RegistrationEndpoint: origin + "/register",
		}
		tr.provider.guessed = true
	}
	if tr.provider.ResponseTypesSupported == nil { // Hermes refuses a file in which this is null.
		tr.provider.ResponseTypesSupported = []string{"code"}
	}
	return tr, transport.checkURL(ctx, tr.provider.TokenEndpoint)
}

// findResourceMetadata fetches the server's metadata from the address that its challenge names,
// which may be empty, or else from the well-known ones.
func (s *Session) findResourceMetadata(ctx context.Context, transport *safeTransport, named string) (resourceMetadata, error) {
	wellKnown := originOf(s.url) + "/.well-known/oauth-protected-resource"
	return firstDocument(ctx, transport, s.parseResourceMetadata,
		resolve(s.url, named), wellKnown+strings.TrimSuffix(s.url.EscapedPath(), "/"), wellKnown)
}

// parseResourceMetadata reads a server's metadata, and checks that it is about this server.
func (s *Session) parseResourceMetadata(d document) (resourceMetadata, error) {
	m := resourceMetadata{providers: d.texts("authorization_servers"), scopes: d.words("scopes_supported")}
	resources := d.texts("resource") // GitLab has published a list.
	if err := d.checkLists("resource", "authorization_servers"); err != nil {
		return m, err
	} else if len(resources)+len(m.providers) == 0 {
		return m, errNoDocument
	}
	if err := d.checkLists("scopes_supported"); err != nil && s.settings.Scope == "" {
		return m, fmt.Errorf("%w; name the scopes in oauth.scope", err)
	}
	for _, resource := range resources {
		if covers(resource, s.url) && len(resource) > len(m.resource) {
			m.resource = resource
		}
	}
	switch {
	case m.resource != "" || len(resources) == 0:
	case strings.HasPrefix(strings.ToLower(resources[0]), "http"):
		return m, fmt.Errorf("it is for another resource, %.200q; if you trust that one, put it in url", resources[0])
	case !s.settings.OmitResource:
		// A name such as Entra's api://ID can't be compared with the server's address.
		return m, fmt.Errorf("it is for another resource, %.200q; if that is the provider's name for this server, set oauth.send_resource: false", resources[0])
	}
	return m, nil
}

// covers reports whether a resource identifier is the server's address, or a parent path of it.
func covers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	folder := func(u *url.URL) string { return strings.TrimSuffix(path.Clean("/"+u.Path), "/") + "/" }
	return err == nil && originOf(u) == originOf(server) && strings.HasPrefix(folder(server), folder(u))
}
