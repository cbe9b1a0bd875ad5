package oauth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
)

// Whatever a server does, a process opens at most maxTabs browser tabs for it within tabWindow.
const (
	maxTabs   = 5
	tabWindow = 10 * time.Minute
)

// An Attempt is a sign-in in the browser that Talaria started by itself, because a server needed
// it.
type Attempt struct {
	Began time.Time
	Done  chan struct{} // closed when the attempt has ended
	Err   error         // set before Done is closed
}

var errAskedBefore = errors.New("the browser was opened for this before")

// BeginSignIn starts a sign-in in the browser and returns without waiting, or returns the
// attempt that is already in progress. It returns nil if no browser may be opened.
func (s *Session) BeginSignIn(need *NeededError) *Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempt != nil || s.Browser == nil || s.settings.Flow != config.FlowBrowser || s.ctx.Err() != nil {
		return s.attempt
	}
	a := &Attempt{Began: time.Now(), Done: make(chan struct{})}
	s.attempt = a
	s.workers.Go(func() {
		defer close(a.Done)
		a.Err = s.runAttempt(need)
		if a.Err != nil && s.ctx.Err() == nil {
			s.Logger.Warn("the sign-in failed; run: "+Command("login", s.name), "error", a.Err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.attempt = nil
		if !errors.Is(a.Err, errAskedBefore) {
			s.lastFailure = a.Err
		} else if s.lastFailure != nil {
			a.Err = fmt.Errorf("%w: %s", a.Err, s.lastFailure.Error())
		}
	})
	return a
}

// NoteAccepted records that the server accepted a request. If it needs a sign-in again later,
// the browser may be opened again, even for the same OAuth scopes.
func (s *Session) NoteAccepted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.tried)
}

// runAttempt signs in with the browser. Of all the processes that share the store, only the one
// with the browser lock opens a tab, and the others wait for it.
func (s *Session) runAttempt(need *NeededError) error {
	ctx, cancel := s.withSignInTimeout(s.ctx)
	defer cancel()
	claim, _, err := read[string](ctx, s, claimPart)
	if err != nil {
		return err
	}
	unlock, err := s.Store.TryLock(ctx, s.browserLock())
	if err != nil {
		return err
	} else if unlock == nil {
		return s.awaitOtherProcess(ctx, need)
	}
	err = s.signInWithLock(ctx, need, claim)
	unlock()
	if errors.Is(err, errSignInElsewhere) {
		sleep(ctx, storePollInterval) // Give the other process time to take the lock.
		return s.awaitOtherProcess(ctx, need)
	}
	return err
}

var errSignInElsewhere = errors.New("the user is signing in elsewhere")

// signInWithLock runs the browser flow while the caller holds the browser lock. It gives up with
// errSignInElsewhere if a token appears in the store, or if the stored claim is no longer claim,
// which means that the user has run the login command.
func (s *Session) signInWithLock(ctx context.Context, need *NeededError, claim string) error {
	if s.SignedInSince(ctx, need) {
		return nil
	}
	ctx, stop := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	defer func() {
		stop(nil)
		<-watched
	}()
	go func() {
		defer close(watched)
		for sleep(ctx, storePollInterval) {
			if now, _, err := read[string](ctx, s, claimPart); err == nil && now != claim || s.SignedInSince(ctx, need) {
				stop(errSignInElsewhere)
			}
		}
	}()
	tr, r, err := s.prepare(ctx, need.challenge)
	if err == nil && !s.reserveTab(tr) {
		return errAskedBefore
	} else if err == nil {
		err = s.signIn(ctx, tr, r, config.FlowBrowser, nil)
	}
	if err != nil && ctx.Err() != nil {
		return withCause(ctx, err)
	}
	return err
}

// reserveTab reports whether a tab may be opened for tr, and counts it if so. It refuses after
// maxTabs, and if the user was recently asked for the same issuer and OAuth scopes.
func (s *Session) reserveTab(tr *tokenRequest) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tabsOpened = slices.DeleteFunc(s.tabsOpened, func(t time.Time) bool { return time.Since(t) > tabWindow })
	if len(s.tabsOpened) == 0 {
		clear(s.tried)
	}
	request := tr.provider.key() + " " + strings.Join(tr.scopes, " ")
	if s.tried[request] || len(s.tabsOpened) >= maxTabs {
		return false
	}
	s.tried[request] = true
	s.tabsOpened = append(s.tabsOpened, time.Now())
	return true
}

// awaitOtherProcess waits for the sign-in of the process that holds the browser lock. If that
// ends without a token, the user is not asked again.
func (s *Session) awaitOtherProcess(ctx context.Context, need *NeededError) error {
	for {
		unlock, err := s.Store.TryLock(ctx, s.browserLock())
		if unlock != nil {
			unlock()
		}
		switch {
		case s.SignedInSince(ctx, need):
			s.cached.Store(nil)
			return nil
		case err != nil:
			return err
		case unlock != nil:
			return errors.New("the sign-in that another Talaria began was not finished")
		case !sleep(ctx, storePollInterval/2):
			return context.Cause(ctx)
		}
	}
}
