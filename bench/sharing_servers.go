package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A sharedServer is one of the servers of the sharing rows, with a call that shows it to be running.
type sharedServer struct {
	name            string
	command         []string
	tool, arguments string
	want            string // what the answer to the call must contain
	keys            string // further keys of its entry, as in a YAML flow mapping
}

// stubServers returns four stubs.
func (rn *runner) stubServers() []sharedServer {
	servers := make([]sharedServer, 4)
	for i := range servers {
		servers[i] = sharedServer{name: fmt.Sprint("stub", i), command: []string{rn.self, "stub"}, tool: "echo", arguments: `{"text":"` + marker + `"}`, want: marker}
	}
	return servers
}

// npmServers returns four real servers that are installed in the folder nodeModules.
func (rn *runner) npmServers(nodeModules string) ([]sharedServer, error) {
	node, err := exec.LookPath("node")
	if err != nil {
		return nil, err
	}
	servers := []sharedServer{
		{name: "everything", tool: "echo", arguments: `{"message":"` + marker + `"}`, want: marker},
		{name: "filesystem", command: []string{rn.dir}, tool: "list_allowed_directories", arguments: "{}", want: "Allowed directories"},
		{name: "memory", tool: "read_graph", arguments: "{}", want: "entities"},
		// Each valid call of this server goes to GitHub, so it gets one that it refuses by itself.
		{name: "github", tool: "get_issue", arguments: "{}", want: "Invalid input"},
	}
	for i, s := range servers {
		script, err := filepath.Abs(filepath.Join(nodeModules, "@modelcontextprotocol", "server-"+s.name, "dist", "index.js"))
		if err != nil {
			return nil, err
		}
		if _, err := os.Stat(script); err != nil {
			return nil, fmt.Errorf("%w; run npm ci in the folder interop", err)
		}
		servers[i].command = append([]string{node, script}, s.command...)
	}
	return servers, nil
}

// newSharingHome returns a home whose servers are marked as safe to share, and have cached listings.
func (rn *runner) newSharingHome(servers []sharedServer) (h home, err error) {
	h.dir, err = os.MkdirTemp(rn.dir, "home-")
	if err != nil {
		return h, err
	}
	config := []string{"talaria: {limits: {first_list_seconds: 120}}", "mcp_servers:"}
	for _, s := range servers {
		args, _ := json.Marshal(s.command[1:]) // Strings always encode.
		config = append(config, fmt.Sprintf("  %s: {command: %q, args: %s, isolate: none, %s}", s.name, s.command[0], args, s.keys))
	}
	if err := os.WriteFile(filepath.Join(h.dir, "config.yaml"), []byte(strings.Join(config, "\n")), 0o600); err != nil {
		return h, err
	}
	_, err = rn.output(h, "tools", "list")
	return h, err
}
