package clientconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func newMachine(t *testing.T) Machine {
	m := Machine{OS: "linux", Home: t.TempDir(), Getenv: func(string) string { return "" }}
	m.Dir = filepath.Join(m.Home, "app")
	must(t, os.Mkdir(m.Dir, 0o700))
	return m
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sample(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func (m Machine) write(t *testing.T, path, text string) string {
	path = filepath.Join(m.Home, path)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, `"PROJECT"`, toJSON(m.Dir))), 0o600))
	return path
}

// summary gives a line for each server, with what is set.
func (m Machine) summary(setup *Config) []string {
	var lines []string
	for _, s := range setup.Servers {
		line := s.Name + ":"
		for _, part := range [][2]any{
			{"run", strings.Join(append([]string{s.Command}, s.Args...), "|")}, {"env", s.Env}, {"cwd", s.Dir}, {"url", s.URL},
			{"sse", s.SSE}, {"headers", s.Headers}, {"oauth", s.OAuth}, {"timeout", s.Timeout}, {"connect", s.ConnectTimeout},
			{"off", s.Off != ""}, {"exclude", s.Exclude}, {"approve", s.Approve}, {"untrusted", s.Untrusted}, {"sandbox", s.Sandbox.String()}, {"notes", len(s.Notes)}, {"elsewhere", s.InOtherProject},
		} {
			if text := strings.TrimPrefix(fmt.Sprint(part[1]), "map"); !slices.Contains([]string{"", "[]", "false", "0"}, text) {
				line += fmt.Sprintf(" %s=%s", part[0], text)
			}
		}
		if s.Include != nil {
			line += fmt.Sprint(" include=", s.Include)
		}
		if s.Unusable != "" {
			line = s.Name + ": unusable"
		}
		lines = append(lines, strings.ReplaceAll(line, m.Dir, "PROJECT"))
	}
	return lines
}

