package talaria_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/talaria-mcp/talaria"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
)

// This binary's TestMain knows nothing of the sandbox, which nevertheless starts the binary again.
func TestAProgramThatEmbedsTalariaCanConfineAServer(t *testing.T) {
	if _, err := new(sandbox.Detector).Backend(t.Context()); err != nil {
		t.Skip(err)
	}
	self, err := os.Executable()
	must(t, err)
	home := t.TempDir()
	config := fmt.Appendf(nil, "mcp_servers: {demo: {command: %q, args: [demo-server], sandbox: true}}", self)
	must(t, os.WriteFile(filepath.Join(home, "config.yaml"), config, 0o600))
	hub, err := talaria.Open(talaria.Options{Home: home})
	must(t, err)
	defer hub.Close()
	result, err := hub.Call(t.Context(), "mcp_demo_sleep", map[string]int{"ms": 1})
	must(t, err)
	if result.Text() != "done" {
		t.Errorf("got %q", result.Text())
	}
}
