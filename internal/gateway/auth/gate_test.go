package auth

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// A fixture is a gate with a config file and a SQLite store.
type fixture struct {
	t      *testing.T
	home   config.Home
	config atomic.Pointer[config.Config]
	store  *store.Store
	gate   *Gate
}

func newFixture(t *testing.T, yaml string, environ ...string) *fixture {
	f := &fixture{t: t, home: config.Home{Dir: t.TempDir()}}
	f.store = store.SQLite(filepath.Join(f.home.Dir, "talaria.db"))
	t.Cleanup(f.store.Close)
	f.gate = NewGate(Options{Config: f.config.Load, Store: f.store, Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(f.gate.Close)
	f.reload(yaml, environ...)
	return f
}

func (f *fixture) reload(yaml string, environ ...string) {
	f.t.Helper()
	if err := os.WriteFile(filepath.Join(f.home.Dir, "config.yaml"), []byte(yaml), 0o600); err != nil {
		f.t.Fatal(err)
	}
	cfg, err := config.Load(f.home, "", environ)
	if err != nil {
		f.t.Fatal(err)
	}
	f.config.Store(cfg)
	f.gate.Reload()
}

func (f *fixture) createToken(token Token) (secret string) {
	f.t.Helper()
	secret, err := CreateToken(f.t.Context(), f.store, &token)
	if err != nil {
		f.t.Fatal(err)
	}
	return secret
}

func requestWith(authorization string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	if authorization != "" {
		r.Header.Set("Authorization", authorization)
	}
	return r
}

func (f *fixture) wantCaller(secret string) registry.Caller {
	f.t.Helper()
	caller, denial := f.gate.Authenticate(requestWith("Bearer " + secret))
	if denial != nil {
		f.t.Fatalf("denied: %+v", denial)
	}
	return caller
}

func (f *fixture) wantDenial(secret string, status int, reason string) {
	f.t.Helper()
	caller, denial := f.gate.Authenticate(requestWith("Bearer " + secret))
	if denial == nil || denial.Status != status || !strings.Contains(denial.Reason, reason) || caller.Principal != "" {
		f.t.Errorf("got caller %q and %+v, want %d with %q", caller.Principal, denial, status, reason)
	}
}

// wantEnded waits for the caller's lease to end, and checks the cause.
func wantEnded(t *testing.T, caller registry.Caller, cause string) {
	t.Helper()
	select {
	case <-caller.Lease.Done():
	case <-time.After(30 * time.Second):
	}
	if err := caller.Ended(); err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("the lease of %s ended with %v, want %q", caller.Principal, err, cause)
	}
}

func TestAuthorizationHeader(t *testing.T) {
	const invalid = `Bearer realm="talaria", error="invalid_token"`
	for _, tt := range []struct{ ownerToken, header, wantChallenge string }{
		{"owner", "Bearer owner", ""},
		{" owner\n", "bearer  owner ", ""},
		{"owner", "", `Bearer realm="talaria"`},
		{"owner", "owner", `Bearer realm="talaria"`},
		{"owner", "Basic owner", `Bearer realm="talaria"`},
		{"owner", "Bearer Owner", invalid},
		{"owner", "Bearer tlr_unknown", invalid},
		{"", "Bearer ", invalid},
	} {
		caller, denial := newFixture(t, "", "TALARIA_TOKEN="+tt.ownerToken).gate.Authenticate(requestWith(tt.header))
		if tt.wantChallenge == "" {
			if denial != nil || caller.Principal != "token" || !caller.Admin || !caller.Scope.All {
				t.Errorf("%+v: got %+v, %+v; want the owner", tt, caller, denial)
			}
		} else if denial == nil || denial.Status != http.StatusUnauthorized || denial.Challenge != tt.wantChallenge {
			t.Errorf("%+v: got %+v", tt, denial)
		}
	}
}

func TestChangingTheOwnerTokenEndsItsLease(t *testing.T) {
	f := newFixture(t, "", "TALARIA_TOKEN=old")
	caller := f.wantCaller("old")
	f.reload("", "TALARIA_TOKEN=old")
	if err := caller.Ended(); err != nil {
		t.Errorf("a reload with the same token ended the lease: %v", err)
	}
	f.reload("", "TALARIA_TOKEN=new")
	wantEnded(t, caller, "TALARIA_TOKEN was changed")
	f.wantDenial("old", http.StatusUnauthorized, "not valid")
	f.wantCaller("new")
}

func TestAMistakeInTheHTTPSettingsDeniesEveryone(t *testing.T) {
	f := newFixture(t, "talaria: {http: {oidc: {audience: a}}}", "TALARIA_TOKEN=owner")
	f.wantDenial("owner", http.StatusServiceUnavailable, "paused")
	if _, denial := f.gate.AuthenticateSecret(t.Context(), "owner"); denial == nil || f.gate.Unavailable() == nil {
		t.Errorf("AuthenticateSecret gave %+v, and Unavailable gave %+v", denial, f.gate.Unavailable())
	}
}

func TestAStoredTokenGivesItsRights(t *testing.T) {
	f := newFixture(t, "")
	for _, token := range []Token{
		{Name: "admin", Admin: true, Scope: registry.Scope{All: true}},
		{Name: "reader", Rate: 60, Scope: registry.Scope{Toolsets: []string{"mcp-git"}, ReadOnly: true}},
		{Name: "narrow", Scope: registry.Scope{Toolsets: []string{"mcp-git"}, Tools: []registry.ToolRule{{Toolset: "mcp-git", Glob: "list_*"}}}},
	} {
		caller := f.wantCaller(f.createToken(token))
		if !strings.HasPrefix(caller.Principal, "token:"+token.Name+":") || caller.Admin != token.Admin ||
			!caller.Scope.Equal(token.Scope) || caller.Rate != token.Rate {
			t.Errorf("%+v: got %+v", token, caller)
		}
	}
}

func TestAStoredTokenExpires(t *testing.T) {
	f := newFixture(t, "")
	expiry := time.Now().Add(time.Hour).Truncate(time.Second)
	secret := f.createToken(Token{Name: "ci", Expires: expiry})
	first := f.wantCaller(secret)
	if deadline, _ := first.Lease.Deadline(); !deadline.Equal(expiry) {
		t.Errorf("the lease ends at %v, want %v", deadline, expiry)
	}
	f.wantDenial(f.createToken(Token{Name: "old", Expires: time.Now().Add(-time.Minute)}), http.StatusUnauthorized, "expired")
	if later := f.wantCaller(secret); later.Quota != first.Quota {
		t.Error("reading the tokens again gave the token a new quota")
	}
}

func TestRevokingATokenEndsOnlyItsLease(t *testing.T) {
	f := newFixture(t, "")
	secret := f.createToken(Token{Name: "ci"})
	revoked := f.wantCaller(secret)
	other := f.wantCaller(f.createToken(Token{Name: "other"}))
	if err := RevokeToken(t.Context(), f.store, "ci"); err != nil {
		t.Fatal(err)
	}
	wantEnded(t, revoked, "revoked")
	f.wantDenial(secret, http.StatusUnauthorized, "not valid")

	if successor := f.wantCaller(f.createToken(Token{Name: "ci"})); successor.Principal == revoked.Principal {
		t.Errorf("a new token with the same name inherited the principal %s", successor.Principal)
	}
	if f.gate.LeaseOf(revoked.Principal).Err() == nil || f.gate.LeaseOf(other.Principal).Err() != nil {
		t.Error("LeaseOf should give an ended lease for the revoked token only")
	}
}

func TestKnownTokensOutlastTheStoreOnlyForTheGracePeriod(t *testing.T) {
	f := newFixture(t, "talaria: {limits: {database_grace_seconds: 600}}")
	secret := f.createToken(Token{Name: "ci"})
	caller := f.wantCaller(secret)
	f.store.Close()
	f.wantDenial("tlr_unknown", http.StatusServiceUnavailable, "can't be checked")
	f.wantCaller(secret)
	if denial := f.gate.Unavailable(); denial != nil {
		t.Errorf("unavailable within the grace period: %+v", denial)
	}

	f.reload("talaria: {limits: {database_grace_seconds: 1}}", "TALARIA_TOKEN=owner")
	wantEnded(t, caller, "database")
	f.wantDenial(secret, http.StatusServiceUnavailable, "can't be checked")
	f.wantCaller("owner")
	if f.gate.Unavailable() == nil {
		t.Error("still available after the grace period")
	}
}

func TestProtectMetrics(t *testing.T) {
	f := newFixture(t, "")
	admin, ordinary := f.createToken(Token{Name: "admin", Admin: true}), f.createToken(Token{Name: "ci"})
	handler := f.gate.ProtectMetrics(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	for _, tt := range []struct {
		metricsToken, secret string
		want                 int
	}{
		{"", "", http.StatusUnauthorized},
		{"scraper", "scraper", http.StatusNoContent},
		{"scraper", "wrong", http.StatusUnauthorized},
		{"scraper", admin, http.StatusNoContent},
		{"scraper", ordinary, http.StatusForbidden},
	} {
		f.reload("", "TALARIA_METRICS_TOKEN="+tt.metricsToken)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, requestWith("Bearer "+tt.secret))
		challenged := w.Header().Get("WWW-Authenticate") != ""
		if w.Code != tt.want || challenged != (tt.want != http.StatusNoContent) {
			t.Errorf("%+v: got %d with the headers %v", tt, w.Code, w.Header())
		}
	}
	f.wantDenial("scraper", http.StatusUnauthorized, "not valid")
}
