package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

const callerHeader = `headers: {Authorization: "Bearer ${caller:KEY}"}`

// acceptKeys returns a setup for a server that accepts any bearer token which begins with "key-".
func acceptKeys() func(*httptest.Server) {
	return mcptest.Wrap(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if header := r.Header.Get("Authorization"); strings.HasPrefix(header, "Bearer key-") {
			next.ServeHTTP(w, r)
		} else {
			http.Error(w, "unknown: "+header, http.StatusUnauthorized)
		}
	})
}

// newTeamHome returns a home whose gateway asks for tokens.
func newTeamHome(t *testing.T, parts ...string) *home {
	t.Helper()
	return newHome(t, parts...).setenv("TALARIA_TOKEN", "owner-0a1b2c3d")
}

func (h *home) setCredential(server, caller, secret string) {
	h.t.Helper()
	h.runWithInput(secret+"\n", "mcp", "credential", "set", server, "KEY", "--caller", caller).want(0)
}

// keysOfCalls returns the bearer token of each call that a server has received.
func keysOfCalls(server *mcptest.Server) string {
	var keys []string
	for _, call := range server.Journal("tools/call") {
		keys = append(keys, strings.TrimPrefix(call.Header.Get("Authorization"), "Bearer "))
	}
	return strings.Join(keys, " ")
}

// accountLink calls a server's connect tool, and returns the link's path and query.
func (c *client) accountLink(server string) string {
	c.t.Helper()
	text := c.call("mcp_"+server+"_connect", `{}`).wantText()
	link := regexp.MustCompile(`account\?for=\S+`).FindString(text)
	if link == "" {
		c.t.Fatalf("there is no link in: %s", text)
	}
	return link
}

func TestEachCallerUsesOnlyTheirOwnSecret(t *testing.T) {
	t.Parallel()
	each(t, map[string]clientMode{"handshake": overHTTP, "stateless": overStatelessHTTP}, func(t *testing.T, w clientMode) {
		server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo", "fail"}}, acceptKeys())
		h := newTeamHome(t, entry("git", server, callerHeader))
		annsToken, bobsToken := h.token("ann"), h.token("bob")
		h.setCredential("git", "ann", "key-of-ann")
		h.setCredential("git", "local", "key-of-local")
		h.run("call", "git:echo").want(0) // This leaves a cached list, which no other caller may be shown.
		p := h.serveHTTP()
		ann, bob := p.connect(w.withToken(annsToken)), p.connect(w.withToken(bobsToken))

		ann.call("mcp_git_echo", `{}`).wantText()
		ann.wantTools("mcp_git_echo", "mcp_git_fail")
		bob.wantTools("mcp_git_connect")
		bob.call("mcp_git_echo", `{}`).wantError(-32602, "Unknown tool")
		wantLacks(t, ann.call("mcp_git_fail", `{"text":"key-of-ann is over its quota"}`).wantFailure("[REDACTED]"), "key-of-ann")

		h.setCredential("git", "bob", "key-of-bob")
		bob.awaitTools("mcp_git_echo", "mcp_git_fail")
		bob.call("mcp_git_echo", `{}`).wantText()
		h.run("mcp", "credential", "remove", "git", "--caller", "ann").want(0)
		ann.awaitTools("mcp_git_connect")
		bob.call("mcp_git_echo", `{}`).wantText()
		wantEqual(t, "the keys", keysOfCalls(server), "key-of-local key-of-ann key-of-ann key-of-bob key-of-bob")

		h.run("token", "revoke", "bob").want(0)
		wantLacks(t, h.run("mcp", "credential", "list").want(0, "local").stdout, "bob", "ann")
		h.run("audit", "--action", "credential-set,credential-removed").want(0, "git:KEY", "credential-removed")
		wantNotOnDisk(t, h.dir, "key-of-")
	})
}

