package e2e

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
)

// requireNamespaces skips a test on a system without user namespaces, on which the interop tests fail.
func requireNamespaces(t *testing.T) {
	t.Helper()
	t.Parallel()
	if backend, err := new(sandbox.Detector).Backend(t.Context()); err != nil || backend.Name != sandbox.Namespaces {
		t.Skip("this system forbids user namespaces")
	}
}

// sandboxKey returns a sandbox in which a server can write its journal, with further keys.
func sandboxKey(s *mcptest.Server, keys ...string) string {
	return "sandbox: {" + strings.Join(append(keys, "write: "+toJSON(s.Dir())), ", ") + "}"
}

// countProcessesOf returns how many processes have a server's folder on their command line. The pids that
// a confined server reports mean nothing outside its sandbox.
func countProcessesOf(s *mcptest.Server) (count int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if text, _ := os.ReadFile(file); bytes.Contains(text, []byte(s.Dir())) {
			count++
		}
	}
	return count
}

func TestMcpSandboxWritesTheBlockAndTriesTheServer(t *testing.T) {
	requireNamespaces(t)
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"fail"}})
	h := newHome(t, entry("s", s), rawEntry("far", "url: http://127.0.0.1:1/mcp"))

	h.run("mcp", "sandbox", "far").want(1, "only a local one")
	h.run("mcp", "sandbox", "s", "--network", "https://a.test").want(2, "without a scheme")
	h.run("mcp", "sandbox", "s", "--read", "talaria").want(1, "nothing was written", "no server may have")
	wantLacks(t, h.configText(), "sandbox")

	// The server can't read its spec yet.
	h.run("mcp", "sandbox", "s").want(1, "it runs in a sandbox, which may be why")
	wantContains(t, h.configText(), "sandbox: true")
	h.run("mcp", "sandbox", "s", "--write", s.Dir(), "--network", "a.test").want(0, "confined by namespaces", "It starts, and lists 1 tool")
	report := value(h.run("mcp", "sandbox", "s", "--network", "all", "--read", "/no/such", "--json").want(0).stdout)
	wantEqual(t, "grants", report.at("grants", "write").items()[0].str(), s.Dir())
	wantEqual(t, "connected", report.at("connected"), "true")
	h.run("check").want(0, `Server "s" is confined by namespaces, which leaves open: this machine's loopback ports`, "/no/such, which does not exist")
	h.run("call", "s:fail", `{"text":"EACCES: /secret"}`).want(1, "EACCES", "it runs in a sandbox, which may be why")
	wantLacks(t, h.run("call", "s:fail", `{"text":"2 is not a colour"}`).all(), "sandbox")

	h.run("mcp", "sandbox", "s", "--off").want(0, "has no sandbox")
	wantLacks(t, h.configText(), "sandbox")
}

func TestAServerWhoseSandboxCannotBeEnforcedIsNeverStarted(t *testing.T) {
	requireNamespaces(t)
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s, sandboxKey(s, `read: "~/.env"`)))
	h.run("check").want(1, `server "s" stays off: its sandbox can't be enforced`, "0 of them on")
	h.run("mcp", "test", "s").want(1, "it stays off, because its sandbox can't be enforced")
	wantEqual(t, "starts", s.Count(mcptest.Started), 0)
}

func TestARefusedConnectionIsReportedWithTheLineThatAllowsIt(t *testing.T) {
	requireNamespaces(t)
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"pid"}})
	// The server asks the proxy for a host twice, and goes on. The proxy refuses it without a lookup.
	script := filepath.Join(t.TempDir(), "server.sh")
	must(t, os.WriteFile(script, []byte(`address=${HTTPS_PROXY#http://}
for _ in 1 2; do
	exec 3<>"/dev/tcp/${address%:*}/${address#*:}"
	printf 'CONNECT refused.test:8443 HTTP/1.0\r\n\r\n' >&3
	cat <&3 >/dev/null
done
exec "$@"`), 0o600))
	h := newHome(t, rawEntry("s", "command: bash", "args: "+toJSON(append([]string{script, s.Command}, s.Args...)),
		sandboxKey(s, "read: "+toJSON(s.Command), "network: [listed.test]")))
	p := h.serveHTTP()
	p.connect(overHTTP).call("mcp_s_pid", "").wantNumber()

	const line = `the sandbox refused a connection to refused.test:8443; to allow it, write this under sandbox: network: ["listed.test", "refused.test:8443"]`
	h.run("status").want(0, "s is confined by namespaces", line, " MB ")
	eventually(t, "the refusal in the log", func() bool { return strings.Count(h.run("logs", "s").stdout, line) == 1 })
	p.admin().get("/").want(http.StatusOK, "confined by namespaces", "refused a connection to refused.test:8443")
}

func TestAConfinedServerIsSupervisedLikeAnyOther(t *testing.T) {
	requireNamespaces(t)
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s, sandboxKey(s)))
	c := h.connect(overStdio)
	home := value(c.call("mcp_s_env", "").wantText()).str("HOME")
	c.call("mcp_s_crash", "").wantFailure("it runs in a sandbox, which may be why")
	awaitCount(t, s, mcptest.Started, 2)

	h.configure(entry("s", s, sandboxKey(s, "network: all"), "idle_timeout_seconds: 0.2"))
	awaitCount(t, s, mcptest.Started, 3)
	eventually(t, "the idle server to be stopped", func() bool { return countProcessesOf(s) == 0 })

	h.configure(entry("s", s, sandboxKey(s)))
	h.run("reload").want(0)
	wantEqual(t, "its home", value(c.call("mcp_s_env", "").wantText()).str("HOME"), home)
	c.call("mcp_s_spawn", `{"detach":true}`).wantNumber()
	c.kill()
	eventually(t, "every process to end", func() bool { return countProcessesOf(s) == 0 })
}

