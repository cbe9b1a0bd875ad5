package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/testutil/modeltest"
	"github.com/talaria-mcp/talaria/internal/testutil/servicetest"
)

// listJSONMembers lists the path and the type of each member that commands print
// with --json. An empty member may be absent, so the scenarios fill as many as they can.
func listJSONMembers(t *testing.T) []string {
	r := &reports{t: t}
	r.ofToolsAndCalls()
	r.ofFindings()
	r.ofRunningGateway()
	r.ofSignIns()
	r.ofOAuthClients()
	r.ofSetup()
	r.ofVersions()
	r.ofChat()
	return r.lines
}

// reports collects the members of commands' JSON output.
type reports struct {
	t     *testing.T
	lines []string
}

// run runs a command with --json, whatever its exit status, and adds what it prints.
func (r *reports) run(h *home, command string, args ...string) value {
	r.t.Helper()
	result := h.run(slices.Concat(strings.Fields(command), []string{"--json"}, args)...)
	if result.stdout == "" {
		r.t.Fatalf("talaria %s --json %q printed no report:\n%s", command, args, result.stderr)
	}
	for decoder := json.NewDecoder(strings.NewReader(result.stdout)); ; {
		var report any
		err := decoder.Decode(&report)
		if err == io.EOF {
			return value(result.stdout)
		}
		must(r.t, err)
		r.add("talaria "+command+": $", report)
	}
}

func (r *reports) add(path string, decoded any) {
	typeName := "null"
	switch decoded := decoded.(type) {
	case map[string]any:
		typeName = "object"
		for name, member := range decoded {
			r.add(path+"."+name, member)
		}
	case []any:
		typeName = "array"
		for _, item := range decoded {
			r.add(path+"[]", item)
		}
	case string:
		typeName = "string"
	case float64:
		typeName = "number"
	case bool:
		typeName = "boolean"
	}
	r.lines = append(r.lines, path+" "+typeName)
}

func membersOf(t *testing.T, object value) map[string]value {
	var raw map[string]json.RawMessage
	if object != "" {
		must(t, json.Unmarshal([]byte(object), &raw))
	}
	members := map[string]value{}
	for name, member := range raw {
		members[name] = value(member)
	}
	return members
}

func (r *reports) ofToolsAndCalls() {
	needsRepair := `{"name":"untyped","description":"Has no schema."}`
	server := mcptest.Stdio(r.t, mcptest.Spec{
		Tools:   []string{described("echo", "Repeats."), described("drop", "Drops."), needsRepair},
		Prompts: []string{"greet"}, Resources: []string{"file:///a"}, Stderr: "started\n",
	})
	h := newHome(r.t,
		entry("a", server, "tools: {exclude: [drop]}", "timout: 5"),
		entry("b", server, `tools: {include: ["ec*"]}`),
		entry("broken", mcptest.Stdio(r.t, mcptest.Spec{ExitAtStart: true, Stderr: "no database\n"})),
		entry("web", mcptest.HTTP(r.t, mcptest.Spec{Tools: []string{"echo"}}), "headers: {X-Team: blue}"),
		rawEntry("off", "command: off-server", "enabled: false"),
		"talaria: {activity: {arguments: true}}")
	r.run(h, "version")
	r.run(h, "check")
	r.run(h, "mcp list")
	r.run(h, "tools", "--summary")
	for _, name := range []string{"a", "broken", "web"} {
		r.run(h, "mcp test", name)
	}
	r.run(h, "tools list", "--all")
	r.run(h, "tools show", "a:drop")
	r.run(h, "tools show", "a:untyped")
	r.run(h, "tools search", "repeats")
	r.run(h, "call", "a:echo", "text=hello")
	r.run(h, "run", h.write("script.js", "return await tools.mcp_a_echo()"))
	r.run(h, "activity")
	r.run(h, "tools disable", "a:echo", "b:echo")
	r.run(h, "tools enable", "a:echo", "off")
	r.run(h, "token create", "some", "--toolsets", "a,messaging", "--tools", "b:echo", "--read-only", "--rate", "5", "--expires", "1h", "--allow-approvals", "--allow-own-approvals")
	r.run(h, "token create", "all", "--admin")
	r.run(h, "token list")
	r.run(h, "token revoke", "some")

	h.write("profiles/work/config.yaml", "")
	r.run(h.setenv("HERMES_SAFE_MODE", "1"), "check", "--profile", "work")
}

