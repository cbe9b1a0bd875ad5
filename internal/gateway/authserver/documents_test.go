package authserver

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/store"
)

func TestOnlyPublicAddressesMayBeDialled(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "1.2.3.4 172.32.0.1 100.128.0.1 ::ffff:1.2.3.4 2600::1",
		false: "127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 192.0.0.1 198.18.0.1 224.0.0.1 255.255.255.255 " +
			":: ::1 ::ffff:10.0.0.1 ::10.0.0.1 fe80::1 fe80::1%eth0 2600::1%eth0 fd00::1 fec0::1 ff02::1 64:ff9b::a00:1 2002:a00:1:: 2001::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			got := isPublicAddress(netip.MustParseAddr(address))
			if got != want {
				t.Errorf("isPublicAddress(%s) = %t", address, got)
			}
		}
	}
}

func TestWhichClientIDsAreDocumentURLs(t *testing.T) {
	for want, ids := range map[bool]string{
		true:  "https://a.example/c.json https://a.example:8443/c?v=1",
		false: `https://a.example https://a.example/ http://127.0.0.1/c https://u@a.example/c https://a.example/c# https://a.example/../c https://a.example/%2e/c https://a.example\b/c file:///c`,
	} {
		for id := range strings.FieldsSeq(ids) {
			got := parseDocumentURL(id) != nil
			if got != want {
				t.Errorf("%s: got %t", id, got)
			}
		}
	}
}

func TestCacheLifetime(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"": maxDocumentAge, "public, Max-Age=60": time.Minute, "max-age=99999999999999": maxDocumentAge, "max-age=-1": 0, "max-age=60, no-store": 0,
	} {
		got := cacheLifetime(http.Header{"Cache-Control": {header}})
		if got != want {
			t.Errorf("%q: got %v, want %v", header, got, want)
		}
	}
}

// A publisher serves clients' documents on loopback. The path of a request chooses what is wrong with one.
type publisher struct {
	*httptest.Server
	requests atomic.Int32
}

// newPublisher returns a publisher, and a server that may dial loopback and nothing else.
func newPublisher(t *testing.T) (*publisher, *Server) {
	p := &publisher{}
	p.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.requests.Add(1)
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/valid", http.StatusTemporaryRedirect)
			return
		}
		change := map[string]string{
			"/other-id":     `"client_id":"https://other.example/valid"`,
			"/nameless":     `"client_name":""`,
			"/confidential": `"token_endpoint_auth_method":"private_key_jwt"`,
			"/elsewhere":    `"redirect_uris":["https://other.example/callback"]`,
			"/large":        `"logo_uri":"` + strings.Repeat("x", maxDocumentBytes) + `"`,
		}[r.URL.Path]
		document := fmt.Sprintf(`{"client_id":%q,"client_name":"Chat","redirect_uris":["https://chat.example/callback"],%s`, p.URL+r.URL.Path, change)
		fmt.Fprint(w, strings.TrimSuffix(document, ",")+"}")
	}))
	t.Cleanup(p.Close)

	cfg := &config.Config{HTTP: config.HTTP{SignIn: config.SignIn{Issuer: "https://mcp.example", Resource: "https://mcp.example/mcp"}}}
	options := Options{Config: func() *config.Config { return cfg }, Store: store.SQLite(t.TempDir() + "/talaria.db"), Logger: slog.New(slog.DiscardHandler)}
	t.Cleanup(options.Store.Close)
	options.Gate = auth.NewGate(auth.Options{Config: options.Config, Store: options.Store, Logger: options.Logger})
	t.Cleanup(options.Gate.Close)
	s := New(options)
	s.documents = newDocuments(netip.Addr.IsLoopback)
	s.documents.client.Transport.(*http.Transport).TLSClientConfig = p.Client().Transport.(*http.Transport).TLSClientConfig
	return p, s
}

// query returns an authorization request of the client whose document is at path.
func (p *publisher) query(path string) string {
	return url.Values{
		"response_type": {"code"}, "client_id": {p.URL + path}, "redirect_uri": {"https://chat.example/callback"},
		"code_challenge": {strings.Repeat("A", 43)}, "code_challenge_method": {"S256"},
	}.Encode()
}

func TestADocumentIsValidatedAndCached(t *testing.T) {
	p, s := newPublisher(t)
	for range 2 {
		r, refusal := s.ReadRequest(t.Context(), p.query("/valid"))
		if refusal != nil || r.ClientName != "Chat" || r.DocumentHost != "127.0.0.1" || r.RedirectHost != "chat.example" || p.requests.Load() != 1 {
			t.Fatalf("got %+v and %v after %d requests", r, refusal, p.requests.Load())
		}
	}
	for path, want := range map[string]string{
		"/moved": "status 307", "/other-id": "differs from its URL", "/nameless": "no client_name", "/confidential": "token_endpoint_auth_method",
		"/elsewhere": "not one that the client has registered", "/large": "at most",
	} {
		before := p.requests.Load()
		_, refusal := s.ReadRequest(t.Context(), p.query(path))
		if refusal == nil || !strings.Contains(refusal.Description, want) || p.requests.Load() != before+1 {
			t.Errorf("%s: got %v after %d requests, want %q after one", path, refusal, p.requests.Load()-before, want)
		}
	}
}

func TestAnonymousFetchesCannotKeepAPersonOut(t *testing.T) {
	p, s := newPublisher(t)
	for range maxAnonymousFetches {
		s.documents.anonymous <- struct{}{}
	}
	for path, isValid := range map[string]bool{"/valid": true, "/elsewhere": false} {
		before := p.requests.Load()
		r, refusal := s.ReadRequest(t.Context(), p.query(path))
		if refusal != nil || p.requests.Load() != before || s.Deny(r) != "" {
			t.Fatalf("%s: the request was refused (%v), fetched or trusted", path, refusal)
		}
		location, refusal := s.Allow(t.Context(), r, "token:ada:1")
		if strings.HasPrefix(location, "https://chat.example/callback?code=") != isValid {
			t.Errorf("%s: got %q and %v", path, location, refusal)
		}
	}
}
