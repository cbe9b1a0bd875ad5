package auth

import (
	"errors"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A ScopeRequest is the scope of a new token as a person wrote it, in the flags
// of talaria token create. The zero value asks for every server.
type ScopeRequest struct {
	Toolsets []string // names for [config.Config.ResolveToolset]
	Tools    []string // rules of the form SERVER:GLOB

	ReadOnly, Approvals, OwnApprovals bool // as in [registry.Scope]
}

// Resolve returns the scope to store. It holds full toolset names, so it keeps
// its meaning when servers are added or removed. A name that the config lacks
// gives a [config.UnknownServerError].
func (r ScopeRequest) Resolve(cfg *config.Config) (registry.Scope, error) {
	scope := registry.Scope{
		All:      len(r.Toolsets)+len(r.Tools) == 0,
		ReadOnly: r.ReadOnly, Approvals: r.Approvals, OwnApprovals: r.OwnApprovals,
	}
	include := func(toolset string) {
		if !slices.Contains(scope.Toolsets, toolset) {
			scope.Toolsets = append(scope.Toolsets, toolset)
		}
	}
	for _, name := range r.Toolsets {
		name = strings.TrimSpace(name)
		toolset, ok := cfg.ResolveToolset(name)
		switch {
		case !ok:
			return registry.Scope{}, cfg.UnknownServer(name)
		case toolset.Name == config.AllToolsets:
			scope.All = true
		default:
			include(toolset.Name)
		}
	}
	for _, text := range r.Tools {
		rule, err := cfg.ParseToolRule(text, r.Toolsets, "--")
		if err != nil {
			return registry.Scope{}, err
		}
		include(rule.Toolset)
		scope.Tools = append(scope.Tools, rule)
	}
	if scope.Approvals && !slices.Contains(scope.Toolsets, config.MessagingToolset) {
		return registry.Scope{}, errors.New("--allow-approvals works through the messaging tools; add --tools 'messaging:permissions_*' or --toolsets messaging")
	}
	return scope, nil
}