func (r *reports) ofFindings() {
	server := mcptest.Stdio(r.t, mcptest.Spec{Tools: []string{described("add", "Adds.")}})
	h := newHome(r.t, entry("a", server, "tools: {exclude: hidden}"), entry("broken", mcptest.Stdio(r.t, mcptest.Spec{ExitAtStart: true})))
	h.run("call", "a:add").want(0)
	server.SetSpec(mcptest.Spec{Tools: []string{described("add", hostile), described("hidden", hostile)}})
	r.run(h, "scan")
	r.run(h, "tools approve", "a:add", "--yes")
	r.run(h, "scan", "a")
}

func (r *reports) ofRunningGateway() {
	server := mcptest.Stdio(r.t, mcptest.Spec{Tools: []string{"echo", "crash"}, Stderr: "started\n"})
	other := mcptest.Stdio(r.t, mcptest.Spec{Tools: []string{"echo"}})
	lasting := []string{
		entry("a", server, "approve: echo"),
		entry("fragile", server, "breaker: {failures: 1, cooldown_seconds: 3600}"),
		entry("broken", mcptest.Stdio(r.t, mcptest.Spec{ExitAtStart: true, Stderr: "no database\n"})),
	}
	h := newHome(r.t, append(lasting, entry("changed", other), entry("removed", other))...)
	c := h.connect(overHTTP)
	h.connect(overStdio, "--toolsets", "a").tools()

	call := c.startCall("mcp_a_echo", `{"text":"hello"}`)
	r.run(h, "approvals deny", h.awaitRequest(false).str("id"))
	call.await().wantFailure()
	call = c.startCall("mcp_a_echo", `{"text":"hello"}`)
	id := h.awaitRequest(false).str("id")
	r.run(h, "approvals list")
	r.run(h, "approvals allow", id, "--always")
	call.await().wantText()
	r.run(h, "approvals revoke", r.run(h, "approvals list").str("always", "0", "id"))

	// A server has retry_at only between two attempts, and the log is written with a delay.
	c.call("mcp_fragile_crash", `{}`).wantFailure()
	eventually(r.t, "status to show a retry", func() bool { return strings.Contains(string(r.run(h, "status")), `"retry_at"`) })
	eventually(r.t, "the log to have both kinds of line", func() bool {
		log := h.run("logs", "--json").stdout
		return strings.Contains(log, `"level"`) && strings.Contains(log, "no database")
	})
	r.run(h, "logs", "--lines", "10000")

	// On a busy machine the gateway may apply a changed file by itself before reload
	// asks. The change is then undone and made again.
	traces := fmt.Sprintf("talaria: {traces: {endpoint: %q}}", mcptest.HTTP(r.t, mcptest.Spec{}).URL)
	eventually(r.t, "reload to apply a change", func() bool {
		h.configure(append(lasting, entry("changed", other), entry("removed", other))...)
		h.run("reload").want(0)
		h.configure(append(lasting, entry("changed", other, "env: {LEVEL: high}"), entry("added", other), entry("invalid", other, "tool: {exclude: echo}"), traces)...)
		return strings.Contains(string(r.run(h, "reload")), `"removed"`)
	})
	r.run(h, "status")
	h.write("config.yaml", "mcp_servers: [")
	r.run(h, "reload")
	r.run(h, "status")
}

func (r *reports) ofSignIns() {
	provider := mcptest.NewProvider(r.t)
	h := newHome(r.t, entry("notes", mcptest.HTTP(r.t, mcptest.Spec{Tools: []string{"echo"}}, provider.RequireToken()), "auth: oauth"))
	h.setenv("SSH_CONNECTION", "so that no real browser opens")
	r.run(h, "mcp list")
	r.run(h, "mcp test", "notes")

	h.setenv("BROWSER", mcptest.Browser(r.t))
	for _, conduct := range []mcptest.ProviderBehavior{{Denies: true}, {}} {
		provider.Set(conduct)
		r.run(h, "mcp login", "notes")
		r.run(h, "mcp reauth", "notes")
		r.run(h, "mcp reauth", "--all")
	}
	r.run(h, "mcp list")
	r.run(h, "mcp test", "notes")
	r.run(h, "mcp logout", "notes")
}

