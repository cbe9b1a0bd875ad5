package account

import (
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/store"
)

func TestAVersionExistsOnlyForAWholeAccount(t *testing.T) {
	path := filepath.Join(t.TempDir(), "talaria.db")
	reader, writer := store.SQLite(path), store.SQLite(path)
	defer reader.Close()
	defer writer.Close()
	changes := make(chan map[string]bool, 1)
	index := NewIndex(reader, slog.New(slog.DiscardHandler), func(principals map[string]bool) { changes <- principals })
	defer index.Close()
	index.Await(t.Context())

	server := &config.Server{Name: "git", Isolate: config.IsolateCaller, Connection: config.Connection{
		OAuth: config.OAuth{On: true}, References: []config.SecretReference{{Text: "${caller:KEY}", Source: config.FromCaller, Argument: "KEY"}},
	}}
	ann := Account{writer, "ann", server}
	versionAfter := func(err error) string {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		if changed := <-changes; len(changed) != 1 || !changed["ann"] || index.Version("bob", server) != "" {
			t.Fatalf("the change concerns %v, and bob has the version %q", changed, index.Version("bob", server))
		}
		return index.Version("ann", server)
	}
	withSecret := versionAfter(ann.SetSecret(t.Context(), "KEY", "first"))
	whole := versionAfter(ann.NoteSignIn(t.Context()))
	replaced := versionAfter(ann.SetSecret(t.Context(), "KEY", "second"))
	signedOut := versionAfter(Remove(t.Context(), writer, ann.key(SignInCredential)))
	if withSecret != "" || whole == "" || replaced == "" || replaced == whole || signedOut != "" {
		t.Errorf("got the versions %q, %q, %q and %q", withSecret, whole, replaced, signedOut)
	}
}
