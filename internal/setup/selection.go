package setup

import (
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// bytesPerToken is the usual rule of thumb; each model counts in its own way.
const bytesPerToken = 4

// An Selection is what one server has to choose from, and what its config chooses now.
type Selection struct {
	Server   string   `json:"server"`
	Switches []Option `json:"switches"` // resources and prompts, if it has them
	Tools    []Option `json:"tools"`    // but those that are withheld
}

// An Option is a tool, or a switch with its wrapper tools.
type Option struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Tokens      int    `json:"tokens"` // an estimate of what it adds to a model's context
	On          bool   `json:"on"`
	Held        string `json:"held,omitempty"` // why the guard keeps it back, even if it is on

	// What the server says of a tool.
	ReadOnly    bool `json:"read_only"`
	Destructive bool `json:"destructive"`
}

// SelectionOf applies a server's filters to what it listed.
func SelectionOf(server *config.Server, listing *registry.Listing) Selection {
	offer := Selection{Server: server.Name}
	on, switchTokens := AllowedTools(server, listing), map[string]int{}
	for _, e := range registry.Build([]registry.Source{{Config: server, Listing: listing}}, nil, 0).All(registry.Tool) {
		definition, tokens := e.Definition(false), ContextTokens(e)
		if e.Wrapper {
			switchTokens[registry.SwitchOf(e.Item.Name)] += tokens
		} else if e.Item.Withheld == "" {
			hint := func(name string) bool { return string(definition.Object("annotations").Get(name)) == "true" }
			offer.Tools = append(offer.Tools, Option{
				Name: e.Item.Name, Description: e.Item.Description(), Tokens: tokens, On: on[e.Item.Name],
				Held:     listing.Review.Verdicts[e.Item].Held,
				ReadOnly: hint("readOnlyHint") && !hint("destructiveHint"), Destructive: hint("destructiveHint"),
			})
		}
	}
	for _, option := range []Option{
		{Name: "resources", Description: "Its resources, with list_resources and read_resource", On: server.Tools.Resources},
		{Name: "prompts", Description: "Its prompts, with list_prompts and get_prompt", On: server.Tools.Prompts},
	} {
		if option.Tokens = switchTokens[option.Name]; listing.Has(option.Name) {
			offer.Switches = append(offer.Switches, option)
		}
	}
	return offer
}

// ContextTokens estimates what a tool adds to a model's context.
func ContextTokens(e *registry.Entry) int {
	definition := e.Definition(false)
	return (len(e.Name) + len(definition.Get("description")) + len(definition.Get("inputSchema")) + bytesPerToken - 1) / bytesPerToken
}

// AllowedTools tells for each of a server's tools whether its filter lets it through.
func AllowedTools(server *config.Server, listing *registry.Listing) map[string]bool {
	on := map[string]bool{}
	for _, item := range listing.Items[registry.Tool] {
		on[item.Name] = !server.Tools.HasInclude
	}
	for _, tools := range registry.Matches(server, listing) {
		for _, tool := range tools {
			on[tool] = server.Tools.HasInclude
		}
	}
	return on
}
