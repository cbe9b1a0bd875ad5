package clientconfig

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
)

// readOne writes one file below the home, and returns the summary of the client's servers.
func (m Machine) readOne(t *testing.T, c Client, path, text string) string {
	t.Helper()
	m.write(t, path, text)
	return strings.Join(m.summary(m.Read(c)), "\n")
}

func TestAProjectsServerWithARelativePathGetsItsFolder(t *testing.T) {
	m := newMachine(t)
	for entry, want := range map[string]bool{
		`"command": "node", "args": ["build/index.js"]`:                    true,
		`"command": "/usr/bin/node", "args": ["--no-warnings", "dist"]`:    true,
		`"command": "node.exe", "args": ["dist\\main"]`:                    true,
		`"command": "npx", "args": ["tsx", "src/server.ts"]`:               true,
		`"command": "java", "args": ["-jar", "target/server.jar"]`:         true,
		`"command": "target/release/server"`:                               true,
		`"command": "sh", "args": ["-c", "exec tool --config conf/a.yml"]`: true,
		`"command": "dbhub", "args": ["--dsn=sqlite:///shop.db"]`:          true,
		`"command": "notes", "env": {"STORE": "data/notes.json"}`:          true,
		`"command": "node", "args": ["/srv/docs.mjs"]`:                     false,
		`"command": "node", "args": ["C:\\My Tools\\docs.js"]`:             false,
		`"command": "npx", "args": ["-y", "@scope/server@1.2.3"]`:          false,
		`"command": "docker", "args": ["run", "mcp/time"]`:                 false,
		`"command": "fetch", "args": ["https://a.example/spec.json"]`:      false,
		`"command": "clock", "env": {"TZ": "Europe/Paris"}`:                false,
	} {
		got := m.readOne(t, Cursor, "app/.cursor/mcp.json", `{"mcpServers": {"s": {`+entry+`}}}`)
		if strings.Contains(got, "cwd=PROJECT") != want {
			t.Errorf("%s gives %q", entry, got)
		}
	}
}

func TestATimeoutIsReadOrNoted(t *testing.T) {
	m := newMachine(t)
	for value, want := range map[string]string{
		`45`: "timeout=45", `"45"`: "timeout=45", `60000`: "timeout=60", `"30m"`: "timeout=1800",
		`"soon"`: "notes=1", `-1`: "notes=1", `"NaN"`: "notes=1", `"Inf"`: "notes=1", `true`: "notes=1", `{"read": 5}`: "notes=1", `"${WAIT}"`: "notes=1",
	} {
		if got := m.readOne(t, Cursor, ".cursor/mcp.json", `{"mcpServers": {"s": {"command": "run", "timeout": `+value+`}}}`); got != "s: run=run "+want {
			t.Errorf("%s gives %q, want %s", value, got, want)
		}
	}
}

func TestCodexApprovalModes(t *testing.T) {
	m := newMachine(t)
	for setting, want := range map[string]string{
		"default_tools_approval_mode = 'writes'": "s: run=run untrusted=true",
		"default_tools_approval_mode = 'prompt'": "s: run=run approve=[*]",
		"default_tools_approval_mode = 'auto'":   "s: run=run",
		"tools.save.approval_mode = 'writes'":    "s: run=run approve=[save]",
	} {
		if got := m.readOne(t, Codex, ".codex/config.toml", "[mcp_servers.s]\ncommand = 'run'\n"+setting); got != want {
			t.Errorf("%s gives %q, want %q", setting, got, want)
		}
	}
}

func TestGeminiFillsInPercentVariablesOnlyOnWindows(t *testing.T) {
	m := newMachine(t)
	for system, want := range map[string]string{"windows": "s: run=run|%A% env=[KEY:${A}]", "linux": "s: run=run|%A% env=[KEY:%A%]"} {
		m.OS = system
		if got := m.readOne(t, Gemini, ".gemini/settings.json", `{"mcpServers": {"s": {"command": "run", "args": ["%A%"], "env": {"KEY": "%A%"}}}}`); got != want {
			t.Errorf("on %s: %q, want %q", system, got, want)
		}
	}
}

