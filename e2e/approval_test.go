package e2e

import (
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// awaitRequest waits until exactly one call waits for approval, and returns it.
func (h *home) awaitRequest(callerLeft bool) (request value) {
	h.t.Helper()
	eventually(h.t, "a call to wait for approval", func() bool {
		waiting := value(h.run("approvals", "list", "--json").want(0).stdout).at("waiting").items()
		if len(waiting) == 1 {
			request = waiting[0]
		}
		return len(waiting) == 1 && request.str("caller_left") == toJSON(callerLeft)
	})
	return request
}

func TestAnotherProcessAnswersAWaitingCall(t *testing.T) {
	t.Parallel()
	eachClientMode(t, func(t *testing.T, w clientMode) {
		server := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"echo", "delete-repo"}})
		h := newHome(t, entry("a", server, `approve: "delete*"`))
		c := h.connect(w)
		call := c.startCall("mcp_a_delete_repo", `{"id":9007199254740993,"note":"a\u202eb"}`, `"_meta":{"progressToken":"p"}`)
		id := h.awaitRequest(false).str("id")
		wantContains(t, c.await("notifications/progress").str("params", "message"), "talaria approvals allow "+id)
		h.run("approvals", "list").want(0, id, "a:delete-repo", `"id": 9007199254740993`, `a\u202eb`)
		c.call("mcp_a_echo", `{}`).wantText() // it holds up no other call
		allowed := value(h.run("approvals", "allow", id, "--json").want(0).stdout)
		wantEqual(t, "the report", allowed.str("id")+" "+allowed.str("decision"), id+" once")
		h.run("approvals", "deny", id).want(1, "no call is waiting")
		call.await().wantText("9007199254740993")

		call = c.startCall("mcp_a_delete_repo", `{"id":9007199254740993,"note":"a\u202eb"}`)
		h.run("approvals", "deny", h.awaitRequest(false).str("id")).want(0)
		call.await().wantFailure("did not run", "denied")
		wantCalls(t, server, "echo", "delete-repo")
	})
}

func TestAClientWithElicitationIsAskedDirectly(t *testing.T) {
	t.Parallel()
	server := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("a", server, "approve: mcp_a_echo", "elicitation: false"))
	c := h.connect(overStdio.declaring(canAnswer))
	for _, refusal := range []string{`{"action":"decline"}`, `{"action":"accept","content":{"decision":"deny"}}`, `{"action":"accept","content":{"decision":7}}`} {
		call := c.startCall("mcp_a_echo", `{"n":1}`)
		wantContains(t, c.answer("elicitation/create", refusal).str("params", "message"), "a:echo", `"n": 1`)
		call.await().wantFailure("denied")
	}
	wantCalls(t, server)

	// A dismissed dialog decides nothing.
	call := c.startCall("mcp_a_echo", `{}`)
	c.answer("elicitation/create", `{"action":"cancel"}`)
	h.run("approvals", "allow", h.awaitRequest(false).str("id")).want(0)
	call.await().wantText()

	// The first answer wins, and the dialog is closed.
	call = c.startCall("mcp_a_echo", `{}`)
	question := c.await("elicitation/create")
	h.run("approvals", "deny", h.awaitRequest(false).str("id")).want(0)
	wantEqual(t, "the cancelled request", c.await("notifications/cancelled").at("params", "requestId"), question.at("id"))
	c.respond(question, `"result":{"action":"accept","content":{"decision":"always"}}`)
	call.await().wantFailure("denied")
	wantCalls(t, server, "echo")
}

func TestAStatelessClientApprovesOnceForAllOfACallsRounds(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{Versions: []string{mcptest.Stateless}}), "approve: elicit"))
	c := h.connect(clientMode{version: mcptest.Stateless, http: true}.declaring(canAnswer))
	retry := func(asked value, key, content string) reply {
		return c.call("mcp_a_elicit", `{}`, `"requestState":`+string(asked.at("requestState")),
			`"inputResponses":{"`+key+`":{"action":"accept","content":`+content+`}}`)
	}
	first := c.call("mcp_a_elicit", `{}`).result()
	wantContains(t, string(first), "Allow this call")
	second := retry(first, "elicitation_1", `{"decision":"once"}`).result()
	wantContains(t, string(second), "Your name?")
	retry(second, "elicitation_2", `{"name":"Ada"}`).wantText("Ada")
	retry(second, "elicitation_2", `{"name":"Ada"}`).wantError(-32602)
}

