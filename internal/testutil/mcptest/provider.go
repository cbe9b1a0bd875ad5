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

// Browser returns a value for $BROWSER that runs this test binary as a browser. That browser
// only calls [Visit].
func Browser(t testing.TB) string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return self + " " + browserArg
}

// Visit fetches an address and follows its redirects, which completes a sign-in at a
// [Provider].
func Visit(address string) error {
	res, err := http.Get(address)
	if err != nil {
		return err
	}
	return res.Body.Close()
}

// A Provider is an OAuth authorization server on loopback. It requires PKCE and the resource
// parameter, and rotates refresh tokens. If a refresh token is used twice, it revokes all
// tokens. It is safe for concurrent use.
type Provider struct {
	URL string

	mu       sync.Mutex // guards the fields below
	behavior ProviderBehavior
	counts   map[string]int // requests, by path and by grant type
	// These map each valid code or token to the parameters of its authorization request.
	codes   map[string]url.Values
	access  map[string]url.Values
	refresh map[string]url.Values

	secrets      []string // every token issued so far
	lastRedirect string
}

// ProviderBehavior says how a [Provider], and the servers that require its tokens, behave. The
// zero value approves every sign-in.
type ProviderBehavior struct {
	// HoldsRedirect acts as a user who has not finished signing in: the browser is not
	// redirected. A test can finish later with [Provider.RedirectURL].
	HoldsRedirect bool
	// Denies acts as a user who denies access.
	Denies bool
	// Status, if set, makes the token endpoint fail with this status and echo the request.
	Status int
	// CallScope is an OAuth scope that tools/call needs in addition to "read".
	CallScope string
	// TokenLife is the lifetime of a new access token in seconds. The default is 3600.
	TokenLife int
	// KeepsRefresh turns off rotation: a refresh returns no new refresh token, and the old one stays valid.
	KeepsRefresh bool
	// BeforeToken, if set, is called before the token endpoint handles a request.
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

// Set replaces the provider's behavior.
func (p *Provider) Set(c ProviderBehavior) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.behavior = c
}

// Count returns the number of requests to a path, such as "/register", or with a grant type.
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

// LoginHint returns the login_hint of the authorization request from which a valid access token stems.
func (p *Provider) LoginHint(access string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.access[access].Get("login_hint")
}

// Revoke withdraws all access tokens, and with refreshToo the refresh tokens.
func (p *Provider) Revoke(refreshToo bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.access)
	if refreshToo {
		clear(p.refresh)
	}
}

// RedirectURL returns the client's callback URL, with its code and state, for the latest
// authorization.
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
		p.lastRedirect = r.Form.Get("redirect_uri") + "?" + answer.Encode()
		if !behavior.HoldsRedirect {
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

// issueLocked serves the token endpoint.
func (p *Provider) issueLocked(w http.ResponseWriter, form url.Values) {
	var authorization url.Values // the authorization request; it stays nil if the grant is invalid
	switch form.Get("grant_type") {
	case "authorization_code":
		sum := sha256.Sum256([]byte(form.Get("code_verifier")))
		authorization = p.codes[form.Get("code")]
		if authorization.Get("code_challenge") != base64.RawURLEncoding.EncodeToString(sum[:]) {
			authorization = nil
		}
		delete(p.codes, form.Get("code"))
	case "refresh_token":
		authorization = p.refresh[form.Get("refresh_token")]
		if authorization == nil {
			clear(p.access)
			clear(p.refresh)
		}
		if !p.behavior.KeepsRefresh {
			delete(p.refresh, form.Get("refresh_token"))
		}
	case "client_credentials":
		if form.Get("client_secret") != "" {
			authorization = form
		}
	}
	if authorization == nil || authorization.Get("resource") != form.Get("resource") || authorization.Get("client_id") != form.Get("client_id") {
		answerJSON(w, http.StatusBadRequest, map[string]any{"error": "invalid_grant", "error_description": "unknown: " + form.Get("refresh_token")})
		return
	}
	access, refresh := rand.Text(), rand.Text()
	p.access[access], p.refresh[refresh] = authorization, authorization
	p.secrets = append(p.secrets, access, refresh)
	answer := map[string]any{"access_token": access, "refresh_token": refresh, "token_type": "bearer", "expires_in": cmp.Or(p.behavior.TokenLife, 3600)}
	if p.behavior.KeepsRefresh && form.Has("refresh_token") {
		delete(answer, "refresh_token")
	}
	answerJSON(w, http.StatusOK, answer)
}

// RequireToken returns a setup for [HTTP] and [SSE] that makes the server accept only this
// provider's access tokens. The server's resource metadata is at /about.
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

// isCall reports whether r is a tools/call. The body can be read again afterwards.
func isCall(r *http.Request) bool {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(`"tools/call"`))
}
