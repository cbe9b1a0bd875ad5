package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
)

const (
	sessionLifetime = 12 * time.Hour
	maxSessions     = 64
	// linkLifetime is short because the link is printed on stderr, which others may read later.
	linkLifetime = 15 * time.Minute
	// minLinkInterval keeps requests for new links from flooding stderr.
	minLinkInterval = 5 * time.Second
)

// The reasons why a session ends, other than the end of its credential.
var (
	errSignedOut      = errors.New("you signed out of the console")
	errSignedInAgain  = errors.New("you signed in to the console again")
	errSessionExpired = fmt.Errorf("a console session lasts only %d hours", sessionLifetime/time.Hour)
	errTokenExpired   = errors.New("the token has expired")
	errSessionEvicted = fmt.Errorf("the console keeps only %d sessions, and this was the oldest", maxSessions)
	errConsoleClosed  = errors.New("the gateway is stopping")
	errSessionUnknown = errors.New("the gateway has restarted, or no longer knows this session")
)

// signedOutCookie replaces the cookie's secret at sign-out, so that the browser's other tabs can say
// why their session ended.
const signedOutCookie = "signed-out"

// A digest is the SHA-256 of a secret. Comparing digests does not leak the secret through timing.
type digest = [sha256.Size]byte

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

// A session is one signed-in browser. It is not an MCP session.
type session struct {
	cookie  digest
	caller  registry.Caller // its Lease ends when the session does
	end     context.CancelCauseFunc
	notices notices
}

// sessions holds the console's sessions and its one-time sign-in link, in memory. The zero value is
// ready to use, and it is safe for concurrent use.
type sessions struct {
	mu          sync.Mutex // guards the fields below
	open        []*session // the oldest first
	past        []*session // the last maxSessions that were removed from open, kept for why they ended
	link        *digest    // of the current link's code; nil once that is used
	linkCreated time.Time
}

// newLink returns a new one-time link, which invalidates the previous one. It returns "" if the
// previous link is unused and younger than minAge.
func (s *sessions) newLink(minAge time.Duration) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link != nil && time.Since(s.linkCreated) < minAge {
		return ""
	}
	code := rand.Text()
	s.link = new(digestOf(code))
	s.linkCreated = time.Now()
	return "/sign-in?code=" + code
}

// redeemLink reports whether code is that of the current link, and if so invalidates the link.
func (s *sessions) redeemLink(code string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil || *s.link != digestOf(code) || time.Since(s.linkCreated) > linkLifetime {
		return false
	}
	s.link = nil
	return true
}

// begin starts a session and returns its cookie. The session lasts no longer than the caller's
// credential. If there are maxSessions already, the oldest is ended.
func (s *sessions) begin(r *http.Request, caller registry.Caller) *http.Cookie {
	lease := caller.Lease
	if lease == nil {
		lease = context.Background()
	}
	until, expiry := time.Now().Add(sessionLifetime), errSessionExpired
	if !caller.Renew.IsZero() && caller.Renew.Before(until) {
		until, expiry = caller.Renew, errTokenExpired
	}
	secret := rand.Text()
	fresh := &session{cookie: digestOf(secret), caller: caller}
	lease, cancel := context.WithDeadlineCause(lease, until, expiry)
	lease, end := context.WithCancelCause(lease)
	fresh.caller.Lease, fresh.end = lease, func(cause error) {
		end(cause)
		cancel()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	var open []*session
	for _, old := range s.open {
		if old.ended() {
			s.past = append(s.past, old)
		} else {
			open = append(open, old)
		}
	}
	if len(open) == maxSessions {
		open[0].end(errSessionEvicted)
		s.past, open = append(s.past, open[0]), open[1:]
	}
	s.open, s.past = append(open, fresh), keepLast(s.past, maxSessions)
	return newCookie(r, secret)
}

func (s *session) ended() bool { return s.caller.Ended() != nil }

// find returns the request's session, or nil.
func (s *sessions) find(r *http.Request) *session {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return nil
	}
	sum := digestOf(cookie.Value)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, open := range s.open {
		if open.cookie == sum && !open.ended() {
			return open
		}
	}
	return nil
}

// whyEnded returns why the request's session has ended. It returns nil if that is still open, or if
// the browser has not had one.
func (s *sessions) whyEnded(r *http.Request) error {
	cookie, _ := r.Cookie(cookieName(r)) // The only error is that there is none.
	if cookie == nil {
		return nil
	}
	if cookie.Value == signedOutCookie {
		return errSignedOut
	}
	sum := digestOf(cookie.Value)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, known := range slices.Concat(s.open, s.past) {
		if known.cookie == sum {
			return known.caller.Ended()
		}
	}
	return errSessionUnknown
}

func (s *sessions) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, open := range s.open {
		open.end(errConsoleClosed)
	}
}

// cookieName returns a name that includes the port, because browsers share cookies among a host's
// ports and several gateways may run on one host.
func cookieName(r *http.Request) string {
	_, port, _ := net.SplitHostPort(r.Host)
	return "talaria_console" + port
}

// newCookie returns the session cookie. It is Secure if the browser uses HTTPS, directly or through
// a proxy.
func newCookie(r *http.Request, value string) *http.Cookie {
	secure := r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(r.Header.Get("Origin"), "https:")
	return &http.Cookie{Name: cookieName(r), Value: value, Path: "/", HttpOnly: true, Secure: secure, SameSite: http.SameSiteStrictMode}
}
