package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/testutil/racetest"
)

func TestMain(m *testing.M) {
	if os.Getenv("CLOCK_TEST_SERVE") != "" {
		main()
		return
	}
	m.Run()
}

func TestItsToolIsServedBesideAServers(t *testing.T) {
	config, server := filepath.Join(t.TempDir(), "servers.yaml"), mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}})
	if err := os.WriteFile(config, []byte("mcp_servers:\n  s:\n    url: "+server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(os.Args[0], "-config", config)
	cmd.Env = append(os.Environ(), "CLOCK_TEST_SERVE=1", "TALARIA_HOME="+t.TempDir(), "GORACE="+racetest.Options(t))
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "0"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if list, err := session.ListTools(t.Context(), nil); err != nil || len(list.Tools) != 2 {
		t.Fatalf("listing gave %v, %v", list, err)
	}
	for _, step := range []struct{ tool, zone, want string }{
		{"local_time", "Asia/Tokyo", `{"time":"2030-01-02T05:00:00+09:00","weekday":"Wednesday"}`},
		{"local_time", "Atlantis", "unknown time zone"},
		{"mcp_s_echo", "Asia/Tokyo", `"name":"echo"`},
	} {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: step.tool, Arguments: map[string]string{"zone": step.zone, "at": "2030-01-01T20:00:00Z"}})
		if err != nil {
			t.Fatal(err)
		}
		if got := result.Content[0].(*mcp.TextContent).Text; !strings.Contains(got, step.want) {
			t.Errorf("%s gave %q, want %q", step.tool, got, step.want)
		}
	}
}
