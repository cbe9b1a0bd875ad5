package registry

import (
	"encoding/json"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Policy is what a server's overrides, results and labels settings say about the calls of one entry. It
// never changes once its snapshot has been built.
type Policy struct {
	Description string      // replaces the server's, unless it is empty
	Fixed       wire.Object // the arguments that are set on every call
	Removed     []string    // the arguments that a glob fixes for other tools, and that this one does not have
	Rules       []Rule
	Labels      config.Labels
	Results     config.Results

	// Declared has the arguments that the tool's own schema names. It is set only with Fixed or Rules.
	Declared []string
	// Connection says where the paths in the arguments lead.
	Connection *config.Connection
}

// A Rule is a requirement as it applies to one tool.
type Rule struct {
	config.Requirement
	Ask bool // see [config.Override.Ask]
	// Types are the JSON types that the tool's own schema allows for the argument, or nil for any.
	Types []string
	// Validator compiles the requirement's schema on its first call.
	Validator func() (*jsonschema.Resolved, error)
}

// ChecksArguments reports whether the policy, which may be nil, fixes or restricts an argument.
func (p *Policy) ChecksArguments() bool {
	return p != nil && len(p.Fixed)+len(p.Removed)+len(p.Rules) > 0
}

// ChecksPaths reports whether the policy, which may be nil, has a rule whose outcome depends on the disk.
func (p *Policy) ChecksPaths() bool {
	return p != nil && slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.Under != nil })
}

// MayAsk reports whether a rule or the flow guard may make a call wait for a person.
func (p *Policy) MayAsk() bool {
	return p.HasLabel(config.Outbound) || slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.Ask })
}

// HasLabel reports whether the policy, which may be nil, has any of the labels.
func (p *Policy) HasLabel(labels config.Labels) bool { return p != nil && p.Labels.Has(labels) }

// serverPolicy returns the policy of the entries that no override matches, or nil if there is none.
func serverPolicy(server *config.Server) *Policy {
	if server.Labels == 0 && server.Results == (config.Results{}) {
		return nil
	}
	return &Policy{Labels: server.Labels, Results: server.Results}
}

// reshape returns a tool's definition with the policy's description, and without its fixed arguments.
func (p *Policy) reshape(definition wire.Object) wire.Object {
	if p == nil {
		return definition
	}
	if p.Description != "" {
		definition = definition.WithText("description", p.Description)
	}
	if len(p.Fixed) > 0 {
		definition = definition.With("inputSchema", withoutArguments(definition.Get("inputSchema"), p.fixedNames()))
	}
	return definition
}

func (p *Policy) fixedNames() (names []string) {
	for _, m := range p.Fixed {
		names = append(names, m.Name)
	}
	return names
}

// reshapesLike reports whether two policies, which may be nil, make the same changes to a definition.
func (p *Policy) reshapesLike(other *Policy) bool {
	var none Policy
	if p == nil {
		p = &none
	}
	if other == nil {
		other = &none
	}
	return p.Description == other.Description && slices.Equal(p.fixedNames(), other.fixedNames())
}

// withoutArguments removes properties from an object's schema, and from the branches that describe the same
// object.
func withoutArguments(raw json.RawMessage, names []string) json.RawMessage {
	schema, isObject := wire.Split(raw)
	if !isObject {
		return raw
	}
	for i, keyword := range schema {
		switch keyword.Name {
		case "properties":
			schema[i].Value = wire.Fields(keyword.Value).Without(names...).JSON()
		case "required":
			schema[i].Value = wire.MapElements(keyword.Value, func(element json.RawMessage) json.RawMessage {
				if name, _ := wire.Text(element); slices.Contains(names, name) {
					return nil
				}
				return element
			})
		case "allOf", "anyOf", "oneOf":
			schema[i].Value = wire.MapElements(keyword.Value, func(branch json.RawMessage) json.RawMessage { return withoutArguments(branch, names) })
		}
	}
	if wire.IsEmptyArray(schema.Get("required")) {
		schema = schema.Without("required")
	}
	return schema.JSON()
}
