//go:build unix

package e2e

import (
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func TestTerminalShowsEachServersProgress(t *testing.T) {
	t.Parallel()
	start := newGate(t)
	h := newHome(t,
		entry("quick", mcptest.Stdio(t, mcptest.Spec{Tools: []string{"a", "b"}})),
		entry("slow", mcptest.Stdio(t, mcptest.Spec{Tools: []string{"c"}, StartAfter: start.path})),
		rawEntry("absent", "command: no-such-program"))
	term := h.onTerminal("tools", "list").expect("✓ quick: 2 tools").expect("✗ absent: ").expect("slow: starting")
	start.open()
	term.expect("mcp_slow_c")
	wantEqual(t, "exit status", term.wait(), 0)
}

func TestCallAsksOnTheTerminal(t *testing.T) {
	t.Parallel()
	const question = `{"method":"elicitation/create","params":{"message":"Sign up?\u001b[2J","requestedSchema":{"type":"object",
		"required":["name"],"properties":{"name":{"type":"string"},"age":{"type":"integer"},"news":{"type":"boolean","default":true},
		"teams":{"type":"array","items":{"type":"string","enum":["red","blue"]}}}}}}`
	for era, versions := range map[string][]string{"handshake": nil, "stateless": {mcptest.Stateless}} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{Versions: versions})))
			ask := func() *terminal {
				return h.onTerminal("call", "mcp_a_ask", question).expect(`Sign up?\x1b[2J`).expect("Go on?")
			}
			term := ask().press("\n").
				expect("name (string, required):").press("\n").expect("an answer is required").expect("name (").press("42\n").
				expect("age (").press("old\n").expect("type integer").expect("age (").press("7\n").
				expect("news (").press("\n").
				expect("teams (").press("green\n").expect("choose from: red, blue").expect("teams (").press("red, blue\n").
				expect(`{"action":"accept","content":{"name":"42","age":7,"news":true,"teams":["red","blue"]}}`)
			wantEqual(t, "exit status", term.wait(), 0)

			ask().press("n\n").expect(`{"action":"decline"}`)
			ask().press("y\n").expect("name (").press("\x04").expect(`{"action":"cancel"}`)
			wantEqual(t, "exit status after Ctrl-C", ask().press("\x03").expect("interrupted").wait(), 1)
		})
	}
}

func TestCallShowsProgressAndInterruptCancels(t *testing.T) {
	t.Parallel()
	server := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("a", server))
	term := h.onTerminal("call", "mcp_a_progress", "count=2", "file="+newGate(t).path).expect("a: 2").press("\x03")
	wantEqual(t, "exit status", term.wait(), 1)
	wantEqual(t, "cancellations", server.Count("notifications/cancelled"), 1)
}