func (r *reports) ofSetup() {
	server := mcptest.Stdio(r.t, mcptest.Spec{Tools: []string{"echo", "drop"}})
	remote := mcptest.HTTP(r.t, mcptest.Spec{Tools: []string{"echo"}})
	h := newHome(r.t)
	local := slices.Concat([]string{"--", server.Command}, server.Args)
	r.run(h, "mcp add", append([]string{"a", "--exclude", "drop", "--env", "API_TOKEN=example-4471ab90"}, local...)...)
	r.run(h, "mcp add", "web", "--url", remote.URL, "--include", "echo", "--auth", "oauth", "--no-probe")
	r.run(h, "mcp add", "absent", "--yes", "--command", "no-such-program")
	for _, name := range []string{"a", "web"} {
		r.run(h, "mcp remove", name, "--yes")
	}

	entries := obj{"db": stdioEntry(server), "unused": obj{"command": "unused-server", "disabled": true}}
	h.write(".cursor/mcp.json", toJSON(obj{"mcpServers": entries}))
	h.run("mcp", "import", "cursor", "--yes").want(0)
	entries["new"] = obj{"command": "new-server", "disabled": true}
	h.write(".cursor/mcp.json", toJSON(obj{"mcpServers": entries}))
	r.run(h, "connect", "cursor", "--replace")
	r.run(h, "connect", "cursor", "--undo")

	h.write(".gemini/settings.json", "{")
	h.write(".claude.json", toJSON(obj{"projects": obj{h.path("project"): obj{"mcpServers": obj{"shop": obj{"command": "shop-server"}}}}}))
	h.write(".codeium/windsurf/mcp_config.json", toJSON(obj{"mcpServers": obj{
		"wiki":   obj{"url": remote.URL, "headers": obj{"X-Team": "${env:TEAM}"}, "oauth": obj{}, "disabledTools": []string{"drop"}},
		"paused": obj{"command": "paused-server", "disabled": true, "cwd": h.dir, "env": obj{"API_TOKEN": "example-71c0aa42"}},
		"socket": obj{"url": "unix://" + h.path("unsupported.sock")},
	}}))
	h.write(".codex/config.toml", "[mcp_servers.repos]\ncommand = 'repos-server'\nenabled_tools = ['list']\ndefault_tools_approval_mode = 'prompt'\n")
	r.run(h.setenv("TEAM", "blue"), "mcp import", "--all-projects", "--no-probe", "--dry-run")

	const manifest = "manifest_version: 1\nname: %s\ndescription: An example\nsource: https://example.com\n%s\n"
	h.write("optional-mcps/built/manifest.yaml", fmt.Sprintf(manifest, "built", `transport: {type: stdio, command: "${INSTALL_DIR}/server", env: {LEVEL: high}}
install: {type: git, url: `+toJSON(remote.URL)+`, ref: v1, bootstrap: [make]}
auth: {type: api_key, env: [{name: BUILT_KEY, prompt: Your key}]}
tools: {default_excluded: [drop]}`))
	h.write("optional-mcps/hosted/manifest.yaml", fmt.Sprintf(manifest, "hosted", "transport: {type: http, url: "+toJSON(remote.URL)+"}\ntools: {default_enabled: [echo]}"))
	r.run(h, "mcp catalog")
	r.run(h, "mcp install", "built", "--dry-run")
	r.run(h, "mcp install", "hosted", "--yes")
}

func (r *reports) ofVersions() {
	services := servicetest.New(r.t, servicetest.Spec{
		Servers: []string{published("com.example/weather", "1", packaged("npm", "weather", "1.1.0"))}, NPM: map[string]string{"weather": "1.1.0"},
	})
	h := newHome(r.t, rawEntry("w", "command: npx", "args: [weather@1.0.0]"), services.Settings())
	r.run(h, "mcp search", "weather")
	r.run(h, "mcp install", "com.example/weather", "--dry-run")
	r.run(h, "mcp outdated")
	r.run(h, "mcp update", "w", "--to", "1.0.0")
}

func (r *reports) ofChat() {
	server := mcptest.Stdio(r.t, mcptest.Spec{Tools: []string{"echo"}})
	model := modeltest.New(r.t, modeltest.OpenAI,
		modeltest.Calls("mcp_a_echo", `{"text":"hello"}`), modeltest.Turn{Text: "Done."},
		modeltest.Turn{Status: http.StatusBadRequest, Error: "refused"})
	h := newHome(r.t, entry("a", server), model.Config())
	r.run(h, "chat", "--query", "go")
	r.run(h, "chat", "--query", "go")
}

func (r *reports) ofOAuthClients() {
	h := newHome(r.t, signInSettings)
	token := h.token("ada")
	h.serveTeam().register("Chat").signIn(token)
	r.run(h, "token clients")
	r.run(h, "token sign-out", value(h.run("token", "clients", "--json").stdout).at("clients").each("id")[0])
}