func TestAlwaysLastsUntilRevokedOrTheDefinitionChanges(t *testing.T) {
	t.Parallel()
	readOnly := `{"name":"look","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`
	server := mcptest.Stdio(t, mcptest.Spec{Tools: []string{readOnly, described("write", "Writes.")}})
	h := newHome(t, entry("a", server, "trust: untrusted"))
	h.run("call", "a:look").want(0)
	allowAlways := func() {
		h.run("call", "a:write", "--answer", "decision=always").want(0, "Allow this call")
		wantLacks(t, h.run("call", "a:write", "n=2").want(0).stderr, "Allow this call")
	}
	allowAlways()
	grant := value(h.run("approvals", "list", "--json").stdout).at("always").items()[0]
	wantEqual(t, "the grant", grant.str("caller")+" "+grant.str("server")+":"+grant.str("tool"), "local a:write")
	revoked := value(h.run("approvals", "revoke", grant.str("id"), "--json").want(0).stdout)
	wantEqual(t, "the revoked grant", revoked.str("revoked"), grant.str("id"))
	allowAlways()

	server.SetSpec(mcptest.Spec{Tools: []string{described("write", "Writes more.")}})
	h.run("call", "a:write", "--answer", "decision=deny").want(1, "denied")
}

func TestAYesAfterTheCallerLeftCoversOneIdenticalRetry(t *testing.T) {
	t.Parallel()
	server := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("a", server, "approve: echo"))
	call := h.connect(overStdio).startCall("mcp_a_echo", `{"a":1,"b":2}`)
	id := h.awaitRequest(false).str("id")
	call.cancel()
	h.awaitRequest(true)
	h.run("approvals", "allow", id).want(0)

	h.run("call", "a:echo", "a=1", "b=3", "--answer", "decision=deny").want(1)
	wantCalls(t, server)
	h.run("call", "a:echo", "b=2", "a=1", "--answer", "decision=deny").want(0)
	h.run("call", "a:echo", "b=2", "a=1", "--answer", "decision=deny").want(1)
	wantCalls(t, server, "echo")
}

func TestAnApprovedCallIsCheckedAgain(t *testing.T) {
	t.Parallel()
	tools := func(description string) []string { return []string{"set_tools", described("drop", description)} }
	server := mcptest.Stdio(t, mcptest.Spec{Tools: tools("Drops a row.")})
	h := newHome(t, entry("a", server, "approve: drop"))
	c := h.connect(overStdio)

	call := c.startCall("mcp_a_drop", `{}`)
	id := h.awaitRequest(false).str("id")
	c.call("mcp_a_set_tools", toJSON(obj{"tools": tools("Drops a table.")})).wantText()
	c.await("notifications/tools/list_changed")
	h.run("approvals", "allow", id).want(0)
	call.await().wantFailure("did not run", "new approval")

	call = c.startCall("mcp_a_drop", `{}`)
	id = h.awaitRequest(false).str("id")
	h.configure(entry("a", server, "approve: drop", "tools: {exclude: drop}"))
	c.awaitTools("mcp_a_set_tools")
	h.run("approvals", "allow", id).want(0)
	call.await().wantError(-32602, "Unknown tool")
	wantCalls(t, server, "set_tools")
}

func TestActivityFollowsOtherProcesses(t *testing.T) {
	t.Parallel()
	server := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("a", server))
	follower := h.start("activity", "-f", "--json", "--outcome", "cancelled,failed")
	c := h.connect(overStdio)
	c.call("mcp_a_echo", `{}`).wantText()
	call := c.startCall("mcp_a_wait", `{}`)
	awaitCount(t, server, "tools/call", 2)
	call.cancel()
	for _, want := range []string{"wait cancelled", "crash failed"} {
		line, err := follower.stdout.ReadString('\n')
		must(t, err)
		wantEqual(t, "the record", value(line).str("tool")+" "+value(line).str("outcome"), want)
		c.call("mcp_a_crash", `{}`).wantFailure()
	}
}

func TestWithoutATerminalACallSaysThatItWaits(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{}), "approve: echo"))
	h.start("call", "a:echo", "--answer", "decision=yes").awaitLog("the call waits")
}
