package e2e

import (
	"cmp"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// token makes a token, and returns its secret.
func (h *home) token(name string, flags ...string) string {
	h.t.Helper()
	return strings.TrimSuffix(h.run(append([]string{"token", "create", name}, flags...)...).want(0).stdout, "\n")
}

// serveTeam serves HTTP, and requires credentials.
func (h *home) serveTeam(flags ...string) *process {
	h.t.Helper()
	return h.start(append([]string{"serve", "--http", "127.0.0.1:0"}, flags...)...).awaitListening()
}

func (w clientMode) withToken(secret string) clientMode {
	w.header = http.Header{"Authorization": {"Bearer " + secret}}
	return w
}

func eachHTTPEra(t *testing.T, test func(*testing.T, clientMode)) {
	each(t, map[string]clientMode{"handshake": overHTTP, "stateless": overStatelessHTTP}, test)
}

const readOnlyEcho = `{"name":"echo","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`

func TestTokenCommands(t *testing.T) {
	t.Parallel()
	h := newHome(t, rawEntry("github", "command: unused"))
	secret := h.token("ci", "--tools", "github:list_*", "--read-only", "--expires", "30d", "--rate", "60")
	if !strings.HasPrefix(secret, "tlr_") || strings.ContainsAny(secret, " \n") {
		t.Errorf("stdout is not the secret alone: %q", secret)
	}
	h.run("token", "list").want(0, "ci", "mcp-github:list_*; read-only; 60 calls a minute")
	listed := h.run("token", "list", "--json").want(0).stdout
	wantEqual(t, "rate", value(listed).at("tokens").items()[0].at("calls_per_minute"), "60")
	wantLacks(t, listed, secret)
	must(t, filepath.WalkDir(h.dir, func(path string, _ fs.DirEntry, err error) error {
		stored, _ := os.ReadFile(path) // a folder holds nothing
		wantLacks(t, string(stored), secret)
		return err
	}))

	h.run("token", "create", "ci").want(1, "already")
	h.run("token", "create", "x", "--toolsets", "githib").want(3, `did you mean "github"`)
	for _, flags := range [][]string{{"--toolsets", ""}, {"--tools", ""}, {"--tools", "github"}, {"--expires", ""}, {"--expires", "-1h"}, {"--expires", "soon"}, {"--rate", "0"}, {"--allow-approvals"}} {
		h.run(append([]string{"token", "create", "x"}, flags...)...).want(2)
	}
	h.run("token", "create", "a b").want(2, "name")
	h.run("token", "revoke", "ci").want(0)
	h.run("token", "revoke", "ci").want(1, "no token")
	h.run("token", "list").want(0, "no tokens")
}

func TestAScopeGovernsEverything(t *testing.T) {
	t.Parallel()
	eachHTTPEra(t, func(t *testing.T, w clientMode) {
		spec := func(name string) mcptest.Spec {
			return mcptest.Spec{Name: name, Instructions: "About " + name, Tools: []string{readOnlyEcho, "set_tools"}, Prompts: []string{"p"}, Resources: []string{"x://" + name}}
		}
		a, b := mcptest.HTTP(t, spec("alpha")), mcptest.HTTP(t, spec("beta"))
		h := newHome(t, entry("a", a), entry("b", b))
		everything := h.token("all")
		p := h.serveTeam("--toolsets", "all,messaging")
		all := p.connect(w.withToken(everything))
		wantLacks(t, strings.Join(all.tools(), " "), "messages_send")

		onlyA := p.connect(w.withToken(h.token("a", "--toolsets", "a")))
		wantContains(t, onlyA.handshake.str("instructions"), "About alpha")
		for _, method := range []string{"tools/list", "prompts/list", "resources/list"} {
			wantLacks(t, string(onlyA.request(method, "").result()+onlyA.handshake), "mcp_b", "beta")
		}
		for method, params := range map[string]string{
			"tools/call": `{"name":"mcp_NAME_echo"}`, "prompts/get": `{"name":"mcp_NAME_p"}`,
			"completion/complete": `{"ref":{"type":"ref/prompt","name":"mcp_NAME_p"},"argument":{"name":"n","value":""}}`,
		} {
			all.request(method, strings.ReplaceAll(params, "NAME", "b")).result()
			hidden, absent := onlyA.request(method, strings.ReplaceAll(params, "NAME", "b")), onlyA.request(method, strings.ReplaceAll(params, "NAME", "z"))
			wantEqual(t, method, strings.ReplaceAll(string(hidden.at("error")), "mcp_b", "mcp_z"), string(absent.at("error")))
			wantEqual(t, method+" requests that reached the server", b.Count(method), 1)
		}
		onlyA.request("resources/read", `{"uri":"x://beta"}`)
		wantEqual(t, "reads that reached the server", b.Count("resources/read"), 0)

		p.connect(w.withToken(h.token("glob", "--tools", "b:set_*"))).wantTools("mcp_b_set_tools")
		reader := p.connect(w.withToken(h.token("reader", "--read-only")))
		reader.call("mcp_b_echo", `{}`).wantText()
		reader.call("mcp_b_set_tools", `{}`).wantError(-32602, "Unknown tool")
		p.connect(w.withToken(h.token("chats", "--tools", "messaging:channels_list"))).wantTools("channels_list")

		searcher := h.serveTeam("--tool-search").connect(onlyA.mode)
		found := searcher.call("tool_search", `{"query":"echo"}`).wantText("mcp_a_echo")
		wantLacks(t, found, "mcp_b")
	})
}

func TestNotificationsKeepToTheScope(t *testing.T) {
	t.Parallel()
	spec := mcptest.Spec{Resources: []string{"x://r"}}
	h := newHome(t, entry("a", mcptest.Stdio(t, spec)), entry("b", mcptest.Stdio(t, mcptest.Spec{})))
	everything, narrow := h.token("all"), h.token("a", "--toolsets", "a")
	p := h.serveTeam()
	all, onlyA := p.connect(overHTTP.withToken(everything)), p.connect(overHTTP.withToken(narrow))
	onlyA.request("resources/subscribe", `{"uri":"x://r"}`).result()
	all.tools()
	all.call("mcp_b_set_tools", `{"tools":["other"]}`).wantText()
	all.await("notifications/tools/list_changed")
	all.call("mcp_a_touch", `{"uri":"x://r"}`).wantText()
	onlyA.await("notifications/resources/updated") // on the same stream, and later
	wantEqual(t, "change notifications", len(onlyA.unread("notifications/tools/list_changed")), 0)
}

func TestATokenAnswersItsOwnApprovalsOnlyByGrant(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s, "approve: echo"))
	plain, granted := h.token("plain"), h.token("granted", "--allow-own-approvals")
	p := h.serveTeam()
	c := p.connect(overHTTP.declaring(canAnswer).withToken(plain))
	call := c.startCall("mcp_s_echo", `{}`)
	h.run("approvals", "deny", h.awaitRequest(false).str("id")).want(0)
	call.await().wantFailure("denied")
	wantEqual(t, "server requests", len(c.unread("elicitation/create")), 0)

	c = p.connect(overHTTP.declaring(canAnswer).withToken(granted))
	call = c.startCall("mcp_s_echo", `{}`)
	c.answer("elicitation/create", `{"action":"accept","content":{"decision":"once"}}`)
	call.await().wantText()
	wantCalls(t, s, "echo")
}

