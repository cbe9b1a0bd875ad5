package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// entryNamed returns the last of a client's entries with that name, which is the one that it uses.
func (d setupHome) entryNamed(client clientconfig.Client, name string) *clientconfig.Server {
	d.t.Helper()
	for _, s := range slices.Backward(d.machine.Read(client).Servers) {
		if s.Name == name {
			return s
		}
	}
	d.t.Fatalf("%s has no entry %q", client, name)
	return nil
}

// startEntry starts an entry as its client would, with these variables added, and returns the
// process. The background gateway that this may start ends with the test.
func (d setupHome) startEntry(entry *clientconfig.Server, variables ...string) *process {
	d.t.Helper()
	wantEqual(d.t, "the entry's command", entry.Command, talaria)
	d.t.Cleanup(func() {
		if out, err := d.command(context.Background(), "stop").CombinedOutput(); err != nil {
			d.t.Errorf("talaria stop: %v\n%s", err, out)
		}
	})
	client := &home{t: d.t, dir: d.dir, env: slices.Concat(d.env, variables)}
	return client.start(d.argumentsOf(entry)...)
}

// inProject returns the home with the working folder of its clients in a new git repository. Git
// can't read the repository, so every file in it counts as tracked.
func (d setupHome) inProject(name string) setupHome {
	must(d.t, os.MkdirAll(d.path(name+"/.git"), 0o700))
	d.machine.Dir = d.path(name)
	return d
}

// runConnect runs talaria connect for the project of the home's clients.
func (d setupHome) runConnect(client clientconfig.Client, flags ...string) output {
	d.t.Helper()
	return d.run(append([]string{"connect", string(client), "--project", d.machine.Dir}, flags...)...)
}

func newStdioEntry(t *testing.T, tools ...string) obj {
	return stdioEntry(mcptest.Stdio(t, mcptest.Spec{Tools: tools}))
}

func TestWrapKeepsNamesInEveryClient(t *testing.T) {
	t.Parallel()
	for _, client := range clientconfig.All() {
		t.Run(string(client), func(t *testing.T) {
			t.Parallel()
			d := newSetupHome(t)
			server := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"read", "drop"}, Resources: []string{"db://a"}, Instructions: "Tables are small."})
			path := d.writeClientConfig(client, map[string]obj{"db": stdioEntry(server)})
			before := d.contents(path)

			d.runConnect(client, "--wrap", "--yes").want(0, "db: add", `Wrapped "db"`, "2 tools, about")
			d.run("stop").want(0, "No background gateway")
			d.run("tools", "disable", "db:drop").want(0)
			wantEqual(t, "the client's servers", d.serversOf(client), "db")
			entry := d.entryNamed(client, "db")
			wantEqual(t, "the entry's arguments", strings.Join(entry.Args[:4], " "), "serve --shared --server db")

			c := d.startEntry(entry).dial(overStdio)
			hello := c.request("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"c","version":"1"}}`).result()
			wantEqual(t, "instructions", hello.str("instructions"), "Tables are small.")
			c.notify("notifications/initialized", "{}")
			c.wantTools("read")
			wantEqual(t, "resources", strings.Join(c.request("resources/list", "{}").result().at("resources").each("uri"), " "), "db://a")
			c.call("drop", "{}")
			c.call("read", "{}").wantText()
			wantCalls(t, server, "read")

			wrapped, config := d.contents(path), d.contents("config.yaml")
			d.runConnect(client, "--wrap").want(0, "Already wrapped", "nothing changed")
			d.run("mcp", "import", "--yes").want(0, "Nothing to change")
			wantEqual(t, "the file after a second run", d.contents(path), wrapped)
			wantEqual(t, "the config after a second run", d.contents("config.yaml"), config)
			d.runConnect(client, "--undo").want(0, `Restored "db"`)
			wantEqual(t, "the file after undoing", d.contents(path), before)
		})
	}
}

