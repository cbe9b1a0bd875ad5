package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/oauth2"
)

// browserFlow gets a token by the authorization code flow with PKCE.
//
// OpenID Connect lets a provider ignore offline_access without prompt=consent, but at Entra that
// prompt overrides an administrator's consent and locks ordinary users out. Only an application
// that was registered beforehand can have such consent, so it asks without the prompt first, and
// with it only if that brings no refresh token.
func (s *Session) browserFlow(ctx context.Context, tr *tokenRequest, receiver *callback, person *Terminal) (token, error) {
	state := rand.Text()
	receiver.serve(state)
	params := s.firstAuthorizationParams(tr)
	t, err := s.authorize(ctx, tr, params, receiver, state, person)
	if err != nil || t.Refresh != "" || !slices.Contains(tr.scopes, offlineAccess) || params.Has("prompt") {
		return t, err
	}
	params.Set("prompt", "consent")
	if renewable, err := s.authorize(ctx, tr, params, receiver, state, person); err == nil {
		return renewable, nil
	}
	return t, nil // The first token works, though it can't be refreshed.
}

// firstAuthorizationParams returns the further parameters of a sign-in's first authorization request.
func (s *Session) firstAuthorizationParams(tr *tokenRequest) url.Values {
	params := url.Values{}
	if tr.provider.isGoogle() { // Google issues a refresh token only with these two.
		params = url.Values{"access_type": {"offline"}, "prompt": {"consent"}}
	} else if slices.Contains(tr.scopes, offlineAccess) && s.settings.ClientID == "" {
		params.Set("prompt", "consent")
	}
	maps.Copy(params, s.configuredParams())
	return params
}

// configuredParams returns oauth.authorization_params.
func (s *Session) configuredParams() url.Values {
	params, _ := url.ParseQuery(s.settings.AuthorizationParams) // The config has encoded them.
	return params
}

// authorizationOptions returns those of params that are not empty, and the resource parameter.
func (s *Session) authorizationOptions(tr *tokenRequest, params url.Values) (options []oauth2.AuthCodeOption) {
	for name := range params {
		if value := params.Get(name); value != "" {
			options = append(options, oauth2.SetAuthURLParam(name, value))
		}
	}
	if !s.settings.OmitResource {
		options = append(options, oauth2.SetAuthURLParam("resource", tr.resource))
	}
	return options
}

// authorize makes one authorization request with the further parameters params, and exchanges
// its code for a token.
func (s *Session) authorize(ctx context.Context, tr *tokenRequest, params url.Values, receiver *callback, state string, person *Terminal) (token, error) {
	verifier := oauth2.GenerateVerifier()
	answer, err := s.awaitRedirect(ctx, s.authorizationURL(tr, params, receiver.uri, state, verifier), receiver, state, person)
	if err != nil {
		return token{}, fmt.Errorf("%w; %s", err, s.unansweredAdvice(tr, receiver.uri))
	}
	return s.redeem(ctx, tr, answer, receiver.uri, verifier)
}

// authorizationURL returns the address of an authorization request with the further parameters params.
func (s *Session) authorizationURL(tr *tokenRequest, params url.Values, redirect, state, verifier string) string {
	request := tr.config()
	request.RedirectURL = redirect
	return request.AuthCodeURL(state, append(s.authorizationOptions(tr, params), oauth2.S256ChallengeOption(verifier))...)
}

// redeem checks the query of a redirect whose state is right, and exchanges its code for a token.
func (s *Session) redeem(ctx context.Context, tr *tokenRequest, answer url.Values, redirect, verifier string) (token, error) {
	// The issuer is checked first, so that not even an error from the wrong issuer is shown.
	switch err := s.checkAnswerIssuer(tr.provider, answer["iss"]); {
	case err != nil:
		return token{}, err
	case answer.Has("error"):
		return token{}, &refusalError{answer.Get("error"), answer.Get("error_description")}
	case answer.Get("code") == "":
		return token{}, errors.New("the answer holds no code")
	}
	s.addSecrets(answer.Get("code"), verifier)
	return s.exchange(ctx, tr, url.Values{
		"grant_type": {"authorization_code"}, "code": {answer.Get("code")}, "code_verifier": {verifier}, "redirect_uri": {redirect},
	})
}

// unansweredAdvice says what to check when no redirect came. A provider shows an unknown client
// or redirect address only on a page of its own.
func (s *Session) unansweredAdvice(tr *tokenRequest, redirect string) string {
	const lead = "if the provider showed an error, "
	switch tr.client.ID {
	case s.settings.ClientID:
		return fmt.Sprintf(lead+"check oauth.client_id, that the application allows the redirect address %s (oauth.redirect_host, oauth.redirect_port, oauth.redirect_uri), "+
			"and whether the provider needs oauth.scope or oauth.send_resource: false", redirect)
	case s.settings.ClientMetadataURL:
		return fmt.Sprintf(lead+"check that the document at oauth.client_metadata_url lists the redirect address %s, or set oauth.cimd: false", redirect)
	}
	return lead + "try again: the next sign-in registers anew"
}

// awaitRedirect sends the user to address, and returns the query of the redirect. The redirect
// arrives at the callback, or the person pastes it, which works when the browser is on another
// machine.
func (s *Session) awaitRedirect(ctx context.Context, address string, receiver *callback, state string, person *Terminal) (url.Values, error) {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// A tab that waits for the outcome of an earlier request goes on to this one.
	opensTab := !receiver.forward(address) && s.Browser != nil
	if person == nil {
		s.Logger.Info("opening the browser to sign in")
	} else {
		if !opensTab {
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
	if opensTab {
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
