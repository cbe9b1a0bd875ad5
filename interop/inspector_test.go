package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// An inspector is the Inspector's CLI, which connects anew for each request.
type inspector struct {
	home string // keeps its state out of the user's
	args []string
}

func startInspector(t *testing.T, era string, to target) inspector {
	t.Helper()
	entry := struct {
		target
		Type string `json:"type"`
	}{to, "stdio"}
	if to.URL != "" {
		entry.Type = "streamable-http"
	}
	config, err := json.Marshal(object{"mcpServers": object{"talaria": entry}})
	must(t, err)
	home := t.TempDir()
	path := filepath.Join(home, "mcp.json")
	must(t, os.WriteFile(path, config, 0o600))
	return inspector{home, []string{
		npmFile(t, "inspector/clients/launcher/build/index.js"), "--cli", "--config", path, "--server", "talaria", "--stored-auth-only",
		"--protocol-era", map[string]string{handshakeEra: "legacy", statelessEra: "modern"}[era],
	}}
}

func (c inspector) request(t *testing.T, method string, params object) (json.RawMessage, error) {
	cmd := node(stepContext(t), c.args...)
	cmd.Args = append(cmd.Args, "--method", method)
	if method == "tools/call" {
		arguments, err := json.Marshal(params["arguments"])
		must(t, err)
		cmd.Args = append(cmd.Args, "--tool-name", fmt.Sprint(params["name"]), "--tool-args-json", string(arguments))
	}
	var stderr transcript
	cmd.Env, cmd.Stderr = append(os.Environ(), "HOME="+c.home, "USERPROFILE="+c.home), &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s%s", err, out, &stderr)
	}
	return out, nil
}
