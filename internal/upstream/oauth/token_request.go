package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/talaria-mcp/talaria/internal/redact"
)

// A refusalError is a provider's no, as opposed to its failure to answer.
type refusalError struct{ code, description string }

func (e *refusalError) Error() string {
	return redact.OneLine(strings.TrimSuffix(fmt.Sprintf("the provider said %s: %s", e.code, e.description), ": "), 300)
}

func refusedAs(err error, code string) bool {
	refusal, ok := errors.AsType[*refusalError](err)
	return ok && refusal.code == code
}

func (g *tokenRequest) config() *oauth2.Config {
	method, style := g.client.TokenEndpointAuthMethod, oauth2.AuthStyleInParams
	if method == "" || method == authNone {
		method = g.provider.secretMethod()
	}
	if g.client.Secret != "" && method == authBasic {
		style = oauth2.AuthStyleInHeader
	}
	return &oauth2.Config{ClientID: g.client.ID, ClientSecret: g.client.Secret, Scopes: g.scopes, Endpoint: oauth2.Endpoint{
		AuthURL: g.provider.AuthorizationEndpoint, DeviceAuthURL: g.provider.DeviceEndpoint, TokenURL: g.provider.TokenEndpoint, AuthStyle: style,
	}}
}

func (g *tokenRequest) withHTTPClient(ctx context.Context) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, g.transport.client())
}

// exchange asks for a token with a grant of any type. Only this entry to the
// library takes further parameters, and a refresh needs resource too.
func (s *Session) exchange(ctx context.Context, g *tokenRequest, form url.Values) (token, error) {
	form.Set("resource", g.resource)
	c := g.config()
	request := clientcredentials.Config{
		ClientID: c.ClientID, ClientSecret: c.ClientSecret, TokenURL: c.Endpoint.TokenURL, AuthStyle: c.Endpoint.AuthStyle, EndpointParams: form,
	}
	issued, err := request.Token(g.withHTTPClient(ctx))
	return s.convertToken(g, issued, err)
}

// convertToken turns a token endpoint's answer into ours.
func (s *Session) convertToken(g *tokenRequest, issued *oauth2.Token, err error) (token, error) {
	if err != nil {
		return token{}, s.providerError(err)
	}
	s.addSecrets(issued.AccessToken, issued.RefreshToken)
	if !fitsHeader(issued.AccessToken) || strings.EqualFold(issued.TokenType, "DPoP") {
		return token{}, errors.New("the provider's token is no bearer token")
	}
	scope, _ := issued.Extra("scope").(string)
	t := token{
		Access: issued.AccessToken, Type: "Bearer", Refresh: issued.RefreshToken,
		Scope: cmp.Or(scope, strings.Join(g.scopes, " ")), Issuer: strings.TrimSuffix(g.provider.Issuer, "/"),
	}
	if !issued.Expiry.IsZero() {
		t.ExpiresIn = seconds(max(1, time.Until(issued.Expiry).Round(time.Second).Seconds()))
		t.ExpiresAt = seconds(issued.Expiry.UnixMilli()) / 1000
	}
	return t, nil
}

// providerError leaves out the body of a provider's answer, which may repeat what it was sent.
func (s *Session) providerError(err error) error {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return withoutURL(err)
	}
	status, code := answer.Response.StatusCode, answer.ErrorCode
	passing := status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		code == "server_error" || code == "temporarily_unavailable"
	if passing || code == "" && status != http.StatusBadRequest && status != http.StatusUnauthorized {
		return fmt.Errorf("the provider answered HTTP %d", status)
	}
	return &refusalError{cmp.Or(s.Redactor.String(code), fmt.Sprint("HTTP ", status)), s.Redactor.String(answer.ErrorDescription)}
}