// wantNotOnDisk checks that no file below a folder holds a text.
func wantNotOnDisk(t *testing.T, folder, text string) {
	t.Helper()
	must(t, filepath.WalkDir(folder, func(path string, e os.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); err == nil && e.Type().IsRegular() && strings.Contains(string(data), text) {
			t.Errorf("%s holds %q", path, text)
		}
		return nil // A running gateway may have removed the file.
	}))
}

func TestALocalServerGetsEachCallersSecretAndListsOnlyToThem(t *testing.T) {
	t.Parallel()
	h := newTeamHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{Tools: []string{"env", "set_tools", "crash"}}), `env: {API_KEY: "${caller:KEY}"}`, "breaker: {failures: 1}"))
	h.run("call", "a:env").want(1, "talaria mcp credential set a KEY --caller local")
	annsToken, bobsToken := h.token("ann"), h.token("bob")
	h.setCredential("a", "ann", "ann's ${caller:KEY} ${HOME}")
	h.setCredential("a", "bob", "key-of-bob")
	p := h.serveHTTP()
	ann, bob := p.connect(overHTTP.withToken(annsToken)), p.connect(overHTTP.withToken(bobsToken))
	wantEqual(t, "ann's variable", value(ann.call("mcp_a_env", `{}`).wantText()).str("API_KEY"), "ann's ${caller:KEY} ${HOME}")
	ann.call("mcp_a_set_tools", `{"tools":["crash","anns_own"]}`).wantText()
	ann.awaitTools("mcp_a_crash", "mcp_a_anns_own")
	bob.wantTools("mcp_a_env", "mcp_a_set_tools", "mcp_a_crash")
	ann.call("mcp_a_crash", `{}`).wantFailure()
	wantEqual(t, "bob's variable", value(bob.call("mcp_a_env", `{}`).wantText()).str("API_KEY"), "key-of-bob")
}

func TestAPersonConnectsAnAccountOnThePage(t *testing.T) {
	t.Parallel()
	server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}}, acceptKeys())
	h := newTeamHome(t, entry("git", server, callerHeader, "tools: {include: echo}"), entry("other", server, callerHeader))
	annsToken, bobsToken := h.token("ann", "--tools", "git:echo"), h.token("bob")
	p := h.serveHTTP()
	ann := p.connect(overHTTP.withToken(annsToken))
	ann.wantTools("mcp_git_connect")
	link := ann.accountLink("git")

	bobsBrowser := p.newBrowser()
	bobsBrowser.get(link).want(http.StatusUnauthorized).submit("account-sign-in", "token", bobsToken).want(http.StatusForbidden, "made for someone else")
	bobsBrowser.request(http.MethodPost, strings.Replace(link, "account", "account-secrets", 1), map[string][]string{"secret.KEY": {"key-of-bob"}}).want(http.StatusForbidden)

	browser := p.newBrowser()
	browser.get(link).submit("account-sign-in", "token", "wrong").want(http.StatusUnauthorized, "not valid")
	page := browser.get(link).submit("account-sign-in", "token", annsToken).want(http.StatusOK, "git", "not connected")
	wantLacks(t, page.text(), "other")
	browser.get("").want(http.StatusUnauthorized)
	browser.request(http.MethodPost, "account-secrets?server=other", map[string][]string{"secret.KEY": {"key-1"}}).want(http.StatusOK, "not a server for which")
	browser.request(http.MethodPost, "account-remove?server=git", nil, "Sec-Fetch-Site", "cross-site").want(http.StatusForbidden)
	page.submit("account-secrets", "secret.KEY", "two\nlines").want(http.StatusOK, "line break")

	page.submit("account-secrets", "secret.KEY", "mistyped-secret").want(http.StatusOK, "Saved")
	ann.await("notifications/tools/list_changed")
	ann.wantTools("mcp_git_connect")
	wantLacks(t, ann.call("mcp_git_connect", `{}`).wantText("does not work", "401"), "mistyped-secret")
	wantLacks(t, browser.get("account").want(http.StatusOK, "not working", "replace it").html, "mistyped-secret")

	page = page.submit("account-secrets", "secret.KEY", " key-of-ann ")
	ann.awaitTools("mcp_git_echo")
	ann.call("mcp_git_echo", `{}`).wantText()
	wantEqual(t, "the keys", keysOfCalls(server), "key-of-ann")
	page.submit("account-remove").want(http.StatusOK, "not connected")
	ann.awaitTools("mcp_git_connect")

	h.run("token", "revoke", "ann").want(0)
	browser.await("account", "Your Talaria token")
}

