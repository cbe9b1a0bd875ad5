// Package rules applies a tool's fixed arguments and its argument rules to a call. The hub calls [Check]
// before a call waits for anything, and again just before it is sent.
//
// A value that the server could read differently from this package never passes.
package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxValues limits the members and elements of an argument that has a rule. Validating one takes many times
// the memory of its text.
const maxValues = 10_000

// A Verdict is the outcome of [Check].
type Verdict struct {
	// Arguments are what the server gets if the call runs.
	Arguments json.RawMessage
	// Broken has a sentence for each rule that the arguments break.
	Broken []string
	// Denied means that one of those is not a rule about which a person may be asked.
	Denied bool
}

// Check returns the verdict on a call's arguments, which must be a JSON object.
func Check(p *registry.Policy, raw json.RawMessage) Verdict {
	if wire.IsWide(raw) {
		return Verdict{raw, []string{fmt.Sprintf("A call of this tool may have at most %d arguments.", wire.MaxMembers)}, true}
	}
	arguments := wire.Fields(raw)
	if problem := findAmbiguousArgument(p, arguments); problem != "" {
		return Verdict{raw, []string{problem}, true}
	}
	changed := len(p.Fixed)+len(p.Removed) > 0
	if p.Removed != nil {
		arguments = arguments.Without(p.Removed...)
	}
	for _, fixed := range p.Fixed {
		arguments = arguments.With(fixed.Name, fixed.Value)
	}
	for _, rule := range p.Rules {
		if rule.Under == nil {
			continue
		}
		if absolute := withAbsolutePaths(arguments.Get(rule.Argument), p.Connection); absolute != nil {
			arguments, changed = arguments.With(rule.Argument, absolute), true
		}
	}
	v := Verdict{Arguments: raw}
	if changed {
		v.Arguments = arguments.JSON()
	}
	for _, rule := range p.Rules {
		if err := checkRule(p, rule, arguments.Get(rule.Argument)); err != nil {
			v.Broken = append(v.Broken, fmt.Sprintf("The argument %s, but %v.", rule.Summary().Sentence(), err))
			v.Denied = v.Denied || !rule.Ask
		}
	}
	return v
}

// checkRule returns an error that says how a value, which is nil if it is absent or null, breaks a rule.
func checkRule(p *registry.Policy, rule registry.Rule, value json.RawMessage) error {
	kind := wire.TypeOf(value)
	switch {
	case value == nil:
		return errors.New("it is missing")
	case rule.Types != nil && !slices.Contains(rule.Types, kind) && (kind != "integer" || !slices.Contains(rule.Types, "number")):
		return fmt.Errorf("it has the type %s, and the tool takes %s", kind, strings.Join(rule.Types, " or "))
	case (kind == "array" || kind == "object") && wire.CountValues(value) > maxValues:
		return fmt.Errorf("it holds more than %d values, which are too many to check", maxValues)
	}
	if rule.Schema != nil {
		if err := checkSchema(rule, value); err != nil {
			return err
		}
	}
	switch {
	case rule.Under != nil:
		return checkEachText(value, func(path string) error { return checkPath(path, rule.Under, p.Connection) })
	case rule.Hosts != nil:
		return checkEachText(value, func(url string) error { return checkURL(url, rule.Hosts) })
	}
	return nil
}

// checkEachText applies check to a string, or to each item of a list of strings. An error of check completes
// a sentence whose subject is the text.
func checkEachText(value json.RawMessage, check func(string) error) error {
	items, isList := wire.Elements(value)
	if !isList {
		items = []json.RawMessage{value}
	} else if len(items) == 0 {
		return errors.New("it is an empty list, which a server may take to mean everything")
	}
	for _, item := range items {
		text, isText := wire.Text(item)
		if !isText {
			return fmt.Errorf("%.80s is not a string", item)
		}
		if err := check(text); err != nil {
			return fmt.Errorf("%.200q %w", text, err)
		}
	}
	return nil
}
