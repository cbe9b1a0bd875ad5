package flow

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

func TestTheStateLastsForTheIdleTimeAfterTheLastLabelledCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := store.SQLite(filepath.Join(t.TempDir(), "talaria.db"))
		t.Cleanup(s.Close)
		g := &Guard{Store: s, Idle: func() time.Duration { return time.Hour }}
		editor := &registry.Call{ID: "1", Caller: registry.Caller{Principal: "local", Process: "editor"}}
		other := &registry.Call{Caller: registry.Caller{Principal: "local", Process: "other"}}
		note := func(call *registry.Call, labels config.Labels, source string) {
			t.Helper()
			if err := g.Note(t.Context(), call, labels, source); err != nil {
				t.Fatal(err)
			}
		}
		wantConcern := func(call *registry.Call, want string) {
			t.Helper()
			got, err := g.Concern(t.Context(), call)
			if err != nil || (got == "") != (want == "") || !strings.Contains(got, want) {
				t.Fatalf("got %q and %v, want %q", got, err, want)
			}
		}

		note(editor, config.Private, "files:read")
		note(other, config.Untrusted, "web:fetch")
		wantConcern(editor, "")
		time.Sleep(50 * time.Minute)
		for i := range 2 * maxSources {
			note(editor, config.Untrusted|config.Outbound, fmt.Sprint("web:", i))
		}
		wantConcern(editor, "private data from files:read (call 1), and untrusted text from web:0 (call 1)")
		wantConcern(editor, "web:4 (call 1).")
		wantConcern(other, "")

		time.Sleep(59 * time.Minute)
		note(editor, config.Outbound, "mail:send")
		time.Sleep(59 * time.Minute)
		wantConcern(editor, "files:read")
		time.Sleep(5 * time.Minute)
		note(editor, config.Untrusted, "web:fetch") // It must not bring back the private receipt.
		wantConcern(editor, "")
	})
}
