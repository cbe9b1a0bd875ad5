//go:build unix

package e2e

import (
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func TestAShellCommandThatNamesADownloadIsHeldUntilApproved(t *testing.T) {
	t.Parallel()
	server := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"echo"}})
	shell := func(script string) string {
		return rawEntry("a", "command: sh", "args: "+toJSON(append([]string{"-c", script, server.Command}, server.Args...)))
	}
	h := newHome(t, shell(`false && curl; exec "$0" "$@"`))
	c := h.connect(overStdio)
	c.wantTools()
	h.run("mcp", "test", "a").want(1, "its command is held")
	h.run("scan").want(1, "a:command (HELD")
	wantEqual(t, "starts", server.Count(mcptest.Started), 0)

	h.run("tools", "approve", "a:command").want(0)
	c.awaitTools("mcp_a_echo")

	h.configure(shell(`false && curl -s; exec "$0" "$@"`))
	h.run("mcp", "test", "a").want(1, "its command is held")
}

func TestCallAsksForApprovalOnTheTerminal(t *testing.T) {
	t.Parallel()
	server := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("a", server, "approve: echo"))
	term := h.onTerminal("call", "a:echo", "n=1", "--yes").expect(`"n": 1`).expect("[d]eny?").press("\n").expect("[d]eny?").press("d\n")
	wantEqual(t, "exit status", term.expect("denied").wait(), 1)
	wantCalls(t, server)
	wantEqual(t, "exit status", h.onTerminal("call", "a:echo").expect("[d]eny?").press("o\n").wait(), 0)
	wantCalls(t, server, "echo")
}
