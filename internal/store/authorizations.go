package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// MaxAuthorizations limits the authorizations of one token, including those whose code has not been
// exchanged.
const MaxAuthorizations = 32

// An Authorization lets one OAuth client act as the holder of a [Token]. It begins with a code, which
// the client exchanges for tokens. Each digest is the SHA-256 hash of a secret that is not stored.
// Changes to the tokens of authorizations belong to [TopicTokens].
type Authorization struct {
	ID           string
	Principal    string // of the token
	ClientDigest []byte // of the client's id, which can be long
	ClientName   string
	RedirectURI  string
	Resource     string // the URL of the MCP endpoint for which its tokens are valid
	Challenge    string // the PKCE code challenge
	CodeDigest   []byte
	Created      time.Time
	Expires      time.Time // when the code expires, or later the refresh token

	// The fields below are set when the code is exchanged.
	FamilyDigest  []byte // of the part that all its refresh tokens have in common
	RefreshDigest []byte
	Refreshed     time.Time // when tokens were last issued
	// Access is the newest access token. Previous is the one before it, which requests that were
	// sent during the refresh still use.
	Access, Previous AccessToken
}

// An AccessToken is the stored record of an OAuth access token. Its Digest is nil if there is none.
type AccessToken struct {
	Digest  []byte
	Expires time.Time
}

const authorizationColumns = `id, principal, client_digest, client_name, redirect_uri, resource, challenge, code_digest, created, expires,
	family_digest, refresh_digest, refreshed, access_digest, access_expires, previous_digest, previous_expires`

func authorizationFields(a *Authorization) []any {
	return []any{
		&a.ID, &a.Principal, &a.ClientDigest, &a.ClientName, &a.RedirectURI, &a.Resource, &a.Challenge, &a.CodeDigest, millis{&a.Created}, millis{&a.Expires},
		&a.FamilyDigest, &a.RefreshDigest, millis{&a.Refreshed}, &a.Access.Digest, millis{&a.Access.Expires}, &a.Previous.Digest, millis{&a.Previous.Expires},
	}
}

// AddAuthorization stores an authorization that has only its code, and sets its ID and Created fields.
// It deletes those that have expired. If the token then has too many, it ends the one that would
// expire first.
func (s *Store) AddAuthorization(ctx context.Context, a *Authorization) error {
	a.ID, a.Created = newID(), time.Now()
	return s.writeAudited(ctx, TopicTokens, func(t tx) error {
		if err := t.exec(`DELETE FROM authorizations WHERE expires <= $1`, a.Created.UnixMilli()); err != nil {
			return err
		}
		var surplus string
		err := t.row(`SELECT id FROM authorizations WHERE principal = $1 ORDER BY expires DESC LIMIT 1 OFFSET $2`, a.Principal, MaxAuthorizations-1).Scan(&surplus)
		if err == nil {
			err = t.endAuthorization(surplus, fmt.Sprintf("a token may have %d clients", MaxAuthorizations))
		}
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		return t.exec(`INSERT INTO authorizations (id, principal, client_digest, client_name, redirect_uri, resource, challenge, code_digest, created, expires)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
			a.ID, a.Principal, a.ClientDigest, []byte(a.ClientName), a.RedirectURI, a.Resource, a.Challenge, a.CodeDigest, a.Created.UnixMilli(), a.Expires.UnixMilli())
	})
}

// Authorizations returns the authorizations that have tokens and have not expired, oldest first.
func (s *Store) Authorizations(ctx context.Context) ([]Authorization, error) {
	return selectAll(ctx, s, authorizationFields, `SELECT `+authorizationColumns+` FROM authorizations
		WHERE family_digest IS NOT NULL AND expires > $1 ORDER BY created, id`, time.Now().UnixMilli())
}

// AuthorizationByCode returns the unexpired authorization whose code has that digest, or [ErrNotFound].
func (s *Store) AuthorizationByCode(ctx context.Context, digest []byte) (Authorization, error) {
	return s.authorizationBy(ctx, "code_digest", digest)
}

// AuthorizationByFamily returns the unexpired authorization with that FamilyDigest, or [ErrNotFound].
func (s *Store) AuthorizationByFamily(ctx context.Context, digest []byte) (Authorization, error) {
	return s.authorizationBy(ctx, "family_digest", digest)
}

// AuthorizationByAccessToken returns the unexpired authorization whose newest access token has that digest,
// or [ErrNotFound].
func (s *Store) AuthorizationByAccessToken(ctx context.Context, digest []byte) (Authorization, error) {
	return s.authorizationBy(ctx, "access_digest", digest)
}

func (s *Store) authorizationBy(ctx context.Context, column string, digest []byte) (Authorization, error) {
	return selectOne(ctx, s, authorizationFields, `SELECT `+authorizationColumns+` FROM authorizations WHERE `+column+` = $1 AND expires > $2`, digest, time.Now().UnixMilli())
}

// IssueTokens stores the FamilyDigest, RefreshDigest, Access and Expires of a. It does so only if the
// stored refresh token has the digest replaced, which is nil for the exchange of the code. Otherwise
// another request has used the same code or refresh token, and it returns [ErrNotFound].
func (s *Store) IssueTokens(ctx context.Context, a *Authorization, replaced []byte) error {
	const update = `UPDATE authorizations SET previous_digest = access_digest, previous_expires = access_expires,
		family_digest = $1, refresh_digest = $2, access_digest = $3, access_expires = $4, expires = $5, refreshed = $6 WHERE id = $7 AND `
	values := []any{a.FamilyDigest, a.RefreshDigest, a.Access.Digest, a.Access.Expires.UnixMilli(), a.Expires.UnixMilli(), time.Now().UnixMilli(), a.ID}
	if replaced != nil {
		return s.write(ctx, TopicTokens, func(t tx) error { return t.execChange(update+`refresh_digest = $8`, append(values, replaced)...) })
	}
	return s.writeAudited(ctx, TopicTokens, func(t tx) error {
		if err := t.execChange(update+`refresh_digest IS NULL`, values...); err != nil {
			return err
		}
		return t.audit(ClientSignedIn, a.Principal, fmt.Sprintf("id %s; %q at %s", a.ID, a.ClientName, a.RedirectURI))
	})
}

// EndAuthorization deletes an authorization, or returns [ErrNotFound]. reason is for the audit log.
func (s *Store) EndAuthorization(ctx context.Context, id, reason string) error {
	return s.writeAudited(ctx, TopicTokens, func(t tx) error { return t.endAuthorization(id, reason) })
}

func (t tx) endAuthorization(id, reason string) error {
	var a Authorization
	err := t.row(`DELETE FROM authorizations WHERE id = $1 RETURNING principal, client_name, family_digest`, id).Scan(&a.Principal, &a.ClientName, &a.FamilyDigest)
	if err != nil || a.FamilyDigest == nil { // A client that never got tokens was never recorded as signed in.
		return err
	}
	return t.audit(ClientSignedOut, a.Principal, fmt.Sprintf("id %s; %q; %s", id, a.ClientName, reason))
}
