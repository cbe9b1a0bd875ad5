package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry/form"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// errDeclined means that the person refused an elicitation request.
var errDeclined = errors.New("declined")

// fillForm fills in an elicitation request's form from --answer, the person and the schema's
// defaults.
func (p *terminalPeer) fillForm(ctx context.Context, params wire.Object) (wire.Object, error) {
	fields := form.Fields(params.Object("requestedSchema"))
	if !p.answersFromFlags() && !p.interactive() {
		return nil, errors.New("there is no terminal to ask on; pass --answer key=value, or --yes for the defaults")
	}
	if !p.answersFromFlags() {
		if yes, err := p.confirm(ctx, "Go on?", len(fields) > 0); !yes {
			return nil, cmp.Or(err, errDeclined)
		}
	}
	// Use only the answers for this form's fields, since others may be meant for another request.
	given, err := form.ParsePairs(fields, slices.DeleteFunc(slices.Clone(p.answers), func(pair string) bool {
		return !slices.ContainsFunc(fields, func(f form.Field) bool { return strings.HasPrefix(pair, f.Name+"=") })
	}))
	if err != nil {
		return nil, err
	}
	var content wire.Object
	for _, f := range fields {
		value := given.Get(f.Name)
		if !p.answersFromFlags() {
			value, err = p.askField(ctx, f)
			if err != nil {
				return nil, err
			}
		}
		if value == nil && f.HasDefault() {
			value = f.Default
		}
		if value != nil {
			content = content.With(f.Name, value)
		} else if f.Required {
			return nil, fmt.Errorf("it needs --answer %s=VALUE (%s)", f.Name, f.Summary())
		}
	}
	return content, nil
}

// askField prompts for one field until the answer is valid. It returns nil if the person skips
// a field that is optional or has a default.
func (p *terminalPeer) askField(ctx context.Context, f form.Field) (json.RawMessage, error) {
	if f.Description != "" {
		p.eprintf("%s", indent(f.Description, "  # "))
	}
	for {
		text, err := p.ask(ctx, "  "+redact.OneLine(fmt.Sprintf("%s (%s):", cmp.Or(f.Title, f.Name), f.Summary()), 0)+" ")
		if err != nil || text == "" && (!f.Required || f.HasDefault()) {
			return nil, err
		}
		value, err := parseAnswer(f, text)
		if err == nil {
			return value, nil
		}
		p.eprintf("  %v", err)
	}
}

// parseAnswer converts what a person typed to a field's JSON value. The items of a list are
// separated by commas.
func parseAnswer(f form.Field, text string) (json.RawMessage, error) {
	if text == "" {
		return nil, errors.New("an answer is required; Ctrl-D cancels")
	}
	words := []string{text}
	if f.Has("array") {
		words = strings.Split(text, ",")
	}
	choices := f.ChoiceLabels()
	for i, word := range words {
		words[i] = strings.TrimSpace(word)
		if choices != nil && !slices.Contains(choices, words[i]) {
			return nil, fmt.Errorf("choose from: %s", strings.Join(choices, ", "))
		}
	}
	return f.ParseAll(words)
}
