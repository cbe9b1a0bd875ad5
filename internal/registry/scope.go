package registry

import (
	"fmt"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A Scope is the part of the registry that a caller may see and use.
type Scope struct {
	// All includes every toolset, apart from the tools that are [Entry.Private].
	All bool `json:"all"`
	// Private makes All include those tools too. Only the owner of the gateway has it.
	Private  bool     `json:"private,omitempty"`
	Toolsets []string `json:"toolsets,omitempty"`
	// Tools narrow their toolsets to the tools that they match, with no prompts or resources.
	Tools []ToolRule `json:"tools,omitempty"`
	// ReadOnly leaves out the tools that are not marked read-only.
	ReadOnly bool `json:"read_only"`
	// Approvals lets a token's holder allow calls that wait for a person.
	// The local user does not have it: the config speaks for that one.
	Approvals bool `json:"allow_approvals"`
	// OwnApprovals has the holder's client asked about its own calls, as an admin's is.
	OwnApprovals bool `json:"allow_own_approvals"`
}

// A ToolRule matches tools of one toolset by their original names.
type ToolRule struct {
	Toolset string `json:"toolset"`
	Glob    string `json:"glob"`
}

// CoversServer reports whether the scope includes a server's toolset, or a part of it.
func (s Scope) CoversServer(toolset string) bool {
	return s.All || slices.Contains(s.Toolsets, toolset)
}

// CoversWhole reports whether the scope leaves out nothing of a server's toolset.
func (s Scope) CoversWhole(toolset string) bool {
	return s.CoversServer(toolset) && !s.ReadOnly && !s.hasToolRules(toolset)
}

func (s Scope) hasToolRules(toolset string) bool {
	return slices.ContainsFunc(s.Tools, func(r ToolRule) bool { return r.Toolset == toolset })
}

// coversContent reports whether the scope includes a toolset's prompts and resources.
func (s Scope) coversContent(toolset string) bool {
	return s.CoversServer(toolset) && !s.hasToolRules(toolset)
}

func (s Scope) allows(e *Entry) bool {
	switch {
	case e.Kind != Tool:
		return s.coversContent(e.Toolset)
	case s.ReadOnly && !e.Item.ReadOnly():
		return false
	case !slices.Contains(s.Toolsets, e.Toolset) && (!s.All || e.Private && !s.Private):
		return false
	}
	return !s.hasToolRules(e.Toolset) || slices.ContainsFunc(s.Tools, func(r ToolRule) bool {
		return r.Toolset == e.Toolset && config.Pattern{Text: r.Glob}.Match(e.Item.Name)
	})
}

// Equal reports whether two scopes are written alike.
func (s Scope) Equal(other Scope) bool {
	return s.All == other.All && s.Private == other.Private && s.ReadOnly == other.ReadOnly && s.Approvals == other.Approvals && s.OwnApprovals == other.OwnApprovals &&
		slices.Equal(s.Toolsets, other.Toolsets) && slices.Equal(s.Tools, other.Tools)
}

// Key is equal only for scopes that see the same.
func (s Scope) Key() string {
	return fmt.Sprintf("%t %t %t %q %q", s.All, s.Private, s.ReadOnly, s.Toolsets, s.Tools)
}
