package registry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// The names of the tools of a view in the mode [SearchTools].
const (
	ToolSearch   = "tool_search"
	ToolDescribe = "tool_describe"
	ToolCall     = "tool_call"
	// ToolCallReadOnly is offered only with [View.ReadOnlyCall]. It is marked read-only, so a client
	// that runs only such tools unasked can still read through tool search.
	ToolCallReadOnly = "tool_call_read_only"
	// ToolScript is offered only with [View.Scripts].
	ToolScript = "tool_script"
)

// scriptDescription tells a model all that it needs to write a script.
const scriptDescription = "Run JavaScript that calls tools, to filter, join or loop over their results. Only what it returns or logs with console.log reaches you, so keep that small. " +
	"`await tools.NAME(args)` gives the tool's structured content, else its text parsed as JSON, else its text, and throws if the call fails. " +
	"Promise.all runs calls side by side. Integers beyond 2^53 are BigInts. " +
	"A result with images gives its content blocks; return an image block to see it. " +
	"There are no files, network, timers or imports, and nothing is kept between scripts."

// maxToolsetsBytes limits the total length of the toolset names in tool_search's description.
const maxToolsetsBytes = 1 << 10

// searchTools returns the definitions of the view's tools, which are the same in both eras. The
// description of tool_search names the toolsets that scope can see, so that a model knows what to look
// for.
func (v View) searchTools(snapshot *Snapshot, scope Scope) []json.RawMessage {
	define := func(name, description, properties, required string) wire.Object {
		return wire.Object{}.WithText("name", name).WithText("description", description).
			With("inputSchema", fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":[%q]}`, properties, required))
	}
	const nameProperty = `"name":{"type":"string","description":"The tool's name, as tool_search gave it"}`
	readOnly := json.RawMessage(`{"readOnlyHint":true,"openWorldHint":false}`)
	defaultHits, maxHits := v.SearchHits()
	const callProperties = nameProperty + `,"arguments":{"type":"object","description":"The tool's own arguments","additionalProperties":true}`
	howToRun, whatToRun := "Run one with tool_call. ", "Run a tool that tool_search found, and get its result."
	if v.ReadOnlyCall {
		howToRun = "Run one with the tool that its line names in brackets: tool_call_read_only or tool_call. "
		whatToRun = "Run a tool that tool_search marked [tool_call], and get its result."
	}
	whatToDescribe := "Get a tool's full description and the JSON Schema of its arguments, when its signature is not enough."
	if v.Scripts {
		howToRun += "Use tool_script to combine several, or to reduce a large result. "
		whatToDescribe = "Get a tool's full description and TypeScript types, when its signature is not enough."
	}
	definitions := []json.RawMessage{
		define(ToolSearch,
			"Find tools for a task. It matches words, so use those that a tool's name or description would have, and try others if none fits. "+
				"Hits come best first, as signatures in which ? marks an optional argument. "+howToRun+snapshot.DescribeToolsets(scope),
			fmt.Sprintf(`"query":{"type":"string","description":"What the tool should do, in a few words"},`+
				`"limit":{"type":"integer","description":"How many hits to give: %d by default, at most %d"}`, defaultHits, maxHits),
			"query").With("annotations", readOnly).JSON(),
		define(ToolDescribe, whatToDescribe, nameProperty, "name").With("annotations", readOnly).JSON(),
		define(ToolCall, whatToRun, callProperties, "name").JSON(),
	}
	if v.Scripts {
		const codeProperty = `"code":{"type":"string","description":"The body of an async function"}`
		definitions = append(definitions, define(ToolScript, scriptDescription, codeProperty, "code").JSON())
	}
	if !v.ReadOnlyCall {
		return definitions
	}
	// It has no openWorldHint, because the tools that it runs may reach anywhere.
	readOnlyCall := define(ToolCallReadOnly, "Run a tool that tool_search marked [tool_call_read_only], and get its result. It refuses any tool that is not read-only.",
		callProperties, "name").With("annotations", json.RawMessage(`{"readOnlyHint":true}`))
	return append(definitions, readOnlyCall.JSON())
}

// CallToolFor returns the name of the tool with which a model should run a tool that it has found.
func (v View) CallToolFor(e *Entry) string {
	if v.ReadOnlyCall && e.Item.ReadOnly() {
		return ToolCallReadOnly
	}
	return ToolCall
}

// DescribeToolsets returns a sentence for a model that names each toolset in which scope can see a
// tool.
func (s *Snapshot) DescribeToolsets(scope Scope) string {
	var names []string
	seen := map[string]bool{}
	size := 0
	for e := range s.Visible(Tool, scope) {
		if seen[e.Toolset] || e.ForEveryone {
			continue
		}
		seen[e.Toolset] = true
		size += len(e.Toolset)
		if size > maxToolsetsBytes {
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

// IsToSearchTool reports whether the call is to one of the tools of a view in the mode
// [SearchTools], other than [ToolScript].
func (c *Call) IsToSearchTool() bool {
	return c.mayNameViewTool() && c.View.isSearchToolName(c.Params.Text("name"))
}

// IsToScriptTool reports whether the call is to the [ToolScript] of its view.
func (c *Call) IsToScriptTool() bool {
	return c.View.Scripts && c.mayNameViewTool() && c.Params.Text("name") == ToolScript
}

// mayNameViewTool reports whether the call could be to a tool that its view adds. The name in an
// unwrapped call or in a script's call always refers to a tool in the registry.
func (c *Call) mayNameViewTool() bool {
	return c.View.Mode == SearchTools && c.Method == wire.CallTool && !c.unwrapped && !c.FromScript
}

func (v View) isSearchToolName(name string) bool {
	return name == ToolSearch || name == ToolDescribe || v.isCallToolName(name)
}

func (v View) isCallToolName(name string) bool {
	return name == ToolCall || v.ReadOnlyCall && name == ToolCallReadOnly
}

// IsReadOnlyCall reports whether the call was unwrapped from a tool_call_read_only. Each time that such
// a call is routed, [Snapshot.ToolsFor] finds its tool only if the current definition is read-only.
func (c *Call) IsReadOnlyCall() bool { return c.View.onlyReadOnly }

// Unwrap replaces a well-formed tool_call or tool_call_read_only with the call that it contains. It
// reports whether the call has been unwrapped, now or earlier. The hub calls it, but code that needs
// to know the real tool sooner may call it first, because a call is unwrapped at most once.
func (c *Call) Unwrap() bool {
	if c.IsToSearchTool() && c.View.isCallToolName(c.Params.Text("name")) && c.CheckKeys() == nil {
		if name, arguments, problem := ParseToolCall(c.Arguments()); problem == "" {
			c.View.onlyReadOnly = c.Params.Text("name") == ToolCallReadOnly
			c.Params = c.Params.WithText("name", name).With("arguments", arguments)
			c.unwrapped, c.FromModel = true, true
		}
	}
	return c.unwrapped
}

// ParseToolCall returns the name and arguments of the call that the arguments of a tool_call
// describe. If they are malformed, problem is a sentence that tells the model why.
func ParseToolCall(raw json.RawMessage) (name string, arguments json.RawMessage, problem string) {
	outer := wire.Pick(raw, "name", "arguments")
	arguments = outer.Get("arguments")
	// Some models encode the nested object as a string.
	if text, isText := wire.Text(arguments); isText {
		arguments = []byte(cmp.Or(strings.TrimSpace(text), "{}"))
		if wire.Validate(arguments, wire.UniqueKeys) != nil {
			return "", nil, "'arguments' must be a JSON object."
		}
	}
	name = outer.Text("name")
	if name == "" {
		return "", nil, "Missing required parameter 'name'."
	}
	for member := range wire.EachMember(raw) {
		// Ignoring another member would run a different call from the one that the model meant.
		if member.Name != "name" && member.Name != "arguments" {
			return "", nil, fmt.Sprintf("Put the tool's own arguments, such as %.80q, inside 'arguments'.", member.Name)
		}
	}
	switch {
	case arguments == nil || wire.IsEmptyArray(arguments):
		arguments = wire.Empty()
	case !wire.IsObject(arguments):
		return "", nil, "'arguments' must be a JSON object."
	}
	return name, arguments, ""
}