func TestATransportObjectDoesNotHideARestriction(t *testing.T) {
	got := newMachine(t).readOne(t, Cline, ".cline/data/settings/cline_mcp_settings.json",
		`{"mcpServers": {"s": {"disabled": true, "transport": {"type": "sse", "url": "https://a.example", "disabled": false}}}}`)
	if want := "s: url=https://a.example sse=true off=true"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestImportedTextNeverBecomesASourceReference(t *testing.T) {
	m := newMachine(t)
	for _, client := range append(All(), "") {
		for _, kind := range []string{"cmd", "file", "caller"} {
			for _, entry := range []object{
				{"command": "run", "args": []any{"${" + kind + ":x}"}},
				{"command": "run", "env": object{"A": "${env:" + kind + ":x}"}},
				{"command": "run", "cwd": "${ " + kind + ":x}"},
				{"command": "run", "env_vars": []any{kind + ":x"}},
				{"command": "run", "env_keys": []any{kind + ":x"}},
				{"command": "run", "disabledTools": []any{"${" + kind + ":x}"}},
				{"url": "https://a.example/{env:" + kind + ":x}"},
				{"url": "https://a.example", "bearer_token_env_var": kind + ":x"},
				{"url": "https://a.example", "oauth": object{"clientId": "${A:-${" + kind + ":x}}"}},
				{"uri": "https://a.example/${D}{" + kind + ":x}", "envs": object{"D": "$"}},
			} {
				cfg := m.newConfig()
				cfg.readPlace(Place{Client: client, Keys: []string{"list"}}, object{"list": object{"s": entry}})
				cfg.applyRules()
				s := cfg.Servers[0].Own()
				text := strings.ReplaceAll(strings.Join(append(s.values(), s.Exclude...), "\n"), " ", "")
				if s.Unusable == "" && strings.Contains(text, "${"+kind+":") {
					t.Errorf("%s: %v is imported as %q", client, entry, text)
				}
			}
		}
	}
}

// Whatever the order of opencode's permissions, no tool gets more freedom than opencode gives it, and
// none gets less where only the first pattern is a glob.
func TestOpenCodePermissionsFollowTheLastMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 5))
	tools := []string{"get_a", "get_b", "set_a", "drop"}
	names := []string{"db_get_a", "db_get_b", "db_set_a", "db_drop", "bash"}
	globs := []string{"*", "db_*", "d*", "db_get_*", "*_a", "*drop", "?b_set_?", "web_*"}
	actions := []string{"allow", "ask", "deny"}
	m := newMachine(t)
	for round := range 400 {
		exact, patterns := round%2 == 0, slices.Concat(names, globs)
		if exact {
			patterns = slices.Clone(names)
		}
		random.Shuffle(len(patterns), func(i, j int) { patterns[i], patterns[j] = patterns[j], patterns[i] })
		patterns = patterns[:4]
		if exact {
			patterns[0] = globs[random.IntN(3)]
		}
		var members []string
		want := map[string]int{}
		for i, pattern := range patterns {
			action := random.IntN(3)
			if exact && i == 0 {
				action &^= 1 // An exception to a glob that asks is kept asking.
			}
			members = append(members, toJSON(pattern)+": "+toJSON(actions[action]))
			for _, tool := range tools {
				if matches(pattern, "db_"+tool) {
					want[tool] = action
				}
			}
		}
		text := `{"mcp": {"db": {"command": ["run"]}}, "permission": {` + strings.Join(members, ", ") + "}}"
		cfg, err := m.Parse("stdin", []byte(text), "")
		must(t, err)
		s := cfg.Servers[0]
		for _, tool := range tools {
			in := func(list []string) bool {
				return slices.ContainsFunc(list, func(glob string) bool { return config.Pattern{Text: glob}.Match(tool) })
			}
			got := 0
			if s.Off != "" || in(s.Exclude) || s.Include != nil && !in(s.Include) {
				got = 2
			} else if in(s.Approve) {
				got = 1
			}
			if got < want[tool] || exact && got != want[tool] {
				t.Fatalf("%s is %s, want %s, with %s", tool, actions[got], actions[want[tool]], text)
			}
		}
	}
}

