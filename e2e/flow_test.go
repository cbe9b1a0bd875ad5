package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// newFlowHome returns a home with a private server, an untrusted one, and the server mail, whose tool send is
// outbound.
func newFlowHome(t *testing.T) (h *home, mail *mcptest.Server) {
	t.Helper()
	mail = mcptest.Stdio(t, mcptest.Spec{Tools: []string{"send", "draft"}})
	return newHome(t,
		entry("files", mcptest.Stdio(t, mcptest.Spec{Resources: []string{"file:///diary"}}), "labels: [private]"),
		entry("web", mcptest.Stdio(t, mcptest.Spec{}), "labels: untrusted"),
		entry("mail", mail, "approve: send", "overrides: {send: {labels: [outbound]}}")), mail
}

func TestAnEditorsWrappedEntriesCountTogetherAndARestartClearsNothing(t *testing.T) {
	t.Parallel()
	h, mail := newFlowHome(t)
	h.run("call", "mail:send", "--answer", "decision=always").want(0)
	h.connect(overStdio, "--server", "files").request("resources/read", `{"uri":"file:///diary"}`).result()
	h.run("call", "mail:send").want(0)
	h.connect(overStatelessStdio, "--server", "web").call("fail", `{}`).wantFailure()

	c := h.connect(overStdio, "--server", "mail")
	c.call("draft", `{}`).wantText()
	for range 2 {
		call := c.startCall("send", `{}`)
		request := h.awaitRequest(false)
		wantContains(t, request.str("concern"), "private data from files:file:///diary (call ", "untrusted text from web:fail (call ")
		h.run("approvals", "allow", "--always", request.str("id")).want(0, "Allowed once")
		call.await().wantText()
	}

	flows := value(h.run("flow", "list", "--json").want(0).stdout).at("flows").items()
	wantEqual(t, "the number of flows", len(flows), 1)
	h.run("flow", "clear", flows[0].str("id")).want(0)
	c.call("send", `{}`).wantText()
	h.run("audit", "--action", "flow-cleared").want(0, flows[0].str("id"))
	wantCalls(t, mail, "send", "send", "draft", "send", "send", "send")
}

func TestOverHTTPTheStateBelongsToTheCaller(t *testing.T) {
	t.Parallel()
	h, _ := newFlowHome(t)
	h.write("config.yaml", strings.Replace(readFile(t, h.path("config.yaml")), "    approve: send\n", "", 1))
	h.setenv("TALARIA_TOKEN", "owner-0a1b2c3d")
	ann, bob := h.token("ann"), h.token("bob", "--admin")
	first := h.serveHTTP()
	first.connect(overHTTP.withToken(ann)).call("mcp_files_echo", `{}`).wantText()
	first.connect(overStatelessHTTP.withToken(ann)).call("mcp_web_echo", `{}`).wantText()

	second := h.serveHTTP("--approval-wait", "0")
	second.connect(overHTTP.withToken(bob)).call("mcp_mail_send", `{}`).wantText()
	c := second.connect(overHTTP.withToken(ann))
	c.call("mcp_mail_send", `{}`).wantFailure("did not run", "files:echo")
	c.call("mcp_files_pid", `{}`).wantText() // A later call must not keep the approval from covering the retry.
	h.run("approvals", "allow", h.awaitRequest(true).str("id")).want(0)
	c.call("mcp_mail_send", `{}`).wantText()
	c.call("mcp_mail_send", `{}`).wantFailure("did not run")

	admin := second.newBrowser()
	admin.signIn(bob)
	page := admin.get("/approvals").want(http.StatusOK, "Why it waits", "restricted")
	wantLacks(t, page.text(), "Always allow")
	page.submit("clear-flow")
	c.call("mcp_mail_send", `{"another":true}`).wantText()
}

func TestTheFlowGuardFailsClosedWithoutItsDatabase(t *testing.T) {
	t.Parallel()
	h, mail := newFlowHome(t)
	h.write("talaria/talaria.db", strings.Repeat("not a database", 100))
	wantLacks(t, h.run("call", "files:echo", "note=diary").want(1, "result is withheld").all(), "diary")
	h.run("call", "mail:send").want(1, "did not run")
	h.run("call", "mail:draft").want(0)
	wantCalls(t, mail, "draft")
}

func TestAllRunsOfTheCallCommandCountTogether(t *testing.T) {
	t.Parallel()
	h, _ := newFlowHome(t)
	h.run("call", "files:echo").want(0)
	h.run("call", "web:echo").want(0)
	h.run("flow", "list").want(0, `"talaria call" (any shell): its outbound calls wait`)
	h.run("call", "mail:send", "--dry-run").want(0, "Verdict: ask", "web:echo")
	h.run("call", "mail:send", "--answer", "decision=deny").want(1)
}