func TestTheConnectToolAsksTheClientToOpenItsLink(t *testing.T) {
	t.Parallel()
	each(t, map[string]clientMode{"handshake": overHTTP, "stateless": overStatelessHTTP}, func(t *testing.T, w clientMode) {
		h := newTeamHome(t, entry("git", mcptest.HTTP(t, mcptest.Spec{}), callerHeader), "talaria: {http: {public_url: 'https://mcp.example.com/team/mcp'}}\n")
		c := h.serveHTTP("--tool-search").connect(w.declaring(canAnswer).withToken(h.token("ann", "--read-only")))
		c.call("tool_search", `{"query":"git"}`).wantText("mcp_git_connect")
		const connect, accept = `{"name":"mcp_git_connect"}`, `{"action":"accept"}`
		call := c.startCall("tool_call", connect)
		var request value
		if w.stateless() {
			asked := call.await().result()
			request = asked.at("inputRequests", "elicitation_1")
			call = c.startCall("tool_call", connect, `"requestState":`+string(asked.at("requestState")), `"inputResponses":{"elicitation_1":`+accept+`}`)
		} else {
			request = c.answer("elicitation/create", accept)
		}
		wantContains(t, request.str("params", "mode")+" "+request.str("params", "url"), "url https://mcp.example.com/team/account?for=")
		call.await().wantText("has opened")
	})
}

// signInAtProvider presses Connect, and returns the path and query to which the provider redirects.
func (p page) signInAtProvider(provider *mcptest.Provider) string {
	p.t.Helper()
	provider.Set(mcptest.ProviderBehavior{HoldsRedirect: true})
	must(p.t, mcptest.Visit(p.submit("account-connect").want(http.StatusOK).find(`id="provider" href="([^"]+)"`)))
	return strings.TrimPrefix(provider.RedirectURL(), p.origin+"/")
}

func TestEachCallerSignsInToAServerThemselves(t *testing.T) {
	t.Parallel()
	provider := mcptest.NewProvider(t)
	server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}}, provider.RequireToken())
	h := newTeamHome(t, entry("wiki", server, "auth: oauth", "isolate: caller")).setenv("BROWSER", mcptest.Browser(t))
	h.run("mcp", "login", "wiki").want(0, "only for this machine")
	annsToken, bobsToken := h.token("ann"), h.token("bob")
	p := h.serveHTTP()
	ann, bob := p.connect(overHTTP.withToken(annsToken)), p.connect(overHTTP.withToken(bobsToken))
	ann.wantTools("mcp_wiki_connect")
	annsPage := p.newBrowser().get(ann.accountLink("wiki")).submit("account-sign-in", "token", annsToken)
	bobsPage := p.newBrowser().get(bob.accountLink("wiki")).submit("account-sign-in", "token", bobsToken)

	// Neither another person nor a browser that is not signed in can finish ann's sign-in.
	bobsPage.signInAtProvider(provider)
	callback := annsPage.signInAtProvider(provider)
	bobsPage.get(callback).want(http.StatusOK, "not the answer to a sign-in that you have begun")
	p.newBrowser().get(callback).want(http.StatusUnauthorized)
	annsPage.get(strings.Replace(callback, "/wiki?", "/other?", 1)).want(http.StatusOK, "not a server")
	wantEqual(t, "the codes that were used, with that of mcp login", provider.Count("authorization_code"), 1)
	annsPage.get(callback).want(http.StatusOK, "You are signed in to wiki")
	annsPage.get(callback).want(http.StatusOK, "has been used")

	ann.awaitTools("mcp_wiki_echo")
	ann.call("mcp_wiki_echo", `{}`).wantText()
	wantEqual(t, "the token that was sent", keysOfCalls(server), provider.Secrets()[2])
	wantNotOnDisk(t, h.dir, provider.Secrets()[3])
	bob.wantTools("mcp_wiki_connect")
	provider.Revoke(false)
	ann.call("mcp_wiki_echo", `{}`).wantText()

	provider.Revoke(true)
	ann.call("mcp_wiki_echo", `{}`).wantFailure("connect the account again at http")
	ann.awaitTools("mcp_wiki_connect")
	annsPage.get(annsPage.signInAtProvider(provider)).want(http.StatusOK, "You are signed in")
	ann.awaitTools("mcp_wiki_echo")
	h.run("mcp", "credential", "remove", "--caller", "ann").want(0, "1 credential")
	ann.awaitTools("mcp_wiki_connect")
}

