package store

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// newAuthorization stores an authorization whose digests all begin with n, and returns it with the values
// of its first tokens, which are not stored yet.
func newAuthorization(t *testing.T, s *Store, principal string, n byte, lifetime time.Duration) *Authorization {
	t.Helper()
	a := &Authorization{Principal: principal, ClientDigest: []byte{n}, CodeDigest: []byte{n}, Expires: time.Now().Add(lifetime)}
	must(t, s.AddAuthorization(t.Context(), a))
	a.FamilyDigest, a.RefreshDigest, a.Access = []byte{n}, []byte{n}, AccessToken{[]byte{n}, a.Expires}
	return a
}

func TestOnlyOneProcessCanUseACodeOrARefreshToken(t *testing.T) {
	open := newDatabase(t)
	stores := []*Store{open(), open(), open()}
	a := newAuthorization(t, stores[0], "ada", 1, time.Hour)
	for round, replaced := range [][]byte{nil, {0}} {
		a.RefreshDigest, a.Access.Digest = []byte{byte(round)}, []byte{byte(round)}
		var issued atomic.Int32
		var attempts sync.WaitGroup
		for _, s := range stores {
			attempts.Go(func() {
				err := s.IssueTokens(t.Context(), a, replaced)
				if err == nil {
					issued.Add(1)
				} else if !errors.Is(err, ErrNotFound) {
					t.Error(err)
				}
			})
		}
		attempts.Wait()
		want(t, "successful attempts", issued.Load(), 1)
	}
	stored, err := stores[1].AuthorizationByFamily(t.Context(), a.FamilyDigest)
	must(t, err)
	want(t, "the access tokens", string(stored.Previous.Digest)+string(stored.Access.Digest), "\x00\x01")
	want(t, "the audit log", auditLog(t, stores[0]), `unknown client-signed-in "ada"`)
}

func TestAuthorizationsExpireAndAreLimitedForEachToken(t *testing.T) {
	s := newDatabase(t)()
	_, err := s.AuthorizationByCode(t.Context(), newAuthorization(t, s, "ada", 200, -time.Second).CodeDigest)
	want(t, "the error for an expired code", err, ErrNotFound)

	must(t, s.IssueTokens(t.Context(), newAuthorization(t, s, "bob", 100, time.Minute), nil))
	for n := range byte(MaxAuthorizations + 1) {
		must(t, s.IssueTokens(t.Context(), newAuthorization(t, s, "ada", n, time.Duration(n+1)*time.Hour), nil))
	}
	all, err := s.Authorizations(t.Context())
	must(t, err)
	want(t, "the authorizations of both tokens", len(all), MaxAuthorizations+1)
	_, err = s.AuthorizationByFamily(t.Context(), []byte{0})
	want(t, "the error for the one that would have expired first", err, ErrNotFound)
	want(t, "sign-outs in the audit log", strings.Count(auditLog(t, s), "client-signed-out"), 1)
}

func TestACopyKeepsClientsSignedIn(t *testing.T) {
	source, copied := SQLite(filepath.Join(t.TempDir(), "talaria.db")), newDatabase(t)()
	defer source.Close()
	signedIn, pending := newAuthorization(t, source, "ada", 1, time.Hour), newAuthorization(t, source, "ada", 2, time.Hour)
	must(t, source.IssueTokens(t.Context(), signedIn, nil))
	_, err := copied.CopyFrom(t.Context(), source, nil)
	must(t, err)
	must(t, copied.IssueTokens(t.Context(), signedIn, signedIn.RefreshDigest))
	must(t, copied.IssueTokens(t.Context(), pending, nil))
}