func TestWrapKeepsProjectsApartAndTrackedFilesUnchanged(t *testing.T) {
	t.Parallel()
	d, entry := newSetupHome(t), newStdioEntry(t, "cwd")
	shared := toJSON(obj{"mcpServers": obj{"fs": entry}})
	for _, name := range []string{"a", "b"} {
		d.write(name+"/.mcp.json", shared)
		d.inProject(name).runConnect(clientconfig.ClaudeCode, "--wrap", "--yes").want(0, "overrides "+d.path(name+"/.mcp.json"))
		wantEqual(t, "the tracked file", d.contents(name+"/.mcp.json"), shared)
	}
	overrides := d.machine.Read(clientconfig.ClaudeCode).Servers
	wantEqual(t, "number of overrides", len(overrides), 2)
	for _, s := range overrides {
		wantEqual(t, "scope", s.Place.ConfigScope, clientconfig.Local)
		d.startEntry(s).connect(overStdio).call("cwd", "{}").wantText(s.Place.Project)
	}
	wantLacks(t, d.run("mcp", "list").want(0).stdout, "fs")

	a := d.inProject("a")
	d.run("mcp", "import", "--yes", "--project", a.machine.Dir).want(0, "Nothing to change")
	wantLacks(t, a.runConnect(clientconfig.ClaudeCode, "--wrap", "--no-verify").want(0, "nothing changed").all(), "unprotected", "has another command")
	d.write("a/.mcp.json", toJSON(obj{"mcpServers": obj{"fs": obj{"command": "newer"}}}))
	a.runConnect(clientconfig.ClaudeCode, "--wrap", "--no-verify").want(0, "has another command")
	a.runConnect(clientconfig.ClaudeCode, "--undo").want(0)
	wantEqual(t, "the user's servers after undoing", d.serversOf(clientconfig.ClaudeCode), "")

	d.write("a/.devin/mcp_config.json", toJSON(obj{"mcpServers": obj{"notes": newStdioEntry(t, "read")}}))
	a.runConnect(clientconfig.Windsurf, "--wrap", "--yes").want(0, `Wrapped "notes" in `+d.path("a/.devin/mcp_config.local.json"))
}

func TestWrapLeavesAServerThatEachWorktreeRunsInItsOwnFolder(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t).inProject("shop")
	d.write("shop/.git/worktrees/fix/HEAD", "ref: refs/heads/fix\n")
	d.write("shop/.mcp.json", `{"mcpServers": {"fs": {"command": "fs-mcp", "args": ["."]}, "docs": {"command": "docs-mcp"}}}`)
	d.runConnect(clientconfig.ClaudeCode, "--wrap", "--yes", "--no-verify").want(0, `unprotected: "fs"`, "other worktrees", `Wrapped "docs"`)
}

func TestATrackedFileChangesOnlyWhenAskedAndPortably(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t).inProject("shop")
	const path = "shop/.cursor/mcp.json"
	before := toJSON(obj{"mcpServers": obj{"db": newStdioEntry(t, "read")}})
	d.write(path, before)
	d.runConnect(clientconfig.Cursor, "--wrap", "--yes").want(0, `unprotected: "db"`, "--edit-tracked", "nothing changed")
	wantEqual(t, "the tracked file", d.contents(path), before)

	d.runConnect(clientconfig.Cursor, "--wrap", "--yes", "--edit-tracked").want(0, `Wrapped "db"`, "needs talaria on their PATH")
	wantEqual(t, "the tracked file", d.contents(path),
		`{"mcpServers":{"db":{"args":["serve", "--shared", "--server", "db", "--approval-wait", "45", "--project", "${workspaceFolder}"],"command":"talaria"}}}`)
	d.runConnect(clientconfig.Cursor, "--undo").want(0)

	d.runConnect(clientconfig.Cursor, "--replace").want(0, "git tracks its file")
	wantEqual(t, "the tracked file", d.contents(path), before)
	d.runConnect(clientconfig.Cursor, "--replace", "--scope", "project", "--edit-tracked").want(0, `Removed "db"`)
	wantContains(t, d.contents(path), `"command": "talaria"`)
	wantLacks(t, d.contents(path), "--home", "PATH")

	d.write("shop/.mcp.json", "{}")
	d.runConnect(clientconfig.ClaudeCode, "--scope", "project", "--no-verify").want(0)
	wantEqual(t, "the tracked file", d.contents("shop/.mcp.json"), "{}")
	wantEqual(t, "scope", d.entryNamed(clientconfig.ClaudeCode, "talaria").Place.ConfigScope, clientconfig.Local)
}

