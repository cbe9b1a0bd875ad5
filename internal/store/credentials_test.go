package store

import (
	"errors"
	"fmt"
	"testing"
)

func TestACredentialEndsWithItsOwnersToken(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	token := Token{Name: "ann", Digest: []byte("digest"), Scope: "{}"}
	must(t, s.AddToken(ctx, &token, ""))
	principal := TokenPrincipalPrefix + "ann:" + token.ID
	secret, document := CredentialKey{principal, "git", "KEY"}, CredentialKey{principal, "git", ".json"}
	others := CredentialKey{"local", "git", "KEY"}
	for _, key := range []CredentialKey{secret, document, others} {
		must(t, s.PutCredential(ctx, key, []byte("value of "+key.Principal)))
	}
	listed, err := s.Credentials(ctx)
	must(t, err)
	want(t, "the listed credentials", fmt.Sprint(len(listed), listed[1].CredentialKey), fmt.Sprint(2, secret))

	must(t, s.DeleteToken(ctx, token.ID, principal))
	for _, key := range []CredentialKey{secret, document} {
		want(t, "storing after the revocation", s.PutCredential(ctx, key, []byte("refreshed")), ErrOwnerRevoked)
		_, _, err := s.ReadCredential(ctx, key)
		want(t, "reading after the revocation", err, ErrNotFound)
	}
	value, _, err := s.ReadCredential(ctx, others)
	must(t, err)
	want(t, "another's credential", string(value), "value of local")
}

func TestACredentialCannotBeMovedToAnotherCaller(t *testing.T) {
	s, ctx := newDatabase(t)(), t.Context()
	must(t, s.PutCredential(ctx, CredentialKey{"ann", "git", "KEY"}, []byte("secret")))
	must(t, s.write(ctx, "", func(t tx) error { return t.exec(`UPDATE credentials SET principal = 'bob'`) }))
	_, _, err := s.ReadCredential(ctx, CredentialKey{"bob", "git", "KEY"})
	want(t, "it is refused", errors.Is(err, ErrWrongKey), true)
}
