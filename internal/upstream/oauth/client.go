package oauth

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/talaria-mcp/talaria/internal/config"
)

const (
	// These are the values of token_endpoint_auth_method.
	authNone  = "none"
	authPost  = "client_secret_post"
	authBasic = "client_secret_basic"

	deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"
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
	if listed := tr.provider.ScopesSupported; len(listed) == 0 || len(without(tr.scopes, listed)) == 0 {
		metadata.Scope = strings.Join(tr.scopes, " ")
	}
	return metadata
}

// configuredClient returns the client that the config names. That client belongs to the first
// provider that accepted it, so its secret is never sent to another.
func (s *Session) configuredClient(tr *tokenRequest, r *record, metadata oauthex.ClientRegistrationMetadata) (client, error) {
	if known := r.issuer(); r.client.ID == s.settings.ClientID && known != "" && !r.madeAt(tr.provider) {
		return client{}, fmt.Errorf("its client_id belongs to %.200q, but the server now names %.200q; if you trust that one, run: %s",
			known, tr.provider.key(), Command("logout", s.name))
	}
	return client{ClientRegistrationMetadata: metadata, ID: s.settings.ClientID, Secret: s.settings.ClientSecret}, nil
}

// chooseClient opens the callback on this machine, and sets tr's client to one that redirects to it.
func (s *Session) chooseClient(ctx context.Context, tr *tokenRequest, r *record, flow config.Flow) (*callback, error) {
	ports := r.knownClient(tr.provider).ports()
	if s.settings.ClientID != "" {
		ports = r.client.ports()
	} else if s.usesDocument(tr.provider) {
		ports = []int{27890, 27891, 27892, 27893, 27894} // Hermes uses these too, so one document can serve both.
	}
	receiver, err := listen(s.settings, ports)
	if err != nil {
		return nil, err
	}
	if err := s.setClient(ctx, tr, r, flow, receiver.uri); err != nil {
		receiver.close()
		return nil, err
	}
	return receiver, nil
}

// setClient sets tr's client to one that may redirect to an address. In order of preference, that is the
// configured one, a client ID metadata document, an earlier registration, or a new registration.
func (s *Session) setClient(ctx context.Context, tr *tokenRequest, r *record, flow config.Flow, redirect string) (err error) {
	metadata := s.clientMetadata(tr, flow, redirect)
	if s.Caller != "" && strings.HasPrefix(redirect, "https:") {
		metadata.ApplicationType = "web"
	}
	switch {
	case s.settings.ClientID != "":
		tr.client, err = s.configuredClient(tr, r, metadata)
	case s.usesDocument(tr.provider):
		metadata.TokenEndpointAuthMethod = authNone
		tr.client = client{ClientRegistrationMetadata: metadata, ID: s.settings.ClientMetadataURL}
	default:
		known := r.knownClient(tr.provider)
		err = s.useRegistration(ctx, tr, known, r.notes.Unconfirmed != known.ID, metadata, flow)
	}
	return err
}

// usesDocument reports whether Talaria can identify itself to a provider by a client ID metadata document.
func (s *Session) usesDocument(p provider) bool {
	return s.settings.ClientMetadataURL != "" && p.ClientIDMetadataDocumentSupported
}

// knownClient returns the earlier registration with a provider, or the zero value.
func (r *record) knownClient(p provider) client {
	known := r.notes.Registered[p.key()]
	// A registration that Hermes made can be reused. A client id that is a URL can't: it is Hermes's
	// metadata document, and so its identity.
	madeByHermes := r.unbound() || r.notes.Binding.Asked == nil
	isDocument := strings.HasPrefix(r.client.ID, "https://")
	if known.ID == "" && r.madeAt(p) && madeByHermes && !isDocument {
		return r.client
	}
	return known
}

// useRegistration sets tr's client to known, if that is confirmed and allows all that metadata
// asks for, and otherwise to a new registration.
func (s *Session) useRegistration(ctx context.Context, tr *tokenRequest, known client, confirmed bool, metadata oauthex.ClientRegistrationMetadata, flow config.Flow) error {
	tr.client = known
	if fits := known.satisfies(metadata, flow); !fits || !confirmed {
		registered, err := s.register(ctx, tr, metadata)
		if err == nil {
			tr.client = registered
		} else if !fits { // An unconfirmed registration may well work, so it is better than none.
			return err
		}
	}
	return s.noteRegistration(ctx, tr)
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