func TestRevokingEndsCallsAndStreams(t *testing.T) {
	t.Parallel()
	each(t, map[string]clientMode{"handshake": {noStream: true}, "stateless": overStatelessHTTP, "parkable": overStatelessHTTP.declaring(canAnswer)}, func(t *testing.T, w clientMode) {
		s := mcptest.Stdio(t, mcptest.Spec{})
		h := newHome(t, entry("s", s))
		w = w.withToken(h.token("ci"))
		p := h.serveTeam()
		c := p.connect(w)
		request := c.newRequest(t.Context(), http.MethodGet, "")
		if w.stateless() {
			request = c.newRequest(t.Context(), http.MethodPost, c.frame("77", "subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`))
		}
		stream, err := (&http.Client{Timeout: waitTimeout}).Do(request)
		must(t, err)
		defer stream.Body.Close()
		wantEqual(t, "the stream's status", stream.StatusCode, http.StatusOK)
		call := c.startCall("mcp_s_wait", `{}`)
		awaitCount(t, s, "tools/call", 1)

		h.run("token", "revoke", "ci").want(0)
		call.await().wantFailure("revoked")
		awaitCount(t, s, "notifications/cancelled", 1)
		_, err = io.Copy(io.Discard, stream.Body)
		must(t, err)
		wantAdmissions(c, s, withHeaders(401))
		sameName := h.token("ci")
		if !w.stateless() { // a new token with the old name does not get the old session
			wantAdmissions(c, s, withHeaders(404, "Authorization", "Bearer "+sameName))
		}
	})
}

// consoleRoutes reads the patterns from the source, so that a new route can't go untried.
func consoleRoutes(t *testing.T) (patterns []string) {
	source, err := os.ReadFile("../internal/console/console.go")
	must(t, err)
	for _, match := range regexp.MustCompile(`"([A-Z]+ /[^"]*)":`).FindAllSubmatch(source, -1) {
		patterns = append(patterns, string(match[1]))
	}
	wantContains(t, strings.Join(patterns, "\n"), "GET /{$}", "POST /decide")
	return patterns
}

func TestEveryRouteAndMethodWithEveryKindOfCredential(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{Prompts: []string{"p"}, Resources: []string{"x://r"}})
	h := newHome(t, entry("s", s), rawEntry("other", "command: unused", "enabled: false")).setenv("TALARIA_METRICS_TOKEN", "scrape-4f1d9")
	admin, narrow := h.token("admin", "--admin"), h.token("narrow", "--toolsets", "other")
	expired, revoked := h.token("expired", "--admin", "--expires", "1ms"), h.token("revoked", "--admin")
	h.run("token", "revoke", "revoked").want(0)
	p := h.serveTeam()
	c, stateless := p.connect(clientMode{noStream: true}.withToken(admin)), p.connect(overStatelessHTTP.withToken(admin))
	c.tools()

	strangers := []string{"", "Bearer tlr_WRONG", "Bearer a.b.c", "Basic " + admin, "Bearer " + expired, "Bearer " + revoked, "Bearer scrape-4f1d9"}
	requests := map[string]string{
		"tools/call": `{"name":"mcp_s_echo"}`, "prompts/get": `{"name":"mcp_s_p"}`, "resources/read": `{"uri":"x://r"}`, "resources/subscribe": `{"uri":"x://r"}`,
		"completion/complete": `{"ref":{"type":"ref/prompt","name":"mcp_s_p"},"argument":{"name":"n","value":""}}`,
	}
	for method := range strings.FieldsSeq("initialize ping server/discover tools/list prompts/list resources/list resources/templates/list " +
		"resources/unsubscribe logging/setLevel subscriptions/listen tasks/get tasks/list tasks/result tasks/cancel tasks/update") {
		requests[method] = `{}`
	}
	for method, params := range requests {
		before := s.Count(method)
		for _, from := range []*client{c, stateless} {
			body := from.frame("9", method, params)
			for _, credential := range strangers {
				wantEqual(t, method+" with "+credential, from.roundTrip(http.MethodPost, body, "Authorization", credential).status, 401)
			}
			got := from.roundTrip(http.MethodPost, body, "Authorization", "Bearer "+narrow)
			if from == c && method != "initialize" && method != "server/discover" && method != "subscriptions/listen" {
				wantEqual(t, method+" in another's session", got.status, 404)
			}
			wantLacks(t, string(got.body.at("result")), "mcp_s", "x://r")
		}
		wantEqual(t, method+" requests that reached the server", s.Count(method), before)
	}

	const reads = "GET HEAD"
	type route struct {
		path, methods           string
		stranger, narrow, admin int // 0 skips the request as the admin
	}
	routes := []route{
		{"/mcp", "GET DELETE", 401, 404, 0},
		{"/mcp", "HEAD PUT PATCH OPTIONS", 401, 405, 405},
		{"/mcp/", "GET DELETE", 401, 404, 0},
		{"/metrics", reads, 401, 403, 200},
		{"/healthz", reads, 200, 200, 200},
		{"/readyz", reads, 200, 200, 200},
		{"/.well-known/oauth-protected-resource", reads, 404, 404, 404},
	}
	for _, pattern := range consoleRoutes(t) { // only a session's cookie opens the console
		method, path, _ := strings.Cut(pattern, " ")
		status := map[string]int{"GET /static/{file}": 404, "GET /sign-in": 200, "GET /new-link": 200, "POST /new-link": 403}[pattern]
		status = cmp.Or(status, 401)
		routes = append(routes, route{strings.TrimSuffix(path, "{$}"), method, status, status, status})
	}
	for _, route := range routes {
		c.url = strings.TrimSuffix(stateless.url, "/mcp") + route.path
		for method := range strings.FieldsSeq(route.methods) {
			want := map[string]int{"Bearer " + narrow: route.narrow, "Bearer " + admin: route.admin}
			for _, credential := range strangers {
				want[credential] = route.stranger
			}
			if route.path == "/metrics" {
				want["Bearer scrape-4f1d9"] = 200
			}
			for credential, status := range want {
				if status != 0 {
					wantEqual(t, method+" "+route.path+" with "+credential, c.roundTrip(method, "", "Authorization", credential).status, status)
				}
			}
			wantEqual(t, method+" "+route.path+" for another host", c.roundTrip(method, "", "Host", "other.example").status, 403)
		}
		c.url = strings.TrimSuffix(c.url, route.path) + "/mcp"
	}
	for secret, status := range map[string]int{"": 401, "tlr_WRONG": 401, expired: 401, revoked: 401, "scrape-4f1d9": 401, narrow: 403, admin: 200} {
		wantEqual(t, "signing in to the console with "+secret, p.newBrowser().signIn(secret).status, status)
	}
	c.call("mcp_s_echo", `{}`).wantText() // nobody ended its session
	wantLacks(t, p.log(), admin, narrow, expired, revoked)
}
