package setup

import (
	"fmt"
	"maps"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// An UnknownToolError reports a tool name that a server does not list.
type UnknownToolError struct {
	Server, Tool string
	Suggestion   string // a listed name that is close, if one is
}

func (e *UnknownToolError) Error() string {
	if e.Suggestion != "" {
		return fmt.Sprintf("server %q has no tool %q; did you mean %q?", e.Server, e.Tool, e.Suggestion)
	}
	return fmt.Sprintf("server %q has no tool %q; talaria mcp test %[1]s lists them", e.Server, e.Tool)
}

// ChoiceOf returns the choice that turns the named things on or off. Each name is one of the
// server's own tools, or else a switch ("resources" or "prompts") or one of a switch's wrapper
// tools.
func ChoiceOf(server string, listing *registry.Listing, names []string, on bool) (Choice, error) {
	choice := Choice{Server: server, Tools: map[string]bool{}, Switches: map[string]bool{}}
	tools := map[string]*registry.Item{}
	for _, item := range listing.Items[registry.Tool] {
		tools[item.Name] = item
	}
	for _, name := range names {
		key := registry.SwitchOf(name)
		if name == "resources" || name == "prompts" {
			key = name
		}
		switch item := tools[name]; {
		case item != nil && on && item.Withheld != "":
			return choice, fmt.Errorf("%s:%s is withheld, which no filter can change: %s", server, name, item.Withheld)
		case item != nil:
			choice.Tools[name] = on
		case key != "" && listing.Has(key):
			choice.Switches[key] = on
		default:
			return choice, &UnknownToolError{server, name, config.Suggest(name, slices.Sorted(maps.Keys(tools)))}
		}
	}
	return choice, nil
}

// HeldNotes returns a note for each tool that a choice turns on but that the guard still holds.
func HeldNotes(choice Choice, listing *registry.Listing) (notes []string) {
	for _, item := range listing.Items[registry.Tool] {
		if why := listing.Review.Verdicts[item].Held; why != "" && choice.Tools[item.Name] {
			notes = append(notes, fmt.Sprintf("%.200q is held, so it is not offered before talaria tools approve: %s", item.Name, why))
		}
	}
	return notes
}
