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
	// These are the values of token_endpoint_auth_method.
	authNone  = "none"
	authPost  = "client_secret_post"
	authBasic = "client_secret_basic"

	deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"
	// maxRegistrations limits the providers at which registrations are kept for one server.
	maxRegistrations = 8
)

// secretMethod returns the default way for a client to send its secret to this provider.
func (p provider) secretMethod() string {
	if methods := p.TokenEndpointAuthMethodsSupported; slices.Contains(methods, authBasic) && !slices.Contains(methods, authPost) {
		return authBasic
	}
	return authPost
}

// clientMetadata returns the metadata with which Talaria would register at tr's provider.
func (s *Session) clientMetadata(tr *tokenRequest, flow config.Flow, redirect string) oauthex.ClientRegistrationMetadata {
	metadata := oauthex.ClientRegistrationMetadata{
		ClientName: s.settings.ClientName, ApplicationType: s.settings.ApplicationType,
		RedirectURIs: []string{redirect}, GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		TokenEndpointAuthMethod: authNone,
	}
	if flow == config.FlowDevice {
		metadata.GrantTypes = append(metadata.GrantTypes, deviceGrant)
	}
	methods := tr.provider.TokenEndpointAuthMethodsSupported
	requiresSecret := len(methods) > 0 && !slices.Contains(methods, authNone)
	if s.settings.ClientSecret != "" || requiresSecret {
		metadata.TokenEndpointAuthMethod = tr.provider.secretMethod()
	}
	metadata.TokenEndpointAuthMethod = cmp.Or(s.settings.AuthMethod, metadata.TokenEndpointAuthMethod)
	// Some providers grant only registered scopes. Others refuse to register any that they don't list.
	if len(without(tr.scopes, tr.provider.ScopesSupported)) == 0 {
		metadata.Scope = strings.Join(tr.scopes, " ")
	}
	return metadata
}

// configuredClient returns the client that the config names. That client belongs to the first
// provider that accepted it, so its secret is never sent to another.
func (s *Session) configuredClient(tr *tokenRequest, r *record, metadata oauthex.ClientRegistrationMetadata) (client, error) {
	if known := r.issuer(); r.client.ID == s.settings.ClientID && known != "" && !sameIssuer(known, tr.provider.Issuer) {
		return client{}, fmt.Errorf("its client_id belongs to %.200q, but the server now names %.200q; if you trust that one, run: %s",
			known, tr.provider.Issuer, Command("logout", s.name))
	}
	return client{ClientRegistrationMetadata: metadata, ID: s.settings.ClientID, Secret: s.settings.ClientSecret}, nil
}

// chooseClient sets tr's client, and opens the callback that the client redirects to. In order of
// preference, the client is the configured one, a client ID metadata document, an earlier
// registration, or a new registration.
func (s *Session) chooseClient(ctx context.Context, tr *tokenRequest, r *record, flow config.Flow) (*callback, error) {
	configured := s.settings.ClientID != ""
	byDocument := !configured && s.settings.ClientMetadataURL != "" && tr.provider.ClientIDMetadataDocumentSupported
	known := r.notes.Registered[tr.provider.Issuer]
	// A registration that Hermes made can be reused. A client id that is a URL can't: it is Hermes's
	// metadata document, and so its identity.
	madeByHermes := r.unbound() || r.notes.Binding.Asked == nil
	isDocument := strings.HasPrefix(r.client.ID, "https://")
	if known.ID == "" && sameIssuer(r.issuer(), tr.provider.Issuer) && madeByHermes && !isDocument {
		known = r.client
	}
	ports := known.ports()
	if configured {
		ports = r.client.ports()
	} else if byDocument {
		ports = []int{27890, 27891, 27892, 27893, 27894} // Hermes uses these too, so one document can serve both.
	}
	receiver, err := listen(s.settings, ports)
	if err != nil {
		return nil, err
	}
	switch metadata := s.clientMetadata(tr, flow, receiver.uri); {
	case configured:
		tr.client, err = s.configuredClient(tr, r, metadata)
	case byDocument:
		metadata.TokenEndpointAuthMethod = authNone
		tr.client = client{ClientRegistrationMetadata: metadata, ID: s.settings.ClientMetadataURL}
	case known.satisfies(metadata, flow):
		tr.client = known
	default:
		err = s.register(ctx, tr, metadata)
	}
	if err != nil {
		receiver.close()
		return nil, err
	}
	return receiver, nil
}

// ports returns the loopback ports of the client's redirect URIs.
func (c client) ports() (ports []int) {
	for _, uri := range c.RedirectURIs {
		if port := loopbackPort(uri); port != 0 {
			ports = append(ports, port)
		}
	}
	return ports
}

// satisfies reports whether this registration is still valid, and allows all that wanted asks
// for.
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

// register makes a dynamic client registration, and sets tr's client. It saves the new client in
// the notes and leaves the stored client alone, because that one's token may still work.
func (s *Session) register(ctx context.Context, tr *tokenRequest, metadata oauthex.ClientRegistrationMetadata) error {
	const advice = "register an application with the provider, and set oauth.client_id"
	if tr.provider.RegistrationEndpoint == "" {
		return errors.New("the provider has no dynamic registration; " + advice)
	}
	answer, err := oauthex.RegisterClient(ctx, tr.provider.RegistrationEndpoint, &metadata, tr.transport.client())
	if is[*url.Error](err) {
		return fmt.Errorf("registering with the provider: %w", withoutURL(err))
	} else if err != nil {
		text := err.Error()
		if !is[*oauthex.ClientRegistrationError](err) {
			text, _, _ = strings.Cut(text, ":") // The rest is the response body, which may hold a secret.
		}
		return fmt.Errorf("%s; %s", redact.OneLine(text, 200), advice)
	}
	s.addSecrets(answer.ClientSecret)
	tr.client = client{ClientRegistrationMetadata: metadata, ID: answer.ClientID, Secret: answer.ClientSecret}
	tr.client.TokenEndpointAuthMethod = cmp.Or(answer.TokenEndpointAuthMethod, metadata.TokenEndpointAuthMethod)
	if answer.Scope != "" && metadata.Scope == "" {
		tr.client.Scope = answer.Scope
	}
	if !answer.ClientSecretExpiresAt.IsZero() {
		tr.client.SecretExpires = answer.ClientSecretExpiresAt.Unix()
	}
	return s.withRecord(ctx, func(r *record) error {
		if r.notes.Registered == nil || len(r.notes.Registered) >= maxRegistrations {
			r.notes.Registered = map[string]client{}
		}
		r.notes.Registered[tr.provider.Issuer] = tr.client
		return s.write(ctx, notesPart, r.notes)
	})
}

// dropRegistration forgets tr's registration, which the provider no longer knows. The caller must
// save r's notes.
func (s *Session) dropRegistration(ctx context.Context, r *record, tr *tokenRequest) error {
	if s.settings.ClientID != "" {
		return nil
	}
	if r.notes.Registered[tr.provider.Issuer].ID == tr.client.ID {
		delete(r.notes.Registered, tr.provider.Issuer)
	}
	if r.client.ID != tr.client.ID {
		return nil
	}
	return s.Store.Write(ctx, s.key, clientPart, nil)
}
