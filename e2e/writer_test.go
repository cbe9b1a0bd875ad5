package e2e

import (
	"fmt"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// Half the commands have a home of their own, and share only the file.
func TestCommandsAtOnceLoseNoEdit(t *testing.T) {
	t.Parallel()
	var tools []string
	for i := range 12 {
		tools = append(tools, fmt.Sprint("tool", i))
	}
	h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{Tools: tools})))
	var commands []*process
	for i, tool := range tools {
		home := h.dir
		if i%2 == 0 {
			home = t.TempDir()
		}
		commands = append(commands, h.start("--home", home, "--config", h.path("config.yaml"), "tools", "disable", "a:"+tool))
	}
	for _, command := range commands {
		wantEqual(t, "exit status", command.wait(), 0)
	}
	h.run("tools", "list").want(0, "0 tools offered, 12 hidden")
}
