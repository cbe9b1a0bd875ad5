package e2e

import (
	"fmt"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func TestMessagingAloneAsksForNoServers(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.run("tools", "list").want(0, "talaria mcp import")
	for _, command := range [][]string{{"call", "conversations_list"}, {"tools", "list"}, {"tools", "search", "send"}} {
		wantEqual(t, fmt.Sprint("stderr of ", command), h.run(append(command, "-t", "messaging")...).want(0).stderr, "")
	}
}

func TestReportsAreObjectsWithTheSameNames(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{Tools: []string{"echo"}})))
	h.run("call", "a:echo").want(0)
	h.run("activity", "--json").want(0, `"duration_ms"`)
	h.run("mcp", "test", "a", "--json").want(0, `"duration_ms"`)
	wantEqual(t, "summary", h.run("tools", "--summary", "--json").want(0).stdout, h.run("mcp", "list", "--json").want(0).stdout)
	wantEqual(t, "changes", fmt.Sprint(value(h.run("tools", "disable", "a", "--json").want(0).stdout).at("changes").each("server")), "[a]")
}

func TestAnEmptyListSaysWhichServersAreOff(t *testing.T) {
	t.Parallel()
	h := newHome(t, rawEntry("a", "command: a", "enabled: false"))
	h.run("tools", "list", "-t", "a").want(0, `Server "a" is off: enabled is false`)
}