func TestOpenCodeMergesItsFiles(t *testing.T) {
	m := newMachine(t)
	m.write(t, ".config/opencode/opencode.json", `{"tools": {"db*": false}, "agent": {"build": {"permission": {"db_save": "ask"}}, "plan": {"tools": {"*": false}}}}`)
	got := m.readOne(t, OpenCode, "app/.opencode/opencode.json", `{"mcp": {"db": {"command": ["run"]}}, "tools": {"db*": true}}`)
	if want := "db: run=run approve=[save]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	elsewhere := m
	elsewhere.Dir = m.Home
	cfg, err := elsewhere.ReadFile(filepath.Join(m.Dir, ".opencode", "opencode.json"), "")
	must(t, err)
	if project := cfg.Servers[0].Place.Project; project != m.Dir {
		t.Errorf("the file's project is %s, want %s", project, m.Dir)
	}
}

func TestZedSettingsThatAllowOnlySomeTools(t *testing.T) {
	m := newMachine(t)
	for agent, want := range map[string]string{
		`"default_profile": "minimal"`: "off=true",
		`"default_profile": "mine", "profiles": {"mine": {"context_servers": {"s": {"tools": {"a": true}}}}}`: "include=[a]",
		`"tool_permissions": {"default": "deny"}`:                                                             "off=true",
		`"tool_permissions": {"default": "deny", "tools": {"mcp:s:a": {"default": "allow"}}}`:                 "include=[a]",
	} {
		if got := m.readOne(t, Zed, ".config/zed/settings.json", `{"context_servers": {"s": {"command": "run"}}, "agent": {`+agent+`}}`); got != "s: run=run "+want {
			t.Errorf("%s gives %q, want %s", agent, got, want)
		}
	}
}

func TestWindsurfsDevinFiles(t *testing.T) {
	m := newMachine(t)
	m.write(t, ".codeium/windsurf/mcp_config.json", "{}")
	path := m.write(t, ".config/devin/mcp_config.json", `{"mcpServers": {"a": {"command": "a"}}}`)
	m.write(t, ".config/devin/config.json", `{"permissions": {"deny": ["mcp__b__drop"], "ask": ["mcp__a__*"]}}`)
	m.write(t, "app/.devin/mcp_config.json", `{"mcpServers": {"b": {"command": "b"}}}`)
	got := m.readOne(t, Windsurf, "app/.devin/mcp_config.local.json", `{"mcpServers": {"c": {"command": "c"}}}`)
	if want := "a: run=a approve=[*]\nb: run=b exclude=[drop]\nc: run=c"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if place, _ := m.Target(Windsurf, User); place.Path != path {
		t.Errorf("a new entry goes to %s, want %s", place.Path, path)
	}
}

func TestASharedFileIsReadOnceWithEveryClientsRules(t *testing.T) {
	m := newMachine(t)
	m.write(t, "app/.mcp.json", `{"mcpServers": {"a": {"command": "a"}}}`)
	m.write(t, "app/.claude/settings.json", `{"permissions": {"deny": ["mcp__a__drop", "mcp__b"]}}`)
	m.write(t, ".copilot/mcp-config.json", `{"mcpServers": {"b": {"command": "b", "env": {"A": "$A"}}}}`)
	m.write(t, ".copilot/settings.json", `{"disabledMcpServers": ["a"]}`)
	if got, want := m.summary(m.ReadAll()), []string{"a: run=a off=true exclude=[drop]", "b: run=b env=[A:${A}]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
