package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/awake"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
)

const (
	// renewTimeout limits all the requests of one renewal together.
	renewTimeout = 45 * time.Second
	// lockTimeout is how long to wait for another process, which may be renewing, to unlock the
	// sign-in.
	lockTimeout = renewTimeout + 15*time.Second
	// replacedTokenTimeout is how long a version of Hermes that takes no lock gets to save its new
	// token, if it used the refresh token first.
	replacedTokenTimeout = time.Second
)

// renew returns a usable access token, and refreshes the stored one if necessary. refused is a
// token that the server has just refused with challenge c, or "". The renewal continues in the
// background if ctx ends, because a rotated refresh token that is not saved is lost.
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
				detached, cancel := awake.WithTimeout(context.WithoutCancel(ctx), renewTimeout)
				defer cancel()
				err := errReplaced
				for try := 0; try < 4 && errors.Is(err, errReplaced); try++ {
					err = s.renewLocked(detached, r, refused, c)
				}
				access = r.token.Access
				if err == nil {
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

// noteUse records in the binding that r's token is in use. A failure is only logged, so that no
// call fails because of it.
func (s *Session) noteUse(ctx context.Context, r *record) {
	if used := digest(r.token.Access); r.notes.Binding.Token != used && !r.unbound() {
		r.notes.Binding.Token = used
		if err := s.write(ctx, notesPart, r.notes); err != nil {
			s.Logger.Debug("the token's binding could not be updated", "error", err)
		}
	}
}

// renewLocked leaves a usable token in r, or returns an error. The caller holds the sign-in's
// lock.
func (s *Session) renewLocked(ctx context.Context, r *record, refused string, c challenge) error {
	// needed handles the cases that only a new sign-in can fix.
	needed := func(reason string) error {
		if s.unattended() {
			return s.useClientCredentials(ctx, r, c)
		}
		return &NeededError{Server: s.name, Reason: reason, MoreScopes: c.insufficient && s.unusableReason(r) == "", link: s.AccountLink, challenge: c, token: digest(r.token.Access)}
	}
	if reason := s.unusableReason(r); reason != "" {
		return needed(reason)
	}
	if r.unbound() {
		// Adopt the sign-in that Hermes made.
		r.notes.Binding = binding{Server: s.name, URL: s.urlDigest, Issuer: r.issuer(), ClientID: r.client.ID, Token: digest(r.token.Access)}
		r.notes.Wanted = nil
		if err := s.write(ctx, notesPart, r.notes); err != nil {
			return err
		}
	}
	// If the stored token is not the refused one, it has been renewed meanwhile.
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
		err = needed("its token has expired or was withdrawn, and " + noRefreshToken)
	} else if err = s.refresh(ctx, r); errors.Is(err, errReplaced) {
		return err
	} else if is[*refusalError](err) {
		return needed("the token could not be refreshed: " + err.Error())
	} else if err != nil {
		err = fmt.Errorf("its token can't be refreshed at present, and is kept: %w", err)
	}
	if !rejected && !r.token.expired() { // Even if the renewal failed, the old token works for a few more seconds.
		return nil
	}
	return err
}

// errReplaced means that another program has changed the stored token, and that the record has
// been loaded again. The renewal must then start over.
var errReplaced = errors.New("another program keeps replacing its token")

// refresh uses r's refresh token at the provider that issued it. It holds Hermes's lock from
// reading the token until its successor is saved, because a provider may end the sign-in if a
// refresh token is used twice.
func (s *Session) refresh(ctx context.Context, r *record) error {
	unlock, err := lockOutHermes(ctx, s.Store, s.key)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.reloadIfReplaced(ctx, r); err != nil {
		return err
	}
	tr, err := s.refreshRequest(ctx, r)
	if err != nil {
		return err
	}
	fresh, err := s.exchangeRefreshToken(ctx, tr, r.token.Refresh)
	switch {
	case err == nil:
		s.saveRefreshed(ctx, r, fresh)
		return nil
	case !is[*refusalError](err):
		return err
	case s.awaitReplacedToken(ctx, r):
		return errReplaced
	}
	return s.markRefused(ctx, r, tr, err)
}

// reloadIfReplaced loads r again and returns errReplaced, if the stored token is no longer r's.
func (s *Session) reloadIfReplaced(ctx context.Context, r *record) error {
	now, err := s.load(ctx)
	if err != nil || now.token.Access == r.token.Access && now.token.Refresh == r.token.Refresh {
		return err
	}
	*r = *now
	return errReplaced
}

