// Package oauth signs in to remote MCP servers with OAuth 2.1, and keeps their tokens fresh in a
// [Store] that many processes share. The store in a home, [Files], is also shared with Hermes
// Agent, so its file formats are Hermes's.
//
// [NewSession] returns the [Session] for one server. [Session.Do] makes a request with the
// access token, which it refreshes when necessary, and returns a [NeededError] if a person has
// to sign in. [Session.Login] signs in at the user's request, and [Session.BeginSignIn] does so
// in the background. [Session.BeginWebSignIn] is for a person on another machine. [Session.Status] describes the stored sign-in, and [Forget] deletes it.
//
// A server chooses the addresses that a sign-in visits, so every request goes through a
// transport that refuses addresses less public or less secure than the server's own
// (transport.go, zones.go).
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

// Options are what a [Session] needs apart from the server's entry in the config. Store, Logger
// and Redactor are required.
type Options struct {
	Store    Store
	Logger   *slog.Logger
	Redactor *redact.Redactor // is given each token and secret, so that none is logged
	// Browser opens the sign-in page. With nil, no sign-in starts in the background.
	Browser Browser
	// TLS returns the TLS configuration for the server's own host. It may be nil.
	TLS func() (*tls.Config, error)
	// Caller is the principal whose own sign-in it is, or "" if all callers share it.
	Caller string
	// AccountLink is the page on which that caller signs in again.
	AccountLink string
}

// A Session is one process's use of one server's sign-in. Its methods may be called
// concurrently. The store is the source of truth, because other processes may sign in, refresh
// or sign out at any time. A Session only caches the token, and changes it while it holds the
// store's lock.
type Session struct {
	Options
	name       string // the server's ID, which is its name unless it is a project's own
	key        string // the sign-in's key in the store
	connection config.Connection
	settings   config.OAuth
	url        *url.URL
	urlDigest  string // the digest of the normalized url, as a binding stores it
	network    network

	ctx      context.Context // ends when Close is called
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	cached   atomic.Pointer[cachedToken]  // nil if the next request must load the sign-in
	unsaved  atomic.Pointer[unsavedToken] // nil unless saving the last refreshed token failed
	renewing chan struct{}                // a lock that is held while the token is renewed

	mu          sync.Mutex      // guards the fields below, and calls of workers.Go
	attempt     *Attempt        // the background sign-in in progress, or nil
	lastFailure error           // how the last attempt that opened the browser ended
	tried       map[string]bool // the issuers and OAuth scopes asked for since the server last accepted a request
	tabsOpened  []time.Time     // when the browser was opened within tabWindow
}

// A cachedToken is the token in use, and the time when it was last read from the store.
type cachedToken struct {
	token
	read time.Time
}

// An unsavedToken is the result of a refresh that could not be written to the store. This
// process uses it for as long as the store holds the token that it replaces.
type unsavedToken struct {
	token
	replaces string // the stored access token
}

// storePollInterval is how soon a process notices what another has written to the store.
const storePollInterval = 500 * time.Millisecond

// NewSession returns the session for a server. It does no I/O. The session must be closed.
func NewSession(server *config.Server, options Options) *Session {
	s := &Session{
		Options: options, name: server.ID(), key: server.Connection.OAuth.Key, connection: server.Connection, settings: server.Connection.OAuth,
		network: realNetwork(), renewing: make(chan struct{}, 1), tried: map[string]bool{}, url: &url.URL{},
	}
	if u, err := url.Parse(server.Connection.URL); err == nil { // A server with an invalid url is never started.
		s.url = u
	}
	s.urlDigest = digest(originOf(s.url) + strings.TrimSuffix(s.url.EscapedPath(), "/") + "?" + s.url.RawQuery)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close cancels any sign-in in progress, and waits until a refresh in progress has been saved.
func (s *Session) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.workers.Wait()
}

// unattended reports whether the session gets tokens without a person, by client credentials.
func (s *Session) unattended() bool { return s.settings.Flow == config.FlowClientCredentials }

// addSecrets makes the redactor hide the given values.
func (s *Session) addSecrets(secrets ...string) {
	s.Redactor.AddRecent(s.Caller+"\x00"+s.key, secrets...)
}

