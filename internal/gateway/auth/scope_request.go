package auth

import (
	"errors"
	"fmt"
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
		rule, err := r.parseRule(cfg, text)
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

// parseRule reads SERVER:GLOB. It refuses an ambiguous rule, because a rule that
// narrows the wrong toolset leaves the intended one unrestricted.
func (r ScopeRequest) parseRule(cfg *config.Config, text string) (registry.ToolRule, error) {
	errSyntax := errors.New("write --tools as SERVER:GLOB, such as 'github:list_*', once for each glob")
	if !strings.Contains(text, ":") {
		return registry.ToolRule{}, errSyntax
	}
	text = strings.TrimLeft(text, " \t")
	refs, err := cfg.ParseToolRef(text)
	if err != nil {
		return registry.ToolRule{}, err
	}
	ref, last := refs[0], refs[len(refs)-1]
	if ref.Tool != last.Tool {
		return registry.ToolRule{}, fmt.Errorf("--tools %q fits both %s and %s; rename one of those servers", text, ref.Toolset.Name, last.Toolset.Name)
	}
	if ref.Tool == "" || strings.Contains(ref.Tool, ",") {
		return registry.ToolRule{}, errSyntax
	}
	// One word can be a server's name here and another server's toolset in --toolsets.
	for _, name := range r.Toolsets {
		name = strings.TrimSpace(name)
		toolset, _ := cfg.ResolveToolset(name)
		if text == name+":"+ref.Tool && toolset.Name != ref.Toolset.Name {
			return registry.ToolRule{}, fmt.Errorf("%q is the server %q in --toolsets, but the server %[1]q in --tools; write %[3]s or %[4]s",
				name, toolset.Server.Name, cfg.ShortToolsetName(toolset.Server), ref.Toolset.Name)
		}
	}
	return registry.ToolRule{Toolset: ref.Toolset.Name, Glob: ref.Tool}, nil
}
