package e2e

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func TestAClientSignsInWithATokenAndActsAsItsHolder(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo", "fail"}})
	h := newHome(t, entry("s", s), signInSettings)
	token := h.token("ada", "--tools", "s:echo", "--admin", "--rate", "2")
	p := h.serveTeam()

	stranger := p.dial(overHTTP)
	wantContains(t, stranger.roundTrip(http.MethodPost, "{}").header.Get("WWW-Authenticate"), `resource_metadata="https://mcp.example/.well-known/oauth-protected-resource/team/mcp"`)
	wantEqual(t, "issuers", stranger.get("/.well-known/oauth-protected-resource/team/mcp").body.at("authorization_servers"), `["`+signInIssuer+`"]`)
	metadata := stranger.get("/.well-known/oauth-authorization-server/team").body
	wantEqual(t, "issuer", metadata.str("issuer"), signInIssuer)
	wantEqual(t, "token endpoint", metadata.str("token_endpoint"), signInIssuer+"/oauth/token")

	client := p.register("Chat <b>\u202e")
	consent := client.browser.get(client.consentPath(nil)).want(http.StatusOK, "Chat <b>", "chat.example")
	wantLacks(t, consent.html, "<b>", "\u202e")
	wantContains(t, consent.header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
	answer := client.allow(token, nil).redirectQuery()
	wantEqual(t, "state and issuer", answer.Get("state")+" "+answer.Get("iss"), "a b&c "+signInIssuer)
	first := client.exchange(answer.Get("code"), nil).tokens()

	c := p.connect(clientMode{noStream: true}.withToken(first.access))
	c.wantTools("mcp_s_echo")
	wantEqual(t, "/metrics", c.get("/metrics").status, http.StatusForbidden)
	p.newBrowser().signIn(first.access).want(http.StatusUnauthorized)
	client.allow(first.access, nil).want(http.StatusForbidden, "not valid")
	wantAdmissions(p.connect(clientMode{noStream: true}.withToken(token)), s, withHeaders(404, "Authorization", "Bearer "+first.access))

	// The session outlasts a refresh, and all the tokens share one rate.
	second := client.refresh(first.refresh, nil).tokens()
	wantAdmissions(c, s, withHeaders(200, "Authorization", "Bearer "+second.access), withHeaders(200), withHeaders(429))
	wantAdmissions(p.connect(overStatelessHTTP.withToken(token)), s, withHeaders(429))
	third := client.refresh(second.refresh, nil).tokens()
	p.awaitRefusal(first.access)

	h.run("audit").want(0, "client-signed-in", "token:ada:", callbackURL)
	secrets := []string{answer.Get("code"), first.access, third.access, third.refresh, strings.Split(third.refresh, ".")[0], token}
	wantLacks(t, p.log(), secrets...)
	must(t, filepath.WalkDir(h.dir, func(path string, _ fs.DirEntry, err error) error {
		stored, _ := os.ReadFile(path) // A folder holds nothing.
		wantLacks(t, string(stored), secrets...)
		return err
	}))

	h.run("token", "revoke", "ada").want(0)
	p.awaitRefusal(third.access)
	client.refresh(third.refresh, nil).want(http.StatusBadRequest, "invalid_grant")
	h.run("token", "clients").want(0, "No client")
	p.stop()
	h.run("activity", "--caller", "ada").want(0, "s:echo by token:ada:")
}

func TestMisusedCodesAndTokensAreRefused(t *testing.T) {
	t.Parallel()
	h := newHome(t, signInSettings)
	token := h.token("first")
	p := h.serveTeam()
	otherClient, otherResource := url.Values{"client_id": {p.register("Chat").id}}, url.Values{"resource": {"https://other.example/mcp"}}
	wrongVerifier := url.Values{"code_verifier": {rand.Text() + rand.Text()}}

	// Each step is one request in a sign-in. The earlier steps are valid, and the last has the changes.
	const exchange, replay, refresh, reuse = "exchange", "replay", "refresh", "reuse"
	for i, tt := range []struct {
		name, step string
		changes    url.Values
		want       string
		signsOut   bool
	}{
		{"a wrong verifier", exchange, wrongVerifier, "invalid_grant", false},
		{"no verifier", exchange, url.Values{"code_verifier": nil}, "invalid_grant", false},
		{"another of the client's redirect URIs", exchange, url.Values{"redirect_uri": {"http://127.0.0.1/callback"}}, "invalid_grant", false},
		{"a code from another client", exchange, otherClient, "invalid_grant", false},
		{"a code for another audience", exchange, otherResource, "invalid_target", false},
		{"a code for a second audience", exchange, url.Values{"resource": {publicURL, "https://other.example/mcp"}}, "invalid_target", false},
		{"an unknown code", exchange, url.Values{"code": {rand.Text()}}, "invalid_grant", false},
		{"a repeated parameter", exchange, url.Values{"grant_type": {"authorization_code", "refresh_token"}}, "invalid_request", false},
		{"another grant type", exchange, url.Values{"grant_type": {"client_credentials"}}, "unsupported_grant_type", false},
		{"a replayed code", replay, nil, "invalid_grant", true},
		{"a replayed code without its verifier", replay, wrongVerifier, "invalid_grant", false},
		{"a refresh by another client", refresh, otherClient, "invalid_grant", false},
		{"a refresh for another audience", refresh, otherResource, "invalid_target", false},
		{"no refresh token", refresh, url.Values{"refresh_token": nil}, "invalid_grant", false},
		{"a reused refresh token", reuse, nil, "invalid_grant", true},
	} {
		if i%5 == 4 { // One token may sign in only so often.
			token = h.token(fmt.Sprint("token", i))
		}
		t.Run(tt.name, func(t *testing.T) {
			c := p.register("Chat")
			c.t, c.browser.t = t, t
			code := c.code(token)
			if tt.step == exchange {
				c.exchange(code, tt.changes).want(http.StatusBadRequest, tt.want)
			}
			newest := c.exchange(code, nil).tokens()
			switch tt.step {
			case replay:
				c.exchange(code, tt.changes).want(http.StatusBadRequest, tt.want)
			case refresh:
				c.refresh(newest.refresh, tt.changes).want(http.StatusBadRequest, tt.want)
			case reuse:
				oldest := newest
				newest = c.refresh(c.refresh(oldest.refresh, nil).tokens().refresh, nil).tokens()
				c.refresh(oldest.refresh, tt.changes).want(http.StatusBadRequest, tt.want)
			}
			if tt.signsOut {
				p.awaitRefusal(newest.access)
				c.refresh(newest.refresh, nil).want(http.StatusBadRequest, "invalid_grant")
				return
			}
			wantEqual(t, "the status with the access token", p.statusWith(newest.access), http.StatusOK)
			wantEqual(t, "the status with the refresh token", p.statusWith(newest.refresh), http.StatusUnauthorized)
			c.refresh(newest.refresh, nil).tokens()
		})
	}
	wantEqual(t, "sign-outs in the audit log", strings.Count(h.run("audit").want(0).stdout, "used twice"), 2)
}

func TestAnInvalidAuthorizationRequestIsNeverRedirected(t *testing.T) {
	t.Parallel()
	h := newHome(t, signInSettings)
	token := h.token("ada")
	c := h.serveTeam().register("Chat")
	private := httptest.NewUnstartedServer(nil)
	private.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		t.Errorf("a server on loopback has a connection in the state %v", state)
	}
	private.StartTLS()
	defer private.Close()

	for _, tt := range []struct{ parameter, value, want string }{
		{"redirect_uri", "https://other.example/callback", "not one that the client has registered"},
		{"redirect_uri", callbackURL + "/", "not one that the client has registered"},
		{"redirect_uri", callbackURL + "?next=1", "not one that the client has registered"},
		{"redirect_uri", "https://chat.example:8443/callback", "not one that the client has registered"},
		{"redirect_uri", "http://localhost:5000/callback", "not one that the client has registered"},
		{"redirect_uri", "http://127.0.0.1:5000/other", "not one that the client has registered"},
		{"redirect_uri", "http://127.0.0.1:5000@other.example/callback", "must be https"},
		{"redirect_uri", "http://chat.example/callback", "must be https"},
		{"redirect_uri", "", "must be https"},
		{"resource", "https://mcp.example/other/mcp", "only for the resource " + publicURL},
		{"code_challenge_method", "plain", "PKCE"},
		{"code_challenge", "", "PKCE"},
		{"response_type", "token", "must be code"},
		{"client_id", "unknown", "neither registered"},
		{"client_id", private.URL + "/client.json", "public address"},
		{"client_id", strings.Replace(private.URL, "127.0.0.1", "localhost", 1) + "/client.json", "public address"},
		{"state", strings.Repeat("s", 17<<10), "longer than"},
	} {
		changes := url.Values{tt.parameter: {tt.value}}
		wantLacks(t, c.browser.get(c.consentPath(changes)).want(http.StatusBadRequest, tt.want).html, "<form")
		c.allow(token, changes).want(http.StatusBadRequest, tt.want)
	}
	c.browser.request(http.MethodPost, c.consentPath(nil), url.Values{"token": {token}}, "Sec-Fetch-Site", "cross-site").want(http.StatusForbidden)
	denied := c.browser.request(http.MethodPost, c.consentPath(nil), url.Values{"token": {token}, "deny": {""}}).redirectQuery()
	wantEqual(t, "a denial", denied.Get("error")+denied.Get("code"), "access_denied")

	native := url.Values{"redirect_uri": {"http://127.0.0.1:5000/callback"}, "resource": {"HTTPS://MCP.example:443/team/mcp/"}}
	c.exchange(c.allow(token, native).redirectQuery().Get("code"), native).tokens()
}

