package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
)

const (
	// renewTimeout bounds all that one renewal asks of a provider.
	renewTimeout = 45 * time.Second
	lockTimeout  = renewTimeout + 15*time.Second
	// replacedTokenTimeout is how long Hermes gets to save a token that it won from us.
	replacedTokenTimeout = time.Second
)

// renew returns the best token there is, other than one that the server refused
// with c. The work goes on if ctx ends: a rotated token that is not saved is lost.
func (s *Session) renew(ctx context.Context, refused string, c challenge) (string, error) {
	select {
	case s.renewing <- struct{}{}:
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	var access string
	done := make(chan error, 1)
	s.mu.Lock()
	if s.ctx.Err() != nil {
		<-s.renewing
		done <- errors.New("its connection was closed")
	} else {
		s.workers.Go(func() {
			defer func() { <-s.renewing }()
			done <- s.withRecord(s.ctx, func(r *record) error {
				detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewTimeout)
				defer cancel()
				err := s.renewLocked(detached, r, refused, c)
				if access = r.token.Access; err == nil {
					s.cached.Store(&cachedToken{r.token, time.Now()})
					s.noteUse(detached, r)
				} else {
					s.cached.Store(nil)
				}
				return err
			})
		})
	}
	s.mu.Unlock()
	select {
	case err := <-done:
		return access, err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// noteUse ties the binding to r's token. A store that fails at this costs no call.
func (s *Session) noteUse(ctx context.Context, r *record) {
	if used := digest(r.token.Access); r.notes.Binding.Token != used && !r.unbound() {
		r.notes.Binding.Token = used
		if err := s.write(ctx, notesPart, r.notes); err != nil {
			s.Logger.Debug("the token's binding could not be updated", "error", err)
		}
	}
}

// renewLocked leaves a usable token in r.
func (s *Session) renewLocked(ctx context.Context, r *record, refused string, c challenge) error {
	needed := func(reason string) error {
		if s.unattended() {
			return s.useClientCredentials(ctx, r, c)
		}
		return &NeededError{Server: s.name, Reason: reason, MoreScopes: c.insufficient && s.unusableReason(r) == "", challenge: c, token: digest(r.token.Access)}
	}
	if reason := s.unusableReason(r); reason != "" {
		return needed(reason)
	}
	if r.unbound() {
		r.notes.Binding, r.notes.Wanted = binding{Server: s.name, URL: s.urlDigest, Issuer: r.issuer(), ClientID: r.client.ID, Token: digest(r.token.Access)}, nil
		if err := s.write(ctx, notesPart, r.notes); err != nil {
			return err
		}
	}
	rejected := refused == r.token.Access
	switch missing := r.missingScopes(c.scopes); {
	case rejected && c.insufficient && len(missing) == 0:
		return fmt.Errorf("it answers HTTP 403: the account lacks a permission (%s), which another sign-in would not add",
			cmp.Or(redact.OneLine(strings.Join(c.scopes, " "), 200), "it does not say which"))
	case rejected && c.insufficient:
		r.notes.Wanted = union(r.requestedScopes(), missing, r.notes.Wanted)
		if err := s.write(ctx, notesPart, r.notes); err != nil {
			return err
		}
		return needed(moreScopesReason(missing))
	case !rejected && !r.token.needsRenewal():
		return nil
	}

	var err error
	if r.token.Refresh == "" || s.unattended() {
		err = needed("its token has expired or was withdrawn")
	} else if err = s.refresh(ctx, r); is[*refusalError](err) {
		return needed("the token could not be refreshed: " + err.Error())
	} else if err != nil {
		err = fmt.Errorf("its token can't be refreshed at present, and is kept: %w", err)
	}
	if !rejected && !r.token.expired() { // it has a few seconds left
		return nil
	}
	return err
}

// refresh spends r's refresh token, at the provider that issued it.
func (s *Session) refresh(ctx context.Context, r *record) error {
	g, err := s.refreshRequest(ctx, r)
	if err != nil {
		return err
	}
	for range 3 {
		fresh, err := s.exchange(ctx, g, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {r.token.Refresh}})
		if err == nil {
			s.saveRefreshed(ctx, r, fresh)
			return nil
		} else if !is[*refusalError](err) {
			return err
		}
		if !s.awaitReplacedToken(ctx, r) {
			return s.markRefused(ctx, r, g, err)
		}
		if reason := s.unusableReason(r); reason != "" || r.unbound() || r.token.Refresh == "" && r.token.needsRenewal() {
			return errors.New("another program has just replaced it")
		} else if !r.token.needsRenewal() {
			return nil
		}
	}
	return errors.New("another program keeps replacing it")
}

// refreshRequest returns what r's token was granted with.
func (s *Session) refreshRequest(ctx context.Context, r *record) (*tokenRequest, error) {
	guard, err := s.newSafeTransport()
	if err != nil {
		return nil, err
	}
	g := &tokenRequest{guard, r.provider, r.client, r.notes.Binding.Resource, strings.Fields(r.token.Scope)}
	if g.client.ID == "" {
		g.client = client{ID: s.settings.ClientID, Secret: s.settings.ClientSecret}
		g.client.TokenEndpointAuthMethod = s.settings.AuthMethod
	}
	if g.client.ID == "" {
		return nil, &refusalError{"invalid_client", "the registration is missing from mcp-tokens"}
	}
	known := g.provider.TokenEndpoint != "" && sameIssuer(g.provider.Issuer, r.issuer())
	if known && g.resource != "" {
		return g, nil
	}
	// Hermes does not record the resource, nor always the provider.
	found, err := s.discover(ctx, challenge{})
	switch {
	case err != nil && !known:
		return nil, err
	case err != nil:
		g.resource = originOf(s.url) + s.url.EscapedPath()
		return g, nil //nolint:nilerr // the provider is known, and the URL is the usual resource
	case !known && r.issuer() != "" && !sameIssuer(found.provider.Issuer, r.issuer()):
		return nil, &refusalError{"invalid_grant", "the token is another provider's"}
	case !known:
		g.provider, r.notes.Binding.Issuer = found.provider, found.provider.Issuer
		err = s.write(ctx, providerPart, g.provider)
	}
	g.resource, r.notes.Binding.Resource = found.resource, found.resource
	return g, cmp.Or(err, s.write(ctx, notesPart, r.notes))
}

// saveRefreshed saves a refreshed token. If that fails, this process at least goes on with it.
func (s *Session) saveRefreshed(ctx context.Context, r *record, fresh token) {
	stored := r.token.Access
	if rescue := s.unsaved.Load(); rescue != nil && rescue.Access == stored {
		stored = rescue.replaces
	}
	r.token = fresh
	if err := s.write(context.WithoutCancel(ctx), TokenPart, fresh); err != nil {
		s.unsaved.Store(&unsavedToken{fresh, stored})
		s.Logger.Error("a refreshed token could not be saved, so other processes may have to sign in again", "error", err)
		return
	}
	s.unsaved.Store(nil)
	s.Logger.Debug("refreshed the token")
}

// awaitReplacedToken reloads r if Hermes, which takes no lock, has replaced its token.
func (s *Session) awaitReplacedToken(ctx context.Context, r *record) bool {
	for deadline := time.Now().Add(replacedTokenTimeout); ; {
		if now, err := s.load(ctx); err == nil && now.token.Access != "" && (now.token.Access != r.token.Access || now.token.Refresh != r.token.Refresh) {
			*r = *now
			return true
		}
		if time.Now().After(deadline) || !sleep(ctx, 50*time.Millisecond) {
			return false
		}
	}
}

// markRefused keeps other processes from trying the same token. The token's
// file stays: deleting it could erase one that Hermes is just saving.
func (s *Session) markRefused(ctx context.Context, r *record, g *tokenRequest, refusal error) error {
	r.notes.Refused = digest(r.token.Refresh)
	var err error
	if refusedAs(refusal, "invalid_client") {
		err = s.dropRegistration(ctx, r, g)
	}
	return cmp.Or(err, s.write(ctx, notesPart, r.notes), refusal)
}

// useClientCredentials gets a token with the client credentials grant, which needs no person.
func (s *Session) useClientCredentials(ctx context.Context, r *record, c challenge) error {
	g, err := s.discover(ctx, c)
	if err != nil {
		return err
	}
	g.scopes = s.chooseScopes(g, r)
	if g.client, err = s.configuredClient(g, r, s.clientMetadata(g, config.FlowClientCredentials, "http://127.0.0.1/callback")); err != nil {
		return err
	}
	form := url.Values{}
	if len(g.scopes) > 0 {
		form.Set("scope", strings.Join(g.scopes, " "))
	}
	t, err := s.exchange(ctx, g, form)
	if err != nil {
		return fmt.Errorf("its client credentials got no token: %w", cmp.Or(s.dropRefusedState(ctx, r, g, err), err))
	}
	return s.replace(ctx, r, g, t)
}

// dropRefusedState drops whatever would make the next sign-in fail in the same way.
func (s *Session) dropRefusedState(ctx context.Context, r *record, g *tokenRequest, failure error) error {
	switch {
	case refusedAs(failure, "invalid_scope"):
		r.notes.Wanted = nil
	case refusedAs(failure, "invalid_client"):
		if err := s.dropRegistration(ctx, r, g); err != nil {
			return err
		}
	default:
		return nil
	}
	return s.write(ctx, notesPart, r.notes)
}
