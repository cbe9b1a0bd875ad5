package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func TestACallWhoseClientCannotAskReturnsWithTheCommand(t *testing.T) {
	t.Parallel()
	eachClientMode(t, func(t *testing.T, w clientMode) {
		server := mcptest.Stdio(t, mcptest.Spec{})
		h := newHome(t, entry("a", server, "approve: echo"))
		c := h.connect(w, "--approval-wait", "0.1")
		text := c.call("mcp_a_echo", `{"n":1}`).wantFailure("did not run", "same arguments")
		id := h.awaitRequest(true).str("id")
		wantContains(t, text, "talaria approvals allow "+id)
		c.call("mcp_a_echo", `{"n":1}`).wantFailure(id) // A retry that comes too early makes no second request.
		h.run("approvals", "allow", id).want(0)
		c.call("mcp_a_echo", `{"n":2}`).wantFailure("did not run")
		c.call("mcp_a_echo", `{"n":1}`).wantText()
		wantCalls(t, server, "echo")
	})
}

func TestARetryLearnsOfALateDenialOnce(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{}), "approve: echo"))
	c := h.connect(overStdio, "--approval-wait", "0.1")
	c.call("mcp_a_echo", `{}`).wantFailure("is waiting")
	h.run("approvals", "deny", h.awaitRequest(true).str("id")).want(0)
	c.call("mcp_a_echo", `{}`).wantFailure("The user denied it")
	c.call("mcp_a_echo", `{}`).wantFailure("is waiting")
}

func TestALateYesCoversOnlyItsOwnProject(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{}), "approve: echo"))
	first := h.connect(overStdio, "--approval-wait", "0.1", "--project", t.TempDir())
	second := h.connect(overStdio, "--approval-wait", "0.1", "--project", t.TempDir())
	first.call("mcp_a_echo", `{}`).wantFailure("is waiting")
	h.run("approvals", "allow", h.awaitRequest(true).str("id")).want(0)
	second.call("mcp_a_echo", `{}`).wantFailure("is waiting")
	first.call("mcp_a_echo", `{}`).wantText()
}

func TestTheCallCommandChecksTheConfigAgainAfterWaiting(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"tools: {exclude: echo}", "enabled: false"} {
		server := mcptest.Stdio(t, mcptest.Spec{})
		h := newHome(t, entry("a", server, "approve: echo"))
		call := h.start("call", "a:echo")
		id := h.awaitRequest(false).str("id")
		h.configure(entry("a", server, "approve: echo", change))
		h.run("approvals", "allow", id).want(0)
		call.awaitLog("Unknown tool")
		wantCalls(t, server)
	}
}

func TestTheWaitIsLimitedOnlyOnceTheClientHasNotAsked(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{}), "approve: echo"))
	c := h.connect(overStdio.declaring(canAnswer), "--approval-wait", "0", "--server", "a")
	call := c.startCall("echo", `{}`)
	question := c.await("elicitation/create")
	h.awaitRequest(false)
	c.respond(question, `"result":{"action":"cancel"}`)
	command := regexp.MustCompile(`talaria (approvals allow .*)`).FindStringSubmatch(call.await().wantFailure("did not run"))
	newHome(t).run(strings.Fields(command[1])...).want(0) // The command names the home.
	c.call("echo", `{}`).wantText()
	h.run("serve", "--approval-wait", "601").want(2, "from 0 to 600")
}

func TestAlwaysLeavesTheOtherWaitingCallsWaiting(t *testing.T) {
	t.Parallel()
	server := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("a", server, "approve: echo"))
	c := h.connect(overStdio)
	seen := c.startCall("mcp_a_echo", `{"path":"notes"}`)
	id := h.awaitRequest(false).str("id")
	unseen := c.startCall("mcp_a_echo", `{"path":"/"}`)
	eventually(t, "the second request", func() bool { return strings.Contains(h.run("approvals", "list").stdout, `"/"`) })
	h.run("approvals", "allow", "--always", id).want(0, "still needs its own answer")
	seen.await().wantText()
	c.call("mcp_a_echo", `{}`).wantText()
	h.run("approvals", "deny", h.awaitRequest(false).str("id")).want(0)
	unseen.await().wantFailure("denied")
	wantCalls(t, server, "echo", "echo")
}

func TestAGrantForAnEarlierDefinitionIsListedAsOutdated(t *testing.T) {
	t.Parallel()
	server := mcptest.Stdio(t, mcptest.Spec{Tools: []string{described("write", "Writes.")}})
	h := newHome(t, entry("a", server, "approve: write"))
	h.run("call", "a:write", "--answer", "decision=always").want(0)
	server.SetSpec(mcptest.Spec{Tools: []string{described("write", "Writes more.")}})
	h.run("call", "a:write", "--answer", "decision=always").want(0, "Allow this call")
	report := value(h.run("approvals", "list", "--json").want(0).stdout)
	live, outdated := report.at("always").each("id"), report.at("outdated").each("id")
	if len(live) != 1 || len(outdated) != 1 {
		t.Fatalf("want one grant of each kind in %s", report)
	}
	h.serveHTTP("--no-auth").admin().await("/approvals", "Outdated").want(http.StatusOK, "Always allowed")
	h.run("approvals", "revoke", live[0]).want(0)
	server.SetSpec(mcptest.Spec{Tools: []string{described("write", "Writes.")}})
	h.run("call", "a:write", "--answer", "decision=deny").want(1, "denied")
}