func TestWrapLeavesWhatWouldGetWorse(t *testing.T) {
	t.Parallel()
	d, provider := newSetupHome(t), mcptest.NewProvider(t)
	d.setenv("SSH_CONNECTION", "so that no real browser opens").setenv("BROWSER", mcptest.Browser(t))
	d.configure(entry("taken", mcptest.Stdio(t, mcptest.Spec{Tools: []string{"other"}})))
	servers := map[string]obj{
		"fine": newStdioEntry(t, "a"), "confined": newStdioEntry(t, "a"), "taken": newStdioEntry(t, "own"),
		"broken": {"command": "no-such-program"}, "helped": {"url": "http://127.0.0.1:1/mcp", "headersHelper": "print-headers"},
		"notes": {"url": mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}}, provider.RequireToken()).URL},
	}
	servers["confined"]["sandboxEnabled"] = true
	d.writeClientConfig(clientconfig.VSCode, servers)

	report := value(d.runConnect(clientconfig.VSCode, "--wrap", "--yes", "--json").want(0, "talaria mcp login notes", "--keep-both", "does not start").stdout)
	wantEqual(t, "wrapped", strings.Join(report.at("wrapped").each("name"), " "), "fine")
	wantEqual(t, "left", strings.Join(report.at("left").each("name"), " "), "broken confined helped notes taken")
	wantEqual(t, "the broken entry's command", d.entryNamed(clientconfig.VSCode, "broken").Command, "no-such-program")
	wantEqual(t, "sign-ins that were begun", provider.Count("/authorize"), 0)

	d.run("mcp", "login", "notes").want(0)
	d.runConnect(clientconfig.VSCode, "--wrap", "--yes", "--keep-both").want(0, `Wrapped "notes"`, `as Talaria's "taken-vscode"`)
	d.startEntry(d.entryNamed(clientconfig.VSCode, "taken")).connect(overStdio).wantTools("own")
	d.startEntry(d.entryNamed(clientconfig.VSCode, "notes")).connect(overStdio).call("echo", "{}").wantText()
}

func TestAWrappedServerGetsWhatItGotBefore(t *testing.T) {
	t.Parallel()
	d, tickets := newSetupHome(t), newStdioEntry(t, "env", "roots")
	tickets["env"] = obj{"KEY": "${input:key}", "REGION": "${env:MY_REGION}"}
	d.setenv("MY_REGION", "north").setenv("TICKETS_SITE", "first").setenv("NAMED", "asked-for").setenv("UNRELATED", "private")
	path := d.writeClientConfig(clientconfig.VSCode, map[string]obj{"tickets": tickets})
	d.runConnect(clientconfig.VSCode, "--wrap", "--yes", "--pass-env", "NAMED").want(0, "only the client has MCP_TICKETS_KEY", "roots: true")
	wantContains(t, d.contents(path), `"MCP_TICKETS_KEY": "${input:key}"`, `"MY_REGION": "${env:MY_REGION}"`)

	wrapper := d.startEntry(d.entryNamed(clientconfig.VSCode, "tickets"), "MCP_TICKETS_KEY=typed", "TICKETS_SITE=second")
	c := wrapper.connect(overStdio.declaring(`{"roots":{}}`))
	wantLacks(t, c.call("env", "{}").wantText(`"KEY":"typed"`, `"REGION":"north"`, `"TICKETS_SITE":"second"`, `"NAMED":"asked-for"`), "UNRELATED")
	call := c.startCall("roots", "{}")
	c.answer("roots/list", `{"roots":[{"uri":"file:///shop"}]}`)
	call.await().wantText("file:///shop")

	// Another client's entry for the same server finds it, although it has gained variables.
	d.writeClientConfig(clientconfig.Cursor, map[string]obj{"tickets": tickets})
	wantLacks(t, d.runConnect(clientconfig.Cursor, "--wrap").want(0, `Wrapped "tickets"`).all(), ": add")
}

