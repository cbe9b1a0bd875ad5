package registry

import (
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
)

// LookUpTool returns the tool for a name that a person typed, or nil. The name is an offered name or
// has the form SERVER:TOOL. A hidden tool is returned only if no offered one matches.
func (s *Snapshot) LookUpTool(cfg *config.Config, name string) *Entry {
	refs, _ := cfg.ParseToolRef(name) // The error only means that name is not SERVER:TOOL.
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

// CouldHaveTool reports whether [Snapshot.LookUpTool] might find the name among a server's tools once
// the server has listed them.
func CouldHaveTool(cfg *config.Config, server *config.Server, name string, maxName int) bool {
	refs, _ := cfg.ParseToolRef(name) // The error only means that name is not SERVER:TOOL.
	return CouldOwn(server, name, maxName) ||
		slices.ContainsFunc(refs, func(ref config.ToolRef) bool { return ref.Toolset.Name == server.Toolset() })
}
