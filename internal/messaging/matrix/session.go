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

// A contextMutex is a lock that is held across requests, so waiting for it can be given up.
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

type session struct {
	Token string `json:"access_token"`
	User  string `json:"user_id"`
}

// signIn returns the session, and begins one if there is none or its token is the expired one.
// It names no device, because signing in on Hermes's, or another process's, would sign that out.
func (c *client) signIn(ctx context.Context, expired string) (session, error) {
	if err := c.sessionMu.lock(ctx); err != nil {
		return session{}, err
	}
	defer c.sessionMu.unlock()
	if c.session.Token != "" && c.session.Token != expired {
		return c.session, nil
	}
	s := session{Token: c.settings.Getenv(tokenVariable)}
	request := platform.Request{Method: http.MethodGet, Path: "/account/whoami"}
	if s.Token == "" {
		request = platform.Request{Method: http.MethodPost, Path: "/login", Body: map[string]any{
			"type":                        "m.login.password",
			"identifier":                  map[string]string{"type": "m.id.user", "user": c.settings.Getenv(userVariable)},
			"password":                    c.settings.Getenv(passwordVariable),
			"initial_device_display_name": "Talaria",
		}}
	}
	if err := c.callWith(ctx, s.Token, request, &s); err != nil {
		return session{}, err
	}
	if s.Token == "" || s.User == "" {
		return session{}, platform.Errorf(platform.Refused, "the answer is not a homeserver's; check %s", c.settings.FullName(serverVariable))
	}
	c.settings.AddSecret(s.Token)
	c.session = s
	return s, nil
}

// call signs in again, once, if the server no longer knows the token.
func (c *client) call(ctx context.Context, request platform.Request, into any) error {
	var s session
	for retried := false; ; retried = true {
		var err error
		if s, err = c.signIn(ctx, s.Token); err != nil {
			return platform.MarkNotSent(err)
		}
		if err = c.callWith(ctx, s.Token, request, into); retried || statusOf(err) != http.StatusUnauthorized {
			return err
		}
	}
}

// get waits out short rate limits.
func (c *client) get(ctx context.Context, path string, query url.Values, into any) error {
	return platform.RetryRateLimits(ctx, func() error {
		return c.call(ctx, platform.Request{Method: http.MethodGet, Path: path, Query: query}, into)
	})
}

// A statusError is an answer that was no success.
type statusError struct {
	error
	status int
	code   string
}

func (e statusError) Unwrap() error { return e.error }

func statusOf(err error) int {
	e, _ := errors.AsType[statusError](err)
	return e.status
}

// isNotFound tells the server's "there is none" from a proxy's 404.
func isNotFound(err error) bool {
	e, _ := errors.AsType[statusError](err)
	return e.code == "M_NOT_FOUND"
}

func (c *client) callWith(ctx context.Context, token string, request platform.Request, into any) error {
	if token != "" {
		request.Header = http.Header{"Authorization": {"Bearer " + token}}
	}
	answer, err := c.api.Do(ctx, request)
	if err != nil {
		return err
	}
	if answer.Status/100 == 2 {
		return answer.Decode(into)
	}
	var failure struct {
		Code       string  `json:"errcode"`
		Message    string  `json:"error"`
		RetryAfter float64 `json:"retry_after_ms"`
	}
	_ = json.Unmarshal(answer.Body, &failure) // a proxy's page leaves the status to speak
	detail := strings.TrimSpace(failure.Code + " " + failure.Message)
	for _, secret := range []string{token, c.settings.Getenv(passwordVariable)} {
		if secret != "" {
			detail = strings.ReplaceAll(detail, secret, "[REDACTED]")
		}
	}
	switch {
	case answer.Status == http.StatusTooManyRequests && failure.RetryAfter > 0: // Dendrite sends no Retry-After
		return platform.RateLimitError(platform.Seconds(failure.RetryAfter / 1000))
	case token == "" && answer.Status == http.StatusForbidden:
		detail += "; check " + c.settings.FullName(userVariable) + " and " + c.settings.FullName(passwordVariable)
	case answer.Status == http.StatusUnauthorized:
		detail += "; check " + c.settings.FullName(tokenVariable)
	case answer.Status == http.StatusForbidden:
		detail += "; invite the account to the room, and let it post there"
	case answer.Status == http.StatusNotFound && failure.Code == "":
		detail = c.settings.FullName(serverVariable) + " must be the address of the homeserver's client API"
	}
	return statusError{answer.Err(detail), answer.Status, failure.Code}
}

// path escapes each segment, as ids may hold slashes.
func path(segments ...string) string {
	var out strings.Builder
	for _, segment := range segments {
		out.WriteString("/" + url.PathEscape(segment))
	}
	return out.String()
}
