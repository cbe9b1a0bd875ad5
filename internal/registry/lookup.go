package registry

import (
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
)

// LookUpTool returns the tool that a person means by a name, or nil. The name is
// the offered one or SERVER:TOOL. The tool may be hidden, but an offered one is preferred.
func (s *Snapshot) LookUpTool(cfg *config.Config, name string) *Entry {
	refs, _ := cfg.ParseToolRef(name) // an offered name has no reading
	var hidden *Entry
	for _, e := range s.All(Tool) {
		matches := e.Name == name || slices.ContainsFunc(refs, func(ref config.ToolRef) bool {
			return ref.Toolset.Name == e.Toolset && ref.Tool == e.Item.Name
		})
		if matches && e.Hidden == "" {
			return e
		}
		if matches && hidden == nil {
			hidden = e
		}
	}
	return hidden
}

// CouldHaveTool reports whether [Snapshot.LookUpTool] might find the name among a server's tools, once it has listed.
func CouldHaveTool(cfg *config.Config, server *config.Server, name string, maxName int) bool {
	refs, _ := cfg.ParseToolRef(name) // an offered name has no reading
	return CouldOwn(server, name, maxName) ||
		slices.ContainsFunc(refs, func(ref config.ToolRef) bool { return ref.Toolset.Name == server.Toolset() })
}
