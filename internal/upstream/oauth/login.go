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

// A Terminal is the person who asked to sign in.
type Terminal struct {
	Printf func(format string, args ...any)
	// ShowURL prints an address in full.
	ShowURL func(address string)
	// Ask returns a line, or an error at the end of input.
	Ask func(ctx context.Context, prompt string) (string, error)
}

// Login signs in afresh. Until it succeeds, the stored token stays.
func (s *Session) Login(ctx context.Context, flow config.Flow, person *Terminal) error {
	if flow == config.FlowClientCredentials {
		return s.withRecord(ctx, func(r *record) error { return s.useClientCredentials(ctx, r, challenge{}) })
	}
	// A process that is waiting on a tab of its own gives way, and frees the port.
	if err := s.write(ctx, claimPart, rand.Text()); err != nil {
		return err
	}
	if unlock, err := lock(ctx, s.Store, s.browserLock(), 10*storePollInterval); err == nil {
		defer unlock()
	}
	ctx, cancel := s.withSignInTimeout(ctx)
	defer cancel()
	g, r, err := s.prepare(ctx, challenge{})
	if err != nil {
		return err
	}
	return s.signIn(ctx, g, r, flow, person)
}

func (s *Session) browserLock() string { return s.key + ".browser" }

func (s *Session) withSignInTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, s.settings.Timeout, fmt.Errorf("the sign-in was not finished within %v (oauth.timeout)", s.settings.Timeout))
}

func (s *Session) prepare(ctx context.Context, hint challenge) (*tokenRequest, *record, error) {
	g, err := s.discover(ctx, hint)
	if err != nil {
		return nil, nil, err
	}
	r, err := s.load(ctx)
	g.scopes = s.chooseScopes(g, r)
	return g, r, err
}

// signIn has a person approve g, and stores the result. person may be nil for the browser flow.
func (s *Session) signIn(ctx context.Context, g *tokenRequest, r *record, flow config.Flow, person *Terminal) error {
	if err := g.supports(ctx, flow); err != nil {
		return err
	}
	back, err := s.chooseClient(ctx, g, r, flow)
	if err != nil {
		return err
	}
	defer back.close()
	var t token
	if flow == config.FlowDevice {
		t, err = s.deviceFlow(ctx, g, person)
	} else {
		t, err = s.browserFlow(ctx, g, back, person)
	}
	switch saving := context.WithoutCancel(ctx); {
	case err == nil:
		err = s.withRecord(saving, func(r *record) error { return s.replace(saving, r, g, t) })
		s.cached.Store(nil)
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case is[*refusalError](err):
		err = errors.Join(err, s.withRecord(saving, func(r *record) error { return s.dropRefusedState(saving, r, g, err) }))
	}
	if back.page = fmt.Sprintf("Talaria is signed in to %q. You can close this tab.", s.name); err != nil {
		back.page = fmt.Sprintf("Talaria could not sign in to %q: %s", s.name, s.Redactor.String(err.Error()))
	}
	return err
}

func (g *tokenRequest) supports(ctx context.Context, flow config.Flow) error {
	switch {
	case flow == config.FlowDevice && g.provider.DeviceEndpoint == "":
		return errors.New("the provider has no device flow; use --flow browser, and paste the address that it ends at")
	case flow == config.FlowDevice:
		return nil
	case !slices.Contains(g.provider.CodeChallengeMethodsSupported, "S256"):
		return errors.New("the provider does not offer PKCE with S256, which MCP requires")
	}
	return g.transport.checkURL(ctx, g.provider.AuthorizationEndpoint)
}

