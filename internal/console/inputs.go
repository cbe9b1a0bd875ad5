package console

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry/form"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Limits on a tool's form. What is past them is typed as JSON or as text.
const (
	maxInputs      = 200
	maxGroupLevels = 3    // objects inside each other whose properties get controls
	maxOptions     = 1000 // of one select
)

// An input is a form's control for one argument, or a group of controls for an object.
type input struct {
	form.Field
	Key     string            // the control's name; the argument's own might not survive form encoding
	Control string            // select, number, text, lines, json or group
	Options []json.RawMessage // for a select
	Value   string            // what was typed or, for a select, the chosen option's index
	Type    string            // the one of TypeOptions that was chosen, or ""
	Inputs  []*input          // for a group
	// Needed is set if the form can't be sent while the control is empty. A required property of an
	// optional object is not needed.
	Needed bool
}

// inputsOf returns a control for each of a tool's arguments, filled in with the values in typed,
// and the number of arguments that got none.
func inputsOf(t *tool, typed url.Values) (inputs []*input, omitted int) {
	fields := form.Fields(t.Definition(true).Object("inputSchema"))
	shown := fields[:min(len(fields), maxInputs)]
	inputs = newInputs(shown, "argument", true, typed)

	// Objects become groups level by level, so that a deep one does not use up the room of others.
	room, level := maxInputs-len(inputs), inputs
	for range maxGroupLevels {
		var next []*input
		for _, in := range level {
			if !in.IsOnly("object") || in.Control != "json" {
				continue
			}
			if properties := in.Properties(); len(properties) > 0 && len(properties) <= room {
				in.Control, in.Inputs = "group", newInputs(properties, in.Key, in.Needed, typed)
				room -= len(properties)
				next = append(next, in.Inputs...)
			}
		}
		level = next
	}
	return inputs, len(fields) - len(shown)
}

// newInputs returns the controls for the properties of one object. needed is that of the object.
func newInputs(fields []form.Field, parentKey string, needed bool, typed url.Values) []*input {
	var inputs []*input
	for i, f := range fields {
		in := &input{Field: f, Key: parentKey + "-" + strconv.Itoa(i), Control: "json"}
		in.Value, in.Type = strings.ReplaceAll(typed.Get(in.Key), "\r\n", "\n"), typed.Get(in.Key+"-type")
		in.Needed = needed && f.Required && in.fallback() == nil
		choices := f.Choices()
		switch {
		case len(choices) > 0 && len(choices) <= maxOptions:
			in.Control, in.Options = "select", choices
			if f.Has("null") {
				in.Options = append(in.Options, json.RawMessage("null"))
			}
		case f.IsOnly("array"):
			in.Control = "lines"
		case f.IsOnly("integer"), f.IsOnly("number"):
			in.Control = "number"
		case f.Has("string"):
			in.Control = "text"
		}
		inputs = append(inputs, in)
	}
	return inputs
}

// OptionLabels returns the texts of a select's options.
func (in *input) OptionLabels() []string {
	var labels []string
	for _, option := range in.Options {
		labels = append(labels, form.Label(option))
	}
	return labels
}

// ChoiceList names the values to choose from, for a control that is not a select.
func (in *input) ChoiceList() string { return strings.Join(in.ChoiceLabels(), ", ") }

// TypeOptions returns the types that the person can choose from, where text such as 12 could be a
// string or something else. Otherwise it returns nil.
func (in *input) TypeOptions() []string {
	if in.Control != "text" || in.IsOnly("string") || in.As("string").Choices() != nil {
		return nil
	}
	return slices.DeleteFunc(in.Types(), func(t string) bool { return t == "null" })
}

// Filled reports whether something was typed into the control, or into one of its group's.
func (in *input) Filled() bool {
	if in.Control == "group" {
		return slices.ContainsFunc(in.Inputs, (*input).Filled)
	}
	return in.Value != ""
}

// fallback returns what is sent for a required argument that was left empty: its default, or else
// null if it accepts that. It returns nil if there is neither.
func (in *input) fallback() json.RawMessage {
	if in.Default == nil && in.Has("null") {
		return json.RawMessage("null")
	}
	return in.Default
}

// parse converts the control's value to JSON. It returns nil if the argument is to be left out.
func (in *input) parse() (json.RawMessage, error) {
	filled := in.Filled()
	switch {
	case !filled && !in.Required:
		return nil, nil
	case !filled && in.fallback() != nil:
		return in.fallback(), nil
	case in.Control == "group":
		object, err := argumentsOf(in.Inputs)
		if err != nil {
			return nil, fmt.Errorf("in %s: %w", in.Name, err)
		}
		return object, nil
	case !filled:
		return nil, fmt.Errorf("%s is required", in.Name)
	case in.Control == "select":
		if i, err := strconv.Atoi(in.Value); err == nil && i >= 0 && i < len(in.Options) {
			return in.Options[i], nil
		}
		return nil, fmt.Errorf("choose one of the values for %s", in.Name)
	case in.Control == "lines", in.Type == "array":
		return in.ParseLines(in.Value)
	case slices.Contains(in.TypeOptions(), in.Type):
		return in.As(in.Type).Parse(in.Value)
	}
	return in.Parse(in.Value)
}

// argumentsOf returns the object that the inputs hold.
func argumentsOf(inputs []*input) (json.RawMessage, error) {
	var arguments wire.Object
	for _, in := range inputs {
		value, err := in.parse()
		if err != nil {
			return nil, err
		}
		if value != nil {
			arguments = arguments.With(in.Name, value)
		}
	}
	return arguments.JSON(), nil
}
