package setup

import (
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// bytesPerToken is the usual rule of thumb; each model counts in its own way.
const bytesPerToken = 4

// A Selection lists one server's tools and switches, and says which of them its config turns on.
type Selection struct {
	Server   string   `json:"server"`
	Switches []Option `json:"switches"` // resources and prompts, if it has them
	Tools    []Option `json:"tools"`    // all tools except the withheld ones
}

// An Option is a tool, or a switch, which turns the server's resources or prompts and their wrapper
// tools on or off.
type Option struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Tokens      int    `json:"tokens"` // an estimate of what it adds to a model's context
	On          bool   `json:"on"`
	Held        string `json:"held,omitempty"` // why the guard holds it, even if it is on

	// These come from the server's annotations of a tool.
	ReadOnly    bool `json:"read_only"`
	Destructive bool `json:"destructive"`
}

// SelectionOf applies a server's filters to its listing.
func SelectionOf(server *config.Server, listing *registry.Listing) Selection {
	selection := Selection{Server: server.Name}
	on := AllowedTools(server, listing)
	switchTokens := map[string]int{}
	for _, e := range registry.Build([]registry.Source{{Config: server, Listing: listing}}, nil, 0).All(registry.Tool) {
		definition, tokens := e.Definition(false), ContextTokens(e)
		if e.Wrapper {
			switchTokens[registry.SwitchOf(e.Item.Name)] += tokens
		} else if e.Item.Withheld == "" {
			hint := func(name string) bool { return string(definition.Object("annotations").Get(name)) == "true" }
			selection.Tools = append(selection.Tools, Option{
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
		option.Tokens = switchTokens[option.Name]
		if listing.Has(option.Name) {
			selection.Switches = append(selection.Switches, option)
		}
	}
	return selection
}

// ContextTokens estimates what a tool adds to a model's context.
func ContextTokens(e *registry.Entry) int {
	return definitionTokens(e.Name, e.Definition(false))
}

// SearchTokens estimates what a model reads when view offers the snapshot's tools through tool search.
func SearchTokens(snapshot *registry.Snapshot, view registry.View) (tokens int) {
	view.Mode = registry.SearchTools
	for raw := range wire.EachElement(view.List(snapshot, registry.Tool, registry.LocalUser().Scope, false)) {
		definition := wire.Pick(raw, "name", "description", "inputSchema")
		tokens += definitionTokens(definition.Text("name"), definition)
	}
	return tokens
}

func definitionTokens(name string, definition wire.Object) int {
	return (len(name) + len(definition.Get("description")) + len(definition.Get("inputSchema")) + bytesPerToken - 1) / bytesPerToken
}

// AllowedTools reports, for each tool in the listing, whether the server's filters allow it.
func AllowedTools(server *config.Server, listing *registry.Listing) map[string]bool {
	on := allowedByOwnFilter(server, listing)
	if server.Narrowing != nil {
		narrowed := *server
		narrowed.Tools = server.Narrowing.Tools
		for tool, allowed := range allowedByOwnFilter(&narrowed, listing) {
			on[tool] = on[tool] && allowed
		}
	}
	return on
}

// allowedByOwnFilter is like [AllowedTools], without the server's [config.Narrowing].
func allowedByOwnFilter(server *config.Server, listing *registry.Listing) map[string]bool {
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
