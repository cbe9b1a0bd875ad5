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

// However a server behaves, a process opens no more than maxOpenings tabs for it in openingWindow.
const (
	maxTabs   = 5
	tabWindow = 10 * time.Minute
)

// An Attempt is a sign-in in the browser that the user did not ask for by name.
type Attempt struct {
	Began time.Time
	Done  chan struct{}
	Err   error // set before Done is closed
}

var errAskedBefore = errors.New("the browser was opened for this before")

// BeginSignIn has the user sign in, in the background, unless that is under way
// already. It returns nil if no browser may be opened.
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
		if a.Err = s.runAttempt(need); a.Err != nil && s.ctx.Err() == nil {
			s.Logger.Warn("the sign-in failed; run: "+Command("login", s.name), "error", a.Err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.attempt = nil; !errors.Is(a.Err, errAskedBefore) {
			s.lastFailure = a.Err
		} else if s.lastFailure != nil {
			a.Err = fmt.Errorf("%w: %s", a.Err, s.lastFailure.Error())
		}
	})
	return a
}

// NoteAccepted says that the server accepted us, so a later need is a new one.
func (s *Session) NoteAccepted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.tried)
}

// runAttempt opens the one tab, or waits for the process that did.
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
	if unlock(); errors.Is(err, errSignInElsewhere) {
		sleep(ctx, storePollInterval) // while the other takes the lock
		return s.awaitOtherProcess(ctx, need)
	}
	return err
}

var errSignInElsewhere = errors.New("the user is signing in elsewhere")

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
	g, r, err := s.prepare(ctx, need.challenge)
	if err == nil && !s.reserveTab(g) {
		return errAskedBefore
	} else if err == nil {
		err = s.signIn(ctx, g, r, config.FlowBrowser, nil)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *Session) reserveTab(g *tokenRequest) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tabsOpened = slices.DeleteFunc(s.tabsOpened, func(t time.Time) bool { return time.Since(t) > tabWindow }); len(s.tabsOpened) == 0 {
		clear(s.tried)
	}
	question := g.provider.Issuer + " " + strings.Join(g.scopes, " ")
	if s.tried[question] || len(s.tabsOpened) >= maxTabs {
		return false
	}
	s.tried[question], s.tabsOpened = true, append(s.tabsOpened, time.Now())
	return true
}

// awaitOtherProcess waits for the sign-in of another process. If the user turned that one
// down, they are not asked again.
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
