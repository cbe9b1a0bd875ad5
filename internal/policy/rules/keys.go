package rules

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// foldKey returns a form that keys share if some server could take one for the other. Go's decoder ignores
// letter case, Protocol Buffers and pydantic accept both repo_name and repoName, and C ends a text at NUL.
func foldKey(key string) string {
	key, _, _ = strings.Cut(key, "\x00")
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(unicode.ToUpper(r))
		}
		return -1
	}, norm.NFKD.String(key))
}

// findAmbiguousArgument returns a sentence about an argument that a server could use in place of one which
// the policy fixes or restricts, or "" if there is none.
func findAmbiguousArgument(p *registry.Policy, arguments wire.Object) string {
	guarded := slices.Clone(p.Removed)
	for _, fixed := range p.Fixed {
		guarded = append(guarded, fixed.Name)
	}
	for _, rule := range p.Rules {
		guarded = append(guarded, rule.Argument)
	}
	var seen []string
	for _, m := range arguments {
		switch {
		case slices.Contains(seen, m.Name):
			return fmt.Sprintf("The argument %q is given twice.", m.Name)
		case slices.Contains(guarded, m.Name):
			seen = append(seen, m.Name)
		case slices.Contains(p.Declared, m.Name):
			// The server has both, and so tells them apart.
		default:
			if name := lookalikeOf(m.Name, guarded); name != "" {
				return fmt.Sprintf("The argument %.80q could be taken for %q. Leave it out, or spell it exactly so.", m.Name, name)
			}
		}
	}
	return ""
}

// lookalikeOf returns one of names that a server could confuse with key. It returns "" if there is none, or
// if key is itself one of the names. A key such as path[0] or path.x counts too, since it sets path on a
// server that builds a query string or a form from the arguments.
func lookalikeOf(key string, names []string) string {
	if slices.Contains(names, key) {
		return ""
	}
	start, _, _ := strings.Cut(strings.ReplaceAll(key, "[", "."), ".")
	whole, first := foldKey(key), foldKey(start)
	for _, name := range names {
		if folded := foldKey(name); folded == whole || folded == first {
			return name
		}
	}
	return ""
}
