package auth

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// rolesOf returns the roles that the settings give to a JWT's OAuth scopes and groups. A name that has no
// role gives the zero one, which allows nothing.
func rolesOf(claims wire.Object, settings config.OIDC) (roles []config.Role) {
	for _, granted := range slices.Concat(wire.Texts(claims.Get("scope")), wire.Texts(claims.Get("scp"))) {
		for name := range strings.FieldsSeq(granted) {
			roles = append(roles, settings.Scopes[name])
		}
	}
	for _, group := range wire.Texts(claimAt(claims, settings.GroupsClaim)) {
		roles = append(roles, settings.Groups[group])
	}
	return roles
}

// scopeOf returns the scope that allows whatever one of the roles allows, and reports whether there is
// anything. The order of the roles makes no difference, so that a session goes on with the next JWT.
func scopeOf(roles []config.Role) (_ registry.Scope, allowsAny bool) {
	var unrestricted []string
	var restricted []registry.Scope
	for _, role := range roles {
		if !role.ReadOnly && role.Tools == nil {
			unrestricted = append(unrestricted, role.Toolsets...)
		} else if role.Toolsets != nil {
			scope := scopeOfToolsets(role.Toolsets)
			scope.Tools, scope.ReadOnly = role.Tools, role.ReadOnly
			restricted = append(restricted, scope)
		}
	}
	slices.SortFunc(restricted, func(a, b registry.Scope) int { return strings.Compare(a.Key(), b.Key()) })
	scope := scopeOfToolsets(unrestricted)
	scope.Also = slices.CompactFunc(restricted, registry.Scope.Equal)
	return scope, len(unrestricted)+len(restricted) > 0
}

func scopeOfToolsets(toolsets []string) (scope registry.Scope) {
	for _, toolset := range slices.Compact(slices.Sorted(slices.Values(toolsets))) {
		if toolset == config.AllToolsets {
			scope.All = true
		} else {
			scope.Toolsets = append(scope.Toolsets, toolset)
		}
	}
	return scope
}

// rateOf returns the highest rate that one of the roles sets, or 0 if none does. A role without a rate does
// not lift that of another.
func rateOf(roles []config.Role) (rate int) {
	for _, role := range roles {
		rate = max(rate, role.Rate)
	}
	return rate
}

// claimAt returns the claim with the given name. It first tries the whole name, because some claims
// are named by URLs, which contain dots. Otherwise it reads the name as a path, such as
// realm_access.roles.
func claimAt(claims wire.Object, name string) json.RawMessage {
	first, rest, nested := strings.Cut(name, ".")
	if nested && claims.Get(name) == nil {
		return claimAt(claims.Object(first), rest)
	}
	return claims.Get(name)
}
