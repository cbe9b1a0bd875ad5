package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
)

const (
	authNone  = "none"
	authPost  = "client_secret_post"
	authBasic = "client_secret_basic"

	deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"
	// maxRegistrations bounds the issuers that one server can make us remember.
	maxRegistrations = 8
)

// secretMethod is how a client with a secret presents it, unless told otherwise.
func (p provider) secretMethod() string {
	if methods := p.TokenEndpointAuthMethodsSupported; slices.Contains(methods, authBasic) && !slices.Contains(methods, authPost) {
		return authBasic
	}
	return authPost
}

// clientMetadata returns how we would like to be known to g's provider.
func (s *Session) clientMetadata(g *tokenRequest, flow config.Flow, redirect string) oauthex.ClientRegistrationMetadata {
	about := oauthex.ClientRegistrationMetadata{
		ClientName: s.settings.ClientName, ApplicationType: s.settings.ApplicationType,
		RedirectURIs: []string{redirect}, GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		TokenEndpointAuthMethod: authNone,
	}
	if flow == config.FlowDevice {
		about.GrantTypes = append(about.GrantTypes, deviceGrant)
	}
	if methods := g.provider.TokenEndpointAuthMethodsSupported; s.settings.ClientSecret != "" || len(methods) > 0 && !slices.Contains(methods, authNone) {
		about.TokenEndpointAuthMethod = g.provider.secretMethod()
	}
	about.TokenEndpointAuthMethod = cmp.Or(s.settings.AuthMethod, about.TokenEndpointAuthMethod)
	// Some providers grant only registered scopes. Others refuse to register any that they don't list.
	if len(without(g.scopes, g.provider.ScopesSupported)) == 0 {
		about.Scope = strings.Join(g.scopes, " ")
	}
	return about
}

// configuredClient returns the client of the config, which belongs to the first provider that accepted it.
func (s *Session) configuredClient(g *tokenRequest, r *record, about oauthex.ClientRegistrationMetadata) (client, error) {
	if known := r.issuer(); r.client.ID == s.settings.ClientID && known != "" && !sameIssuer(known, g.provider.Issuer) {
		return client{}, fmt.Errorf("its client_id belongs to %.200q, but the server now names %.200q; if you trust that one, run: %s",
			known, g.provider.Issuer, Command("logout", s.name))
	}
	return client{ClientRegistrationMetadata: about, ID: s.settings.ClientID, Secret: s.settings.ClientSecret}, nil
}

// chooseClient sets g's client, and opens the listener that it redirects to.
func (s *Session) chooseClient(ctx context.Context, g *tokenRequest, r *record, flow config.Flow) (*callback, error) {
	configured := s.settings.ClientID != ""
	byDocument := !configured && s.settings.ClientMetadataURL != "" && g.provider.ClientIDMetadataDocumentSupported
	known := r.notes.Registered[g.provider.Issuer]
	// Hermes's registration serves too, but its metadata document is its identity.
	if known.ID == "" && sameIssuer(r.issuer(), g.provider.Issuer) && (r.unbound() || r.notes.Binding.Asked == nil) && !strings.HasPrefix(r.client.ID, "https://") {
		known = r.client
	}
	ports := known.ports()
	if configured {
		ports = r.client.ports()
	} else if byDocument {
		ports = []int{27890, 27891, 27892, 27893, 27894} // Hermes's, so that one document serves both
	}
	back, err := listen(s.settings, ports)
	if err != nil {
		return nil, err
	}
	switch about := s.clientMetadata(g, flow, back.uri); {
	case configured:
		g.client, err = s.configuredClient(g, r, about)
	case byDocument:
		about.TokenEndpointAuthMethod = authNone
		g.client = client{ClientRegistrationMetadata: about, ID: s.settings.ClientMetadataURL}
	case known.satisfies(about, flow):
		g.client = known
	default:
		err = s.register(ctx, g, about)
	}
	if err != nil {
		back.close()
		return nil, err
	}
	return back, nil
}

// ports are those that the client is known to redirect to.
func (c client) ports() (ports []int) {
	for _, uri := range c.RedirectURIs {
		if port := loopbackPort(uri); port != 0 {
			ports = append(ports, port)
		}
	}
	return ports
}

// satisfies reports whether a registration allows all that a new one would.
func (c client) satisfies(wanted oauthex.ClientRegistrationMetadata, flow config.Flow) bool {
	switch {
	case c.ID == "", c.SecretExpires != 0 && c.SecretExpires < time.Now().Unix():
		return false
	case c.Scope != "" && len(without(strings.Fields(wanted.Scope), strings.Fields(c.Scope))) > 0:
		return false
	case flow == config.FlowDevice:
		return slices.Contains(c.GrantTypes, deviceGrant)
	}
	return slices.Contains(c.RedirectURIs, wanted.RedirectURIs[0])
}

// register keeps the new client apart from the one in use, whose token may still work.
func (s *Session) register(ctx context.Context, g *tokenRequest, about oauthex.ClientRegistrationMetadata) error {
	const advice = "register an application with the provider, and set oauth.client_id"
	if g.provider.RegistrationEndpoint == "" {
		return errors.New("the provider has no dynamic registration; " + advice)
	}
	answer, err := oauthex.RegisterClient(ctx, g.provider.RegistrationEndpoint, &about, g.transport.client())
	if is[*url.Error](err) {
		return fmt.Errorf("registering with the provider: %w", withoutURL(err))
	} else if err != nil {
		text := err.Error()
		if !is[*oauthex.ClientRegistrationError](err) {
			text, _, _ = strings.Cut(text, ":") // the rest is the answer, which may hold a secret
		}
		return fmt.Errorf("%s; %s", redact.OneLine(text, 200), advice)
	}
	s.addSecrets(answer.ClientSecret)
	g.client = client{ClientRegistrationMetadata: about, ID: answer.ClientID, Secret: answer.ClientSecret}
	if g.client.TokenEndpointAuthMethod = cmp.Or(answer.TokenEndpointAuthMethod, about.TokenEndpointAuthMethod); answer.Scope != "" && about.Scope == "" {
		g.client.Scope = answer.Scope
	}
	if !answer.ClientSecretExpiresAt.IsZero() {
		g.client.SecretExpires = answer.ClientSecretExpiresAt.Unix()
	}
	return s.withRecord(ctx, func(r *record) error {
		if r.notes.Registered == nil || len(r.notes.Registered) >= maxRegistrations {
			r.notes.Registered = map[string]client{}
		}
		r.notes.Registered[g.provider.Issuer] = g.client
		return s.write(ctx, notesPart, r.notes)
	})
}

// dropRegistration drops a registration that the provider no longer knows. The caller saves the notes.
func (s *Session) dropRegistration(ctx context.Context, r *record, g *tokenRequest) error {
	if s.settings.ClientID != "" {
		return nil
	}
	if r.notes.Registered[g.provider.Issuer].ID == g.client.ID {
		delete(r.notes.Registered, g.provider.Issuer)
	}
	if r.client.ID != g.client.ID {
		return nil
	}
	return s.Store.Write(ctx, s.key, clientPart, nil)
}
