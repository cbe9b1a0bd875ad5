package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
)

const (
	sessionLifetime = 12 * time.Hour
	maxSessions     = 64
	// linkLifetime is short, because others may come to read the gateway's stderr.
	linkLifetime = 15 * time.Minute
	// minLinkInterval keeps requests for links from flooding that stderr.
	minLinkInterval = 5 * time.Second
)

var errSessionEnded = errors.New("the console session ended")

// A digest stands for a secret, so that comparing it gives nothing away.
type digest = [sha256.Size]byte

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

// A session is one signed-in browser.
type session struct {
	cookie digest
	caller registry.Caller // whose Lease is the session's own
	end    context.CancelFunc
	notice atomic.Pointer[notice] // for the next page
}

type sessions struct {
	mu          sync.Mutex // guards what follows
	open        []*session // the oldest first
	link        *digest    // of the code that is still unused
	linkCreated time.Time
}

// newLink voids the link before it. It returns "" if that one has only just been made, and is unused.
func (s *sessions) newLink() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link != nil && time.Since(s.linkCreated) < minLinkInterval {
		return ""
	}
	code := rand.Text()
	s.link, s.linkCreated = new(digestOf(code)), time.Now()
	return "/sign-in?code=" + code
}

func (s *sessions) redeemLink(code string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil || *s.link != digestOf(code) || time.Since(s.linkCreated) > linkLifetime {
		return false
	}
	s.link = nil
	return true
}

// begin returns the cookie of a session that lasts no longer than the caller's credential.
func (s *sessions) begin(r *http.Request, caller registry.Caller) *http.Cookie {
	lease, until := caller.Lease, time.Now().Add(sessionLifetime)
	if lease == nil {
		lease = context.Background()
	}
	if !caller.Renew.IsZero() && caller.Renew.Before(until) {
		until = caller.Renew
	}
	secret := rand.Text()
	fresh := &session{cookie: digestOf(secret), caller: caller}
	lease, cancel := context.WithDeadlineCause(lease, until, errSessionEnded)
	lease, end := context.WithCancelCause(lease)
	fresh.caller.Lease, fresh.end = lease, func() {
		end(errSessionEnded)
		cancel()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open = slices.DeleteFunc(s.open, (*session).ended); len(s.open) == maxSessions {
		s.open[0].end()
		s.open = slices.Delete(s.open, 0, 1)
	}
	s.open = append(s.open, fresh)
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

func (s *sessions) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, open := range s.open {
		open.end()
	}
}

// cookieName has the port in it, because browsers share cookies among a host's ports.
func cookieName(r *http.Request) string {
	_, port, _ := net.SplitHostPort(r.Host)
	return "talaria_console" + port
}

func newCookie(r *http.Request, value string) *http.Cookie {
	secure := r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(r.Header.Get("Origin"), "https:")
	return &http.Cookie{Name: cookieName(r), Value: value, Path: "/", HttpOnly: true, Secure: secure, SameSite: http.SameSiteStrictMode}
}
