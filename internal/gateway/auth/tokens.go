package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// secretPrefix begins the secret of every stored token, so that the gate and scanners for leaked
// secrets can recognise one.
const secretPrefix = "tlr_"

// A Token is a stored credential, without its secret.
type Token struct {
	Name string `json:"name"`
	// Principal identifies the token's holder in records. A later token with the same name has a
	// different principal.
	Principal string         `json:"caller"`
	Scope     registry.Scope `json:"scope"`
	Admin     bool           `json:"admin"`
	Rate      int            `json:"calls_per_minute,omitzero"`
	Created   time.Time      `json:"created"`
	Expires   time.Time      `json:"expires,omitzero"`

	digest digest
}

// Expired reports whether the token's expiry time has passed. A zero Expires never does.
func (t *Token) Expired() bool { return !t.Expires.IsZero() && !time.Now().Before(t.Expires) }

// Summary says in one line what the token allows.
func (t *Token) Summary() string {
	var covered []string
	if t.Scope.All {
		covered = append(covered, "all servers")
	}
	for _, toolset := range t.Scope.Toolsets {
		var globs []string
		for _, rule := range t.Scope.Tools {
			if rule.Toolset == toolset {
				globs = append(globs, toolset+":"+rule.Glob)
			}
		}
		covered = append(covered, cmp.Or(strings.Join(globs, ", "), toolset))
	}
	parts := []string{strings.Join(covered, ", ")}
	for _, extra := range []struct {
		has  bool
		text string
	}{
		{t.Scope.ReadOnly, "read-only"}, {t.Rate == 1, "1 call a minute"}, {t.Rate > 1, fmt.Sprintf("%d calls a minute", t.Rate)},
		{t.Scope.Approvals, "may allow others' calls"}, {t.Scope.OwnApprovals, "may allow its own calls"}, {t.Admin, "admin"},
	} {
		if extra.has {
			parts = append(parts, extra.text)
		}
	}
	return strings.Join(parts, "; ")
}

func principalOf(row *store.Token) string { return tokenPrincipalPrefix + row.Name + ":" + row.ID }

// CreateToken stores t, sets its Principal and Created, and returns its secret. Only the secret's
// digest is stored, so the secret can't be retrieved later.
func CreateToken(ctx context.Context, s *store.Store, t *Token) (secret string, err error) {
	secret = secretPrefix + rand.Text()
	sum := sha256.Sum256([]byte(secret))
	scope, _ := json.Marshal(t.Scope) // Marshal can't fail on strings and booleans.
	row := store.Token{Name: t.Name, Digest: sum[:], Scope: string(scope), Admin: t.Admin, Rate: t.Rate, Expires: t.Expires}
	if err := s.AddToken(ctx, &row, t.Summary()); err != nil {
		return "", err
	}
	t.Principal, t.Created = principalOf(&row), row.Created
	return secret, nil
}

// ListTokens returns all stored tokens, including expired ones, sorted by name.
func ListTokens(ctx context.Context, s *store.Store) ([]Token, error) {
	rows, err := s.AllTokens(ctx)
	if err != nil {
		return nil, err
	}
	tokens := make([]Token, len(rows))
	for i, row := range rows {
		tokens[i] = Token{Name: row.Name, Principal: principalOf(&row), Admin: row.Admin, Rate: row.Rate, Created: row.Created, Expires: row.Expires}
		copy(tokens[i].digest[:], row.Digest)
		if err := json.Unmarshal([]byte(row.Scope), &tokens[i].Scope); err != nil {
			return nil, fmt.Errorf("the stored scope of the token %q is damaged: %w", row.Name, err)
		}
	}
	return tokens, nil
}

// RevokeToken deletes the token with that name, or returns [store.ErrNotFound].
func RevokeToken(ctx context.Context, s *store.Store, name string) error {
	rows, err := s.AllTokens(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(rows, func(row store.Token) bool { return row.Name == name })
	if i < 0 {
		return store.ErrNotFound
	}
	return s.DeleteToken(ctx, rows[i].ID, principalOf(&rows[i]))
}

// FindPrincipal returns the principal for a name that a person typed: a principal, or a stored token's name.
func FindPrincipal(ctx context.Context, s *store.Store, name string) (string, error) {
	tokens, err := ListTokens(ctx, s)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(tokens, func(t Token) bool { return t.Name == name || t.Principal == name })
	isFixed := name == registry.LocalUser().Principal || name == ownerPrincipal
	switch {
	case i >= 0 && isFixed:
		return "", fmt.Errorf("%q is both a caller of its own and a token's name; write %s for the token, or rename it", name, tokens[i].Principal)
	case i >= 0:
		return tokens[i].Principal, nil
	case isFixed, strings.HasPrefix(name, oidcPrincipalPrefix) && strings.Contains(name, "#"):
		return name, nil
	}
	return "", fmt.Errorf("there is no caller %q; give a name from talaria token list, oidc:ISSUER#SUBJECT (talaria activity --caller EMAIL --json shows it), token for TALARIA_TOKEN, or local", name)
}
