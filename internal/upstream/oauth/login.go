package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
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
	saving := context.WithoutCancel(ctx) // A token that was issued is saved even if ctx has ended.
	switch {
	case err == nil:
		err = s.withRecord(saving, func(r *record) error { return s.replace(saving, r, tr, t) })
		s.cached.Store(nil)
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case is[*refusalError](err):
		err = errors.Join(err, s.withRecord(saving, func(r *record) error { return s.dropRefusedState(saving, r, tr, err) }))
	}
	receiver.page = fmt.Sprintf("Talaria is signed in to %q. You can close this tab.", s.name)
	if err != nil {
		receiver.page = fmt.Sprintf("Talaria could not sign in to %q: %s", s.name, s.Redactor.String(err.Error()))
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
	case !slices.Contains(tr.provider.CodeChallengeMethodsSupported, "S256"):
		return errors.New("the provider does not offer PKCE with S256, which MCP requires")
	}
	return tr.transport.checkURL(ctx, tr.provider.AuthorizationEndpoint)
}

// browserFlow gets a token by the authorization code flow with PKCE.
func (s *Session) browserFlow(ctx context.Context, tr *tokenRequest, receiver *callback, person *Terminal) (token, error) {
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	request := tr.config()
	request.RedirectURL = receiver.uri
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("resource", tr.resource)}
	if slices.Contains(tr.scopes, offlineAccess) { // OpenID Connect ignores offline_access without this prompt.
		options = append(options, oauth2.SetAuthURLParam("prompt", "consent"))
	}
	receiver.serve(state)
	answer, err := s.awaitRedirect(ctx, request.AuthCodeURL(state, options...), receiver, state, person)
	if err != nil {
		return token{}, err
	}
	// The issuer is checked first, so that not even an error from the wrong issuer is shown.
	switch issuers := answer["iss"]; {
	case len(issuers) == 0 && tr.provider.AuthorizationResponseIssParameterSupported:
		return token{}, errors.New("the answer does not name its issuer, though the provider says that it always does")
	case len(issuers) > 0 && !slices.Equal(issuers, []string{tr.provider.Issuer}):
		return token{}, fmt.Errorf("the answer is not from the issuer %.200q", tr.provider.Issuer)
	case answer.Has("error"):
		return token{}, &refusalError{answer.Get("error"), answer.Get("error_description")}
	case answer.Get("code") == "":
		return token{}, errors.New("the answer holds no code")
	}
	s.addSecrets(answer.Get("code"), verifier)
	return s.exchange(ctx, tr, url.Values{
		"grant_type": {"authorization_code"}, "code": {answer.Get("code")}, "code_verifier": {verifier}, "redirect_uri": {receiver.uri},
	})
}

// awaitRedirect sends the user to address, and returns the query of the redirect. The redirect
// arrives at the callback, or the person pastes it, which works when the browser is on another
// machine.
func (s *Session) awaitRedirect(ctx context.Context, address string, receiver *callback, state string, person *Terminal) (url.Values, error) {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if person == nil {
		s.Logger.Info("opening the browser to sign in")
	} else {
		if s.Browser == nil {
			person.Printf("To sign in to %q, open this address in any browser:", s.name)
		} else {
			person.Printf("Opening the browser to sign in to %q. If none appears, go to:", s.name)
		}
		person.ShowURL(address)
		workers.Go(func() {
			for {
				line, err := person.Ask(ctx, "If the last page does not load, paste its address here (or type skip): ")
				switch {
				case err != nil, receiver.accept(parsePasted(line), state):
					return
				case strings.EqualFold(line, "skip"):
					stop(errors.New("skipped"))
					return
				case line != "":
					person.Printf("That is not the answer to this sign-in. It begins with %s? and holds code and state.", receiver.uri)
				}
			}
		})
	}
	if s.Browser != nil {
		workers.Go(func() {
			if err := s.Browser(ctx, address); err != nil && person == nil {
				stop(fmt.Errorf("the browser did not open: %w", err))
			} else if err != nil {
				person.Printf("\nThe browser did not open: %v", err)
			}
		})
	}
	select {
	case answer := <-receiver.redirects:
		return answer, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// deviceFlow gets a token by the device authorization flow.
func (s *Session) deviceFlow(ctx context.Context, tr *tokenRequest, person *Terminal) (token, error) {
	request, resource := tr.config(), oauth2.SetAuthURLParam("resource", tr.resource)
	options := []oauth2.AuthCodeOption{resource}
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
	issued, err := request.DeviceAccessToken(tr.withHTTPClient(ctx), device, resource)
	if errors.Is(err, context.DeadlineExceeded) && !device.Expiry.IsZero() && time.Now().After(device.Expiry) {
		return token{}, errors.New("the code has expired")
	}
	return s.convertToken(tr, issued, err)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