func TestEachClientsFiles(t *testing.T) {
	for client, test := range map[Client]struct {
		sample, path string
		others       map[string]string
		want         []string
	}{
		ClaudeDesktop: {"claude_desktop_config.json", ".config/Claude/claude_desktop_config.json", nil, []string{
			`notes: run=C:\Program Files\nodejs\npx.cmd|-y|@modelcontextprotocol/server-filesystem|C:\Users\me\Café notes`,
			"wiki: run=npx|mcp-remote|https://wiki.example/sse|--header|Authorization:${AUTH_HEADER} env=[AUTH_HEADER:Bearer wk_4f9a1c77e2b3] notes=1",
		}},
		ClaudeCode: {"claude.json", ".claude.json", map[string]string{
			".claude/settings.json":           `{"permissions": {"allow": ["mcp__tracker__list"], "deny": ["Bash(rm:*)", "mcp__my_db__drop_*"], "ask": ["mcp__tracker__close"]}}`,
			"app/.mcp.json":                   `{"mcpServers": {"lint": {"command": "lint-mcp"}, "risky": {"command": "risky-mcp"}}}`,
			"app/.claude/settings.local.json": `{"disabledMcpjsonServers": ["risky"], "permissions": {"deny": ["mcp__scripts", "mcp__*__wipe"]}}`,
		}, []string{
			"chat: url=https://chat.example/sse sse=true oauth=[client_id:app-17 redirect_host:localhost redirect_port:8765] off=true exclude=[wipe]",
			"my.db: run=uvx|db-mcp exclude=[drop_* wipe]",
			"tracker: url=${TRACKER_URL:-https://tracker.example}/mcp headers=[Authorization:Bearer ${TRACKER_TOKEN}] exclude=[wipe] approve=[close]",
			"lint: run=lint-mcp exclude=[wipe]",
			"risky: run=risky-mcp off=true exclude=[wipe]",
			"deploy: run=deploy-mcp elsewhere=true",
			"scripts: run=node|./tools/mcp.js cwd=PROJECT off=true exclude=[wipe]",
		}},
		Cursor: {"cursor.json", "app/.cursor/mcp.json", map[string]string{
			".cursor/cli-config.json": `{"permissions": {"deny": ["Shell(rm)", "Mcp(files:write_*)"]}}`,
		}, []string{
			"browser: run=npx|@playwright/mcp@0.0.86 off=true",
			"files: run=npx|-y|@modelcontextprotocol/server-filesystem|PROJECT${/}docs exclude=[write_*]",
			"tracker: url=https://tracker.example/mcp oauth=[client_id:${TRACKER_CLIENT} client_secret:cs-81b0d7aa scope:read write]",
		}},
		VSCode: {"vscode.json", ".config/Code/User/mcp.json", map[string]string{
			".config/Code/User/settings.json": `{"editor.tabSize": 2, "mcp": {"servers": {"old": {"command": "old-mcp", "envFile": "${workspaceFolder}/.env"}}}}`,
			"app/.env":                        "DSN=abc\n",
			"app/.mcp.json":                   `{"mcpServers": {"shared": {"command": "shared-mcp", "tools": ["*"]}}}`,
			"app/.claude/settings.json":       `{"permissions": {"deny": ["mcp__shared__wipe", "mcp__docs"]}}`,
		}, []string{
			"docs: url=https://docs.example/mcp",
			"jailed: run=shell-mcp sandbox=read none; write none; network none notes=1",
			"search: run=npx|-y|search-mcp env=[RETRIES:3 SEARCH_KEY:${MCP_SEARCH_SEARCH_KEY}] notes=2",
			"socket: unusable",
			"old: run=old-mcp env=[DSN:abc] notes=1",
			"shared: run=shared-mcp exclude=[wipe]",
		}},
		Windsurf: {"windsurf.json", ".codeium/windsurf/mcp_config.json", nil, []string{
			"design: url=https://design.example/mcp headers=[X-Api-Key:${MCP_DESIGN_DESIGN_TXT}] notes=1",
			"repos: run=docker|run|-i|--rm|-e|REPOS_TOKEN|example/repos-mcp env=[REPOS_TOKEN:${REPOS_TOKEN}] exclude=[delete_repo force_push] notes=1",
		}},
		Gemini: {"gemini.json", ".gemini/settings.json", map[string]string{
			".gemini/mcp-server-enablement.json": `{"data": {"enabled": false}}`,
			".gemini/policies/mine.toml":         "[[rule]]\nmcpName = 'events'\ntoolName = ['replay']\ndecision = 'deny'\n[[rule]]\ntoolName = 'run_shell_command'\ndecision = 'deny'\n",
		}, []string{
			"data: run=python|-m|data_mcp env=[DATABASE_URL:${DATA_URL} REGION:${REGION}] cwd=/srv/data timeout=15 off=true exclude=[drop_table] notes=1 include=[query describe drop_table]",
			"events: url=https://events.example/mcp oauth=[scope:events.read] exclude=[purge replay]",
			"legacy: url=http://localhost:8080/sse off=true",
		}},
		Codex: {"codex.toml", ".codex/config.toml", map[string]string{
			"app/.codex/config.toml": "[mcp_servers.docs]\ndisabled_tools = ['publish']\n",
		}, []string{
			"design tool: url=https://design.example/mcp headers=[Authorization:Bearer ${DESIGN_TOKEN} X-Region:us-east-1] exclude=[export] approve=[open] include=[open export get_[*]]",
			"docs: run=npx|-y|docs-mcp env=[DOCS_API_KEY:dk-55e1b09c DOCS_REGION:${DOCS_REGION:-}] timeout=45.5 connect=20 exclude=[publish]",
			`old: run=C:\tools\old.exe off=true`,
			"docs: unusable",
		}},
		OpenCode: {"opencode.jsonc", ".config/opencode/opencode.jsonc", map[string]string{
			"app/opencode.json":           `{"mcp": {"db": {"enabled": false}}}`,
			"app/.opencode/opencode.json": `{"mcp": {"timeout": {"execution": 7000}, "servers": {"lint": {"type": "local", "command": ["lint-mcp"], "disabled": true}}}}`,
		}, []string{
			"db: run=npx|-y|db-mcp|--dsn|${DB_DSN} env=[REGION:Zürich] timeout=90 connect=90 off=true exclude=[drop_* drop_*]",
			"db: unusable",
			"lint: run=lint-mcp timeout=7 off=true",
			"old: run=old-mcp timeout=7 off=true",
			"tracker: url=https://tracker.example/mcp headers=[Authorization:Bearer ${MCP_TRACKER_TRACKER}] timeout=7 approve=[close close] notes=1 include=[list close]",
		}},
		Zed: {"zed.json", ".config/zed/settings.json", nil, []string{
			"db: run=db-mcp|--ro env=[REGION:Zürich] timeout=1800 exclude=[vacuum drop] approve=[insert]",
			"from-extension: unusable",
			"older: run=older-mcp|x timeout=120",
			"tracker: url=https://tracker.example/mcp timeout=120 off=true",
		}},
		Goose: {"goose.yaml", ".config/goose/config.yaml", map[string]string{
			".config/goose/permission.yaml": "user:\n  never_allow: [teamdb__drop, developer__shell]\n  ask_before:\n  - teamdb__insert\nsmart_approve:\n  ask_before: [teamdb__query]\n",
		}, []string{
			"teamdb: run=npx|db-mcp|--port|5432 env=[DB_PASSWORD:${DB_PASSWORD} REGION:Zürich] timeout=1200 exclude=[drop] approve=[insert] notes=1",
			"tracker: url=https://tracker.example/mcp headers=[Authorization:Bearer ${TOKEN}] off=true notes=1 include=[list]",
		}},
		Cline: {"cline.json", ".cline/data/settings/cline_mcp_settings.json", map[string]string{
			".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json": `{"mcpServers": {"older": {"command": "older-mcp"}}}`,
		}, []string{
			"db: run=db-mcp env=[DSN:${DB_DSN} REGION:Zürich] timeout=3600 notes=1",
			"older: run=older-mcp",
			"tracker: url=https://tracker.example/mcp off=true",
		}},
		Copilot: {"copilot.json", ".copilot/mcp-config.json", map[string]string{
			".copilot/settings.json":                  `{"disabledMcpServers": ["tracker"]}`,
			"app/.github/mcp.json":                    `{"mcpServers": {"lint": {"command": "lint-mcp"}}}`,
			"app/.github/copilot/settings.local.json": `{"disabledMcpServers": ["lint"]}`,
		}, []string{
			"cloud: unusable",
			"db: run=db-mcp env=[DSN:${DB_DSN} REGION:Zürich] timeout=0.9 notes=1 include=[query]",
			"lint: run=lint-mcp off=true",
			"tracker: url=https://tracker.example/mcp oauth=[client_id:app-17 scope:read] off=true",
		}},
	} {
		t.Run(string(client), func(t *testing.T) {
			m := newMachine(t)
			for path, text := range test.others {
				m.write(t, path, text)
			}
			text := sample(t, test.sample)
			want := slices.Sorted(slices.Values(test.want))
			for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")} {
				m.write(t, test.path, saved)
				setup := m.Read(client)
				got := m.summary(setup)
				slices.Sort(got)
				if diff := cmp.Diff(want, got); diff != "" || setup.Problems != nil {
					t.Fatal(diff, setup.Problems)
				}
			}
		})
	}
}

