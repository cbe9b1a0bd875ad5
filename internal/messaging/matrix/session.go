package matrix

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// A contextMutex is a mutex for which a caller can stop waiting when its context ends. It suits
// locks that are kept during requests. Create it with a capacity of 1.
type contextMutex chan struct{}

func (t contextMutex) lock(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t contextMutex) unlock() { <-t }

// A session is the account's access token and user id.
type session struct {
	Token string `json:"access_token"`
	User  string `json:"user_id"`
}

// signIn returns the current session. It starts a new one if there is none, or if the current token
// equals expired.
func (c *client) signIn(ctx context.Context, expired string) (session, error) {
	if err := c.sessionMu.lock(ctx); err != nil {
		return session{}, err
	}
	defer c.sessionMu.unlock()
	if c.session.Token != "" && c.session.Token != expired {
		return c.session, nil
	}
	var s session
	var err error
	if token := c.settings.Getenv(tokenVariable); token != "" {
		s, err = c.requestSession(ctx, token, platform.Request{Method: http.MethodGet, Path: "/account/whoami"})
	} else {
		s, err = c.passwordSession(ctx, expired)
	}
	if err != nil {
		return session{}, err
	}
	c.settings.AddSecret(s.Token)
	c.session = s
	return s, nil
}

// requestSession sends a request whose answer names the user, and has a token unless one is given.
func (c *client) requestSession(ctx context.Context, token string, request platform.Request) (session, error) {
	s := session{Token: token}
	if err := c.callWith(ctx, s.Token, request, &s); err != nil {
		return session{}, err
	}
	if s.Token == "" || s.User == "" {
		return session{}, platform.Errorf(platform.Refused, "the answer is not a homeserver's; check %s", c.settings.FullName(serverVariable))
	}
	return s, nil
}

// call sends a request as the account. If the server no longer accepts the token, it signs in again
// and retries once.
func (c *client) call(ctx context.Context, request platform.Request, into any) error {
	var s session
	for retried := false; ; retried = true {
		var err error
		s, err = c.signIn(ctx, s.Token)
		if err != nil {
			return platform.MarkNotSent(err)
		}
		if err = c.callWith(ctx, s.Token, request, into); retried || !isTokenRejected(err) {
			return err
		}
	}
}

// get sends a GET request, and retries it after short rate limits.
func (c *client) get(ctx context.Context, path string, query url.Values, into any) error {
	return platform.RetryRateLimits(ctx, func() error {
		return c.call(ctx, platform.Request{Method: http.MethodGet, Path: path, Query: query}, into)
	})
}

// A statusError is a response with a status other than 2xx.
type statusError struct {
	error
	status int
	code   string // the Matrix errcode, such as M_NOT_FOUND
}

func (e statusError) Unwrap() error { return e.error }

// statusOf returns the HTTP status in err, or 0 if err is not a statusError.
func statusOf(err error) int {
	e, _ := errors.AsType[statusError](err)
	return e.status
}

// isTokenRejected reports whether a new token could help. A locked account gets the same status,
// but must keep its token.
func isTokenRejected(err error) bool {
	e, _ := errors.AsType[statusError](err)
	return e.status == http.StatusUnauthorized && e.code != "M_USER_LOCKED"
}

// isNotFound reports whether the homeserver said that something does not exist. It tests the error
// code, because a status 404 could also come from a proxy.
func isNotFound(err error) bool {
	e, _ := errors.AsType[statusError](err)
	return e.code == "M_NOT_FOUND"
}

// callWith sends a request with the given token, which may be empty, and decodes the response. For
// the common failures it adds advice to the error.
func (c *client) callWith(ctx context.Context, token string, request platform.Request, into any) error {
	if token != "" {
		request.Header = http.Header{"Authorization": {"Bearer " + token}}
	}
	response, err := c.api.Do(ctx, request)
	if err != nil {
		return err
	}
	if response.Status/100 == 2 {
		return response.Decode(into)
	}
	var failure struct {
		Code       string  `json:"errcode"`
		Message    string  `json:"error"`
		RetryAfter float64 `json:"retry_after_ms"`
	}
	_ = json.Unmarshal(response.Body, &failure) // if the body is not a Matrix error, the status alone is reported
	detail := strings.TrimSpace(failure.Code + " " + failure.Message)
	for _, secret := range []string{token, c.settings.Getenv(passwordVariable)} {
		if secret != "" {
			detail = strings.ReplaceAll(detail, secret, "[REDACTED]")
		}
	}
	switch {
	case response.Status == http.StatusTooManyRequests && failure.RetryAfter > 0: // Dendrite sends no Retry-After
		return platform.RateLimitError(platform.Seconds(failure.RetryAfter / 1000))
	case failure.Code == "M_USER_LOCKED", failure.Code == "M_USER_SUSPENDED", failure.Code == "M_USER_DEACTIVATED", failure.Code == "M_RESOURCE_LIMIT_EXCEEDED":
		detail += "; ask the homeserver's administrator"
	case failure.Code == "M_CONSENT_NOT_GIVEN":
		detail += "; accept the homeserver's terms as this account"
	case token == "" && response.Status == http.StatusForbidden:
		detail += "; check " + c.settings.FullName(userVariable) + " and " + c.settings.FullName(passwordVariable)
	case response.Status == http.StatusUnauthorized:
		detail += "; check " + c.settings.FullName(tokenVariable)
	case response.Status == http.StatusForbidden:
		detail += "; invite the account to the room, and let it post there"
	case response.Status == http.StatusNotFound && failure.Code == "":
		detail = c.settings.FullName(serverVariable) + " must be the address of the homeserver's client API"
	}
	return statusError{response.Err(detail), response.Status, failure.Code}
}

// path joins segments into a URL path. It escapes each of them, since ids may contain slashes.
func path(segments ...string) string {
	var out strings.Builder
	for _, segment := range segments {
		out.WriteString("/" + url.PathEscape(segment))
	}
	return out.String()
}
