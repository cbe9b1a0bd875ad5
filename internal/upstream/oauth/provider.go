package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// A provider is an authorization server's metadata. Only its exported fields are stored.
type provider struct {
	oauthex.AuthServerMeta
	JWKSURI        string `json:"jwks_uri,omitempty"` // Hermes refuses an empty one
	DeviceEndpoint string `json:"device_authorization_endpoint,omitempty"`

	// alias is the address at which the metadata was found, if it names another issuer. Issuer is
	// then only a claim, which does not prove that this is the provider of an earlier sign-in.
	alias string
	// guessed is set if no metadata was found, and the endpoints are the default ones.
	guessed bool
}

// key returns the name under which a registration with this provider is kept.
func (p provider) key() string { return cmp.Or(p.alias, p.Issuer) }

func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// sameOrigin reports whether two addresses have the same scheme, host and port.
func sameOrigin(a, b string) bool {
	first, firstErr := url.Parse(a)
	second, secondErr := url.Parse(b)
	return firstErr == nil && secondErr == nil && originOf(first) == originOf(second)
}

// madeAt reports whether the stored sign-in was made at p, which may then be sent its secrets.
func (r *record) madeAt(p provider) bool {
	sameEndpoints := r.provider.TokenEndpoint == p.TokenEndpoint && (r.provider.DeviceEndpoint == p.DeviceEndpoint || sameOrigin(p.DeviceEndpoint, p.TokenEndpoint))
	return sameIssuer(r.issuer(), p.Issuer) && (p.alias == "" || sameEndpoints)
}

// chooseProvider returns the first of the providers that the server lists. With oauth.issuer, it
// returns the provider of that name, whether or not the server lists it.
func (s *Session) chooseProvider(ctx context.Context, transport *safeTransport, listed []string) (provider, error) {
	address := originOf(s.url) // In protocol version 2025-03-26, a server was its own provider.
	if len(listed) > 0 {
		address = listed[0]
	}
	configured := s.settings.Issuer
	if slices.ContainsFunc(listed, func(issuer string) bool { return sameIssuer(issuer, configured) }) {
		address = configured
	}
	found, err := findProvider(ctx, transport, address)
	switch {
	case configured == "":
	case err == nil && sameIssuer(found.Issuer, configured):
		return found, nil
	case !sameIssuer(address, configured):
		found, err = findProvider(ctx, transport, configured)
		if err != nil {
			err = fmt.Errorf("oauth.issuer is not the issuer that the server names: %w", err)
		}
	}
	if err != nil {
		return provider{}, err
	}
	// Atlassian and Entra name another issuer on their own origin. That is harmless as long as the
	// code and the secrets go to that origin too.
	if found.alias != "" && (!sameOrigin(found.Issuer, found.alias) || !sameOrigin(found.TokenEndpoint, found.alias)) {
		return provider{}, fmt.Errorf("the provider's metadata names the issuer %.200q in place of %.200q; if you trust that one, put it in oauth.issuer", found.Issuer, found.alias)
	}
	return found, nil
}

// findProvider fetches the metadata that is published for an issuer's address. The caller must
// check which issuer it names.
func findProvider(ctx context.Context, transport *safeTransport, issuer string) (provider, error) {
	if err := transport.checkURL(ctx, issuer); err != nil {
		return provider{}, fmt.Errorf("reading the provider's metadata: %w", err)
	}
	u, _ := url.Parse(issuer)
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	origin, tenant := originOf(u), strings.TrimSuffix(u.EscapedPath(), "/")
	found, err := firstDocument(ctx, transport, parseProvider, origin+oauth+tenant, origin+openID+tenant, origin+tenant+openID, origin+tenant+oauth)
	if err != nil {
		return provider{}, fmt.Errorf("reading the metadata of the provider %.200q: %w", issuer, err)
	}
	found.Issuer = cmp.Or(found.Issuer, issuer)
	if !sameIssuer(found.Issuer, issuer) {
		found.alias = issuer
	}
	return found, nil
}