func TestPlacesOnEachSystem(t *testing.T) {
	env := map[string]string{"APPDATA": "/roaming", "CODEX_HOME": "/codex", "CLAUDE_CONFIG_DIR": "/claude"}
	for _, test := range []struct {
		os     string
		client Client
		want   string
	}{
		{"darwin", ClaudeDesktop, "/me/Library/Application Support/Claude/claude_desktop_config.json"},
		{"windows", ClaudeDesktop, "/roaming/Claude/claude_desktop_config.json"},
		{"darwin", VSCode, "/me/Library/Application Support/Code/User/mcp.json"},
		{"windows", VSCode, "/roaming/Code/User/mcp.json"},
		{"linux", VSCode, "/me/.config/Code/User/mcp.json"},
		{"windows", Cursor, "/me/.cursor/mcp.json"},
		{"linux", Codex, "/codex/config.toml"},
		{"linux", ClaudeCode, "/claude/.claude.json"},
		{"windows", OpenCode, "/me/.config/opencode/opencode.json"},
		{"darwin", Zed, "/me/.config/zed/settings.json"},
		{"windows", Zed, "/roaming/Zed/settings.json"},
		{"darwin", Goose, "/me/.config/goose/config.yaml"},
		{"windows", Goose, "/roaming/Block/goose/config/config.yaml"},
		{"linux", Cline, "/me/.cline/data/settings/cline_mcp_settings.json"},
	} {
		m := Machine{OS: test.os, Home: "/me", Dir: "/me/app", Getenv: func(name string) string { return env[name] }}
		if place, _ := m.Target(test.client, User); filepath.ToSlash(place.Path) != test.want {
			t.Errorf("%s on %s: %s, want %s", test.client, test.os, place.Path, test.want)
		}
	}
}

