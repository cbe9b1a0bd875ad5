package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry/form"
	"github.com/talaria-mcp/talaria/internal/wire"
)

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
		var targets []overridden
		for _, tool := range f.tools[i] {
			targets = append(targets, s.beginOverride(o, tool))
		}
		for _, fixed := range o.Fixed {
			s.applyFixed(fixed, targets)
		}
		for _, r := range o.Require {
			s.applyRequirement(r, o.Ask, targets)
		}
	}
	s.reportUnused(f)
}

// An overridden is a tool that an override matches.
type overridden struct {
	index  int
	policy *Policy
	fields map[string]form.Field // its declared arguments
}

func (t overridden) declares(argument string) bool {
	_, declared := t.fields[argument]
	return declared
}

// beginOverride adds an override's labels and description to a tool's policy.
func (s selector) beginOverride(o config.Override, tool int) overridden {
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
	fields := map[string]form.Field{}
	if len(o.Fixed)+len(o.Require) > 0 {
		p.Declared = nil
		for _, f := range form.Fields(s.inputSchema(tool)) {
			fields[f.Name], p.Declared = f, append(p.Declared, f.Name)
		}
	}
	return overridden{tool, p, fields}
}

// isOffered reports whether a tool is one of the server's own, and is not hidden so far.
func (s selector) isOffered(tool int) bool { return tool < s.listed && s.hidden[tool] == "" }

// applyFixed fixes an argument of the tools that one override matches. If its name seems to be mistyped, the
// caller could still set the real argument, so the tool is hidden.
func (s selector) applyFixed(fixed config.FixedArgument, targets []overridden) {
	isKnown := slices.ContainsFunc(targets, func(t overridden) bool { return t.declares(fixed.Name) })
	for _, t := range targets {
		value, problem := fixed.Value, ""
		meant := config.Suggest(fixed.Name, t.policy.Declared)
		switch {
		case t.declares(fixed.Name):
			value = convertScalar(value, t.fields[fixed.Name])
		case meant != "":
			problem = fmt.Sprintf("fixed names the argument %q, which it does not have; did you mean %q?", fixed.Name, meant)
		case isKnown:
			t.policy.Removed = append(t.policy.Removed, fixed.Name)
			continue
		case len(t.fields) > 0 && !allowsOtherArguments(s.inputSchema(t.index)):
			problem = fmt.Sprintf("fixed names the argument %q, which it does not have", fixed.Name)
		}
		if earlier := t.policy.Fixed.Get(fixed.Name); earlier != nil && !bytes.Equal(earlier, value) {
			problem = fmt.Sprintf("two overrides fix its argument %q to different values", fixed.Name)
		}
		if problem != "" && s.isOffered(t.index) {
			s.hidden[t.index] = problem
			s.noticef(slog.LevelWarn, fixed.Line, "tool %q is hidden: %s", s.originals[t.index], problem)
		}
		t.policy.Fixed = t.policy.Fixed.With(fixed.Name, value)
	}
}

// allowsOtherArguments reports whether a tool's schema says that it takes arguments which it does not name.
func allowsOtherArguments(schema wire.Object) bool {
	return schema.IsTrue("additionalProperties") || wire.IsObject(schema.Get("additionalProperties"))
}

// applyRequirement adds a rule to the tools that one override matches.
func (s selector) applyRequirement(r config.Requirement, ask bool, targets []overridden) {
	var lacking []overridden
	for _, t := range targets {
		rule := Rule{Requirement: r, Ask: ask, Validator: sync.OnceValues(r.Compile)}
		if f, declared := t.fields[r.Argument]; declared && !f.AcceptsAny() {
			rule.Types = f.Types()
		} else if !declared && s.isOffered(t.index) {
			lacking = append(lacking, t)
		}
		t.policy.Rules = append(t.policy.Rules, rule)
	}
	if lacking == nil {
		return
	}
	which := fmt.Sprintf("the tool %q does", s.originals[lacking[0].index])
	if len(lacking) > 1 {
		which = fmt.Sprintf("the tool %q and %d more do", s.originals[lacking[0].index], len(lacking)-1)
	}
	hint := ""
	if meant := config.Suggest(r.Argument, lacking[0].policy.Declared); meant != "" {
		hint = fmt.Sprintf("; did you mean %q?", meant)
	}
	s.noticef(slog.LevelWarn, r.Line, "require names the argument %q, which %s not have, and a call without it breaks the rule%s", r.Argument, which, hint)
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