func TestRegistrationsAndAttemptsAreBounded(t *testing.T) {
	t.Parallel()
	h := newHome(t, signInSettings).setenv("TALARIA_TOKEN", "owner-4f1d9")
	token := h.token("ada")
	p := h.serveTeam()
	long := callbackURL + strings.Repeat("x", 900)
	for metadata, want := range map[string]string{
		`{"redirect_uris":["javascript:alert(1)","http://chat.example/","https://chat.example/#x","https://ch\u0430t.example/"]}`: "invalid_redirect_uri",
		toJSON(obj{"redirect_uris": []string{long, long}}):                                                                        "invalid_client_metadata",
		toJSON(obj{"redirect_uris": []string{callbackURL}, "logo_uri": strings.Repeat("x", 17<<10)}):                              "invalid_client_metadata",
	} {
		wantEqual(t, "the error", p.postRegistration(metadata).body.str("error"), want)
	}
	registered := p.postRegistration(`{"redirect_uris":["app://callback","` + callbackURL + `"],"token_endpoint_auth_method":"client_secret_post"}`).body
	wantEqual(t, "what was registered", string(registered.at("redirect_uris"))+registered.str("token_endpoint_auth_method"), `["`+callbackURL+`"]none`)

	c := p.register("Chat")
	c.allow("owner-4f1d9", nil).want(http.StatusForbidden, "TALARIA_TOKEN can't sign in")
	eventually(t, "wrong tokens to be limited", func() bool { return c.allow("tlr_WRONG", nil).status == http.StatusTooManyRequests })
	tokens := c.signIn(token) // The flood has not locked this address out.
	eventually(t, "sign-ins to be limited", func() bool { return c.allow(token, nil).status == http.StatusTooManyRequests })
	eventually(t, "refreshes to be limited", func() bool {
		response := c.refresh(tokens.refresh, nil)
		if response.status == http.StatusOK {
			tokens = response.tokens()
		}
		return response.status == http.StatusTooManyRequests
	})
	wantEqual(t, "the status after that", p.statusWith(tokens.access), http.StatusOK)
}