func TestSnippets(t *testing.T) {
	m := newMachine(t)
	const entry = `{"command": "run", "args": ["x"]}`
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`{"a": ` + entry + "}")
	must(t, err)
	for _, text := range []string{
		entry, wide, `"a": ` + entry + ",", `"mcpServers": {"a": ` + entry + "}", `{"mcp": {"servers": {"a": ` + entry + "}}} // end",
		"```json\n{\"servers\": {\"a\": " + entry + "}}\n```\n", "[mcp_servers.a]\ncommand = 'run'\nargs = ['x']\n",
		`{"type": "local", "command": ["run", "x"]}`, `{"mcp": {"a": {"type": "local", "command": ["run", "x"]}}}`,
		`"context_servers": {"a": ` + entry + "}", "extensions:\n  a: {type: stdio, cmd: run, args: [x]}\n",
		`{"a": {"transport": {"type": "stdio", "command": "run", "args": ["x"]}}}`,
	} {
		setup, err := m.Parse("stdin", []byte(text), "a")
		must(t, err)
		if got := m.summary(setup); !slices.Equal(got, []string{"a: run=run|x"}) {
			t.Errorf("%q gives %q", text, got)
		}
	}
	for text, want := range map[string]string{
		entry:                          "--name",
		`{"a": {"command": "C:\sec"}}`: "line 1, column 19",
		"[mcp_servers.a\n":             "not valid TOML: line 1",
		wide[2:]:                       "UTF-16 without a byte order mark",
		strings.Repeat("[", 1<<20):     "nested too deeply",
	} {
		if _, err := m.Parse("stdin", []byte(text), ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sec") {
			t.Errorf("%.40q: %v, want %q", text, err, want)
		}
	}
}

func TestRestrictionsThatAreNotUnderstoodFailClosed(t *testing.T) {
	m := newMachine(t)
	for keys, want := range map[string]string{
		`"disabled": "yes"`:            "a: run=run off=true",
		`"toolBlocklist": ["x"]`:       "a: run=run off=true",
		`"disabledTools": {"x": true}`: "a: unusable",
		`"excludeTools": ["x, y"]`:     "a: run=run exclude=[x y]",
		`"includeTools": []`:           "a: run=run include=[]",
	} {
		setup, err := m.Parse("stdin", []byte(`{"command": "run", `+keys+"}"), "a")
		must(t, err)
		if got := m.summary(setup); got[0] != want {
			t.Errorf("%s gives %q, want %q", keys, got, want)
		}
	}

	// A project's file, named from elsewhere, is still under that project's rules.
	path := m.write(t, "other/.mcp.json", `{"mcpServers": {"a": {"command": "run"}}}`)
	for settings, want := range map[string]string{`{"permissions": {"deny": ["mcp__a__x"]}}`: "a: run=run exclude=[x]", `{"permissions": `: "a: unusable"} {
		m.write(t, "other/.claude/settings.json", settings)
		setup, err := m.ReadFile(path, "")
		must(t, err)
		if got := m.summary(setup); got[0] != want {
			t.Errorf("%s gives %q, want %q", settings, got, want)
		}
	}
}
