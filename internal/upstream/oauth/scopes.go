package oauth

import (
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
)

const (
	offlineAccess = "offline_access"
	maxScopes     = 200
)

// union keeps the order in which scopes first appear.
func union(sets ...[]string) []string {
	var all []string
	for _, scope := range slices.Concat(sets...) {
		if !slices.Contains(all, scope) && len(all) < maxScopes {
			all = append(all, scope)
		}
	}
	return all
}

func without(scopes, others []string) []string {
	return slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return slices.Contains(others, scope) })
}

// requestedScopes are the scopes that the sign-in has, or was denied: asking again would change nothing.
func (r *record) requestedScopes() []string {
	return union(r.notes.Binding.Asked, strings.Fields(r.token.Scope))
}

func (r *record) missingScopes(scopes []string) []string { return without(scopes, r.requestedScopes()) }

func moreScopesReason(missing []string) string {
	return "it wants more permissions: " + redact.OneLine(strings.Join(missing, " "), 200)
}

// chooseScopes prefers the user's word to the server's.
func (s *Session) chooseScopes(g *tokenRequest, r *record) []string {
	scopes := strings.Fields(s.settings.Scope)
	if len(scopes) == 0 {
		scopes = g.scopes
	}
	if b := r.notes.Binding; b.URL == s.urlDigest && (b.Issuer == "" || sameIssuer(b.Issuer, g.provider.Issuer)) {
		scopes = union(scopes, r.notes.Wanted)
	}
	// On its own, offline_access would take the place of the provider's default scopes.
	if len(scopes) > 0 && !s.unattended() && slices.Contains(g.provider.ScopesSupported, offlineAccess) {
		return union(scopes, []string{offlineAccess})
	}
	return union(scopes)
}