// A NeededError means that a request did not run, because a person has to sign in first.
type NeededError struct {
	Server, Reason string
	// MoreScopes is set if the token only lacks OAuth scopes, and still works for other requests.
	MoreScopes bool

	link      string // see [Options.AccountLink]
	challenge challenge
	token     string // the digest of the stored access token that is not good enough
}

func (e *NeededError) Error() string {
	if e.link != "" {
		return fmt.Sprintf("connect the account again at %s (%s)", e.link, e.Reason)
	}
	return fmt.Sprintf("run `%s` (%s)", Command("login", e.Server), e.Reason)
}

// Command returns the command line "talaria mcp VERB SERVER", quoted for a shell. verb is
// "login" or "logout".
func Command(verb, server string) string {
	if strings.HasPrefix(server, "-") {
		verb += " --"
	}
	return "talaria mcp " + verb + " " + redact.ShellWord(server)
}

// An UnavailableError means that a request did not run because there is no usable token, for a
// reason that signing in would not fix, such as a provider that is down.
type UnavailableError struct{ error }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Do calls send to make a request with the access token. A server that refuses the token has not
// acted on the request, so Do then renews the token and calls send once more. An error that is
// not from send is a [*NeededError] or an [UnavailableError].
func (s *Session) Do(ctx context.Context, send func(access string) (*http.Response, error)) (*http.Response, error) {
	access, err := s.accessToken(ctx)
	for again := false; err == nil; again = true {
		var res *http.Response
		res, err = send(access)
		if err != nil || res.StatusCode != http.StatusUnauthorized && res.StatusCode != http.StatusForbidden {
			return res, err
		}
		c := challengeOf(res)
		if res.StatusCode == http.StatusForbidden && !c.insufficient {
			return res, nil
		}
		_, _ = io.CopyN(io.Discard, res.Body, min(max(res.ContentLength, 0), 64<<10)) // Reading the body frees the socket.
		_ = res.Body.Close()
		if again && !c.insufficient {
			err = s.explainRejection(ctx, access, c)
		} else {
			access, err = s.renew(ctx, access, c)
		}
		if again && err == nil {
			err = errors.New("it keeps asking for more permissions")
		}
	}
	if is[*NeededError](err) {
		return nil, err
	}
	return nil, UnavailableError{err}
}

// explainRejection returns the error for a server that refuses a token that was just issued.
func (s *Session) explainRejection(ctx context.Context, access string, c challenge) error {
	if g, err := s.discover(ctx, c); err == nil && !s.unattended() {
		if r, err := s.load(ctx); err == nil && r.issuer() != "" && !r.madeAt(g.provider) {
			return &NeededError{Server: s.name, Reason: "it has moved to another provider", link: s.AccountLink, challenge: c, token: digest(access)}
		}
	}
	return fmt.Errorf("it answers HTTP 401 to a token that the provider has just issued; if that lasts, check oauth.scope and oauth.send_resource, which decide whom a token is for, and run `%s`", Command("login", s.name))
}

// accessToken returns a token that is believed to work. It uses the cached one, and checks it
// against the store at most once in storePollInterval.
func (s *Session) accessToken(ctx context.Context) (string, error) {
	if cached := s.cached.Load(); cached != nil && !cached.expired() {
		if time.Since(cached.read) < storePollInterval {
			return cached.Access, nil
		}
		stored, _, err := s.readToken(ctx)
		if err != nil { // The token stays valid while the store is unavailable.
			stored = cached.token
		}
		if stored.Access == cached.Access && !stored.needsRenewal() {
			s.cached.CompareAndSwap(cached, &cachedToken{stored, time.Now()})
			return cached.Access, nil
		}
	}
	return s.renew(ctx, "", challenge{})
}

// SignedInSince reports whether someone has signed in since need arose.
func (s *Session) SignedInSince(ctx context.Context, need *NeededError) bool {
	if need.MoreScopes { // A refresh also changes the token, but adds no OAuth scopes.
		r, err := s.load(ctx)
		return err == nil && digest(r.token.Access) != need.token && s.unusableReason(r) == "" && len(r.missingScopes(need.challenge.scopes)) == 0
	}
	stored, _, err := s.readToken(ctx)
	return err == nil && stored.Access != "" && digest(stored.Access) != need.token
}