func TestClientsShareAConfinedServerOnlyIfTheirPoliciesAreEqual(t *testing.T) {
	requireNamespaces(t)
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"pid"}})
	h := newSharedHome(t, entry("s", s, "isolate: none", sandboxKey(s, `read: "${workspaceFolder}"`)))
	shop, blog := realTempDir(t), realTempDir(t)
	for _, folder := range []string{shop, blog, shop} {
		h.share(overStdio, "--project", folder).call("mcp_s_pid", "").wantNumber()
	}
	wantEqual(t, "starts", s.Count(mcptest.Started), 2)
}

func TestIsolatedCallersHaveTheirOwnPrivateHomes(t *testing.T) {
	requireNamespaces(t)
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"env"}})
	h := newHome(t, entry("s", s, "isolate: caller", sandboxKey(s)))
	tokens := []string{h.token("ann"), h.token("bob")}
	p := h.serveTeam()
	homes := map[string]bool{}
	for _, token := range tokens {
		homes[value(p.connect(overHTTP.withToken(token)).call("mcp_s_env", "").wantText()).str("HOME")] = true
	}
	wantEqual(t, "different homes", len(homes), 2)
}

// backends returns each server's name and back end, as check reports them.
func backends(h *home) string {
	var all []string
	for _, server := range value(h.run("check", "--json").want(0).stdout).at("servers").items() {
		all = append(all, server.str("name")+":"+server.str("sandbox", "backend"))
	}
	return strings.Join(all, " ")
}

func TestInstallAppliesASandboxThatCanBeEnforced(t *testing.T) {
	requireNamespaces(t)
	h, notes := newHome(t), realTempDir(t)
	install := func(args ...string) output {
		return h.run(append([]string{"mcp", "install", "--yes", "--no-probe"}, args...)...)
	}
	install("memory", "--env", "MEMORY_FILE_PATH="+notes+"/graph").want(0, "It is confined by namespaces")
	install("memory").want(0, "It keeps the sandbox")
	install("filesystem", "--env", "FOLDER=/").want(0, "It is installed without a sandbox")
	install("sequential-thinking", "--no-sandbox").want(0)
	wantEqual(t, "back ends", backends(h), "memory:namespaces filesystem: sequential-thinking:")
	wantContains(t, h.configText(), notes+"/graph", "- "+notes+"\n")
}

func TestAnEntryOfVSCodeNeverLosesItsSandbox(t *testing.T) {
	requireNamespaces(t)
	d, s := newSetupHome(t), mcptest.Stdio(t, mcptest.Spec{Tools: []string{"pid"}})
	confined := stdioEntry(s)
	confined["sandboxEnabled"], confined["sandbox"] = true, obj{"filesystem": obj{"allowWrite": []string{s.Dir()}}}
	d.writeClientConfig(clientconfig.VSCode, map[string]obj{"confined": confined})
	add := append([]string{"mcp", "add", "confined", "--yes", "--command", s.Command, "--args"}, s.Args...)

	d.run(add...).want(0)
	d.runConnect(clientconfig.VSCode, "--replace", "--yes").want(0, "Talaria offers it more freely")
	d.run("mcp", "import", "vscode", "--yes").want(0, "write "+s.Dir())
	d.run(add...).want(0)
	wantEqual(t, "back ends", backends(d.home), "confined:namespaces")
}

func TestATildeMeansTheUsersHomeInAGrantedPath(t *testing.T) {
	requireNamespaces(t)
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"env"}})
	user := t.TempDir()
	h := newHome(t, entry("s", s, "env: {NOTES: ~/notes, CACHE: ~/cache}", sandboxKey(s, "read: ~/notes"))).setenv("HOME", user)
	env := value(h.run("call", "s:env").want(0).stdout)
	wantEqual(t, "the granted path", env.str("NOTES"), filepath.Join(user, "notes"))
	wantEqual(t, "another path", env.str("CACHE"), "~/cache")

	h.run("mcp", "sandbox", "s", "--read", filepath.Join(user, "notes")).want(0)
	wantLacks(t, h.configText(), filepath.Join(user, "notes"))
}

func TestASecretFileThatTheServerCouldReplaceIsNotRead(t *testing.T) {
	requireNamespaces(t)
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"env"}})
	decoy, link := filepath.Join(t.TempDir(), "decoy"), filepath.Join(s.Dir(), "token")
	must(t, os.WriteFile(decoy, []byte("decoy-0a1b2c3d"), 0o600))
	must(t, os.Symlink(decoy, link))
	withSecret := func(path string) *home {
		return newHome(t, entry("s", s, `env: {TOKEN: "${file:`+path+`}"}`, sandboxKey(s)), "talaria: {secret_sources: true}")
	}
	withSecret(link).run("mcp", "test", "s").want(1, "could replace it with a link")
	withSecret(decoy).run("mcp", "test", "s").want(0)
}
