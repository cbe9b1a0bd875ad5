package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/talaria-mcp/talaria/internal/agent/schema"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// bytesPerToken is near enough to choose between listing and searching.
const bytesPerToken = 4

// An ToolList is the registry as the model sees it in one round.
type ToolList struct {
	Tools    []Tool
	Withheld []Withheld
	// View is the form in which the tools are offered.
	View registry.View

	dialect                  schema.Dialect
	schemas                  map[string]schema.Repaired
	searchHint, instructions string
	// repairs holds this offer's schemas, and earlier holds those that it may reuse.
	repairs, earlier repairCache
}

// Withheld names a tool that the provider would refuse the whole request for.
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

func (l *ToolList) repair(tool string, inputSchema json.RawMessage) (schema.Repaired, error) {
	input := repairInput{l.dialect, tool, string(inputSchema)}
	outcome, known := l.earlier[input]
	if !known {
		outcome.repaired, outcome.err = schema.Repair(l.dialect, tool, inputSchema)
	}
	l.repairs[input] = outcome
	return outcome.repaired, outcome.err
}

// add offers a tool, given in MCP's form, if the dialect has a way to.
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
	l.schemas[name], l.Tools = repaired, append(l.Tools, Tool{name, definition.Text("description"), repaired.JSON})
}

// ToolList returns what the model would be offered now.
func (a *Agent) ToolList(ctx context.Context) *ToolList {
	a.Hub.Revalidate(registry.Tool)
	snapshot, toolList := a.Hub.Ready(ctx), newToolList(a.Model.dialect(), a.repairs)
	a.repairs = toolList.repairs
	toolList.instructions = snapshot.Instructions(a.Caller.Scope)
	var definitions []wire.Object
	var names []string
	size := 0
	for e := range snapshot.Visible(registry.Tool, a.Caller.Scope) {
		definition := e.Definition(true)
		definitions, names = append(definitions, definition), append(names, e.Name)
		size += len(e.Name) + len(definition.Get("description")) + len(definition.Get("inputSchema"))
	}
	tooLarge := float64(size)/bytesPerToken > a.Search.ThresholdPercent/100*float64(a.Model.ContextLength)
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
	// change the start of the conversation, to which Claude's thinking is bound.
	if len(definitions) > 0 || a.truncated.hasResults() {
		toolList.add(wire.Fields([]byte(readResultDefinition)))
	}
	for _, definition := range definitions {
		toolList.add(definition)
	}
	return toolList
}
