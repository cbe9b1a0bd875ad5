package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// inGroups returns the claims of a subject who has those groups and no OAuth scope.
func inGroups(subject string, groups ...string) obj {
	return obj{"sub": subject, "scope": "", "realm": obj{"roles": groups}}
}

func TestACallerGetsWhatAnyOfItsRolesAllows(t *testing.T) {
	t.Parallel()
	i, spec := newIssuer(t), mcptest.Spec{Tools: []string{readOnlyEcho, "fail", "pid"}, Prompts: []string{"p"}}
	s := mcptest.HTTP(t, spec)
	const only = "tools: {prompts: false, resources: false}"
	h := newHome(t, entry("s", s, only), entry("b", mcptest.HTTP(t, spec), only), i.settings(`{
      readers: {toolsets: all, read_only: true}, builders: b, triage: {tools: ["s:p*"]},
      mistyped: {toolsets: all, tools: ["z:echo"]}, slow: {rate: 1}, faster: {toolsets: s, rate: 2}}`))
	h.run("check").want(0, "allows nothing", `no server "z"`)
	p := h.serveTeam()
	member := func(subject string, groups ...string) *client {
		return p.connect(clientMode{noStream: true}.withToken(i.sign(inGroups(subject, groups...))))
	}
	member("u", "readers").wantTools("mcp_s_echo", "mcp_b_echo")
	member("u", "triage").wantTools("mcp_s_pid")
	member("u", "readers", "builders").wantTools("mcp_s_echo", "mcp_b_echo", "mcp_b_fail", "mcp_b_pid")
	both := member("u", "readers", "triage")
	both.wantTools("mcp_s_echo", "mcp_s_pid", "mcp_b_echo")
	both.call("mcp_s_fail", "{}").wantError(-32602)
	jwt := func(status int, subject string, groups ...string) admission {
		return withHeaders(status, "Authorization", "Bearer "+i.sign(inGroups(subject, groups...)))
	}
	wantAdmissions(both, s, jwt(200, "u", "triage", "readers"), jwt(404, "u", "readers"), jwt(403, "u", "mistyped"), jwt(403, "u", "slow"))

	wantAdmissions(member("v", "readers", "slow"), s, withHeaders(200), withHeaders(429))
	wantAdmissions(member("w", "slow", "faster"), s, withHeaders(200), withHeaders(200), withHeaders(429))
	wantAdmissions(member("v", "faster"), s, withHeaders(429)) // Another JWT does not reset the count.
}

func TestARestrictionOfARoleIsNeverIgnored(t *testing.T) {
	t.Parallel()
	for role, says := range map[string]string{
		"{toolsets: all, readonly: true}":   "did you mean read_only",
		"{toolsets: all, read_only: maybe}": "read_only",
		"{toolsets: all, tools: []}":        "tools is empty",
		"{toolsets: all, rate: fast}":       "rate is not a number",
		"{read_only: true}":                 "neither toolsets nor tools",
	} {
		settings := "talaria: {http: {public_url: 'https://m.example', oidc: {issuer: 'https://id.example', groups: {a: " + role + "}}}}"
		newHome(t, settings).run("serve", "--http", "127.0.0.1:0").want(1, says)
	}
}

func TestRecordsNameAnOIDCCaller(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	h := newHome(t, entry("s", mcptest.HTTP(t, mcptest.Spec{})), i.settings("{}"))
	p := h.serveTeam()
	for _, claims := range []obj{{"sub": "u1", "email": "Ada@example.com", "name": "Ada"}, {"sub": "u2", "name": "Bob\x1b[2J B"}, {"sub": "u3"}} {
		p.connect(overStatelessHTTP.withToken(i.sign(claims))).call("mcp_s_echo", "{}").wantText()
	}
	p.admin().await("activity?caller=ada", "Ada@example.com")
	p.stop()
	found := h.run("activity", "--caller", "ada@example.com").want(0, "by Ada@example.com (oidc:"+i.URL+"#u1)")
	wantLacks(t, found.stdout, "#u2", "#u3")
	wantLacks(t, h.run("activity").want(0, "by Bob", "by oidc:"+i.URL+"#u3").stdout, "\x1b")
	h.run("activity", "--json").want(0, `"caller_name":"Ada@example.com"`)
}

