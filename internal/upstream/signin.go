package upstream

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

const (
	// tokenPollInterval is how often a server that needs signing in looks for a token.
	tokenPollInterval = 500 * time.Millisecond
	// signInRetryInterval is how often it tries the token that it has, in case the refusal was a passing one.
	signInRetryInterval = time.Minute
	// signInWaitTimeout is how long a client's call waits for a tab that has just opened.
	signInWaitTimeout = 20 * time.Second
	// maxSignIns bounds those of one call.
	maxSignIns = 3
)

// NewSignIn returns the sign-in of a server with auth: oauth. It must be closed.
func NewSignIn(server *config.Server, options oauth.Options) *oauth.Session {
	options.TLS = func() (*tls.Config, error) { return loadTLS(server.Connection.TLS) }
	return oauth.NewSession(server, options)
}

// A signIn belongs to one set of connection settings.
type signIn struct {
	*oauth.Session
	connection config.Connection
	offered    bool // the supervisor's own: the first connection is past
}

// matchSignIn makes the sign-in fit the settings. Only the supervisor calls it, with nil at the end.
func (s *Server) matchSignIn(settings *config.Server) {
	old := s.signIn.Load()
	if old != nil && settings != nil && old.connection.Equal(settings.Connection) {
		return
	}
	var next *signIn
	if settings != nil && settings.Connection.OAuth.On {
		options := s.OAuth
		options.Logger, options.Redactor = s.Logger, s.Redactor
		next = &signIn{Session: NewSignIn(settings, options), connection: settings.Connection}
	}
	if s.signIn.Store(next); old != nil {
		s.workers.Go(old.Close)
	}
}

// awaitSignIn lasts until there is reason to connect again. Only a server's
// first connection opens the browser by itself; later it takes a call.
func (s *Server) awaitSignIn(need *oauth.NeededError) {
	session := s.signIn.Load()
	var attempt *oauth.Attempt
	var ended <-chan struct{}
	if !session.offered {
		session.offered, attempt = true, session.BeginSignIn(need)
	}
	text := need.Error()
	if attempt != nil {
		ended, text = attempt.Done, "finish it in the browser, or "+text
	}
	s.needSignIn(need, text)
	holding := attempt != nil && s.AwaitsSignIn
	if !holding {
		s.finish(nil, nil, need)
	}
	for retryAt := time.Now().Add(signInRetryInterval); ended != nil || time.Now().Before(retryAt); {
		select {
		case <-ended:
			if attempt.Err == nil {
				session.offered = false // the first connection is still to be made
				return
			}
			ended = nil
			if s.needSignIn(need, fmt.Sprintf("%v; %v", attempt.Err, need)); holding {
				s.finish(nil, nil, need)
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

func (s *Server) needSignIn(need *oauth.NeededError, text string) {
	s.mu.Lock()
	repeated := s.state == NeedsSignIn
	if !repeated {
		s.state, s.since = NeedsSignIn, time.Now()
	}
	s.need, s.lastErr, s.lastTail = need, s.Redactor.String(text), nil
	s.mu.Unlock()
	if s.changed(); !repeated {
		s.Logger.Warn("the server needs signing in: " + text)
	}
}

// unmetNeed returns the sign-in that the server is waiting for, or nil.
func (s *Server) unmetNeed(ctx context.Context) error {
	session := s.signIn.Load()
	if session == nil {
		return nil
	}
	s.mu.Lock()
	need, waiting := s.need, s.state == NeedsSignIn && !s.outdated
	s.mu.Unlock()
	if !waiting || session.SignedInSince(ctx, need) {
		return nil
	}
	return need
}

// deliverSignedIn repeats a call that was refused for want of a sign-in, if the user gives one.
func (s *Server) deliverSignedIn(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	for signIns := 0; ; signIns++ {
		result, err := s.deliver(ctx, call)
		session := s.signIn.Load()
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
		patience := time.Until(attempt.Began.Add(signInWaitTimeout))
		if s.AwaitsSignIn {
			patience = forever
		}
		if !await(ctx, attempt.Done, patience) {
			return nil, fmt.Errorf("finish it in the browser tab that is open, or %w", need)
		} else if attempt.Err != nil {
			return nil, fmt.Errorf("%w. The browser's attempt failed: %s", need, attempt.Err.Error())
		}
	}
}

// authorized sends a request with the server's token, if it has one.
func (h *httpClient) authorized(ctx context.Context, send func(access string) (*http.Response, error)) (*http.Response, error) {
	if h.signIn == nil {
		return send("")
	}
	res, err := h.signIn.Do(ctx, send)
	if is[*oauth.NeededError](err) || is[oauth.UnavailableError](err) {
		err = notRunError{err}
	}
	return res, err
}
