package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// TopicCredentials is the topic of callers' credentials. A change to a sign-in's documents, such as a refreshed
// token, does not count.
const TopicCredentials Topic = "credentials"

// A CredentialKey names one secret that a caller has stored for a server. If the name begins with a dot, it is
// one document of the caller's OAuth sign-in.
type CredentialKey struct {
	Principal string `json:"caller"`
	Server    string `json:"server"` // its ID
	Name      string `json:"name"`
}

func (k CredentialKey) label() string {
	return fmt.Sprintf("credential %q %q %q", k.Principal, k.Server, k.Name)
}

func (k CredentialKey) isDocument() bool { return strings.HasPrefix(k.Name, ".") }

// A Credential describes a stored secret, without its value.
type Credential struct {
	CredentialKey
	Written time.Time `json:"written"`
	ID      string    `json:"-"` // changes with each new value
}

// ErrOwnerRevoked means that a credential was not stored, because its owner's token has been revoked.
var ErrOwnerRevoked = errors.New("the caller's token has been revoked")

// Credentials returns every caller's credentials, other than the documents of sign-ins.
func (s *Store) Credentials(ctx context.Context) ([]Credential, error) {
	return selectAll(ctx, s, func(c *Credential) []any { return []any{&c.Principal, &c.Server, &c.Name, &c.ID, millis{&c.Written}} },
		`SELECT principal, server, name, id, written FROM credentials WHERE name NOT LIKE '.%' ORDER BY server, principal, name`)
}

// ReadCredential returns the decrypted value of a credential, or [ErrNotFound].
func (s *Store) ReadCredential(ctx context.Context, key CredentialKey) (value []byte, written time.Time, err error) {
	d, err := selectOne(ctx, s, func(d *SignIn) []any { return []any{&d.Data, millis{&d.Written}} },
		`SELECT data, written FROM credentials WHERE principal = $1 AND server = $2 AND name = $3`, key.Principal, key.Server, key.Name)
	if err == nil {
		value, err = s.Decrypt(key.label(), d.Data)
	}
	return value, d.Written, err
}

// PutCredential stores a value encrypted, or deletes the credential if the value is nil. It records that in the
// audit log, unless the credential is a sign-in's document.
func (s *Store) PutCredential(ctx context.Context, key CredentialKey, value []byte) error {
	change, action := func(t tx) error { return s.insertCredential(t, key, value, time.Now()) }, CredentialSet
	if value == nil {
		action = CredentialRemoved
		change = func(t tx) error {
			return t.execChange(`DELETE FROM credentials WHERE principal = $1 AND server = $2 AND name = $3`, key.Principal, key.Server, key.Name)
		}
	}
	var err error
	if key.isDocument() {
		err = s.write(ctx, "", change)
	} else {
		err = s.writeAudited(ctx, TopicCredentials, func(t tx) error {
			if err := change(t); err != nil {
				return err
			}
			return t.audit(action, key.Server+":"+key.Name, "of "+key.Principal)
		})
	}
	if errors.Is(err, ErrNotFound) && value != nil {
		return ErrOwnerRevoked
	} else if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// insertCredential returns [ErrNotFound] if the principal is that of a token which no longer exists.
func (s *Store) insertCredential(t tx, key CredentialKey, value []byte, written time.Time) error {
	if strings.HasPrefix(key.Principal, TokenPrincipalPrefix) {
		// This locks the token's row, so a revocation that runs at the same time deletes the credential too.
		id := key.Principal[strings.LastIndex(key.Principal, ":")+1:]
		if err := t.execChange(`UPDATE tokens SET rate = rate WHERE id = $1`, id); err != nil {
			return err
		}
	}
	sealed, err := s.Encrypt(key.label(), value)
	if err != nil {
		return err
	}
	return t.exec(`INSERT INTO credentials VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (principal, server, name) DO UPDATE SET id = excluded.id, data = excluded.data, written = excluded.written`,
		key.Principal, key.Server, key.Name, newID(), sealed, written.UnixMilli())
}

// copyCredentials copies the credentials that from reads in source, and encrypts them with the key of s.
func (s *Store) copyCredentials(source *Store, from, to tx) (count int, err error) {
	type row struct {
		Credential
		sealed []byte
	}
	rows, err := scanAll(from.ctx, from, func(r *row) []any { return []any{&r.Principal, &r.Server, &r.Name, &r.sealed, millis{&r.Written}} },
		`SELECT principal, server, name, data, written FROM credentials`)
	if err != nil {
		return 0, err
	}
	for _, r := range rows {
		value, err := source.Decrypt(r.label(), r.sealed)
		if err == nil {
			err = s.insertCredential(to, r.CredentialKey, value, r.Written)
		}
		if err != nil {
			return 0, fmt.Errorf("the credential %s of %s: %w", r.Name, r.Principal, err)
		}
	}
	return len(rows), nil
}
