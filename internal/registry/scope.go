package registry

import (
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A Scope is what a caller's credential allows: the part of the registry that the caller may see
// and use. The zero value allows nothing. Scopes are stored with tokens as JSON, so the names and
// meanings of the members must not change.
type Scope struct {
	// All includes every toolset, except for the tools that are [Entry.Private].
	All bool `json:"all"`
	// Private makes All include the private tools too. Only the owner of the gateway has it.
	Private bool `json:"private,omitempty"`
	// Toolsets are included by name, together with their private tools.
	Toolsets []string `json:"toolsets,omitempty"`
	// Tools restrict included toolsets. Of a toolset that has rules here, the scope includes only
	// the tools that match one of them, and no prompts or resources.
	Tools []ToolRule `json:"tools,omitempty"`
	// ReadOnly leaves out the tools that are not marked read-only.
	ReadOnly bool `json:"read_only"`
	// Approvals lets a token's holder allow calls that wait for an approval. The local user does
	// not have it, because the config decides whether that user may.
	Approvals bool `json:"allow_approvals"`
	// OwnApprovals lets the holder's client be asked to approve its own calls, as an admin's client is.
	OwnApprovals bool `json:"allow_own_approvals"`
	// Also holds further scopes whose entries are included too. Each has its own restrictions, and those
	// above do not apply to them. An OIDC caller has one for each of its roles that has restrictions.
	Also []Scope `json:"also,omitempty"`
}

// A ToolRule matches tools of one toolset by their original names.
type ToolRule = config.ToolRule

// anyPart reports whether test holds for the scope's own fields, or for one of the scopes in Also.
func (s Scope) anyPart(test func(Scope) bool) bool {
	return test(s) || slices.ContainsFunc(s.Also, test)
}

// CoversServer reports whether the scope includes a server's toolset, or a part of it.
func (s Scope) CoversServer(toolset string) bool {
	return s.anyPart(func(part Scope) bool { return part.hasToolset(toolset) })
}

// CoversWhole reports whether the scope includes everything in a server's toolset.
func (s Scope) CoversWhole(toolset string) bool {
	return s.anyPart(func(part Scope) bool {
		return part.hasToolset(toolset) && !part.ReadOnly && !part.hasToolRules(toolset)
	})
}

func (s Scope) hasToolset(toolset string) bool { return s.All || slices.Contains(s.Toolsets, toolset) }

func (s Scope) hasToolRules(toolset string) bool {
	return slices.ContainsFunc(s.Tools, func(r ToolRule) bool { return r.Toolset == toolset })
}

// coversContent reports whether the scope includes a toolset's prompts and resources.
func (s Scope) coversContent(toolset string) bool {
	return s.anyPart(func(part Scope) bool { return part.hasToolset(toolset) && !part.hasToolRules(toolset) })
}

// allows reports whether the scope includes an entry. It does not check whether the entry is hidden.
func (s Scope) allows(e *Entry) bool {
	if e.Kind != Tool {
		return s.coversContent(e.Toolset)
	}
	return s.anyPart(func(part Scope) bool { return part.hasTool(e) })
}

// hasTool reports whether the scope includes a tool without the help of Also.
func (s Scope) hasTool(e *Entry) bool {
	if e.ForEveryone {
		return s.All || len(s.Toolsets) > 0
	}
	if e.ForWholeToolset {
		return s.CoversServer(e.Toolset)
	}
	if s.ReadOnly && !e.Item.ReadOnly() {
		return false
	}
	includedByAll := s.All && (s.Private || !e.Private)
	if !includedByAll && !slices.Contains(s.Toolsets, e.Toolset) {
		return false
	}
	return !s.hasToolRules(e.Toolset) || slices.ContainsFunc(s.Tools, func(r ToolRule) bool {
		return r.Toolset == e.Toolset && config.Pattern{Text: r.Glob}.Match(e.Item.Name)
	})
}

// Equal reports whether two scopes have the same fields, with their lists in the same order.
func (s Scope) Equal(other Scope) bool {
	return s.All == other.All && s.Private == other.Private && s.ReadOnly == other.ReadOnly &&
		s.Approvals == other.Approvals && s.OwnApprovals == other.OwnApprovals &&
		slices.Equal(s.Toolsets, other.Toolsets) && slices.Equal(s.Tools, other.Tools) && slices.EqualFunc(s.Also, other.Also, Scope.Equal)
}

// Key returns a cache key. Scopes that have the same key see the same entries.
func (s Scope) Key() string {
	keys := []string{fmt.Sprintf("%t %t %t %q %q", s.All, s.Private, s.ReadOnly, s.Toolsets, s.Tools)}
	for _, part := range s.Also {
		keys = append(keys, part.Key())
	}
	return strings.Join(keys, " or ")
}
