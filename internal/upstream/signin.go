package upstream

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

const (
	// tokenPollInterval is how often the store is checked for a new token while a sign-in is needed.
	tokenPollInterval = 500 * time.Millisecond
	// signInRetryInterval is how often the stored token is tried again, in case its refusal was
	// temporary.
	signInRetryInterval = time.Minute
	// signInWaitTimeout is how long a client's call waits for a sign-in, counted from when the
	// browser opened.
	signInWaitTimeout = 20 * time.Second
	// maxSignIns limits the sign-ins that one call may cause.
	maxSignIns = 3
)

// tlsLoader returns the function that gives an OAuth session the server's TLS configuration.
func tlsLoader(server *config.Server) func() (*tls.Config, error) {
	return func() (*tls.Config, error) { return loadTLS(server.Connection.TLS) }
}

// A signIn is an OAuth session together with the connection settings that it was made for.
type signIn struct {
	*oauth.Session
	connection config.Connection
	// pastFirstConnect is set once the first connection has been made or has asked for a sign-in.
	// Only the supervisor's goroutine uses it.
	pastFirstConnect bool
}

// updateSignIn replaces the OAuth session if it does not fit settings. With nil it only closes
// the session. Only the supervisor's goroutine calls it.
func (s *supervisor) updateSignIn(settings *config.Server) {
	old := s.shared.signIn.Load()
	if old != nil && settings != nil && old.connection.Equal(settings.Connection) {
		return
	}
	var next *signIn
	if settings != nil && settings.Connection.OAuth.On {
		next = &signIn{Session: s.server.NewSignIn(settings), connection: settings.Connection}
	}
	s.shared.signIn.Store(next)
	if old != nil {
		s.workers.Go(old.Close)
	}
}

// awaitSignIn reports that a sign-in is needed, and blocks the supervisor's goroutine until
// there is a reason to connect again. Only a server's first connection opens the browser by
// itself. Later, only a call does.
func (s *supervisor) awaitSignIn(need *oauth.NeededError) {
	session := s.shared.signIn.Load()
	var attempt *oauth.Attempt
	var ended <-chan struct{} // not nil while the browser is open
	if !session.pastFirstConnect {
		session.pastFirstConnect = true
		attempt = session.BeginSignIn(need)
	}
	text := need.Error()
	if attempt != nil {
		ended = attempt.Done
		text = "finish it in the browser, or " + text
	}
	s.reportNeedsSignIn(need, text)
	callersWait := attempt != nil && s.server.AwaitsSignIn
	if !callersWait {
		s.failAttempt(need)
	}
	for retryAt := time.Now().Add(signInRetryInterval); ended != nil || time.Now().Before(retryAt); {
		select {
		case <-ended:
			if attempt.Err == nil {
				session.pastFirstConnect = false // The first connection has still to be made.
				return
			}
			ended = nil
			s.reportNeedsSignIn(need, fmt.Sprintf("%v; %v", attempt.Err, need))
			if callersWait {
				s.failAttempt(need)
			}
		case <-time.After(tokenPollInterval):
			if ended == nil && session.SignedInSince(s.ctx, need) {
				return
			}
		case <-s.wake:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *supervisor) reportNeedsSignIn(need *oauth.NeededError, text string) {
	repeated := s.status.setNeedsSignIn(need, s.server.Redactor.String(text))
	s.server.notifyChanged()
	if !repeated {
		s.server.Logger.Warn("the server needs signing in: " + text)
	}
}

// checkSignedIn returns an [oauth.NeededError] if the server waits for a sign-in that has not happened.
func (s *supervisor) checkSignedIn(ctx context.Context) error {
	session := s.shared.signIn.Load()
	if session == nil {
		return nil
	}
	s.mu.Lock()
	need, outdated := s.status.neededSignIn(), s.outdated
	s.mu.Unlock()
	if need == nil || outdated || session.SignedInSince(ctx, need) {
		return nil
	}
	return need
}

// deliverSignedIn is deliver with OAuth: if the call is refused because a sign-in is needed, it
// opens the browser if it may, and sends the call again once the user has signed in.
func (s *supervisor) deliverSignedIn(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	for signIns := 0; ; signIns++ {
		result, err := s.deliver(ctx, call)
		session := s.shared.signIn.Load()
		if session == nil {
			return result, err
		} else if err == nil {
			session.NoteAccepted()
		}
		need, needed := errors.AsType[*oauth.NeededError](err)
		if !needed || signIns == maxSignIns {
			return result, err
		}
		attempt := session.BeginSignIn(need)
		if attempt == nil {
			return nil, err
		}
		timeout := time.Until(attempt.Began.Add(signInWaitTimeout))
		if s.server.AwaitsSignIn {
			timeout = forever
		}
		if !await(ctx, attempt.Done, timeout) {
			return nil, fmt.Errorf("finish it in the browser tab that is open, or %w", need)
		} else if attempt.Err != nil {
			return nil, fmt.Errorf("%w. The browser's attempt failed: %s", need, attempt.Err.Error())
		}
	}
}
