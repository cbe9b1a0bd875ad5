package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func TestReplaceLeavesAnEntryThatHooksReferTo(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t)
	d.writeClientConfig(clientconfig.ClaudeCode, map[string]obj{
		"fs": newStdioEntry(t, "write_file"), "fs2": newStdioEntry(t, "read"), "allowed": newStdioEntry(t, "read"),
		"matched": newStdioEntry(t, "delete_row"), "denied": newStdioEntry(t, "read", "drop"),
	})
	d.write(".claude/settings.json", `{
		"hooks": {"PreToolUse": [{"matcher": "Bash|mcp__fs__write_file"}, {"matcher": "mcp__.*__delete.*"}, {"matcher": "mcp__.*"}]},
		"permissions": {"allow": ["mcp__allowed"], "deny": ["mcp__denied__drop"]}}`)
	d.run("mcp", "import", "--yes").want(0)
	d.runConnect(clientconfig.ClaudeCode, "--replace").want(0, "a hook or permission in "+d.path(".claude/settings.json"), "--wrap keeps the names")
	wantEqual(t, "servers", d.serversOf(clientconfig.ClaudeCode), "allowed fs matched talaria")
	d.runConnect(clientconfig.ClaudeCode, "--replace", "--ignore-hooks").want(0)
	wantEqual(t, "servers", d.serversOf(clientconfig.ClaudeCode), "talaria")
}

func TestReplaceLeavesAProjectsEntryIfTalariaIsNotToldTheProject(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t).inProject("shop")
	d.write("shop/.vscode/mcp.json", toJSON(obj{"servers": obj{"db": newStdioEntry(t, "read")}}))
	d.runConnect(clientconfig.VSCode, "--wrap", "--yes", "--edit-tracked", "--no-verify").want(0)
	d.runConnect(clientconfig.VSCode, "--undo").want(0)
	d.runConnect(clientconfig.VSCode, "--replace", "--edit-tracked").want(0, "only for this project")
	wantEqual(t, "servers", d.serversOf(clientconfig.VSCode), "db talaria")
}

func TestReplaceAcceptsAProjectsRuleOnlyOnceTalariaHasIt(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t).inProject("shop")
	d.writeClientConfig(clientconfig.ClaudeCode, map[string]obj{"db": newStdioEntry(t, "read", "drop")})
	d.run("mcp", "import", "--yes").want(0)
	d.write("shop/.claude/settings.json", `{"permissions": {"deny": ["mcp__db__drop"]}}`)
	d.runConnect(clientconfig.ClaudeCode, "--replace", "--no-verify").want(0, "offers it more freely", "mcp import claude-code --projects")
	d.run("mcp", "import", "--yes", "--projects", "--project", d.machine.Dir).want(0)
	d.runConnect(clientconfig.ClaudeCode, "--replace", "--no-verify").want(0, `Removed "db"`)
}

func TestTheEntryWaitsForTheSlowestServerAndAnApproval(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t)
	d.configure(rawEntry("build", "command: build-mcp", "timeout: 900"), rawEntry("db", "command: db-mcp", "approve: [drop]"))
	for client, want := range map[clientconfig.Client]string{
		clientconfig.Codex: "tool_timeout_sec = 1500", clientconfig.Gemini: `"timeout": 1500000`,
		clientconfig.Goose: "timeout: 1500", clientconfig.Zed: `"timeout": 600`,
	} {
		path := d.writeClientConfig(client, map[string]obj{})
		d.runConnect(client, "--no-verify").want(0)
		wantContains(t, d.contents(path), want)
	}
	wantContains(t, d.runConnect(clientconfig.Gemini, "--print").want(0).stdout, "PATH")
	wantLacks(t, d.runConnect(clientconfig.Goose, "--print").want(0).stdout, "PATH")
	wantLacks(t, d.runConnect(clientconfig.ClaudeCode, "--print").want(0).stdout, "timeout")

	path := d.writeClientConfig(clientconfig.Codex, map[string]obj{
		"build": {"command": "build-mcp", "tool_timeout_sec": 45}, "db": {"command": "db-mcp"},
	})
	d.runConnect(clientconfig.Codex, "--wrap", "--no-verify").want(0)
	// Only db needs approvals. It gets Codex's default of 300 seconds, and 600 more for an approval.
	wantContains(t, d.contents(path), "tool_timeout_sec = 45", "tool_timeout_sec = 900")
}

