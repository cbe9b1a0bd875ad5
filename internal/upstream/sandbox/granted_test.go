//go:build unix

package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
)

func TestOnlyGrantedPathsGetTheUsersHome(t *testing.T) {
	p := Policy{UserHome: "/home/u", Grants: config.Sandbox{Read: []string{"/home/u/notes"}, Write: []string{"/home/u/out"}}}
	for text, want := range map[string]string{
		"~/notes":         "/home/u/notes",
		"--dir=~/out/a/":  "--dir=/home/u/out/a/",
		"DATA=~/notes/a":  "DATA=/home/u/notes/a",
		"~/.cache":        "~/.cache",
		"~/notes/../.ssh": "~/notes/../.ssh",
		"~/notes2":        "~/notes2",
		"~other/notes":    "~other/notes",
		"a~/notes":        "a~/notes",
		"~":               "~",
	} {
		if got := p.ExpandGranted([]string{text})[0]; got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestAProcessCanChangeWhatPassesThroughItsFolders(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.Mkdir(in("out"), 0o700))
	must(t, os.Symlink(in("other"), in("out/leaves")))
	must(t, os.Symlink(in("out"), in("enters")))
	grants := config.Sandbox{Read: []string{in("notes")}, Write: []string{in("out")}}
	for name, want := range map[string]bool{"out/a": true, "out/leaves/a": true, "enters/a": true, "notes/a": false, "other/a": false} {
		if got := CanChange(grants, in(name)); got != want {
			t.Errorf("%s: got %t, want %t", name, got, want)
		}
	}
}
