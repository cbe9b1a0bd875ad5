// Package account keeps each caller's own credentials for servers: the secrets that ${caller:NAME} stands for,
// and the OAuth sign-ins of servers that have isolate: caller. They are encrypted in the store.
//
// An [Account] reads and changes those of one caller for one server. An [Index] tells the hub, without reading
// the store, which callers have connected which servers.
package account

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// MaxSecretBytes limits one secret.
const MaxSecretBytes = 16 << 10

// SignInCredential is the name of the credential which says that a caller has signed in. No secret can have it.
const SignInCredential = "sign-in"

// An Account is what one caller has stored for one server, which may be nothing.
type Account struct {
	Store     *store.Store
	Principal string
	Server    *config.Server
}

// Tag returns a short text that stands for a principal in a link, without showing it.
func Tag(principal string) string {
	sum := sha256.Sum256([]byte(principal))
	return hex.EncodeToString(sum[:8])
}

func (a Account) key(name string) store.CredentialKey {
	return store.CredentialKey{Principal: a.Principal, Server: a.Server.ID(), Name: name}
}

// HasOwnSignIn reports whether the account includes an OAuth sign-in. The local user's is the one that
// talaria mcp login makes, and is kept with those of other servers.
func (a Account) HasOwnSignIn() bool {
	return a.Server.SignsInEachCaller() && a.Principal != registry.LocalUser().Principal
}

// Needs returns the names of the credentials that the account must have before it can be used.
func (a Account) Needs() []string {
	names := a.Server.CallerSecrets()
	if a.HasOwnSignIn() {
		names = append(names, SignInCredential)
	}
	return names
}

// SetCommand returns the command that stores one of the account's secrets.
func (a Account) SetCommand(name string) string {
	return fmt.Sprintf("talaria mcp credential set %s %s --caller %s", redact.ShellWord(a.Server.Name), name, redact.ShellWord(a.Principal))
}

// CheckSecret returns a secret without the white space around it, or an error if it can't be stored under that name.
func (a Account) CheckSecret(name, value string) (string, error) {
	value = strings.TrimSpace(value)
	if len(value) > MaxSecretBytes {
		return "", fmt.Errorf("%s can't be stored: it is longer than %d KiB", name, MaxSecretBytes>>10)
	}
	for _, r := range a.Server.Connection.References {
		if r.Source != config.FromCaller || r.Argument != name {
			continue
		}
		if err := a.Server.Connection.CheckValue(r, value); err != nil {
			return "", fmt.Errorf("%s can't be stored: %w", name, err)
		}
	}
	return value, nil
}

// SetSecret stores or replaces one of the [config.Server.CallerSecrets].
func (a Account) SetSecret(ctx context.Context, name, value string) error {
	value, err := a.CheckSecret(name, value)
	if err != nil {
		return err
	}
	return a.Store.PutCredential(ctx, a.key(name), []byte(value))
}

// Secret returns one secret, and makes the redactor hide it.
func (a Account) Secret(ctx context.Context, name string, redactor *redact.Redactor) (string, error) {
	value, _, err := a.Store.ReadCredential(ctx, a.key(name))
	switch {
	case errors.Is(err, store.ErrNotFound):
		return "", fmt.Errorf("the caller has not stored it; run: %s", a.SetCommand(name))
	case errors.Is(err, store.ErrWrongKey):
		return "", errors.New("it was encrypted with another key than the database has now, so it must be stored again")
	case err != nil:
		return "", err
	}
	redactor.AddRecent(fmt.Sprint(a.key(name)), string(value))
	return string(value), nil
}

// SignIns returns the place of the account's sign-in.
func (a Account) SignIns() oauth.Store { return databaseSignIns{a.Store, a.Principal, a.Server.ID()} }

// NoteSignIn records that the caller has finished a sign-in, which every gateway then begins to use.
func (a Account) NoteSignIn(ctx context.Context) error {
	return a.Store.PutCredential(ctx, a.key(SignInCredential), []byte{})
}

// Remove deletes one credential. For [SignInCredential], it deletes the whole sign-in.
func Remove(ctx context.Context, s *store.Store, key store.CredentialKey) error {
	if key.Name == SignInCredential {
		if _, err := oauth.Forget(ctx, databaseSignIns{s, key.Principal, key.Server}, ""); err != nil {
			return err
		}
	}
	return s.PutCredential(ctx, key, nil)
}