func TestConnectGivesTheCostAndWarnsAtTheToolLimit(t *testing.T) {
	t.Parallel()
	var tools []string
	for i := range 101 {
		tools = append(tools, fmt.Sprintf(`{"name":"t%d","description":%q,"inputSchema":{"type":"object"}}`, i, strings.Repeat("word ", 80)))
	}
	d := newSetupHome(t)
	d.writeClientConfig(clientconfig.Windsurf, map[string]obj{"many": newStdioEntry(t, tools...)})
	out := d.runConnect(clientconfig.Windsurf, "--wrap", "--yes", "--json").want(0, "Windsurf takes at most 100 tools, and is offered 101")
	// The 101 definitions have 461 bytes each, and their numbers 193 digits in all.
	wantEqual(t, "tokens", string(value(out.stdout).at("tokens")), "11689")
	d.runConnect(clientconfig.Windsurf).want(0, "offers 101 tools, about", "at most 100 tools")
	wantLacks(t, d.runConnect(clientconfig.VSCode).want(0).all(), "at most")
	wantLacks(t, d.runConnect(clientconfig.Windsurf, "--tool-search").want(0, "offers 4 tools").all(), "at most")
}

func TestTheEntryTakesAndKeepsItsOptions(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t)
	d.writeClientConfig(clientconfig.Cursor, map[string]obj{"db": newStdioEntry(t, "read"), "docs": newStdioEntry(t, "read")})
	d.run("mcp", "import", "--yes").want(0)
	d.runConnect(clientconfig.Cursor, "--toolsets", "nothing").want(1, "--toolsets")
	d.runConnect(clientconfig.Cursor, "--replace", "--shared", "--toolsets", "db").want(0, `Removed "db"`, "leave it out")
	d.startEntry(d.entryNamed(clientconfig.Cursor, "talaria")).connect(overStdio).wantTools("mcp_db_read")

	arguments := func() string { return strings.Join(d.entryNamed(clientconfig.Cursor, "talaria").Args, " ") }
	d.runConnect(clientconfig.Cursor, "--tool-search", "--no-verify").want(0)
	wantContains(t, arguments(), "--shared", "--toolsets db", "--tool-search --read-only-call", "--project ${workspaceFolder}")
	d.runConnect(clientconfig.Cursor, "--no-verify").want(0, "nothing changed")
	d.runConnect(clientconfig.Cursor, "--tool-search=false", "--shared=false", "--no-verify").want(0)
	wantLacks(t, arguments(), "--shared", "--tool-search", "--read-only-call")
	d.runConnect(clientconfig.Cursor, "--scripts").want(0, "offers 5 tools")
	d.runConnect(clientconfig.Cursor, "--no-verify").want(0, "nothing changed")
	wantContains(t, arguments(), "--scripts --read-only-call")
}

func TestConnectWritesAnHTTPEntry(t *testing.T) {
	t.Parallel()
	const token = "a-token-that-only-this-shell-has"
	d := newSetupHome(t)
	d.configure(entry("db", mcptest.Stdio(t, mcptest.Spec{Tools: []string{"read"}})))
	gateway := d.setenv("TALARIA_TOKEN", token).serveHTTP()
	for _, client := range clientconfig.All() {
		if client == clientconfig.ClaudeDesktop || client == clientconfig.Zed {
			d.runConnect(client, "--url", gateway.url).want(2, "use --attach")
			continue
		}
		path := d.writeClientConfig(client, map[string]obj{})
		d.runConnect(client, "--no-verify").want(0)
		d.runConnect(client, "--url", gateway.url).want(0, "offers 1 tool", "must have TALARIA_TOKEN")
		wantLacks(t, d.contents(path), token, "PATH")
		entry := d.entryNamed(client, "talaria")
		wantEqual(t, string(client)+"'s entry", entry.Unusable+entry.URL+" "+entry.Headers["Authorization"], gateway.url+" Bearer ${TALARIA_TOKEN}")
		d.runConnect(client, "--url", gateway.url, "--no-verify").want(0, "nothing changed")
		d.run("mcp", "import", string(client), "--yes").want(0, "Nothing to change")
		d.runConnect(client, "--undo").want(0)
		wantEqual(t, "servers after undoing", d.serversOf(client), "")
	}
}
