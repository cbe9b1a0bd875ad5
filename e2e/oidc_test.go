package e2e

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

const publicURL = "https://mcp.example/team/mcp"

// An issuer publishes one signing key.
type issuer struct {
	*httptest.Server
	key  atomic.Pointer[ed25519.PrivateKey]
	down atomic.Bool
}

func newIssuer(t *testing.T) *issuer {
	i := &issuer{}
	i.rotate()
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch public := (*i.key.Load())[ed25519.SeedSize:]; {
		case i.down.Load():
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/keys":
			fmt.Fprint(w, toJSON(obj{"keys": []obj{{"kty": "OKP", "crv": "Ed25519", "x": base64.RawURLEncoding.EncodeToString(public)}}}))
		default:
			fmt.Fprint(w, toJSON(obj{"issuer": i.URL, "jwks_uri": i.URL + "/keys"}))
		}
	}))
	t.Cleanup(i.Close)
	return i
}

func (i *issuer) rotate() {
	_, key, _ := ed25519.GenerateKey(nil)
	i.key.Store(&key)
}

func (i *issuer) sign(changes obj) string {
	claims := obj{"iss": i.URL, "aud": publicURL, "sub": "u1", "exp": time.Now().Add(time.Hour).Unix(), "scope": "openid mcp:s"}
	maps.Copy(claims, changes)
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"EdDSA","typ":"at+jwt"}`)) + "." + encode([]byte(toJSON(claims)))
	return signed + "." + encode(ed25519.Sign(*i.key.Load(), []byte(signed)))
}

func (i *issuer) settings(groups string) string {
	return fmt.Sprintf("talaria:\n  http:\n    public_url: %s\n    oidc: {issuer: %q, scopes: {'mcp:s': s}, groups_claim: realm.roles, groups: %s}", publicURL, i.URL, groups)
}

func TestOIDC(t *testing.T) {
	t.Parallel()
	i, s := newIssuer(t), mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}})
	servers := entry("s", s) + "\n" + entry("b", mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}}))
	h := newHome(t, servers, i.settings("{staff: all}"))
	p := h.serveTeam()
	good := i.sign(nil)
	c := p.connect(overHTTP.withToken(good))
	c.wantTools("mcp_s_echo")

	challenge := c.roundTrip(http.MethodPost, "{}", "Authorization", "").header.Get("WWW-Authenticate")
	const metadataPath = "/.well-known/oauth-protected-resource/team/mcp"
	wantContains(t, challenge, `resource_metadata="https://mcp.example`+metadataPath+`"`, `scope="mcp:s"`)
	metadata := p.dial(overHTTP).get(metadataPath).body
	wantEqual(t, "resource", metadata.str("resource"), publicURL)
	wantEqual(t, "issuers", string(metadata.at("authorization_servers")), toJSON([]string{i.URL}))

	with := func(status int, jwt string) admission { return withHeaders(status, "Authorization", "Bearer "+jwt) }
	staff := obj{"scope": "", "realm": obj{"roles": []string{"staff"}}}
	parts := strings.Split(good, ".")
	wantAdmissions(c, s,
		withHeaders(200, "Host", "mcp.example"), with(200, i.sign(obj{"jti": "renewed"})), with(200, i.sign(obj{"scope": nil, "scp": []string{"mcp:s"}})),
		with(404, i.sign(obj{"sub": "u2"})), with(404, i.sign(staff)), with(403, i.sign(obj{"scope": "openid"})),
		with(401, i.sign(obj{"aud": "https://other.example"})), with(401, i.sign(obj{"iss": "https://other.example"})),
		with(401, i.sign(obj{"exp": 1})), with(401, i.sign(obj{"exp": nil})), with(401, i.sign(obj{"nbf": time.Now().Add(time.Hour).Unix()})),
		with(401, i.sign(obj{"sub": ""})), with(401, newIssuer(t).sign(obj{"iss": i.URL})),
		with(401, base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))+"."+parts[1]+"."),
	)
	member := p.connect(overStatelessHTTP.withToken(i.sign(staff)))
	member.wantTools("mcp_s_echo", "mcp_b_echo")
	wantEqual(t, "/metrics", member.get("/metrics").status, 403)
	for _, event := range s.Journal() {
		wantLacks(t, toJSON(event), parts[2])
	}

	i.rotate()
	i.down.Store(true)
	wantAdmissions(c, s, withHeaders(200), with(503, i.sign(nil)))
	i.down.Store(false)
	wantAdmissions(c, s, with(200, i.sign(nil)))

	h.configure(servers, i.settings("{}"))
	h.run("reload").want(0)
	wantAdmissions(member, s, withHeaders(401), with(403, i.sign(staff))) // its own token's key is gone
	wantLacks(t, p.log(), parts[2])
}

func TestAStreamEndsWithItsJWTAndTheSessionGoesOn(t *testing.T) {
	t.Parallel()
	i, s := newIssuer(t), mcptest.HTTP(t, mcptest.Spec{})
	c := newHome(t, entry("s", s), i.settings("{}")).serveTeam().connect(clientMode{noStream: true}.withToken(i.sign(nil)))
	request := c.newRequest(t.Context(), http.MethodGet, "")
	brief := "Bearer " + i.sign(obj{"exp": time.Now().Add(5 * time.Second).Unix()})
	request.Header.Set("Authorization", brief)
	stream, err := (&http.Client{Timeout: waitTimeout}).Do(request)
	must(t, err)
	defer stream.Body.Close()
	wantEqual(t, "status", stream.StatusCode, 200)
	_, err = io.Copy(io.Discard, stream.Body)
	must(t, err)
	wantAdmissions(c, s, withHeaders(401, "Authorization", brief), withHeaders(200))
}

func TestAParkedCallGoesOnOnlyWithTheSameToolsets(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	p := newHome(t, entry("s", mcptest.HTTP(t, mcptest.Spec{})), entry("b", mcptest.HTTP(t, mcptest.Spec{})), i.settings("{staff: all}")).serveTeam()
	holding := func(changes obj) *client {
		return p.connect(overStatelessHTTP.declaring(canAnswer).withToken(i.sign(changes)))
	}
	staff := obj{"realm": obj{"roles": []string{"staff"}}}
	params := `{"name":"mcp_b_elicit"}`
	retry := retryWith(params, holding(staff).request("tools/call", params).result(), accepted)
	holding(nil).request("tools/call", retry).wantError(-32602, "requestState")
	staff["jti"] = "renewed"
	holding(staff).request("tools/call", retry).wantText("accept")
}

func TestAMistakeInTheOIDCSettingsStopsHTTP(t *testing.T) {
	t.Parallel()
	for settings, says := range map[string]string{
		"oidc: {issuer: 'https://id.example', groups: {a: all}}":                                              "needs talaria.http.public_url",
		"public_url: 'https://m.example', oidc: {issuer: 'http://id.example', groups: {a: all}}":              "https://",
		"public_url: 'https://m.example', oidc: {issuer: 'https://id.example'}":                               "grants nothing",
		"public_url: 'https://m.example', oidc: {issuer: 'https://id.example', groups: {a: all}, audence: x}": "did you mean audience",
		"tls_key: key.pem": "tls_cert is missing",
	} {
		newHome(t, "talaria: {http: {"+settings+"}}").run("serve", "--http", "127.0.0.1:0").want(1, says)
	}
}
