package e2e

import (
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

const writePassesToWork = "the name write_file passes from home:write_file to work:write_file"

// homeOfTwoFileServers has two servers whose tools have the same plain names, and has cached their
// lists.
func homeOfTwoFileServers(t *testing.T) *home {
	spec := mcptest.Spec{Tools: []string{"write_file", "read_file"}}
	h := newHome(t, entry("home", mcptest.HTTP(t, spec)), entry("work", mcptest.HTTP(t, spec)), `talaria: {tool_name: "{tool}"}`)
	h.run("tools", "list").want(0)
	return h
}

func TestEnableAndDisableWarnWhenANamePassesToAnotherTool(t *testing.T) {
	t.Parallel()
	h := homeOfTwoFileServers(t)
	wantContains(t, h.run("tools", "disable", "home:write_file").want(0).stderr, "warning: "+writePassesToWork)
	enabled := h.run("tools", "enable", "home:write_file", "--json").want(0)
	wantContains(t, enabled.stderr, "passes from work:write_file to home:write_file")
	wantContains(t, enabled.stdout, `"handovers"`, `"to_server": "home"`)
	wantContains(t, h.run("tools", "disable", "home").want(0).stderr, writePassesToWork, "the name read_file passes")
	wantContains(t, h.run("tools", "enable", "home").want(0).stderr, "passes from work:read_file to home:read_file")
	wantLacks(t, h.run("tools", "disable", "home:write_file", "work:write_file").want(0).all(), "passes")
}
