package app

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup"
)

func TestAServerEditKeepsPinsOnlyForTheSameServer(t *testing.T) {
	for _, tt := range []struct {
		server, key, value        string
		wantPinsOff, wantReplaced bool
	}{
		{"git", "timeout", "5", false, false},
		{"git", "command", "other-server", true, true},
		{"wiki", "command", "wiki-server", true, false},
	} {
		home := config.Home{Dir: t.TempDir()}
		if err := os.WriteFile(filepath.Join(home.Dir, "config.yaml"), []byte("mcp_servers:\n  git:\n    command: git-server\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Load(home, "", nil)
		if err != nil {
			t.Fatal(err)
		}
		edit := &ServerEdit{Name: tt.server, Apply: func(e *setup.Editor) error { return e.SetKey(tt.server, tt.key, tt.value) }}
		draft, err := edit.Draft(cfg)
		if err != nil {
			t.Fatal(err)
		}
		if err := edit.Save(t.Context(), cfg, func(*setup.Editor) error { return nil }); err != nil {
			t.Fatal(err)
		}
		pinsOff := draft.Server(tt.server).Pin == config.PinOff
		if pinsOff != tt.wantPinsOff || edit.Replaced != tt.wantReplaced {
			t.Errorf("%+v: the draft's pins are off: %t; replaced: %t", tt, pinsOff, edit.Replaced)
		}
	}
}