func (s *Session) browserFlow(ctx context.Context, g *tokenRequest, back *callback, person *Terminal) (token, error) {
	state, verifier, request := rand.Text(), oauth2.GenerateVerifier(), g.config()
	request.RedirectURL = back.uri
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("resource", g.resource)}
	if slices.Contains(g.scopes, offlineAccess) { // OpenID Connect ignores that scope otherwise
		options = append(options, oauth2.SetAuthURLParam("prompt", "consent"))
	}
	back.serve(state)
	answer, err := s.awaitRedirect(ctx, request.AuthCodeURL(state, options...), back, state, person)
	if err != nil {
		return token{}, err
	}
	// Of an answer from the wrong issuer not even the error is shown.
	switch issuers := answer["iss"]; {
	case len(issuers) == 0 && g.provider.AuthorizationResponseIssParameterSupported:
		return token{}, errors.New("the answer does not name its issuer, though the provider says that it always does")
	case len(issuers) > 0 && !slices.Equal(issuers, []string{g.provider.Issuer}):
		return token{}, fmt.Errorf("the answer is not from the issuer %.200q", g.provider.Issuer)
	case answer.Has("error"):
		return token{}, &refusalError{answer.Get("error"), answer.Get("error_description")}
	case answer.Get("code") == "":
		return token{}, errors.New("the answer holds no code")
	}
	s.addSecrets(answer.Get("code"), verifier)
	return s.exchange(ctx, g, url.Values{
		"grant_type": {"authorization_code"}, "code": {answer.Get("code")}, "code_verifier": {verifier}, "redirect_uri": {back.uri},
	})
}

// awaitRedirect sends the user to address, and returns the redirect's query.
func (s *Session) awaitRedirect(ctx context.Context, address string, back *callback, state string, person *Terminal) (url.Values, error) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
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
		helpers.Go(func() {
			for {
				line, err := person.Ask(ctx, "If the last page does not load, paste its address here (or type skip): ")
				switch {
				case err != nil, back.accept(parsePasted(line), state):
					return
				case strings.EqualFold(line, "skip"):
					stop(errors.New("skipped"))
					return
				case line != "":
					person.Printf("That is not the answer to this sign-in. It begins with %s? and holds code and state.", back.uri)
				}
			}
		})
	}
	if s.Browser != nil {
		helpers.Go(func() {
			if err := s.Browser(ctx, address); err != nil && person == nil {
				stop(fmt.Errorf("the browser did not open: %w", err))
			} else if err != nil {
				person.Printf("\nThe browser did not open: %v", err)
			}
		})
	}
	select {
	case answer := <-back.redirects:
		return answer, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *Session) deviceFlow(ctx context.Context, g *tokenRequest, person *Terminal) (token, error) {
	request, resource := g.config(), oauth2.SetAuthURLParam("resource", g.resource)
	options, web := []oauth2.AuthCodeOption{resource}, g.transport.client()
	// The library neither authenticates this request nor ends it with ctx.
	web.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		if req = req.Clone(ctx); request.Endpoint.AuthStyle == oauth2.AuthStyleInHeader {
			req.SetBasicAuth(url.QueryEscape(g.client.ID), url.QueryEscape(g.client.Secret))
		}
		return g.transport.RoundTrip(req)
	})
	if g.client.Secret != "" && request.Endpoint.AuthStyle == oauth2.AuthStyleInParams {
		options = append(options, oauth2.SetAuthURLParam("client_secret", g.client.Secret))
	}
	device, err := request.DeviceAuth(context.WithValue(ctx, oauth2.HTTPClient, web), options...)
	if err != nil {
		return token{}, s.providerError(err)
	} else if device == nil {
		return token{}, errors.New("the provider gave no device code")
	}
	s.addSecrets(device.DeviceCode)
	address := cmp.Or(device.VerificationURIComplete, device.VerificationURI)
	if err := g.transport.checkURL(ctx, address); err != nil {
		return token{}, err
	}
	person.Printf("To sign in to %q, open this address on any device. The code is %.40s", s.name, device.UserCode)
	person.ShowURL(address)
	device.Interval = min(max(device.Interval, 0), int64(time.Minute/time.Second))
	issued, err := request.DeviceAccessToken(g.withHTTPClient(ctx), device, resource)
	if errors.Is(err, context.DeadlineExceeded) && !device.Expiry.IsZero() && time.Now().After(device.Expiry) {
		return token{}, errors.New("the code has expired")
	}
	return s.convertToken(g, issued, err)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
