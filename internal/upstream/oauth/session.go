// Package oauth signs in to remote MCP servers with OAuth 2.1, and keeps their
// tokens fresh in a store that many processes, and Hermes, share.
package oauth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
)

// Options are a session's surroundings.
type Options struct {
	Store    Store
	Logger   *slog.Logger
	Redactor *redact.Redactor // learns each token
	// Browser is nil where none may be opened unasked.
	Browser Browser
	// TLS gives the settings for the server's own host. It may be nil.
	TLS func() (*tls.Config, error)
}

// A Session is one process's use of one server's sign-in.
type Session struct {
	Options
	name, key  string
	connection config.Connection
	settings   config.OAuth
	url        *url.URL
	urlDigest  string // the url, as a binding has it
	network    network

	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	cached   atomic.Pointer[cachedToken]
	unsaved  atomic.Pointer[unsavedToken]
	renewing chan struct{} // held while renewing

	mu          sync.Mutex // guards what follows, and workers.Go
	attempt     *Attempt
	lastFailure error           // of an attempt that opened the browser
	tried       map[string]bool // what was asked of the user since the server last worked
	tabsOpened  []time.Time
}

type cachedToken struct {
	token
	read time.Time
}

// An unsavedToken came from a refresh whose result the store would not take.
type unsavedToken struct {
	token
	replaces string // the stored access token
}

// storePollInterval is how soon a process notices what another did to the store.
const storePollInterval = 500 * time.Millisecond

// NewSession does no I/O. The session must be closed.
func NewSession(server *config.Server, options Options) *Session {
	s := &Session{
		Options: options, name: server.Name, key: server.Connection.OAuth.Key, connection: server.Connection, settings: server.Connection.OAuth,
		network: realNetwork(), renewing: make(chan struct{}, 1), tried: map[string]bool{}, url: &url.URL{},
	}
	if u, err := url.Parse(server.Connection.URL); err == nil { // or else the config keeps the server off
		s.url = u
	}
	s.urlDigest = digest(originOf(s.url) + strings.TrimSuffix(s.url.EscapedPath(), "/") + "?" + s.url.RawQuery)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close gives up any sign-in, and waits until a refresh under way is saved.
func (s *Session) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.workers.Wait()
}

func (s *Session) unattended() bool { return s.settings.Flow == config.FlowClientCredentials }

func (s *Session) addSecrets(secrets ...string) { s.Redactor.AddRecent(s.key, secrets...) }

// A NeededError is a request that did not run, because a person has to sign in first.
type NeededError struct {
	Server, Reason string
	// MoreScopes says that the token still serves for other requests.
	MoreScopes bool

	challenge challenge
	token     string // digest of the stored one, which won't do
}

func (e *NeededError) Error() string {
	return fmt.Sprintf("run `%s` (%s)", Command("login", e.Server), e.Reason)
}

// Command is the command line for one of login and logout, fit to paste into a shell.
func Command(verb, server string) string {
	odd := func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./", r)
	}
	if strings.HasPrefix(server, "-") {
		verb += " --"
	}
	if strings.ContainsFunc(server, odd) {
		server = "'" + strings.ReplaceAll(server, "'", `'\''`) + "'"
	}
	return "talaria mcp " + verb + " " + server
}

// An UnavailableError is a request that did not run for want of a token, which
// no sign-in would mend: the provider is down, say.
type UnavailableError struct{ error }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Do has send make a request with the access token. A server that refuses the
// token has not acted, so the request is sent once more with a new one. Errors
// other than send's are a [*NeededError] or an [UnavailableError].
func (s *Session) Do(ctx context.Context, send func(access string) (*http.Response, error)) (*http.Response, error) {
	access, err := s.accessToken(ctx)
	for again := false; err == nil; again = true {
		var res *http.Response
		if res, err = send(access); err != nil || res.StatusCode != http.StatusUnauthorized && res.StatusCode != http.StatusForbidden {
			return res, err
		}
		c := challengeOf(res)
		if res.StatusCode == http.StatusForbidden && !c.insufficient {
			return res, nil
		}
		_, _ = io.CopyN(io.Discard, res.Body, min(max(res.ContentLength, 0), 64<<10)) // which frees the socket
		_ = res.Body.Close()
		if again && !c.insufficient {
			err = s.explainRejection(ctx, access, c)
		} else if access, err = s.renew(ctx, access, c); again && err == nil {
			err = errors.New("it keeps asking for more permissions")
		}
	}
	if is[*NeededError](err) {
		return nil, err
	}
	return nil, UnavailableError{err}
}

// explainRejection explains a server's refusal of a token that was just issued.
func (s *Session) explainRejection(ctx context.Context, access string, c challenge) error {
	if g, err := s.discover(ctx, c); err == nil && !s.unattended() {
		if r, err := s.load(ctx); err == nil && r.issuer() != "" && !sameIssuer(r.issuer(), g.provider.Issuer) {
			return &NeededError{Server: s.name, Reason: "it has moved to another provider", challenge: c, token: digest(access)}
		}
	}
	return fmt.Errorf("it answers HTTP 401 to a token that the provider has just issued; if that lasts, run `%s`", Command("login", s.name))
}

// accessToken returns a token that is believed to work.
func (s *Session) accessToken(ctx context.Context) (string, error) {
	if held := s.cached.Load(); held != nil && !held.expired() {
		if time.Since(held.read) < storePollInterval {
			return held.Access, nil
		}
		stored, _, err := s.readToken(ctx)
		if err != nil { // a store that is away does not spoil the token
			stored = held.token
		}
		if stored.Access == held.Access && !stored.needsRenewal() {
			s.cached.CompareAndSwap(held, &cachedToken{stored, time.Now()})
			return held.Access, nil
		}
	}
	return s.renew(ctx, "", challenge{})
}

// SignedInSince reports whether someone has signed in since need arose.
func (s *Session) SignedInSince(ctx context.Context, need *NeededError) bool {
	if need.MoreScopes { // a refresh changes the token, and not its scopes
		r, err := s.load(ctx)
		return err == nil && digest(r.token.Access) != need.token && s.unusableReason(r) == "" && len(r.missingScopes(need.challenge.scopes)) == 0
	}
	stored, _, err := s.readToken(ctx)
	return err == nil && stored.Access != "" && digest(stored.Access) != need.token
}
