package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A Terminal is how [Session.Login] talks to the person who asked to sign in. All fields are
// required.
type Terminal struct {
	// Printf shows one line of text.
	Printf func(format string, args ...any)
	// ShowURL shows an address in full.
	ShowURL func(address string)
	// Ask shows a prompt and returns the line that was typed, or an error at the end of input.
	Ask func(ctx context.Context, prompt string) (string, error)
}

// Login makes a new sign-in with the given flow. The stored token stays until the new one has
// been issued.
func (s *Session) Login(ctx context.Context, flow config.Flow, person *Terminal) error {
	if flow == config.FlowClientCredentials {
		return s.withRecord(ctx, func(r *record) error { return s.useClientCredentials(ctx, r, challenge{}) })
	}
	// A new claim makes a process that waits for a tab of its own give up, and free the callback port.
	if err := s.write(ctx, claimPart, rand.Text()); err != nil {
		return err
	}
	if unlock, err := lock(ctx, s.Store, s.browserLock(), 10*storePollInterval); err == nil {
		defer unlock()
	}
	ctx, cancel := s.withSignInTimeout(ctx)
	defer cancel()
	tr, r, err := s.prepare(ctx, challenge{})
	if err != nil {
		return err
	}
	return s.signIn(ctx, tr, r, flow, person)
}

// browserLock returns the name of the lock that a process holds while it has the browser open.
func (s *Session) browserLock() string { return s.key + ".browser" }

func (s *Session) withSignInTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, s.settings.Timeout, fmt.Errorf("the sign-in was not finished within %v (oauth.timeout)", s.settings.Timeout))
}

// prepare discovers the provider, loads the stored sign-in, and chooses the OAuth scopes to ask
// for.
func (s *Session) prepare(ctx context.Context, hint challenge) (*tokenRequest, *record, error) {
	tr, err := s.discover(ctx, hint)
	if err != nil {
		return nil, nil, err
	}
	r, err := s.load(ctx)
	tr.scopes = s.chooseScopes(tr, r)
	return tr, r, err
}

// signIn runs the browser flow or the device flow for tr, and stores the result. person is nil
// for a sign-in in the background, which is always a browser flow.
func (s *Session) signIn(ctx context.Context, tr *tokenRequest, r *record, flow config.Flow, person *Terminal) error {
	if err := tr.supports(ctx, flow); err != nil {
		return err
	}
	receiver, err := s.chooseClient(ctx, tr, r, flow)
	if err != nil {
		return err
	}
	defer receiver.close()
	var t token
	if flow == config.FlowDevice {
		t, err = s.deviceFlow(ctx, tr, person)
	} else {
		t, err = s.browserFlow(ctx, tr, receiver, person)
	}
	err = s.saveOutcome(ctx, tr, t, err)
	if err == nil && person != nil && t.Refresh == "" && t.ExpiresAt != 0 {
		person.Printf("This sign-in ends when its token expires, because %s.", noRefreshToken)
	}
	receiver.page = fmt.Sprintf("Talaria is signed in to %q. You can close this tab.", s.name)
	if err != nil {
		receiver.page = fmt.Sprintf("Talaria could not sign in to %q: %s", s.name, s.Redactor.String(err.Error()))
	}
	return err
}

// saveOutcome stores the token of a sign-in. If the sign-in failed, it forgets what the provider refused, and
// returns the failure.
func (s *Session) saveOutcome(ctx context.Context, tr *tokenRequest, t token, failure error) error {
	saving := context.WithoutCancel(ctx) // A token that was issued is saved even if ctx has ended.
	switch {
	case failure == nil:
		defer s.cached.Store(nil)
		return s.withRecord(saving, func(r *record) error { return s.replace(saving, r, tr, t) })
	case ctx.Err() != nil:
		return withCause(ctx, failure)
	case is[*refusalError](failure):
		return errors.Join(failure, s.withRecord(saving, func(r *record) error { return s.dropRefusedState(saving, r, tr, failure) }))
	}
	return failure
}

// withCause returns why ctx has ended. That is err itself if err wraps the cause, and so says more.
func withCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); !errors.Is(err, cause) {
		return cause
	}
	return err
}

// supports returns an error if tr's provider can't be used with flow.
func (tr *tokenRequest) supports(ctx context.Context, flow config.Flow) error {
	switch {
	case flow == config.FlowDevice && tr.provider.DeviceEndpoint == "":
		return errors.New("the provider has no device flow; use --flow browser, and paste the address that it ends at")
	case flow == config.FlowDevice:
		return nil
	case tr.provider.AuthorizationEndpoint == "":
		return errors.New("the provider's metadata has no authorization_endpoint; set oauth.flow to device or client_credentials")
	case tr.provider.refusesS256():
		return errors.New("the provider does not offer PKCE with S256, which MCP requires; if it has another flow, set oauth.flow")
	}
	return tr.transport.checkURL(ctx, tr.provider.AuthorizationEndpoint)
}

// deviceFlow gets a token by the device authorization flow.
func (s *Session) deviceFlow(ctx context.Context, tr *tokenRequest, person *Terminal) (token, error) {
	request, options := tr.config(), s.authorizationOptions(tr, s.configuredParams())
	web := tr.transport.client()
	// The library neither authenticates this request nor ends it with ctx.
	web.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		req = req.Clone(ctx)
		if request.Endpoint.AuthStyle == oauth2.AuthStyleInHeader {
			req.SetBasicAuth(url.QueryEscape(tr.client.ID), url.QueryEscape(tr.client.Secret))
		}
		return tr.transport.RoundTrip(req)
	})
	if tr.client.Secret != "" && request.Endpoint.AuthStyle == oauth2.AuthStyleInParams {
		options = append(options, oauth2.SetAuthURLParam("client_secret", tr.client.Secret))
	}
	device, err := request.DeviceAuth(context.WithValue(ctx, oauth2.HTTPClient, web), options...)
	if err != nil {
		return token{}, s.providerError(err)
	} else if device == nil {
		return token{}, errors.New("the provider gave no device code")
	}
	s.addSecrets(device.DeviceCode)
	address := cmp.Or(device.VerificationURIComplete, device.VerificationURI)
	if err := tr.transport.checkURL(ctx, address); err != nil {
		return token{}, err
	}
	person.Printf("To sign in to %q, open this address on any device. The code is %.40s", s.name, device.UserCode)
	person.ShowURL(address)
	device.Interval = min(max(device.Interval, 0), int64(time.Minute/time.Second))
	issued, err := request.DeviceAccessToken(tr.withHTTPClient(ctx), device, s.authorizationOptions(tr, nil)...)
	if errors.Is(err, context.DeadlineExceeded) && !device.Expiry.IsZero() && time.Now().After(device.Expiry) {
		return token{}, errors.New("the code has expired")
	}
	return s.convertToken(tr, issued, err)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
