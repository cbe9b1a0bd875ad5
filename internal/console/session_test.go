package console

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
)

func browserOf(s *sessions, caller registry.Caller) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.AddCookie(s.begin(r, caller))
	return r
}

func TestASessionEndsWithItsTimeOrItsCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sessions
		defer s.close()
		lease, revoke := context.WithCancel(t.Context())
		browsers := []*http.Request{
			browserOf(&s, registry.Caller{Lease: lease}),
			browserOf(&s, registry.Caller{Renew: time.Now().Add(time.Hour)}),
			browserOf(&s, registry.Caller{Renew: time.Now().Add(2 * sessionLifetime)}),
		}
		for ended, step := range []func(){func() {}, revoke, func() { time.Sleep(time.Hour) }, func() { time.Sleep(sessionLifetime) }} {
			step()
			synctest.Wait()
			for i, r := range browsers {
				if open := s.find(r) != nil; open != (i >= ended) {
					t.Errorf("after step %d, session %d is open: %t", ended, i, open)
				}
			}
		}
	})
}

func TestTheOldestSessionMakesRoom(t *testing.T) {
	var s sessions
	defer s.close()
	first, second := browserOf(&s, registry.Caller{}), browserOf(&s, registry.Caller{})
	for range maxSessions - 1 {
		browserOf(&s, registry.Caller{})
	}
	if s.find(first) != nil || s.find(second) == nil {
		t.Error("exactly the first session should have ended")
	}
}

func TestOnlyTheNewestLinkWorksAndNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sessions
		newCode := func() string { return strings.TrimPrefix(s.newLink(minLinkInterval), "/sign-in?code=") }
		first := newCode()
		if newCode() != "" {
			t.Error("a second link came at once")
		}
		time.Sleep(minLinkInterval)
		if second := newCode(); s.redeemLink(first) || s.redeemLink("") || !s.redeemLink(second) || s.redeemLink(second) {
			t.Error("the second link alone should work, once")
		}
		third := newCode()
		time.Sleep(linkLifetime + time.Second)
		if s.redeemLink(third) {
			t.Error("an old link worked")
		}
	})
}

func TestTheCookieIsSecureOverHTTPS(t *testing.T) {
	proxied := httptest.NewRequest(http.MethodGet, "/", nil)
	proxied.Header.Set("X-Forwarded-Proto", "https")
	for r, want := range map[*http.Request]bool{
		httptest.NewRequest(http.MethodGet, "http://localhost/", nil): false, httptest.NewRequest(http.MethodGet, "https://localhost/", nil): true, proxied: true,
	} {
		if got := newCookie(r, "x").Secure; got != want {
			t.Errorf("%v %v: secure is %t", r.URL, r.Header, got)
		}
	}
}

func TestAnEndedSessionIsRememberedWithItsReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s, restarted sessions
		defer s.close()
		want := func(s *sessions, r *http.Request, reason error) {
			t.Helper()
			if got := s.whyEnded(r); !errors.Is(got, reason) {
				t.Errorf("the reason is %v, want %v", got, reason)
			}
		}
		old, brief := browserOf(&s, registry.Caller{}), browserOf(&s, registry.Caller{Renew: time.Now().Add(time.Hour)})
		want(&s, old, nil)
		want(&s, httptest.NewRequest(http.MethodGet, "/", nil), nil)
		want(&restarted, old, errSessionUnknown)
		time.Sleep(sessionLifetime + time.Second)
		first := browserOf(&s, registry.Caller{})
		for range maxSessions {
			browserOf(&s, registry.Caller{})
		}
		want(&s, old, errSessionExpired)
		want(&s, brief, errTokenExpired)
		want(&s, first, errSessionEvicted)
		for range maxSessions {
			browserOf(&s, registry.Caller{})
		}
		want(&s, first, errSessionUnknown)
	})
}