func TestASignedInClientIsNotAskedToApproveItsOwnCalls(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}})
	h := newHome(t, entry("s", s, "approve: [echo]"), signInSettings)
	token := h.token("ada", "--admin", "--allow-own-approvals")
	p := h.serveTeam()
	c := p.connect(overHTTP.declaring(canAnswer).withToken(p.register("Chat").signIn(token).access))
	c.startCall("mcp_s_echo", "{}")
	eventually(t, "the call to wait", func() bool { return strings.Contains(h.run("approvals", "list").stdout, "token:ada:") })
	c.tools()
	wantEqual(t, "questions to the client", len(c.unread("elicitation/create")), 0)
	h.run("token", "revoke", "ada").want(0)
	wantCalls(t, s)
}

func TestSigningAClientOutEndsOnlyThatClient(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s, "isolate: caller"), signInSettings)
	ada, bob := h.token("ada"), h.token("bob")
	p := h.serveTeam()
	chat, editor, bobs := p.register("Chat").signIn(ada), p.register("Editor").signIn(ada), p.register("Bob's").signIn(bob)
	idOf := func(name string) string {
		return value(h.run("token", "clients", name, "--json").want(0).stdout).at("clients").each("id")[0]
	}
	h.run("token", "clients").want(0, "token:ada:", "chat.example", "Editor", "Bob's")

	c := p.connect(overHTTP.withToken(chat.access))
	pid := c.pid("s")
	call := c.startCall("mcp_s_wait", "{}")
	awaitCount(t, s, "tools/call", 2)
	left := p.newBrowser().request(http.MethodPost, "clients", url.Values{"token": {ada}, "sign_out": {idOf("ada"), idOf("bob")}})
	wantLacks(t, left.want(http.StatusOK, "signed out", "Editor").text(), "Chat", "Bob")
	call.await().wantFailure("signed out")
	p.awaitRefusal(chat.access)
	wantEqual(t, "the caller's process", p.connect(overHTTP.withToken(editor.access)).pid("s"), pid)
	wantEqual(t, "another person's client", p.statusWith(bobs.access), http.StatusOK)

	p.newBrowser().request(http.MethodPost, "oauth/revoke", url.Values{"token": {editor.refresh}}).want(http.StatusOK)
	p.awaitRefusal(editor.access)
	h.run("token", "sign-out", idOf("bob")).want(0)
	p.awaitRefusal(bobs.access)
	h.run("token", "sign-out", "nothing").want(1, "no client")
	wantEqual(t, "the token itself", p.statusWith(ada), http.StatusOK)
	wantEqual(t, "sign-outs in the audit log", strings.Count(h.run("audit").want(0).stdout, "client-signed-out"), 3)
}

