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

// A refusalError means that the provider refused a request, as opposed to failing to answer it.
type refusalError struct{ code, description string }

func (e *refusalError) Error() string {
	return redact.OneLine(strings.TrimSuffix(fmt.Sprintf("the provider said %s: %s", e.code, e.description), ": "), 300)
}

// refusedAs reports whether err is a refusal with the given OAuth error code.
func refusedAs(err error, code string) bool {
	refusal, ok := errors.AsType[*refusalError](err)
	return ok && refusal.code == code
}

func (tr *tokenRequest) config() *oauth2.Config {
	method, style := tr.client.TokenEndpointAuthMethod, oauth2.AuthStyleInParams
	if method == "" || method == authNone {
		method = tr.provider.secretMethod()
	}
	if tr.client.Secret != "" && method == authBasic {
		style = oauth2.AuthStyleInHeader
	}
	return &oauth2.Config{ClientID: tr.client.ID, ClientSecret: tr.client.Secret, Scopes: tr.scopes, Endpoint: oauth2.Endpoint{
		AuthURL: tr.provider.AuthorizationEndpoint, DeviceAuthURL: tr.provider.DeviceEndpoint, TokenURL: tr.provider.TokenEndpoint, AuthStyle: style,
	}}
}

// withHTTPClient returns a context that makes the oauth2 library use tr's transport.
func (tr *tokenRequest) withHTTPClient(ctx context.Context) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, tr.transport.client())
}

// exchange asks the token endpoint for a token. form sets the grant type, which is
// client_credentials if it does not. The library's clientcredentials package is used for every
// grant type because only it takes extra parameters, and a refresh needs the resource parameter
// too.
func (s *Session) exchange(ctx context.Context, tr *tokenRequest, form url.Values) (token, error) {
	form.Set("resource", tr.resource)
	c := tr.config()
	request := clientcredentials.Config{
		ClientID: c.ClientID, ClientSecret: c.ClientSecret, TokenURL: c.Endpoint.TokenURL, AuthStyle: c.Endpoint.AuthStyle, EndpointParams: form,
	}
	issued, err := request.Token(tr.withHTTPClient(ctx))
	return s.convertToken(tr, issued, err)
}

// convertToken checks the result of a token request, and converts it to the stored form.
func (s *Session) convertToken(tr *tokenRequest, issued *oauth2.Token, err error) (token, error) {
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
		Scope: cmp.Or(scope, strings.Join(tr.scopes, " ")), Issuer: strings.TrimSuffix(tr.provider.Issuer, "/"),
	}
	if !issued.Expiry.IsZero() {
		t.ExpiresIn = seconds(max(1, time.Until(issued.Expiry).Round(time.Second).Seconds()))
		t.ExpiresAt = seconds(issued.Expiry.UnixMilli()) / 1000
	}
	return t, nil
}

// providerError converts an error of the oauth2 library. It leaves out the response body, which
// may repeat the secrets that were sent, and returns a [*refusalError] unless the failure may be
// temporary.
func (s *Session) providerError(err error) error {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return withoutURL(err)
	}
	status, code := answer.Response.StatusCode, answer.ErrorCode
	temporary := status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		code == "server_error" || code == "temporarily_unavailable"
	if temporary || code == "" && status != http.StatusBadRequest && status != http.StatusUnauthorized {
		return fmt.Errorf("the provider answered HTTP %d", status)
	}
	return &refusalError{cmp.Or(s.Redactor.String(code), fmt.Sprint("HTTP ", status)), s.Redactor.String(answer.ErrorDescription)}
}
