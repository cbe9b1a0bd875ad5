package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"golang.org/x/oauth2"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
)

// This file makes the gateway an OAuth client of its own OIDC issuer, so that a person can sign in to a page.

// oauthClient returns the gateway as a client of the issuer, and the option that asks for a token for the gateway.
func (g *Gate) oauthClient(ctx context.Context, redirect string) (*oauth2.Config, oauth2.AuthCodeOption, error) {
	creds := g.current()
	if creds.issuer == nil || creds.issuer.settings.ClientID == "" {
		return nil, nil, errors.New("this gateway has no talaria.http.oidc.client_id, so sign in with a token")
	}
	settings := creds.issuer.settings
	endpoint := creds.issuer.keys.currentEndpoint(context.WithoutCancel(ctx))
	for _, address := range []string{endpoint.AuthURL, endpoint.TokenURL} {
		if u, err := url.Parse(address); err != nil || !config.IsSecureURL(u) {
			return nil, nil, errors.New("the provider can't be reached, or its metadata has no https endpoints")
		}
	}
	scopes := settings.AdvertisedScopes
	if !slices.Contains(scopes, "openid") {
		scopes = append([]string{"openid"}, scopes...)
	}
	client := &oauth2.Config{ClientID: settings.ClientID, ClientSecret: settings.ClientSecret, Endpoint: endpoint, RedirectURL: redirect, Scopes: scopes}
	return client, oauth2.SetAuthURLParam("resource", creds.config.HTTP.PublicURL.String()), nil
}

// ProviderAddress returns the address at which a person signs in to the gateway's OIDC issuer.
func (g *Gate) ProviderAddress(ctx context.Context, redirect, state, verifier string) (string, error) {
	client, resource, err := g.oauthClient(ctx, redirect)
	if err != nil {
		return "", err
	}
	return client.AuthCodeURL(state, resource, oauth2.S256ChallengeOption(verifier)), nil
}

// RedeemProviderAnswer returns the access token for the query of the issuer's redirect, whose state has been
// checked. The token has not been.
func (g *Gate) RedeemProviderAnswer(ctx context.Context, redirect string, answer url.Values, verifier string) (string, error) {
	if answer.Has("error") {
		return "", fmt.Errorf("the provider answered: %s", redact.OneLine(answer.Get("error")+" "+answer.Get("error_description"), 200))
	}
	client, resource, err := g.oauthClient(ctx, redirect)
	if err != nil {
		return "", err
	}
	web := &http.Client{Timeout: issuerTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	token, err := client.Exchange(context.WithValue(ctx, oauth2.HTTPClient, web), answer.Get("code"), resource, oauth2.VerifierOption(verifier))
	if refusal, refused := errors.AsType[*oauth2.RetrieveError](err); refused {
		return "", fmt.Errorf("the provider gave no token: HTTP %d %s", refusal.Response.StatusCode, redact.OneLine(refusal.ErrorCode, 100))
	} else if err != nil {
		return "", errors.New("the provider can't be reached")
	}
	return token.AccessToken, nil
}
