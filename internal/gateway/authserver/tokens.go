package authserver

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/store"
)

// The values of grant_type.
const (
	codeGrant    = "authorization_code"
	refreshGrant = "refresh_token"
)

// refreshLifetime is how long an authorization lasts without a refresh.
const refreshLifetime = 30 * 24 * time.Hour

// maxLookups limits the searches for a code or a token that run at a time.
const maxLookups = 2

// minVerifierBytes is the least length of a PKCE verifier (RFC 7636, section 4.1).
const minVerifierBytes = 43

// refreshPrefix begins a refresh token, whose form is FAMILY.SECRET. The family is the same for all those of
// one authorization, so that any that has been replaced is recognised without being stored.
const refreshPrefix = "tlr_refresh_"

func familyOf(refreshToken string) string {
	family, _, _ := strings.Cut(refreshToken, ".")
	return family
}

// A tokenResponse is the answer to a successful token request.
type tokenResponse struct {
	AccessToken  string `json:"access_token"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int    `json:"expires_in"`
	RefreshToken string `json:"refresh_token"`
}

// readForm returns the parameters in the body of a client's request. Some clients send their id as the user
// of Basic authentication even if they have no secret, so that counts as client_id.
func readForm(r *http.Request) (url.Values, *Error) {
	if r.ParseForm() != nil {
		return nil, badRequest("invalid_request", fmt.Sprintf("the body must be a form of at most %d bytes", maxRequestBytes))
	}
	user, _, ok := r.BasicAuth()
	if ok && !r.PostForm.Has("client_id") {
		id, _ := url.QueryUnescape(user) // An id that can't be decoded matches no client.
		r.PostForm.Set("client_id", id)
	}
	return r.PostForm, checkRepeats(r.PostForm)
}

// grantTokens answers a request to the token endpoint.
func (s *Server) grantTokens(r *http.Request) (any, *Error) {
	form, refusal := readForm(r)
	if refusal != nil {
		return nil, refusal
	}
	if refusal := checkResources(form["resource"], s.settings().Resource); refusal != nil {
		return nil, refusal
	}
	switch form.Get("grant_type") {
	case codeGrant:
		return s.exchangeCode(r.Context(), form)
	case refreshGrant:
		return s.refresh(r.Context(), form)
	}
	return nil, badRequest("unsupported_grant_type", "grant_type must be authorization_code or refresh_token, in a body of the type application/x-www-form-urlencoded")
}

// exchangeCode issues an authorization's first tokens. A second exchange ends the authorization, but only
// if it is otherwise valid, so that a code from a browser's history is not enough to sign a client out.
func (s *Server) exchangeCode(ctx context.Context, form url.Values) (*tokenResponse, *Error) {
	a, err := s.lookUp(ctx, s.options.Store.AuthorizationByCode, form.Get("code"))
	if refusal := s.checkGrant(&a, err, form); refusal != nil {
		return nil, refusal
	}
	verifier := form.Get("code_verifier")
	switch {
	case len(verifier) < minVerifierBytes || base64.RawURLEncoding.EncodeToString(digestOf(verifier)) != a.Challenge:
		return nil, invalidGrant("the code_verifier does not match the code_challenge")
	case cmp.Or(form.Get("redirect_uri"), a.RedirectURI) != a.RedirectURI: // OAuth 2.1 lets a client leave it out.
		return nil, invalidGrant("the redirect_uri differs from that of the authorization request")
	}
	return s.issue(ctx, &a, refreshPrefix+rand.Text(), nil)
}

// refresh replaces a refresh token, and issues a new access token.
func (s *Server) refresh(ctx context.Context, form url.Values) (*tokenResponse, *Error) {
	token := form.Get("refresh_token")
	a, err := s.lookUp(ctx, s.options.Store.AuthorizationByFamily, familyOf(token))
	if refusal := s.checkGrant(&a, err, form); refusal != nil {
		return nil, refusal
	}
	isCurrent := bytes.Equal(a.RefreshDigest, digestOf(token))
	if isCurrent && !s.refreshes.allow(a.ID) {
		return nil, tooManyRequests(fmt.Sprintf("a client may refresh %d times a minute", refreshesPerMinute))
	}
	return s.issue(ctx, &a, familyOf(token), digestOf(token))
}

// lookUp calls find with the digest of a secret. Anyone can cause a lookup, so they take turns, and leave the
// other connections to the database free.
func (s *Server) lookUp(ctx context.Context, find func(context.Context, []byte) (store.Authorization, error), secret string) (store.Authorization, error) {
	select {
	case s.lookups <- struct{}{}:
		defer func() { <-s.lookups }()
		return find(ctx, digestOf(secret))
	case <-ctx.Done():
		return store.Authorization{}, context.Cause(ctx)
	}
}

// checkGrant checks that the authorization of a code or a refresh token was found, and may be used by this
// request. err is the error of the search for it.
func (s *Server) checkGrant(a *store.Authorization, err error, form url.Values) *Error {
	switch {
	case errors.Is(err, store.ErrNotFound):
		return invalidGrant("the code or refresh token is unknown, has expired or has been revoked")
	case err != nil:
		return s.storeFailure(err)
	case !bytes.Equal(a.ClientDigest, digestOf(form.Get("client_id"))):
		return invalidGrant("the code or refresh token was issued to another client_id")
	case a.Resource != s.settings().Resource:
		return invalidGrant("the code or refresh token was issued for another resource")
	}
	return nil
}

// issue gives an authorization new tokens. replaced is the digest of the refresh token that the client sent,
// or nil if it sent the code. If that has been used before, one of its users is not the client, and issue
// ends the authorization.
func (s *Server) issue(ctx context.Context, a *store.Authorization, family string, replaced []byte) (*tokenResponse, *Error) {
	tokens, err := auth.ListTokens(ctx, s.options.Store)
	if err != nil {
		return nil, s.storeFailure(err)
	}
	if !slices.ContainsFunc(tokens, func(t auth.Token) bool { return t.Principal == a.Principal && !t.Expired() }) {
		return nil, invalidGrant("the token that signed this client in has expired or has been revoked")
	}
	lifetime := s.options.Config().Limits.AccessToken
	response := &tokenResponse{
		AccessToken: auth.AccessTokenPrefix + rand.Text(), TokenType: "Bearer", ExpiresIn: max(1, int(lifetime.Seconds())),
		RefreshToken: family + "." + rand.Text(),
	}
	a.FamilyDigest, a.RefreshDigest, a.Expires = digestOf(family), digestOf(response.RefreshToken), time.Now().Add(refreshLifetime)
	a.Access = store.AccessToken{Digest: digestOf(response.AccessToken), Expires: time.Now().Add(lifetime)}
	err = s.options.Store.IssueTokens(withClientActor(ctx, a), a, replaced)
	if errors.Is(err, store.ErrNotFound) {
		const reason = "its code or one of its refresh tokens was used twice"
		s.options.Logger.Warn("an OAuth client was signed out", "caller", a.Principal, "id", a.ID, "because", reason)
		return nil, cmp.Or(s.end(ctx, a, reason), invalidGrant("the client has been signed out, because "+reason))
	}
	if err != nil {
		return nil, s.storeFailure(err)
	}
	return response, nil
}

// revoke answers a request to the revocation endpoint (RFC 7009). Either kind of token ends the whole
// authorization, and an unknown one is not an error.
func (s *Server) revoke(r *http.Request) (any, *Error) {
	form, refusal := readForm(r)
	if refusal != nil {
		return nil, refusal
	}
	find, secret := s.options.Store.AuthorizationByFamily, familyOf(form.Get("token"))
	if strings.HasPrefix(secret, auth.AccessTokenPrefix) {
		find = s.options.Store.AuthorizationByAccessToken
	}
	a, err := s.lookUp(r.Context(), find, secret)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return struct{}{}, nil
	case err != nil:
		return nil, s.storeFailure(err)
	}
	return struct{}{}, s.end(r.Context(), &a, "the client revoked its token")
}

// end ends an authorization because of a client's request, even if that client disconnects meanwhile.
func (s *Server) end(ctx context.Context, a *store.Authorization, reason string) *Error {
	err := s.options.Store.EndAuthorization(withClientActor(context.WithoutCancel(ctx), a), a.ID, reason)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return s.storeFailure(err)
	}
	return nil
}

func withClientActor(ctx context.Context, a *store.Authorization) context.Context {
	return store.WithActor(ctx, store.Actor{Name: a.Principal, Via: "OAuth"})
}