func TestTheIdentityHeaderNamesEachCallsOwnCaller(t *testing.T) {
	t.Parallel()
	i, s, byID := newIssuer(t), mcptest.HTTP(t, mcptest.Spec{}), mcptest.HTTP(t, mcptest.Spec{})
	h := newHome(t, entry("s", s, "identity_header: {name: X-User, value_from: caller_name}"),
		entry("b", byID, "identity_header: {name: X-User, value_from: caller}", "isolate: client"), i.settings("{}"))
	tokens := map[string]string{
		"ada": h.token("ada"), "zo%C3%AB": h.token("zoë"),
		"bob@example.com":       i.sign(obj{"sub": "u1", "email": "bob@example.com", "email_verified": true}),
		"oidc:" + i.URL + "#u2": i.sign(obj{"sub": "u2", "email": "bob@example.com", "name": "ada"}),
	}
	p := h.serveTeam()
	var calls []pending
	for want, token := range tokens {
		for _, mode := range []clientMode{overHTTP, overStatelessHTTP} {
			c := p.connect(mode.withToken(token))
			for range 5 {
				calls = append(calls, c.startCall("mcp_s_echo", toJSON(obj{"want": want})))
			}
		}
	}
	for _, call := range calls {
		call.await().wantText()
	}
	h.run("call", "s:echo", `{"want":"local"}`).want(0)
	wantEqual(t, "calls", s.Count("tools/call"), len(calls)+1)
	for _, call := range s.Journal("tools/call") {
		wantEqual(t, "X-User", fmt.Sprint(call.Header["X-User"]), "["+value(call.Params()).str("arguments", "want")+"]")
	}
	userOfSession := map[string]string{}
	for _, request := range s.Journal(mcptest.Request) {
		session, user := request.Header.Get("Mcp-Session-Id"), request.Header.Get("X-User")
		other, seen := userOfSession[session]
		if session != "" && seen && other != user {
			t.Errorf("%s and %s shared a session", user, other)
		}
		userOfSession[session] = user
	}
	wantEqual(t, "who first listed", s.Journal("tools/list")[0].Header.Get("X-User"), "talaria:discovery")

	p.connect(overHTTP.withToken(tokens["ada"])).call("mcp_b_echo", "{}").wantText()
	wantContains(t, byID.Journal("tools/call")[0].Header.Get("X-User"), "token:ada:")

	for _, mistake := range []string{"isolate: none", "headers: {x-user: bot}"} {
		newHome(t, entry("s", s, "identity_header: {name: X-User, value_from: caller}", mistake)).run("check").want(1, "identity_header")
	}
}

func TestWhatAServerListsForANamedCallerIsShownToNobodyElse(t *testing.T) {
	t.Parallel()
	common, private := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}}), mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo", "private"}})
	server := httptest.NewServer(&httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL, _ = url.Parse(common.URL)
		user := r.In.Header.Get("X-User")
		if user == "ada" || user == "local" {
			r.Out.URL, _ = url.Parse(private.URL)
		}
	}})
	t.Cleanup(server.Close)
	h := newHome(t, rawEntry("s", "url: "+server.URL, "identity_header: {name: X-User, value_from: caller_name}"))
	ada, bob := h.token("ada"), h.token("bob")
	h.run("tools", "list").want(0, "private")
	for range 2 { // The second gateway starts from the cache.
		p := h.serveTeam()
		adas := p.connect(overHTTP.withToken(ada))
		adas.call("mcp_s_echo", "{}").wantText()
		adas.awaitTools("mcp_s_echo", "mcp_s_private")
		p.connect(overHTTP.withToken(bob)).wantTools("mcp_s_echo")
		p.stop()
	}
}

func TestStatusPointsOutCallersWhoQueueForARemoteServer(t *testing.T) {
	t.Parallel()
	remote, local := mcptest.HTTP(t, mcptest.Spec{}), mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("remote", remote), entry("local", local))
	p := h.serveHTTP()
	first, second := p.connect(overHTTP), p.connect(overHTTP)
	for _, name := range []string{"local", "remote"} {
		wantLacks(t, h.run("status").want(0).stdout, "supports_parallel_tool_calls")
		g := newGate(t)
		running := first.startCall("mcp_"+name+"_wait", g.args())
		awaitCount(t, map[string]*mcptest.Server{"local": local, "remote": remote}[name], "tools/call", 1)
		queued := second.startCall("mcp_"+name+"_echo", "{}")
		eventually(t, "a call to queue", func() bool { return strings.Contains(h.run("status").stdout, "1 queued") })
		g.open()
		running.await().wantText()
		queued.await().wantText()
	}
	h.run("status").want(0, `1 call had to wait for other callers, because the remote server "remote"`, "supports_parallel_tool_calls: true")
	h.configure(entry("remote", remote, "supports_parallel_tool_calls: true"))
	h.run("reload").want(0)
	wantLacks(t, h.run("status").want(0).stdout, "supports_parallel_tool_calls")
}
