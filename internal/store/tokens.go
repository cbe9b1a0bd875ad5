package store

import (
	"context"
	"errors"
	"time"
)

// TopicTokens is the topic of [Token] rows.
const TopicTokens Topic = "tokens"

// TokenPrincipalPrefix begins the principal of a stored token, which ends with a colon and the token's ID.
const TokenPrincipalPrefix = "token:"

// A Token is the stored record of a bearer token for HTTP clients. It does not contain the secret,
// and never changes once it is stored.
type Token struct {
	ID, Name string
	Digest   []byte // the SHA-256 hash of the secret
	Scope    string // what the token allows, as JSON
	Admin    bool
	Rate     int // calls per minute; 0 means the config's limit
	Created  time.Time
	Expires  time.Time // zero if the token never expires
}

// ErrNameTaken means that another token has the same name.
var ErrNameTaken = errors.New("another token has that name")

// AddToken stores a token, and sets its ID and Created fields. summary says what the token allows, for the
// audit log.
func (s *Store) AddToken(ctx context.Context, token *Token, summary string) error {
	token.ID = newID()
	token.Created = time.Now().Truncate(time.Millisecond)
	var expires int64
	if !token.Expires.IsZero() {
		expires = token.Expires.UnixMilli()
	}
	err := s.writeAudited(ctx, TopicTokens, func(t tx) error {
		err := t.execChange(`INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (name) DO NOTHING`,
			token.ID, token.Name, token.Digest, token.Scope, token.Admin, token.Rate, token.Created.UnixMilli(), expires)
		if err != nil {
			return err
		}
		return t.audit(TokenCreated, token.Name, "id "+token.ID+"; "+summary)
	})
	if errors.Is(err, ErrNotFound) {
		return ErrNameTaken
	}
	return err
}

// AllTokens returns all tokens, including expired ones, sorted by name.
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

// DeleteToken deletes a token, and the grants, credentials and authorizations of its principal, and denies that
// principal's waiting requests. It returns [ErrNotFound] if there is no such token.
func (s *Store) DeleteToken(ctx context.Context, id, principal string) error {
	return s.writeAudited(ctx, TopicTokens, func(t tx) error {
		// The topic is locked before the token's row, in the same order as when a credential is stored.
		if err := t.bumpRevision(TopicCredentials); err != nil {
			return err
		}
		var name string
		if err := t.row(`DELETE FROM tokens WHERE id = $1 RETURNING name`, id).Scan(&name); err != nil {
			return err
		}
		if err := t.bumpRevision(TopicApprovals); err != nil {
			return err
		}
		if err := t.resolveRequests("denied", Answer{Deny, ActorOf(ctx).Name}, `principal = $1`, principal); err != nil {
			return err
		}
		for _, table := range []string{"grants", "credentials", "authorizations"} {
			if err := t.exec(`DELETE FROM `+table+` WHERE principal = $1`, principal); err != nil {
				return err
			}
		}
		return t.audit(TokenRevoked, name, "id "+id)
	})
}