// parseProvider reads a provider's metadata (RFC 8414). It refuses an unreadable member only if
// the sign-in depends on it.
func parseProvider(d document) (provider, error) {
	p := provider{
		AuthServerMeta: oauthex.AuthServerMeta{
			Issuer:                            d.text("issuer"),
			AuthorizationEndpoint:             d.endpoint("authorization_endpoint"),
			TokenEndpoint:                     d.endpoint("token_endpoint"),
			RegistrationEndpoint:              d.endpoint("registration_endpoint"),
			RevocationEndpoint:                d.endpoint("revocation_endpoint"),
			ScopesSupported:                   d.words("scopes_supported"),
			ResponseTypesSupported:            d.texts("response_types_supported"),
			GrantTypesSupported:               d.words("grant_types_supported"),
			TokenEndpointAuthMethodsSupported: d.words("token_endpoint_auth_methods_supported"),
			CodeChallengeMethodsSupported:     d.words("code_challenge_methods_supported"),
			ClientIDMetadataDocumentSupported: d.flag("client_id_metadata_document_supported"),

			AuthorizationResponseIssParameterSupported: d.flag("authorization_response_iss_parameter_supported"),
		},
		JWKSURI: d.endpoint("jwks_uri"), DeviceEndpoint: d.endpoint("device_authorization_endpoint"),
	}
	switch err := cmp.Or(d.checkTexts("issuer", "authorization_endpoint", "token_endpoint"), d.checkLists("code_challenge_methods_supported")); {
	case err != nil:
		return p, err
	case p.TokenEndpoint == "" && p.AuthorizationEndpoint != "":
		return p, errors.New("it has no token_endpoint")
	case p.TokenEndpoint == "":
		return p, errNoDocument
	}
	return p, nil
}

// refusesS256 reports whether the provider lists its PKCE methods, and S256 is not among them.
// Entra and Cognito do S256 without listing any.
func (p provider) refusesS256() bool {
	methods := p.CodeChallengeMethodsSupported
	return len(methods) > 0 && !strings.Contains(strings.ToUpper(strings.Join(methods, " ")), "S256")
}

// isGoogle reports whether the provider is Google's.
func (p provider) isGoogle() bool {
	const google = "https://accounts.google.com"
	return sameOrigin(p.Issuer, google) || sameOrigin(p.AuthorizationEndpoint, google)
}

// checkAnswerIssuer checks the iss parameters of a redirect (RFC 9207), which show whether the
// code comes from the provider that it is about to be sent to.
func (s *Session) checkAnswerIssuer(p provider, issuers []string) error {
	switch {
	case len(issuers) == 0 && p.AuthorizationResponseIssParameterSupported && s.settings.Issuer == "":
		return fmt.Errorf("the answer does not name its issuer, though the provider says that it always does; if you trust the provider, put %.200q in oauth.issuer", p.Issuer)
	case len(issuers) == 0:
		return nil
	case len(issuers) == 1 && issuers[0] != "" && (p.isNamed(issuers[0]) || issuers[0] == s.settings.Issuer):
		return nil
	}
	return fmt.Errorf("the answer is not from the issuer %.200q but from %.200q; if you meant to sign in there, put that in oauth.issuer", p.Issuer, strings.Join(issuers, " "))
}

// isNamed reports whether issuer is exactly one of the provider's names. Entra's metadata for
// several tenants has a placeholder, which stands for one segment of the path.
func (p provider) isNamed(issuer string) bool {
	if issuer == p.Issuer || issuer == p.key() {
		return true
	}
	before, after, isTemplate := strings.Cut(p.Issuer, "/{tenantid}")
	rest, hasPrefix := strings.CutPrefix(issuer, before+"/")
	tenant, hasSuffix := strings.CutSuffix(rest, after)
	return isTemplate && hasPrefix && hasSuffix && tenant != "" && !strings.ContainsAny(tenant, "/?#")
}
