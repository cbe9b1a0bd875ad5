package hub

import (
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func TestTheSearchViewKeepsToTheCallersScope(t *testing.T) {
	t.Parallel()
	private := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"who"}})
	r := startHub(t, entry("private", private))
	addBuiltin(r, registry.Builtin{Name: "who"}, principal)
	r.awaitTools("mcp_private_who who")
	view, guest := registry.View{Mode: registry.SearchTools}, registry.Caller{Principal: "guest", Scope: registry.Scope{Toolsets: []string{"own"}}}
	ask := func(caller registry.Caller, tool, key, value string) string {
		params := wire.Object{}.WithText("name", tool).With("arguments", wire.Object{}.WithText(key, value).JSON())
		raw, err := r.Call(t.Context(), &registry.Call{Method: wire.CallTool, Params: params, Caller: caller, View: view, Peer: silentPeer{}})
		must(t, err)
		blocks, _ := wire.Elements(wire.Fields(raw).Get("content"))
		return wire.Fields(blocks[0]).Text("text")
	}

	wantEqual(t, "the owner finds it", strings.Contains(ask(registry.LocalUser(), registry.ToolSearch, "query", "private"), "mcp_private_who"), true)
	wantEqual(t, "the guest's hits", ask(guest, registry.ToolSearch, "query", "who"), "who() - A tool for tests")
	wantEqual(t, "the guest's call", ask(guest, registry.ToolCall, "name", "who"), "guest test")
	for _, tool := range []string{registry.ToolDescribe, registry.ToolCall} {
		wantEqual(t, tool+" refuses", strings.HasPrefix(ask(guest, tool, "name", "mcp_private_who"), "Unknown tool"), true)
	}
	shown := ask(guest, registry.ToolSearch, "query", "private") + string(view.List(r.Snapshot(), registry.Tool, guest.Scope, false))
	wantEqual(t, "the guest learns of the server", strings.Contains(shown, "private"), false)
	wantEqual(t, "calls to it", private.Count(wire.CallTool), 0)
}
