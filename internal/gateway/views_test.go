package gateway

import (
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func TestOneGatewayServesEachConnectionItsOwnView(t *testing.T) {
	listing := sharedEndpoint(t, mcptest.Spec{Tools: []string{"echo"}})
	searching := &endpoint{listing.Gateway, listing.authenticate, registry.View{Mode: registry.SearchTools}}
	wrapped := wire.Object{}.WithText("name", registry.ToolCall).With("arguments", []byte(`{"name":"echo"}`))
	for _, tt := range []struct {
		endpoint *endpoint
		tools    string
		unwraps  bool
	}{{listing, "echo", false}, {searching, "tool_search tool_describe tool_call", true}, {listing, "echo", false}} {
		definitions, _ := wire.Elements(tt.endpoint.resultFor(t, "one", "", registry.Tool.Method(), nil).Get("tools"))
		var names []string
		for _, definition := range definitions {
			names = append(names, wire.Fields(definition).Text("name"))
		}
		if got := strings.Join(names, " "); got != tt.tools {
			t.Errorf("got the tools %q, want %q", got, tt.tools)
		}
		if w, answer := tt.endpoint.send("one", "", wire.CallTool, wrapped); (answer.Result != nil) != tt.unwraps {
			t.Errorf("with the tools %q, a tool_call got %s", tt.tools, w.Body)
		}
	}
}