// refreshRequest returns the provider, client and resource that r's token was issued for.
func (s *Session) refreshRequest(ctx context.Context, r *record) (*tokenRequest, error) {
	transport, err := s.newSafeTransport()
	if err != nil {
		return nil, err
	}
	tr := &tokenRequest{transport, r.provider, r.client, r.notes.Binding.Resource, strings.Fields(r.token.Scope)}
	if tr.client.ID == "" {
		tr.client = client{ID: s.settings.ClientID, Secret: s.settings.ClientSecret}
		tr.client.TokenEndpointAuthMethod = s.settings.AuthMethod
	}
	if tr.client.ID == "" {
		return nil, &refusalError{"invalid_grant", "the registration is missing from mcp-tokens"}
	}
	known := tr.provider.TokenEndpoint != "" && sameIssuer(tr.provider.Issuer, r.issuer())
	if known && tr.resource != "" {
		return tr, nil
	}
	// Hermes does not record the resource, nor always the provider.
	found, err := s.discover(ctx, challenge{})
	switch {
	case err != nil && !known:
		return nil, err
	case err != nil:
		tr.resource = originOf(s.url) + s.url.EscapedPath()
		return tr, nil //nolint:nilerr // the provider is known, and the URL is the usual resource
	case !known && r.issuer() != "" && !r.madeAt(found.provider):
		return nil, &refusalError{"invalid_grant", "the token is another provider's"}
	case !known:
		tr.provider = found.provider
		r.notes.Binding.Issuer = found.provider.Issuer
		err = s.write(ctx, providerPart, tr.provider)
	}
	tr.resource, r.notes.Binding.Resource = found.resource, found.resource
	return tr, cmp.Or(err, s.write(ctx, notesPart, r.notes))
}

// saveRefreshed stores a refreshed token. If that fails, it keeps the token in memory for this
// process.
func (s *Session) saveRefreshed(ctx context.Context, r *record, fresh token) {
	stored := r.token.Access
	if unsaved := s.unsaved.Load(); unsaved != nil && unsaved.Access == stored {
		stored = unsaved.replaces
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

// awaitReplacedToken waits briefly for a version of Hermes that takes no lock to replace r's token
// in the store. If that happens, it reloads r and returns true.
func (s *Session) awaitReplacedToken(ctx context.Context, r *record) bool {
	for deadline := time.Now().Add(replacedTokenTimeout); ; {
		if errors.Is(s.reloadIfReplaced(ctx, r), errReplaced) {
			return true
		}
		if time.Now().After(deadline) || !sleep(ctx, 50*time.Millisecond) {
			return false
		}
	}
}

// markRefused records that the provider refused r's refresh token, so that other processes do
// not try it. It does not delete the token's file, because that could erase one that Hermes is
// just saving. It returns refusal, unless the store fails.
func (s *Session) markRefused(ctx context.Context, r *record, tr *tokenRequest, refusal error) error {
	r.notes.Refused, r.notes.Refusal = digest(r.token.Refresh), refusal.Error()
	var err error
	if refusedAs(refusal, "invalid_client") {
		err = s.dropRegistration(ctx, r, tr)
	}
	return cmp.Or(err, s.write(ctx, notesPart, r.notes), refusal)
}

// useClientCredentials gets and stores a token by the client credentials flow, which needs no
// person.
func (s *Session) useClientCredentials(ctx context.Context, r *record, c challenge) error {
	tr, err := s.discover(ctx, c)
	if err != nil {
		return err
	}
	tr.scopes = s.chooseScopes(tr, r)
	tr.client, err = s.configuredClient(tr, r, s.clientMetadata(tr, config.FlowClientCredentials, "http://127.0.0.1/callback"))
	if err != nil {
		return err
	}
	form := url.Values{}
	if len(tr.scopes) > 0 {
		form.Set("scope", strings.Join(tr.scopes, " "))
	}
	t, err := s.exchange(ctx, tr, form)
	if err != nil {
		return fmt.Errorf("its client credentials got no token: %w", cmp.Or(s.dropRefusedState(ctx, r, tr, err), err))
	}
	return s.replace(ctx, r, tr, t)
}

// dropRefusedState forgets the OAuth scopes or the registration that the provider refused, which
// would make the next sign-in fail in the same way. If the user refused, the provider still knows
// the registration.
func (s *Session) dropRefusedState(ctx context.Context, r *record, tr *tokenRequest, failure error) error {
	switch {
	case refusedAs(failure, "access_denied"):
		r.notes.Unconfirmed = ""
	case refusedAs(failure, "invalid_scope"):
		r.notes.Wanted = nil
	case refusedAs(failure, "invalid_client"):
		if err := s.dropRegistration(ctx, r, tr); err != nil {
			return err
		}
	default:
		return nil
	}
	return s.write(ctx, notesPart, r.notes)
}