func TestWrapLeavesTheClientsOwnRulesToTheClient(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t)
	d.writeClientConfig(clientconfig.ClaudeCode, map[string]obj{"db": newStdioEntry(t, "read", "write")})
	d.write(".claude/settings.json", `{"permissions": {"ask": ["mcp__db__write"]}}`)
	d.runConnect(clientconfig.ClaudeCode, "--wrap", "--yes", "--shared=false").want(0, "timeout: 3600")
	// Claude Code has asked already, so a second question would be one too many.
	d.startEntry(d.entryNamed(clientconfig.ClaudeCode, "db")).connect(overStdio).call("write", "{}").wantText()

	off := mcptest.Stdio(t, mcptest.Spec{})
	d.writeClientConfig(clientconfig.Cline, map[string]obj{"off": {"command": off.Command, "args": off.Args, "disabled": true}})
	d.runConnect(clientconfig.Cline, "--wrap", "--yes").want(0, `Wrapped "off"`, "talaria tools enable off")
	wantEqual(t, "whether the wrapper is disabled", d.entryNamed(clientconfig.Cline, "off").IsDisabled(), true)
	wantEqual(t, "starts of the disabled server", off.Count(mcptest.Started), 0)

	d.writeClientConfig(clientconfig.ClaudeCode, map[string]obj{"listed": {"command": "listed-mcp"}})
	d.write(".claude/settings.json", `{"allowedMcpServers": [{"serverCommand": ["listed-mcp"]}]}`)
	d.runConnect(clientconfig.ClaudeCode, "--wrap", "--yes", "--no-verify").want(0, "would not run Talaria", "nothing changed")
}

func TestWrapLeavesAnEntryThatIsMergedWithAnother(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t).inProject("shop")
	d.writeClientConfig(clientconfig.Codex, map[string]obj{"db": newStdioEntry(t, "a"), "docs": newStdioEntry(t, "a")})
	d.write("shop/.codex/config.toml", "[mcp_servers.db]\nargs = ['--shop']\n[mcp_servers.docs]\nenabled = false\n")
	d.runConnect(clientconfig.Codex, "--wrap", "--yes").want(0, "merges it with", `Wrapped "docs"`)
	wantEqual(t, "whether db is wrapped", d.machine.Read(clientconfig.Codex).Servers[0].IsTalaria(), false)
}

func TestWrapFindsTheEntriesThatCodexMergesInOtherProjects(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t).inProject("elsewhere")
	path := d.writeClientConfig(clientconfig.Codex, map[string]obj{"db": newStdioEntry(t, "a"), "docs": newStdioEntry(t, "a")})
	d.write(path, fmt.Sprintf("%s\n[projects.%q]\ntrust_level = 'trusted'\n", d.contents(path), d.path("shop")))
	d.write("shop/.codex/config.toml", "[mcp_servers.db]\nenv = {DATABASE = 'shop'}\n[mcp_servers.docs]\ncommand = 'shop-docs'\n[mcp_servers.own]\ncommand = 'own'\n")
	d.runConnect(clientconfig.Codex, "--wrap", "--yes", "--no-verify").want(0, "merges it with")

	d.machine.Dir = d.path("shop")
	var wrapped []string
	for _, s := range d.machine.Read(clientconfig.Codex).Servers {
		if s.IsTalaria() {
			wrapped = append(wrapped, string(s.Place.ConfigScope)+" "+s.Name)
		}
	}
	wantEqual(t, "the wrapped entries", strings.Join(wrapped, ", "), "user docs, project docs")
}

func TestWrapDoesNotShareAFileServerBetweenClientsWithRoots(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t)
	files := map[string]obj{"files": {"command": "npx", "args": []string{"-y", "@modelcontextprotocol/server-filesystem", d.dir}}}
	d.writeClientConfig(clientconfig.Codex, files)
	d.writeClientConfig(clientconfig.ClaudeCode, files)
	d.runConnect(clientconfig.Codex, "--wrap", "--yes", "--no-verify").want(0)
	wantContains(t, d.contents("config.yaml"), "isolate: project")
	d.runConnect(clientconfig.ClaudeCode, "--wrap", "--yes", "--no-verify").want(0, "differ in their roots")
	wantContains(t, d.contents("config.yaml"), "isolate: client", "roots: true")

	d.run("mcp", "remove", "files", "--yes").want(0, "will fail to start", "connect codex --undo", "connect claude-code --undo")
}

