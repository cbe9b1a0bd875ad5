package store

import (
	"context"
	"errors"
	"time"
)

// TopicTokens is the topic of [Token] rows.
const TopicTokens Topic = "tokens"

// A Token is a credential for HTTP, without its secret. It never changes.
type Token struct {
	ID, Name string
	Digest   []byte
	Scope    string // JSON
	Admin    bool
	Rate     int
	Created  time.Time
	Expires  time.Time // zero for never
}

// ErrNameTaken is a token whose name another has.
var ErrNameTaken = errors.New("another token has that name")

// AddToken stores a token, and fills in its id and the time.
func (s *Store) AddToken(ctx context.Context, token *Token) error {
	token.ID = newID()
	token.Created = time.Now().Truncate(time.Millisecond)
	var expires int64
	if !token.Expires.IsZero() {
		expires = token.Expires.UnixMilli()
	}
	err := s.write(ctx, TopicTokens, func(t tx) error {
		return t.execChange(`INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (name) DO NOTHING`,
			token.ID, token.Name, token.Digest, token.Scope, token.Admin, token.Rate, token.Created.UnixMilli(), expires)
	})
	if errors.Is(err, ErrNotFound) {
		return ErrNameTaken
	}
	return err
}

// AllTokens returns the tokens by name, expired ones too.
func (s *Store) AllTokens(ctx context.Context) ([]Token, error) {
	tokens, err := selectAll(ctx, s, func(t *Token) []any {
		return []any{&t.ID, &t.Name, &t.Digest, &t.Scope, &t.Admin, &t.Rate, millis{&t.Created}, millis{&t.Expires}}
	}, `SELECT id, name, digest, scope, admin, rate, created, expires FROM tokens ORDER BY name`)
	for i := range tokens {
		if tokens[i].Expires.UnixMilli() == 0 {
			tokens[i].Expires = time.Time{}
		}
	}
	return tokens, err
}

// DeleteToken drops a token, and what its principal was always allowed.
func (s *Store) DeleteToken(ctx context.Context, id, principal string) error {
	return s.write(ctx, TopicTokens, func(t tx) error {
		if err := t.execChange(`DELETE FROM tokens WHERE id = $1`, id); err != nil {
			return err
		}
		return t.exec(`DELETE FROM grants WHERE principal = $1`, principal)
	})
}
