package oauth

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"net/url"
	"time"

	"golang.org/x/oauth2"

	"github.com/talaria-mcp/talaria/internal/config"
)

// This file has the browser flow for a person on another machine, whom the provider redirects to a page of the
// gateway. Its two halves may run in different processes, so its state is in the store.

// A pendingSignIn is a sign-in that waits for the provider's redirect.
type pendingSignIn struct {
	State    string    `json:"state"`
	Verifier string    `json:"verifier"`
	Redirect string    `json:"redirect"`
	Expires  time.Time `json:"expires"`
	URL      string    `json:"url"` // the digest of the server's address

	Provider provider `json:"provider"`
	Alias    string   `json:"alias,omitempty"` // that of the provider, which its own JSON leaves out
	Client   client   `json:"client"`
	Resource string   `json:"resource"`
	Scopes   []string `json:"scopes,omitempty"`
}

// BeginWebSignIn returns the address at which a person signs in. The provider then sends their browser to
// redirect. It replaces an earlier sign-in that has not been finished.
func (s *Session) BeginWebSignIn(ctx context.Context, redirect string) (address string, err error) {
	tr, r, err := s.prepare(ctx, challenge{})
	if err != nil {
		return "", err
	}
	if err := tr.supports(ctx, config.FlowBrowser); err != nil {
		return "", err
	}
	if err := s.setClient(ctx, tr, r, config.FlowBrowser, redirect); err != nil {
		return "", err
	}
	p := pendingSignIn{
		State: rand.Text(), Verifier: oauth2.GenerateVerifier(), Redirect: redirect, Expires: time.Now().Add(s.settings.Timeout), URL: s.urlDigest,
		Provider: tr.provider, Alias: tr.provider.alias, Client: tr.client, Resource: tr.resource, Scopes: tr.scopes,
	}
	return s.authorizationURL(tr, s.firstAuthorizationParams(tr), redirect, p.State, p.Verifier), s.write(ctx, pendingPart, p)
}

// FinishWebSignIn gets and stores the token for the query of the provider's redirect.
func (s *Session) FinishWebSignIn(ctx context.Context, answer url.Values) error {
	p, err := s.takePending(ctx, answer.Get("state"))
	if err != nil {
		return err
	}
	transport, err := s.newSafeTransport()
	if err != nil {
		return err
	}
	p.Provider.alias = p.Alias
	tr := &tokenRequest{transport, p.Provider, p.Client, p.Resource, p.Scopes}
	t, err := s.redeem(ctx, tr, answer, p.Redirect, p.Verifier)
	return s.saveOutcome(ctx, tr, t, err)
}

// takePending returns the pending sign-in if it has that state, and removes it, so that its code is used only once.
func (s *Session) takePending(ctx context.Context, state string) (p pendingSignIn, err error) {
	err = s.withRecord(ctx, func(*record) error {
		p, _, err = read[pendingSignIn](ctx, s, pendingPart)
		if err != nil {
			return err
		}
		if p.State == "" || subtle.ConstantTimeCompare([]byte(state), []byte(p.State)) != 1 {
			return errors.New("that is not the answer to a sign-in that you have begun, or it has been used")
		}
		return s.Store.Write(ctx, s.key, pendingPart, nil)
	})
	if err == nil && (time.Now().After(p.Expires) || p.URL != s.urlDigest) {
		err = errors.New("the sign-in took longer than oauth.timeout, or the server's url has changed meanwhile")
	}
	return p, err
}