func TestOneServerOverHTTPNamesTheAccountPage(t *testing.T) {
	t.Parallel()
	h := newTeamHome(t, entry("git", mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}}), callerHeader))
	token := h.token("ann")
	p := h.serveHTTP("--server", "git")
	p.dial(overStatelessHTTP.withToken(token)).request("tools/list", `{}`).wantError(-32603, "/account?for=")
	h.setCredential("git", "ann", "key-of-ann")
	eventually(t, "the account", func() bool {
		return p.dial(overStatelessHTTP.withToken(token)).request("tools/list", `{}`).at("error") == ""
	})
}

func TestTheCredentialCommandRefusesMistakes(t *testing.T) {
	t.Parallel()
	server := mcptest.HTTP(t, mcptest.Spec{})
	h := newHome(t, entry("git", server, callerHeader), entry("plain", server))
	set := func(secret string, args ...string) output {
		return h.runWithInput(secret, append([]string{"mcp", "credential", "set"}, args...)...)
	}
	set("x", "git", "KEY", "--caller", "nobody").want(3, "no caller")
	set("x", "git", "KEY", "--caller", "").want(2)
	set("x", "git", "OTHER").want(2, "it uses: KEY")
	set("x", "plain", "KEY").want(1, "has no ${caller:NAME}")
	set("\n", "git", "KEY").want(1, "empty")
	set(strings.Repeat("x", 20_000), "git", "KEY").want(1, "16 KiB")
	h.run("mcp", "credential", "remove", "git").want(2, "--caller")

	set("\ufeffkey-of-local\r\n", "git", "KEY", "--json").want(0, `"caller": "local"`)
	h.run("call", "git:echo").want(0)
	wantEqual(t, "the key", keysOfCalls(server), "key-of-local")
	must(t, os.Remove(h.path("talaria/database.key")))
	h.run("call", "git:echo").want(1, "must be stored again")
	h.run("mcp", "remove", "git", "--yes").want(0)
	h.run("mcp", "credential", "list").want(0, "No credential")
}

func TestOneCallersWrongSecretDoesNotMakeTheServerLookDown(t *testing.T) {
	t.Parallel()
	h := newTeamHome(t, entry("git", mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}}, acceptKeys()), callerHeader))
	annsToken, bobsToken := h.token("ann"), h.token("bob")
	h.setCredential("git", "ann", "mistyped-secret")
	h.setCredential("git", "bob", "key-of-bob")
	p := h.serveHTTP()
	p.connect(overHTTP.withToken(annsToken)).wantTools("mcp_git_connect")
	p.connect(overHTTP.withToken(bobsToken)).wantTools("mcp_git_echo")
	status := h.run("status").want(0, "down").stdout
	if row := regexp.MustCompile(`(?m)^\s*git\s+(\w+)`).FindStringSubmatch(status); row == nil || row[1] != "ready" {
		t.Errorf("the server is not shown as ready:\n%s", status)
	}
}
