package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

const smallMessages = "talaria: {limits: {message_bytes: 100000}}"

func TestAListPastItsBoundIsRefusedByTheLimitsName(t *testing.T) {
	t.Parallel()
	each(t, map[string]mcptest.Spec{
		"list_pages":    {Tools: []string{"a"}, EndlessPages: true},
		"list_items":    {Tools: numberedTools(51)},
		"message_bytes": {Tools: []string{strings.Repeat("a", 20000), strings.Repeat("b", 90000)}, PageSize: 1},
	}, func(t *testing.T, spec mcptest.Spec) {
		c := newHome(t, entry("greedy", mcptest.Stdio(t, spec)), entry("modest", mcptest.HTTP(t, mcptest.Spec{Tools: numberedTools(50), PageSize: 5})),
			"talaria: {limits: {list_pages: 10, list_items: 50, message_bytes: 100000}}").connect(overStdio)
		c.wantTools(offeredNames("modest", strings.Join(numberedTools(50), " "))...)
		c.awaitLog("talaria.limits." + t.Name()[strings.LastIndex(t.Name(), "/")+1:])
	})
}

func TestAnOversizeAnswerFailsOnlyItsCall(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, s *mcptest.Server) {
		c := newHome(t, entry("s", s), smallMessages).connect(overStdio)
		c.call("mcp_s_big", `{"bytes":300000}`).wantFailure("ran the call", "message_bytes")
		wantEqual(t, "size", len(c.call("mcp_s_big", `{"bytes":99000}`).wantText()), 99000)
		wantEqual(t, "handshakes", s.Count("initialize"), 1)
	}
	eachTransport(t, func(t *testing.T, newServer serverMaker) { test(t, newServer(t, mcptest.Spec{})) })
	test(t, mcptest.HTTP(t, mcptest.Spec{JSONReplies: true}))
}

func TestAnOversizeRequestIsRefusedAndNotRun(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{})
	h := newHome(t, entry("s", s), smallMessages)
	arguments := toJSON(obj{"pad": strings.Repeat("x", 110000)})

	c := h.connect(overStdio)
	c.call("mcp_s_oversize", arguments).wantError(-32600, "message_bytes")
	c.call("mcp_s_echo", "").wantText()

	c = h.connect(overHTTP)
	refusal := c.roundTrip(http.MethodPost, c.frame("9", "tools/call", `{"name":"mcp_s_echo","arguments":`+arguments+"}"))
	wantEqual(t, "status", refusal.status, http.StatusRequestEntityTooLarge)
	wantCalls(t, s, "echo")
}

func TestRunawayNestingIsRefusedInBothDirections(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	c := newHome(t, entry("s", s)).connect(overStdio)
	deep := `{"a":` + strings.Repeat("[", 50000) + strings.Repeat("]", 50000) + "}"
	c.call("mcp_s_echo", deep).wantError(-32700)
	c.call("mcp_s_result", toJSON(obj{"raw": deep})).wantFailure("refused")
	c.call("mcp_s_echo", "").wantText()
	wantCalls(t, s, "result", "echo")
}

func TestAMalformedAnswerFailsItsCallAtOnce(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, newServer serverMaker) {
		c := newHome(t, entry("s", newServer(t, mcptest.Spec{}))).connect(overStdio)
		for _, raw := range []string{"7", `"text"`, "[]", `{"content":[NaN]}`, `{"content":[`} {
			c.call("mcp_s_result", toJSON(obj{"raw": raw})).wantFailure("refused")
		}
		c.call("mcp_s_echo", "").wantText()
	})
}

func TestAFloodOnStderrHoldsNothingUp(t *testing.T) {
	t.Parallel()
	c := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{}))).connect(overStdio)
	c.call("mcp_s_stderr", toJSON(obj{"text": strings.Repeat("chatter ", 20), "count": 2000})).wantText()
	c.call("mcp_s_stderr", toJSON(obj{"text": strings.Repeat("x", 500000)})).wantText()
}