func TestWrapChangesNothingUnasked(t *testing.T) {
	t.Parallel()
	d, server := newSetupHome(t), mcptest.Stdio(t, mcptest.Spec{})
	d.runConnect(clientconfig.Codex, "--wrap").want(1, "found no server")
	path := d.writeClientConfig(clientconfig.Codex, map[string]obj{"db": stdioEntry(server)})
	before := d.contents(path)
	d.runConnect(clientconfig.Codex, "--wrap", "--replace").want(2, "can't go with")
	d.runConnect(clientconfig.Codex, "--wrap").want(2, "pass --yes")
	wantContains(t, d.runConnect(clientconfig.Codex, "--wrap", "--print").want(0, "db: add", "target:").stdout, "[mcp_servers.db]", "'--server', 'db'")
	plan := value(d.runConnect(clientconfig.Codex, "--wrap", "--print", "--json").want(0).stdout)
	wantEqual(t, "planned servers", strings.Join(plan.at("wrapped").each("server"), " "), "db")
	wantEqual(t, "the client's file", d.contents(path), before)
	wantEqual(t, "starts", server.Count(mcptest.Started), 0)
	if _, err := os.Stat(d.path("config.yaml")); err == nil {
		t.Error("the config was written")
	}
}

func TestWrapAgainFollowsAMovedBinary(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t)
	d.configure(entry("db", mcptest.Stdio(t, mcptest.Spec{Tools: []string{"read"}})))
	wrapper := func(server string) obj {
		return obj{"command": d.path("old/talaria"), "args": []string{"serve", "--server", server, "--home", d.dir}}
	}
	d.writeClientConfig(clientconfig.Gemini, map[string]obj{"db": wrapper("db"), "gone": wrapper("gone")})
	d.runConnect(clientconfig.Gemini, "--wrap").want(0, `has no server "gone"`)
	d.startEntry(d.entryNamed(clientconfig.Gemini, "db")).connect(overStdio).wantTools("read")
}

func TestAWrapperWorksIfCursorLeavesItsVariableAsTyped(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t)
	d.writeClientConfig(clientconfig.Cursor, map[string]obj{"db": newStdioEntry(t, "read")})
	d.runConnect(clientconfig.Cursor, "--wrap", "--yes", "--shared=false").want(0)
	p := d.start(d.entryNamed(clientconfig.Cursor, "db").Args...)
	p.connect(overStdio).wantTools("read")
	p.awaitLog("did not fill in ${workspaceFolder}")
}

func TestWrapAfterReplaceSaysHowToGetTheEntriesBack(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t)
	d.writeClientConfig(clientconfig.Cursor, map[string]obj{"db": newStdioEntry(t, "read")})
	d.run("mcp", "import", "--yes").want(0)
	d.runConnect(clientconfig.Cursor, "--replace", "--no-verify").want(0, `Removed "db"`)
	d.runConnect(clientconfig.Cursor, "--wrap").want(1, "talaria connect cursor --undo")
}

func TestWrapTriesAServerOfAnyNameAndSaysItsProject(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t).inProject("shop")
	d.write("shop/.mcp.json", toJSON(obj{"mcpServers": obj{"Docs, EU": newStdioEntry(t, "read")}}))
	d.runConnect(clientconfig.ClaudeCode, "--wrap", "--yes").want(0, `Trying "Docs, EU" of `+d.machine.Dir, `Wrapped "Docs, EU"`, "1 tool, about")
}

func TestWrapAndUndoAfterAProjectHasMoved(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t)
	original := toJSON(obj{"mcpServers": obj{"fs": newStdioEntry(t, "cwd")}})
	d.write("before/.mcp.json", original)
	d.machine.Dir = d.path("before")
	d.runConnect(clientconfig.ClaudeCode, "--wrap", "--yes", "--no-verify").want(0, `Wrapped "fs"`)

	must(t, os.Rename(d.path("before"), d.path("after")))
	d.machine.Dir = d.path("after")
	d.runConnect(clientconfig.ClaudeCode, "--wrap").want(0, "moved or copied", "nothing changed")
	d.write("config.yaml", strings.ReplaceAll(d.contents("config.yaml"), "/before", "/after"))
	d.runConnect(clientconfig.ClaudeCode, "--wrap", "--no-verify").want(0, `Wrapped "fs"`)
	d.startEntry(d.entryNamed(clientconfig.ClaudeCode, "fs")).connect(overStdio).call("cwd", "{}").wantText(d.path("after"))

	d.runConnect(clientconfig.ClaudeCode, "--undo").want(0, "its folder is gone")
	_, err := os.Stat(d.path("before"))
	wantEqual(t, "the old folder is still gone", os.IsNotExist(err), true)
	must(t, os.Rename(d.path("after"), d.path("before")))
	d.runConnect(clientconfig.ClaudeCode, "--undo").want(0, `Restored "fs"`)
	wantEqual(t, "the file after undoing", d.contents("before/.mcp.json"), original)
}
