package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/search"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// lazyIndex indexes a snapshot when it is first searched.
func lazyIndex(snapshot *registry.Snapshot) func() *search.Index {
	return sync.OnceValue(func() *search.Index {
		return search.NewIndex(slices.Collect(snapshot.Visible(registry.Tool, registry.LocalUser().Scope)))
	})
}

// Search returns the best tools for a query among those that scope can see.
// It waits for servers as the first list does.
func (h *Hub) Search(ctx context.Context, scope registry.Scope, query string, limit int) []*registry.Entry {
	h.Revalidate(registry.Tool)
	v := h.waitForState(ctx, func(v *state) bool { return v.ready })
	return v.index().Search(query, limit, func(e *registry.Entry) bool { return v.snapshot.Lookup(registry.Tool, e.Name, scope) == e })
}

// unwrapToolCall makes a tool_call take the path of the call that it stands for.
func unwrapToolCall(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		unwrapped := call.Unwrap()
		result, err := next(ctx, call)
		// The client called a tool that exists, so a wrong name inside it is for the model to read.
		if unwrapped && call.Entry == nil && wire.HasCode(err, wire.CodeInvalidParams) && ctx.Err() == nil {
			return unknownTool(call.Params.Text("name")), nil
		}
		return result, err
	}
}

// answerSearchTools answers the calls to the three tools of a view in search mode.
func (h *Hub) answerSearchTools(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if !call.IsToSearchTool() {
			return next(ctx, call)
		}
		registry.NotifyQueued(call.Peer)
		arguments := call.Params.Object("arguments")
		switch call.Params.Text("name") {
		case registry.ToolSearch:
			return h.searchResult(ctx, call, arguments), context.Cause(ctx)
		case registry.ToolDescribe:
			return h.describeResult(ctx, call, arguments.Text("name")), context.Cause(ctx)
		default: // A well-formed tool_call has been unwrapped by now.
			_, _, problem := registry.ParseToolCall(arguments)
			return wire.ErrorResult("The call did not run. " + problem), nil
		}
	}
}

// unknownTool is the same for what is hidden, out of scope or absent.
func unknownTool(name string) json.RawMessage {
	return wire.ErrorResult(fmt.Sprintf("Unknown tool: %.200s. Find its name with tool_search.", name))
}

func (h *Hub) searchResult(ctx context.Context, call *registry.Call, arguments wire.Object) json.RawMessage {
	scope := call.Caller.Scope
	query := arguments.Text("query")
	if strings.TrimSpace(query) == "" {
		return wire.ErrorResult("Missing required parameter 'query': say in a few words what the tool should do.")
	}
	limit, most := call.View.SearchHits()
	if asked, err := strconv.ParseFloat(strings.Trim(string(arguments.Get("limit")), `"`), 64); err == nil && asked >= 1 {
		limit = int(min(asked, float64(most)))
	}
	var lines []string
	for _, e := range h.Search(ctx, scope, query, limit) {
		lines = append(lines, search.Signature(e))
	}
	if lines == nil {
		return wire.TextResult("No tool matches those words. Try others. " + h.Snapshot().DescribeToolsets(scope)).JSON()
	}
	return wire.TextResult(strings.Join(lines, "\n")).JSON()
}

func (h *Hub) describeResult(ctx context.Context, call *registry.Call, name string) json.RawMessage {
	if name == "" {
		return wire.ErrorResult("Missing required parameter 'name'.")
	}
	found := h.Resolve(ctx, &registry.Call{Method: wire.CallTool, Params: wire.Object{}.WithText("name", name), Caller: call.Caller})
	if len(found) == 0 {
		return unknownTool(name)
	}
	// The rest of a definition is for clients, and would only cost the model tokens.
	definition := found[0].Definition(call.Peer.Capabilities().Stateless).Without("icons", "execution", "_meta")
	return wire.TextResult(string(definition.JSON())).JSON()
}
