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

// An Offer is the registry as the model sees it in one round.
type Offer struct {
	Tools    []Tool
	Withheld []Withheld
	// View is the form in which the tools are offered.
	View registry.View

	dialect               schema.Dialect
	schemas               map[string]schema.Repaired
	listing, instructions string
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

func newOffer(dialect schema.Dialect, earlier repairCache) *Offer {
	return &Offer{Withheld: []Withheld{}, dialect: dialect, schemas: map[string]schema.Repaired{}, repairs: repairCache{}, earlier: earlier}
}

func (o *Offer) repair(tool string, inputSchema json.RawMessage) (schema.Repaired, error) {
	input := repairInput{o.dialect, tool, string(inputSchema)}
	outcome, known := o.earlier[input]
	if !known {
		outcome.repaired, outcome.err = schema.Repair(o.dialect, tool, inputSchema)
	}
	o.repairs[input] = outcome
	return outcome.repaired, outcome.err
}

// add offers a tool, given in MCP's form, if the dialect has a way to.
func (o *Offer) add(definition wire.Object) {
	name := definition.Text("name")
	repaired, err := o.repair(name, definition.Get("inputSchema"))
	if _, taken := o.schemas[name]; taken {
		err = fmt.Errorf("another tool is named %s", name)
	} else if len(o.Tools) == o.dialect.MaxTools() {
		err = fmt.Errorf("the provider takes only %d tools, and tools.tool_search is off", len(o.Tools))
	}
	if err != nil {
		o.Withheld = append(o.Withheld, Withheld{name, err.Error()})
		return
	}
	o.schemas[name], o.Tools = repaired, append(o.Tools, Tool{name, definition.Text("description"), repaired.JSON})
}

// Offer returns what the model would be offered now.
func (a *Agent) Offer(ctx context.Context) *Offer {
	a.Hub.Revalidate(registry.Tool)
	snapshot, offer := a.Hub.Ready(ctx), newOffer(a.Model.dialect(), a.repairs)
	a.repairs = offer.repairs
	offer.instructions = snapshot.Instructions(a.Caller.Scope)
	var definitions []wire.Object
	var names []string
	size := 0
	for e := range snapshot.Visible(registry.Tool, a.Caller.Scope) {
		definition := e.Definition(true)
		definitions, names = append(definitions, definition), append(names, e.Name)
		size += len(e.Name) + len(definition.Get("description")) + len(definition.Get("inputSchema"))
	}
	tooLarge := float64(size)/bytesPerToken > a.Search.ThresholdPercent/100*float64(a.Model.ContextLength)
	tooMany := len(definitions) >= offer.dialect.MaxTools() && !math.IsInf(a.Search.ThresholdPercent, 1)
	if tooLarge || tooMany {
		offer.View = registry.View{Mode: registry.SearchTools, DefaultHits: a.Search.DefaultLimit, MaxHits: a.Search.MaxLimit}
		searchTools, _ := wire.Elements(offer.View.List(snapshot, registry.Tool, a.Caller.Scope, true))
		definitions = nil
		for _, raw := range searchTools {
			definitions = append(definitions, wire.Fields(raw))
		}
		if list := strings.Join(names, ", "); len(list)/bytesPerToken < a.Search.ListingTokens {
			offer.listing = "These tools can be found with " + registry.ToolSearch + " and run with " + registry.ToolCall + ": " + list
		}
	}
	// This tool is offered before any result is cut, because adding it later would
	// change the start of the conversation, to which Claude's thinking is bound.
	if len(definitions) > 0 || a.rests.any() {
		offer.add(wire.Fields([]byte(readOnDefinition)))
	}
	for _, definition := range definitions {
		offer.add(definition)
	}
	return offer
}
