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

// lazyIndex returns a function that builds the search index of a snapshot when it is first called. The
// index has every offered tool, and each search filters it by scope.
func lazyIndex(snapshot *registry.Snapshot) func() *search.Index {
	return sync.OnceValue(func() *search.Index {
		return search.NewIndex(slices.Collect(snapshot.Visible(registry.Tool, registry.LocalUser().Scope)))
	})
}

// Search returns up to limit tools that scope can see, best match for the query first. It waits for
// starting servers as [Hub.Ready] does.
func (h *Hub) Search(ctx context.Context, scope registry.Scope, query string, limit int) []*registry.Entry {
	h.Revalidate(registry.Tool)
	current := h.waitForState(ctx, func(s *state) bool { return s.ready })
	isVisible := func(e *registry.Entry) bool { return current.snapshot.Lookup(registry.Tool, e.Name, scope) == e }
	return current.index().Search(query, limit, isVisible)
}

// unwrapToolCall replaces a call to tool_call or tool_call_read_only with the call that it contains.
func unwrapToolCall(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		unwrapped := call.Unwrap()
		result, err := next(ctx, call)
		// The client called tool_call, which exists. An unknown name in its arguments is the model's
		// mistake, so the model gets a result instead of the client getting a protocol error.
		if unwrapped && call.Entry == nil && wire.HasCode(err, wire.CodeInvalidParams) && ctx.Err() == nil {
			if call.IsReadOnlyCall() {
				return unknownReadOnlyTool(call.Params.Text("name")), nil
			}
			return unknownTool(call.Params.Text("name")), nil
		}
		return result, err
	}
}

// answerSearchTools answers the calls to the tools of a view in the mode [registry.SearchTools], and
// passes all other calls on.
func (h *Hub) answerSearchTools(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if !call.IsToSearchTool() {
			return next(ctx, call)
		}
		registry.NotifyQueued(call.Peer)
		arguments := wire.Pick(call.Arguments(), "name", "query", "limit")
		switch call.Params.Text("name") {
		case registry.ToolSearch:
			return h.searchResult(ctx, call, arguments), context.Cause(ctx)
		case registry.ToolDescribe:
			return h.describeResult(ctx, call, arguments.Text("name")), context.Cause(ctx)
		default:
			// This is a malformed tool_call, since a well-formed one has been unwrapped by now.
			_, _, problem := registry.ParseToolCall(call.Arguments())
			return wire.ErrorResult("The call did not run. " + problem), nil
		}
	}
}

// unknownTool returns the result for a name that can't be routed. Like [notFound], it does not reveal
// whether the tool is hidden, out of scope or absent.
func unknownTool(name string) json.RawMessage {
	return wire.ErrorResult(fmt.Sprintf("Unknown tool: %.200s. Find its name with tool_search.", name))
}

// unknownReadOnlyTool is like [unknownTool], for a name that may also belong to a tool that is not
// read-only.
func unknownReadOnlyTool(name string) json.RawMessage {
	return wire.ErrorResult(fmt.Sprintf("The call did not run. There is no read-only tool %.200s. If tool_search marks it [tool_call], run it with tool_call.", name))
}

// searchResult answers tool_search with one line for each matching tool.
func (h *Hub) searchResult(ctx context.Context, call *registry.Call, arguments wire.Object) json.RawMessage {
	scope := call.Caller.Scope
	query := arguments.Text("query")
	if strings.TrimSpace(query) == "" {
		return wire.ErrorResult("Missing required parameter 'query': say in a few words what the tool should do.")
	}
	limit, maxLimit := call.View.SearchHits()
	// The limit is accepted as a number or as a string, because models write both.
	limitText := strings.Trim(string(arguments.Get("limit")), `"`)
	if requested, err := strconv.ParseFloat(limitText, 64); err == nil && requested >= 1 {
		limit = int(min(requested, float64(maxLimit)))
	}
	signature := search.Signature
	if call.View.Scripts {
		signature = search.TypeScriptSignature
	}
	var lines []string
	for _, e := range h.Search(ctx, scope, query, limit) {
		line := signature(e)
		if call.View.ReadOnlyCall {
			line = "[" + call.View.CallToolFor(e) + "] " + line
		}
		lines = append(lines, line)
	}
	if lines == nil {
		return wire.TextResult("No tool matches those words. Try others. " + h.Snapshot().DescribeToolsets(scope)).JSON()
	}
	return wire.TextResult(strings.Join(lines, "\n")).JSON()
}

// describeResult answers tool_describe with a tool's definition.
func (h *Hub) describeResult(ctx context.Context, call *registry.Call, name string) json.RawMessage {
	if name == "" {
		return wire.ErrorResult("Missing required parameter 'name'.")
	}
	found := h.Resolve(ctx, &registry.Call{Method: wire.CallTool, Params: wire.Object{}.WithText("name", name), Caller: call.Caller, FromModel: true})
	if len(found) == 0 {
		return unknownTool(name)
	}
	if call.View.Scripts {
		return wire.TextResult(search.TypeScriptDeclaration(found[0])).JSON()
	}
	// The omitted members are meant for clients, and would only cost the model tokens.
	definition := found[0].Definition(call.Peer.Capabilities().Stateless).Without("icons", "execution", "_meta")
	return wire.TextResult(string(definition.JSON())).JSON()
}
