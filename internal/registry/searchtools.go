package registry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// The tools of a view in the mode [SearchTools].
const (
	ToolSearch   = "tool_search"
	ToolDescribe = "tool_describe"
	ToolCall     = "tool_call"
)

// maxToolsetsBytes limits the names of toolsets in tool_search's description.
const maxToolsetsBytes = 1 << 10

// searchTools returns the definitions of the three tools, which are the same in both eras. They
// name the toolsets that scope can see, so that a model knows what to look for.
func (v View) searchTools(snapshot *Snapshot, scope Scope) []json.RawMessage {
	define := func(name, description, properties, required string) wire.Object {
		return wire.Object{}.WithText("name", name).WithText("description", description).
			With("inputSchema", fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":[%q]}`, properties, required))
	}
	const name = `"name":{"type":"string","description":"The tool's name, as tool_search gave it"}`
	readOnly := json.RawMessage(`{"readOnlyHint":true,"openWorldHint":false}`)
	usual, most := v.SearchHits()
	return []json.RawMessage{
		define(ToolSearch,
			"Find tools for a task. It matches words, so use those that a tool's name or description would have, and try others if none fits. "+
				"Hits come best first, as signatures in which ? marks an optional argument. Run one with tool_call. "+snapshot.DescribeToolsets(scope),
			fmt.Sprintf(`"query":{"type":"string","description":"What the tool should do, in a few words"},`+
				`"limit":{"type":"integer","description":"How many hits to give: %d by default, at most %d"}`, usual, most),
			"query").With("annotations", readOnly).JSON(),
		define(ToolDescribe, "Get a tool's full description and the JSON Schema of its arguments, when its signature is not enough.",
			name, "name").With("annotations", readOnly).JSON(),
		define(ToolCall, "Run a tool that tool_search found, and get its result.",
			name+`,"arguments":{"type":"object","description":"The tool's own arguments","additionalProperties":true}`, "name").JSON(),
	}
}

// DescribeToolsets returns a sentence for a model that names the toolsets of which scope can see a tool.
func (s *Snapshot) DescribeToolsets(scope Scope) string {
	var names []string
	seen, size := map[string]bool{}, 0
	for e := range s.Visible(Tool, scope) {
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

// IsToSearchTool reports whether the call is to one of its view's three search tools.
func (c *Call) IsToSearchTool() bool {
	if c.View.Mode != SearchTools || c.Method != wire.CallTool || c.unwrapped {
		return false
	}
	name := c.Params.Text("name")
	return name == ToolSearch || name == ToolDescribe || name == ToolCall
}

// Unwrap turns a well-formed tool_call into the call that it stands for, and reports
// whether the call came that way. The hub calls it, and so may a caller that needs
// to know the real tool sooner: a call is unwrapped only once.
func (c *Call) Unwrap() bool {
	if c.IsToSearchTool() && c.Params.Text("name") == ToolCall && c.CheckKeys() == nil {
		if name, arguments, problem := ParseToolCall(c.Params.Object("arguments")); problem == "" {
			c.Params = c.Params.WithText("name", name).With("arguments", arguments)
			c.unwrapped = true
		}
	}
	return c.unwrapped
}

// ParseToolCall reads the arguments of a tool_call. If they are malformed, problem tells the model why.
func ParseToolCall(outer wire.Object) (name string, arguments json.RawMessage, problem string) {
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