func TestAccessTokensExpireAndAreOnlyForTheirResource(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{})
	h := newHome(t, entry("s", s), signInSettings+"\n  limits: {access_token_seconds: 0.01}")
	token := h.token("ada")
	p := h.serveTeam()
	client := p.register("Chat")
	tokens := client.signIn(token)
	p.awaitRefusal(tokens.access)

	reconfigure := func(settings string) {
		h.configure(entry("s", s), settings)
		h.run("reload").want(0)
	}
	reconfigure(signInSettings)
	tokens = client.refresh(tokens.refresh, nil).tokens()
	call := p.connect(overHTTP.withToken(tokens.access)).startCall("mcp_s_wait", "{}")
	awaitCount(t, s, "tools/call", 1)

	reconfigure(strings.Replace(signInSettings, "/team/", "/other/", 1))
	call.await().wantFailure("cancelled")
	wantEqual(t, "the status at another public_url", p.statusWith(tokens.access), http.StatusUnauthorized)
	client.refresh(tokens.refresh, url.Values{"resource": nil}).want(http.StatusBadRequest, "another resource")

	reconfigure("")
	wantEqual(t, "the status without sign_in", p.statusWith(tokens.access), http.StatusUnauthorized)
	client.refresh(tokens.refresh, nil).want(http.StatusNotFound)
	client.allow(token, nil).want(http.StatusNotFound)
}

func TestAMistakeInSignInStopsHTTP(t *testing.T) {
	t.Parallel()
	for settings, says := range map[string]string{
		"sign_in: tokens": "needs a talaria.http.public_url",
		"sign_in: tokens, public_url: 'http://m.example'": "that is https",
		"sign_in: token, public_url: 'https://m.example'": "tokens",
	} {
		newHome(t, "talaria: {http: {"+settings+"}}").run("serve", "--http", "127.0.0.1:0").want(1, says)
	}
}
