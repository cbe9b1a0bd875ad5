package mcptest

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

const browserArg = "-mcptest-browser"

// Browser returns a value for $BROWSER, of a browser that only follows redirects.
func Browser(t testing.TB) string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return self + " " + browserArg
}

// Visit is what that browser does.
func Visit(address string) error {
	res, err := http.Get(address)
	if err != nil {
		return err
	}
	return res.Body.Close()
}

// A Provider is an OAuth authorization server on loopback. It insists on PKCE and
// resource, rotates refresh tokens, and ends every grant when one is used twice.
type Provider struct {
	URL string

	mu           sync.Mutex // guards what follows
	behavior     ProviderBehavior
	counts       map[string]int
	codes        map[string]url.Values // to the authorization request
	access       map[string]url.Values // likewise, and so is refresh
	refresh      map[string]url.Values
	secrets      []string
	lastRedirect string
}

// ProviderBehavior is how a provider, and the servers that it guards, behave at present.
type ProviderBehavior struct {
	HoldsRedirect bool   // the user does not finish; see [Provider.Finish]
	Denies        bool   // the user says no
	Status        int    // with which the token endpoint fails, repeating the request
	CallScope     string // that tools/call needs, beyond "read"
	TokenLife     int    // the seconds for which a new access token is good; by default 3600
	// KeepsRefresh has a refresh give no new refresh token, and leave the old one good.
	KeepsRefresh bool
	// BeforeToken runs before the token endpoint acts.
	BeforeToken func()
}

// NewProvider starts a provider, which lasts as long as the test. Each setup may
// change the listener before it starts.
func NewProvider(t testing.TB, setups ...func(*httptest.Server)) *Provider {
	p := &Provider{counts: map[string]int{}, codes: map[string]url.Values{}, access: map[string]url.Values{}, refresh: map[string]url.Values{}}
	listener := httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	for _, setup := range setups {
		setup(listener)
	}
	listener.Start()
	t.Cleanup(listener.Close)
	p.URL = listener.URL
	return p
}

// Set replaces its behavior.
func (p *Provider) Set(c ProviderBehavior) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.behavior = c
}

// Count says how many requests there were to "/register" or "/authorize", or of a grant type.
func (p *Provider) Count(what string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts[what]
}

// Secrets returns every token that it has issued.
func (p *Provider) Secrets() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.secrets)
}

// Revoke withdraws all access tokens, and with refreshToo the refresh tokens.
func (p *Provider) Revoke(refreshToo bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if clear(p.access); refreshToo {
		clear(p.refresh)
	}
}

// RedirectURL returns the address at which the last authorization ends.
func (p *Provider) RedirectURL() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastRedirect
}

func answerJSON(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (p *Provider) serve(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm()
	p.mu.Lock()
	p.counts[r.URL.Path]++
	p.counts[r.Form.Get("grant_type")]++
	behavior := p.behavior
	p.mu.Unlock()
	if r.URL.Path == "/token" && behavior.BeforeToken != nil {
		behavior.BeforeToken()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch r.URL.Path {
	case "/.well-known/oauth-authorization-server":
		answerJSON(w, http.StatusOK, map[string]any{
			"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token",
			"registration_endpoint": p.URL + "/register", "code_challenge_methods_supported": []string{"S256"},
		})
	case "/register":
		answerJSON(w, http.StatusCreated, map[string]any{"client_id": "client-" + rand.Text()})
	case "/authorize":
		code := rand.Text()
		p.codes[code] = r.Form
		answer := url.Values{"state": {r.Form.Get("state")}, "iss": {p.URL}, "code": {code}}
		if behavior.Denies {
			answer.Set("error", "access_denied")
		}
		if p.lastRedirect = r.Form.Get("redirect_uri") + "?" + answer.Encode(); !behavior.HoldsRedirect {
			http.Redirect(w, r, p.lastRedirect, http.StatusFound)
		}
	case "/token":
		if behavior.Status != 0 {
			http.Error(w, "could not handle "+r.Form.Encode(), behavior.Status)
		} else {
			p.issueLocked(w, r.Form)
		}
	default:
		http.NotFound(w, r)
	}
}

func (p *Provider) issueLocked(w http.ResponseWriter, form url.Values) {
	var asked url.Values
	switch form.Get("grant_type") {
	case "authorization_code":
		sum := sha256.Sum256([]byte(form.Get("code_verifier")))
		if asked = p.codes[form.Get("code")]; asked.Get("code_challenge") != base64.RawURLEncoding.EncodeToString(sum[:]) {
			asked = nil
		}
		delete(p.codes, form.Get("code"))
	case "refresh_token":
		if asked = p.refresh[form.Get("refresh_token")]; asked == nil {
			clear(p.access)
			clear(p.refresh)
		}
		if !p.behavior.KeepsRefresh {
			delete(p.refresh, form.Get("refresh_token"))
		}
	case "client_credentials":
		if form.Get("client_secret") != "" {
			asked = form
		}
	}
	if asked == nil || asked.Get("resource") != form.Get("resource") || asked.Get("client_id") != form.Get("client_id") {
		answerJSON(w, http.StatusBadRequest, map[string]any{"error": "invalid_grant", "error_description": "unknown: " + form.Get("refresh_token")})
		return
	}
	access, refresh := rand.Text(), rand.Text()
	p.access[access], p.refresh[refresh], p.secrets = asked, asked, append(p.secrets, access, refresh)
	answer := map[string]any{"access_token": access, "refresh_token": refresh, "token_type": "bearer", "expires_in": cmp.Or(p.behavior.TokenLife, 3600)}
	if p.behavior.KeepsRefresh && form.Has("refresh_token") {
		delete(answer, "refresh_token")
	}
	answerJSON(w, http.StatusOK, answer)
}

// RequireToken is a setup for [HTTP] and [SSE], by which a server takes only this provider's tokens.
func (p *Provider) RequireToken() func(*httptest.Server) {
	return Wrap(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		origin := "http://" + r.Host
		p.mu.Lock()
		granted, callScope := p.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")], p.behavior.CallScope
		p.mu.Unlock()
		switch {
		case r.URL.Path == "/about":
			answerJSON(w, http.StatusOK, map[string]any{"resource": origin, "authorization_servers": []string{p.URL}})
		case granted.Get("resource") != origin:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="", resource_metadata="%s/about", scope="read"`, origin))
			w.WriteHeader(http.StatusUnauthorized)
		case callScope != "" && isCall(r) && !slices.Contains(strings.Fields(granted.Get("scope")), callScope):
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer error="insufficient_scope", scope=%q`, callScope))
			w.WriteHeader(http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func isCall(r *http.Request) bool {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(`"tools/call"`))
}
