package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/search"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// The tools of a [SearchView].
const (
	ToolSearch   = "tool_search"
	ToolDescribe = "tool_describe"
	ToolCall     = "tool_call"
)

// The number of hits that a search gives unless asked otherwise, and at most.
const (
	DefaultSearchLimit = 5
	MaxSearchLimit     = 25
)

// maxToolsetsBytes bounds the names of toolsets in tool_search's description.
const maxToolsetsBytes = 1 << 10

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
	v := h.await(ctx, func(v *view) bool { return v.ready })
	return v.index().Search(query, limit, func(e *registry.Entry) bool { return v.snapshot.Lookup(registry.Tool, e.Name, scope) == e })
}

// A SearchView shows a model three tools in place of the whole registry: one
// to search it, one to describe a tool, and one to call it.
type SearchView struct {
	Hub *Hub
	// DefaultLimit and MaxLimit, if set, replace [DefaultSearchLimit] and [MaxSearchLimit].
	DefaultLimit, MaxLimit int
}

func (v SearchView) limits() (usual, most int) {
	most = cmp.Or(v.MaxLimit, MaxSearchLimit)
	return min(cmp.Or(v.DefaultLimit, DefaultSearchLimit), most), most
}

// Definitions returns the three tools, which are the same in both eras. They
// name the toolsets that scope can see, so that a model knows what to look for.
func (v SearchView) Definitions(snapshot *registry.Snapshot, scope registry.Scope) []json.RawMessage {
	define := func(name, description, properties, required string) wire.Object {
		return wire.Object{}.WithText("name", name).WithText("description", description).
			With("inputSchema", fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":[%q]}`, properties, required))
	}
	const name = `"name":{"type":"string","description":"The tool's name, as tool_search gave it"}`
	readOnly := json.RawMessage(`{"readOnlyHint":true,"openWorldHint":false}`)
	usual, most := v.limits()
	return []json.RawMessage{
		define(ToolSearch,
			"Find tools for a task. It matches words, so use those that a tool's name or description would have, and try others if none fits. "+
				"Hits come best first, as signatures in which ? marks an optional argument. Run one with tool_call. "+toolsetsOf(snapshot, scope),
			fmt.Sprintf(`"query":{"type":"string","description":"What the tool should do, in a few words"},`+
				`"limit":{"type":"integer","description":"How many hits to give: %d by default, at most %d"}`, usual, most),
			"query").With("annotations", readOnly).JSON(),
		define(ToolDescribe, "Get a tool's full description and the JSON Schema of its arguments, when its signature is not enough.",
			name, "name").With("annotations", readOnly).JSON(),
		define(ToolCall, "Run a tool that tool_search found, and get its result.",
			name+`,"arguments":{"type":"object","description":"The tool's own arguments","additionalProperties":true}`, "name").JSON(),
	}
}

// Differs reports whether scope's definitions are not those that it had in before.
func (SearchView) Differs(before, after *registry.Snapshot, scope registry.Scope) bool {
	return toolsetsOf(before, scope) != toolsetsOf(after, scope)
}

func toolsetsOf(snapshot *registry.Snapshot, scope registry.Scope) string {
	var names []string
	seen, size := map[string]bool{}, 0
	for e := range snapshot.Visible(registry.Tool, scope) {
		if seen[e.Toolset] {
			continue
		}
		seen[e.Toolset] = true
		if size += len(e.Toolset); size > maxToolsetsBytes {
			names = append(names, "and more")
			break
		}
		names = append(names, redact.OneLine(cmp.Or(e.Server, e.Toolset), 0))
	}
	if names == nil {
		return "There are no tools just now."
	}
	return "There are tools for: " + strings.Join(names, ", ") + "."
}

// Unwrap turns a well-formed tool_call into the call that it stands for, and
// leaves any other alone. [SearchView.Call] does so itself: this is for callers
// that need to know the real tool sooner.
func (v SearchView) Unwrap(call *registry.Call) {
	if v.Answers(call) && call.Params.Text("name") == ToolCall && checkParams(call) == nil {
		if name, arguments, problem := innerCall(call.Params.Object("arguments")); problem == "" {
			call.Params, call.Unwrapped = call.Params.WithText("name", name).With("arguments", arguments), true
		}
	}
}

// Answers reports whether a call is to one of the three tools.
func (SearchView) Answers(call *registry.Call) bool {
	name := call.Params.Text("name")
	return call.Method == wire.CallTool && !call.Unwrapped && (name == ToolSearch || name == ToolDescribe || name == ToolCall)
}

func innerCall(outer wire.Object) (name string, arguments json.RawMessage, problem string) {
	arguments = outer.Get("arguments")
	if text, isText := wire.Text(arguments); isText { // some models encode a nested object twice
		if arguments = []byte(cmp.Or(strings.TrimSpace(text), "{}")); wire.Validate(arguments, wire.UniqueKeys) != nil {
			return "", nil, "'arguments' must be a JSON object."
		}
	}
	switch stray := outer.Without("name", "arguments"); {
	case outer.Text("name") == "":
		return "", nil, "Missing required parameter 'name'."
	case len(stray) > 0: // to drop it would run another call than the one meant
		return "", nil, fmt.Sprintf("Put the tool's own arguments, such as %.80q, inside 'arguments'.", stray[0].Name)
	case arguments == nil:
		arguments = wire.Empty()
	case !wire.IsObject(arguments):
		return "", nil, "'arguments' must be a JSON object."
	}
	return outer.Text("name"), arguments, ""
}

// Call is [Hub.Call] with the three tools added. What tool_call wraps takes the
// path of any other call, once.
func (v SearchView) Call(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	if v.Unwrap(call); !v.Answers(call) {
		result, err := v.Hub.Call(ctx, call)
		if call.Unwrapped && call.Entry == nil && ctx.Err() == nil {
			return unknownTool(call.Params.Text("name")), nil
		}
		return result, err
	}
	if err := checkParams(call); err != nil {
		return nil, err
	}
	if call.Queued != nil {
		call.Queued()
	}
	switch arguments := call.Params.Object("arguments"); call.Params.Text("name") {
	case ToolSearch:
		return v.search(ctx, call.Caller.Scope, arguments), context.Cause(ctx)
	case ToolDescribe:
		return v.describe(ctx, call, arguments.Text("name")), context.Cause(ctx)
	default:
		_, _, problem := innerCall(arguments)
		return wire.ErrorResult("The call did not run. " + problem), nil
	}
}

// unknownTool is the same for what is hidden, out of scope or absent.
func unknownTool(name string) json.RawMessage {
	return wire.ErrorResult(fmt.Sprintf("Unknown tool: %.200s. Find its name with tool_search.", name))
}

func (v SearchView) search(ctx context.Context, scope registry.Scope, arguments wire.Object) json.RawMessage {
	query := arguments.Text("query")
	if strings.TrimSpace(query) == "" {
		return wire.ErrorResult("Missing required parameter 'query': say in a few words what the tool should do.")
	}
	limit, most := v.limits()
	if asked, err := strconv.ParseFloat(strings.Trim(string(arguments.Get("limit")), `"`), 64); err == nil && asked >= 1 {
		limit = int(min(asked, float64(most)))
	}
	var lines []string
	for _, e := range v.Hub.Search(ctx, scope, query, limit) {
		lines = append(lines, search.Signature(e))
	}
	if lines == nil {
		return wire.TextResult("No tool matches those words. Try others. " + toolsetsOf(v.Hub.Snapshot(), scope)).JSON()
	}
	return wire.TextResult(strings.Join(lines, "\n")).JSON()
}

func (v SearchView) describe(ctx context.Context, call *registry.Call, name string) json.RawMessage {
	if name == "" {
		return wire.ErrorResult("Missing required parameter 'name'.")
	}
	found := v.Hub.Resolve(ctx, &registry.Call{Method: wire.CallTool, Params: wire.Object{}.WithText("name", name), Caller: call.Caller})
	if len(found) == 0 {
		return unknownTool(name)
	}
	// The rest of a definition is for clients, and would only cost the model tokens.
	definition := found[0].Definition(call.Peer.Capabilities().Stateless).Without("icons", "execution", "_meta")
	return wire.TextResult(string(definition.JSON())).JSON()
}
