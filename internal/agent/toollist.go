package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/talaria-mcp/talaria/internal/agent/schema"
	"github.com/talaria-mcp/talaria/internal/policy/cut"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// bytesPerToken is a rough average, which is precise enough to choose between listing the
// tools and tool search.
const bytesPerToken = 4

// A ToolList holds the tools of one request to a model, with their schemas repaired for the
// provider. It does not change after it has been built.
type ToolList struct {
	Tools    []Tool
	Withheld []Withheld
	// View is the form in which the tools are offered.
	View registry.View

	dialect schema.Dialect
	schemas map[string]schema.Repaired // by tool name
	// searchHint and instructions are sections of the system prompt, and may be empty. They
	// hold the names of the tools behind tool search, and the servers' instructions.
	searchHint, instructions string
	// repairs holds this list's repaired schemas, and earlier holds the previous list's, for reuse.
	repairs, earlier repairCache
}

// Withheld names a tool that is left out because the provider would refuse any request that
// had it.
type Withheld struct {
	Tool   string `json:"tool"`
	Reason string `json:"reason"`
}

// A repairCache holds the outcome of [schema.Repair] for each of its inputs.
type repairCache map[repairInput]repairOutcome

type repairInput struct {
	dialect      schema.Dialect
	tool, schema string
}

type repairOutcome struct {
	repaired schema.Repaired
	err      error
}

func newToolList(dialect schema.Dialect, earlier repairCache) *ToolList {
	return &ToolList{Withheld: []Withheld{}, dialect: dialect, schemas: map[string]schema.Repaired{}, repairs: repairCache{}, earlier: earlier}
}

// repair is [schema.Repair], but reuses the previous list's outcome for the same input.
func (l *ToolList) repair(tool string, inputSchema json.RawMessage) (schema.Repaired, error) {
	input := repairInput{l.dialect, tool, string(inputSchema)}
	outcome, known := l.earlier[input]
	if !known {
		outcome.repaired, outcome.err = schema.Repair(l.dialect, tool, inputSchema)
	}
	l.repairs[input] = outcome
	return outcome.repaired, outcome.err
}

// add adds a tool, given as its MCP definition, to Tools. If the provider can't accept it, it
// is added to Withheld.
func (l *ToolList) add(definition wire.Object) {
	name := definition.Text("name")
	repaired, err := l.repair(name, definition.Get("inputSchema"))
	if _, taken := l.schemas[name]; taken {
		err = fmt.Errorf("another tool is named %s", name)
	} else if len(l.Tools) == l.dialect.MaxTools() {
		err = fmt.Errorf("the provider takes only %d tools, and tools.tool_search is off", len(l.Tools))
	}
	if err != nil {
		l.Withheld = append(l.Withheld, Withheld{name, err.Error()})
		return
	}
	l.schemas[name] = repaired
	l.Tools = append(l.Tools, Tool{name, definition.Text("description"), repaired.JSON})
}

// ToolList returns the tools that the model would be offered now. These are all the tools that
// the caller may use or, if those are too many or too large, the tools of tool search.
func (a *Agent) ToolList(ctx context.Context) *ToolList {
	a.Hub.Revalidate(registry.Tool)
	snapshot := a.Hub.Ready(ctx)
	toolList := newToolList(a.Model.dialect(), a.repairs)
	a.repairs = toolList.repairs
	toolList.instructions = snapshot.Instructions(a.Caller.Scope)
	var definitions []wire.Object
	var names []string
	size := 0
	for e := range snapshot.Visible(registry.Tool, a.Caller.Scope) {
		definition := e.Definition(true)
		definitions = append(definitions, definition)
		names = append(names, e.Name)
		size += len(e.Name) + len(definition.Get("description")) + len(definition.Get("inputSchema"))
	}
	tooLarge := float64(size)/bytesPerToken > a.Search.ThresholdPercent/100*float64(a.Model.ContextLength)
	// An infinite threshold means that tool search is off.
	tooMany := len(definitions) >= toolList.dialect.MaxTools() && !math.IsInf(a.Search.ThresholdPercent, 1)
	if tooLarge || tooMany {
		toolList.View = registry.View{Mode: registry.SearchTools, DefaultHits: a.Search.DefaultLimit, MaxHits: a.Search.MaxLimit}
		searchTools, _ := wire.Elements(toolList.View.List(snapshot, registry.Tool, a.Caller.Scope, true))
		definitions = nil
		for _, raw := range searchTools {
			definitions = append(definitions, wire.Fields(raw))
		}
		if list := strings.Join(names, ", "); len(list)/bytesPerToken < a.Search.ListingTokens {
			toolList.searchHint = "These tools can be found with " + registry.ToolSearch + " and run with " + registry.ToolCall + ": " + list
		}
	}
	// This tool is offered before any result is cut, because adding it later would
	// change the start of the conversation, to which Claude's thinking is bound. It takes
	// the place of another tool only once it is needed.
	if len(definitions) > 0 && len(definitions) < toolList.dialect.MaxTools() || !a.truncated.IsEmpty() || snapshot.Lookup(registry.Tool, cut.ToolName, a.Caller.Scope) != nil {
		toolList.add(wire.Fields([]byte(cut.ToolDefinition)))
	}
	for _, definition := range definitions {
		if definition.Text("name") != cut.ToolName {
			toolList.add(definition)
		}
	}
	return toolList
}
