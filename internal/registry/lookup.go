package registry

import (
	"fmt"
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

// Named returns the entry that has a name, whether it is offered or hidden, or nil. It must not be used to route a call.
func (s *Snapshot) Named(kind Kind, name string) *Entry {
	if e := s.offered[kind][name]; e != nil {
		return e
	}
	if i := slices.IndexFunc(s.entries[kind], func(e *Entry) bool { return e.Name == name }); i >= 0 {
		return s.entries[kind][i]
	}
	return nil
}

// WhyUnavailable says why a call can't be routed to the entry that has a name, or returns "" if no entry
// has it. The text is for the gateway's owner. A caller must not learn that the entry exists.
func (s *Snapshot) WhyUnavailable(kind Kind, name string, scope Scope) string {
	e := s.Named(kind, name)
	if e == nil {
		return ""
	}
	what := fmt.Sprintf("The %s %s", kind, e.Target())
	switch {
	case e.Held:
		return what + " is " + e.Hidden
	case e.Hidden != "":
		return what + " is hidden: " + e.Hidden
	case !scope.allows(e):
		return what + " is outside the caller's scope"
	}
	return what + " can't be called in this way"
}

// HasListed reports whether the snapshot has the listing of the server with that ID.
func (s *Snapshot) HasListed(serverID string) bool {
	return slices.ContainsFunc(s.sources, func(src *source) bool { return src.Listing != nil && src.Config.ID() == serverID })
}

// HasDefinition reports whether the server with that ID has a tool, hidden or not, with that digest.
func (s *Snapshot) HasDefinition(serverID, digest string) bool {
	return slices.ContainsFunc(s.entries[Tool], func(e *Entry) bool { return e.Item.Digest == digest && e.ServerID() == serverID })
}
