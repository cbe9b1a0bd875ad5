package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry/form"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Policy is what a server's overrides, results and labels settings say about the calls of one entry. It
// never changes once its snapshot has been built.
type Policy struct {
	Description string      // replaces the server's, unless it is empty
	Fixed       wire.Object // the arguments that are set on every call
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
func (p *Policy) ChecksArguments() bool { return p != nil && len(p.Fixed)+len(p.Rules) > 0 }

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

// applyOverrides gives a policy to each tool that an override matches.
func (s selector) applyOverrides() {
	server := s.src.Config
	patterns := make([]config.Pattern, len(server.Overrides))
	for i, o := range server.Overrides {
		patterns[i] = o.Pattern
	}
	f := s.newFilter(overridesSetting, patterns)
	for i, o := range server.Overrides {
		// A mistyped name must not let the tool that it was meant for run without its rules.
		if len(f.tools[i]) == 0 {
			f.tools[i] = s.nearlyNamed(o.Pattern)
			s.reportNearlyNamed(overridesSetting, o.Pattern, f.tools[i])
			o.Description = ""
		}
		missing := map[string][]string{} // the tools that lack an argument, by its name
		for _, tool := range f.tools[i] {
			for _, argument := range s.applyOverride(o, tool) {
				missing[argument] = append(missing[argument], s.originals[tool])
			}
		}
		for _, fixed := range o.Fixed {
			s.reportMissingArgument(fixed.Line, "fixed", fixed.Name, missing[fixed.Name], "it is sent all the same")
		}
		for _, r := range o.Require {
			s.reportMissingArgument(r.Line, "require", r.Argument, missing[r.Argument], "a call without it breaks the rule")
		}
	}
	s.reportUnused(f)
}

// applyOverride adds an override to a tool's policy. It returns the arguments that the override names and an
// offered tool lacks.
func (s selector) applyOverride(o config.Override, tool int) (missing []string) {
	server := s.src.Config
	if s.policies[tool] == nil {
		s.policies[tool] = &Policy{Labels: server.Labels, Results: server.Results, Connection: &server.Connection}
	}
	p := s.policies[tool]
	p.Labels |= o.Labels
	// A tool's own entry is more specific than a glob.
	if o.Description != "" && (p.Description == "" || !isGlob(o.Pattern)) {
		p.Description = o.Description
	}
	if len(o.Fixed)+len(o.Require) == 0 {
		return nil
	}
	fields := map[string]form.Field{}
	p.Declared = nil
	for _, f := range form.Fields(s.inputSchema(tool)) {
		fields[f.Name], p.Declared = f, append(p.Declared, f.Name)
	}
	isReported := tool < s.listed && s.hidden[tool] == ""
	for _, fixed := range o.Fixed {
		value := fixed.Value
		if f, declared := fields[fixed.Name]; declared {
			value = convertScalar(value, f)
		} else if isReported {
			missing = append(missing, fixed.Name)
		}
		if earlier := p.Fixed.Get(fixed.Name); earlier != nil && !bytes.Equal(earlier, value) && isReported {
			s.hidden[tool] = fmt.Sprintf("two overrides fix its argument %q to different values", fixed.Name)
			s.noticef(slog.LevelWarn, fixed.Line, "tool %q is hidden: %s", s.originals[tool], s.hidden[tool])
		}
		p.Fixed = p.Fixed.With(fixed.Name, value)
	}
	for _, r := range o.Require {
		rule := Rule{Requirement: r, Ask: o.Ask, Validator: sync.OnceValues(r.Compile)}
		f, declared := fields[r.Argument]
		if declared && !f.AcceptsAny() {
			rule.Types = f.Types()
		} else if !declared && isReported && !slices.Contains(missing, r.Argument) {
			missing = append(missing, r.Argument)
		}
		p.Rules = append(p.Rules, rule)
	}
	return missing
}

// inputSchema returns the schema of a listed tool or a wrapper.
func (s selector) inputSchema(tool int) wire.Object {
	if tool < s.listed {
		return s.src.Listing.Items[Tool][tool].fields.Object("inputSchema")
	}
	table := wrapperTable()
	return wire.Fields([]byte(table[slices.IndexFunc(table, func(w wrapper) bool { return w.name == s.originals[tool] })].schema))
}

// convertScalar gives a fixed value the type that its argument has. YAML reads repo: 2048 as a number, and
// the value of a variable is always a string.
func convertScalar(value json.RawMessage, f form.Field) json.RawMessage {
	kind := wire.TypeOf(value)
	fits := f.AcceptsAny() || f.Has(kind) || kind == "integer" && f.Has("number")
	if fits || kind == "object" || kind == "array" || kind == "null" {
		return value
	}
	text, isText := wire.Text(value)
	if !isText {
		text = string(value)
	}
	if converted, err := f.Parse(text); err == nil {
		return converted
	}
	return value
}

func (s selector) reportMissingArgument(line int, key, argument string, tools []string, consequence string) {
	if len(tools) == 0 {
		return
	}
	which := fmt.Sprintf("the tool %q does", tools[0])
	if len(tools) > 1 {
		which = fmt.Sprintf("the tool %q and %d more do", tools[0], len(tools)-1)
	}
	hint := ""
	if meant := config.Suggest(argument, s.policies[s.byOriginal()[tools[0]][0]].Declared); meant != "" {
		hint = fmt.Sprintf("; did you mean %q?", meant)
	}
	s.noticef(slog.LevelWarn, line, "%s names the argument %q, which %s not have, and %s%s", key, argument, which, consequence, hint)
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

// overriddenNames maps the tools to which an override gives a name to those names.
func overriddenNames(server *config.Server) map[string]string {
	var names map[string]string
	for _, o := range server.Overrides {
		if o.Name == "" {
			continue
		}
		if names == nil {
			names = map[string]string{}
		}
		names[o.Text] = o.Name
	}
	return names
}
