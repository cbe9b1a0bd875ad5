package e2e

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

const toolsChanged = "notifications/tools/list_changed"

func serverWithTools(t *testing.T, tools ...string) *mcptest.Server {
	return mcptest.Stdio(t, mcptest.Spec{Tools: tools})
}

func TestASavedConfigChangesOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	each(t, map[string]clientMode{"stdio": overStdio, "stateless http": overStatelessHTTP}, func(t *testing.T, w clientMode) {
		filtered, changed, removed, added := serverWithTools(t, "pid", "delete"), serverWithTools(t, "env"), serverWithTools(t, "echo"), serverWithTools(t, "echo")
		h := newHome(t, entry("filtered", filtered), entry("changed", changed, "env: {MODE: old}"), entry("removed", removed))
		c := h.connect(w)
		c.awaitTools("mcp_filtered_pid", "mcp_filtered_delete", "mcp_changed_env", "mcp_removed_echo")
		pid := c.call("mcp_filtered_pid", "").wantNumber()
		if w.stateless() {
			c.send("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
			c.await("notifications/subscriptions/acknowledged")
		}

		h.configure(entry("filtered", filtered, "tools: {exclude: delete}"), entry("changed", changed, "env: {MODE: new}"), entry("added", added))
		c.await(toolsChanged)
		c.awaitTools("mcp_filtered_pid", "mcp_changed_env", "mcp_added_echo")
		c.call("mcp_filtered_delete", "").wantError(-32602)
		wantEqual(t, "the filtered server's process", c.call("mcp_filtered_pid", "").wantNumber(), pid)
		c.call("mcp_changed_env", "").wantText(`"MODE":"new"`)
		awaitCount(t, removed, mcptest.Ended, 1)
	})
}

func TestCallsInFlightOutliveAReload(t *testing.T) {
	t.Parallel()
	changed, removed, g := serverWithTools(t, "wait"), serverWithTools(t, "wait"), newGate(t)
	h := newHome(t, entry("changed", changed), entry("removed", removed))
	c := h.connect(overStdio)
	calls := []pending{c.startCall("mcp_changed_wait", g.args()), c.startCall("mcp_removed_wait", g.args())}
	awaitCount(t, changed, "tools/call", 1)
	awaitCount(t, removed, "tools/call", 1)
	h.configure(entry("changed", changed, "env: {A: b}"))
	h.run("reload").want(0, "reloaded")
	c.awaitLog("stopped=[removed] restarted=[changed]")
	g.open()
	for _, call := range calls {
		call.await().wantText("done")
	}
	awaitCount(t, changed, mcptest.Ended, 1)
	awaitCount(t, removed, mcptest.Ended, 1)
}

func TestANewSecretInDotenvIsUsedAndNeverShown(t *testing.T) {
	t.Parallel()
	const secret = "quartz-7Kp2-Wm91-zebra"
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"env"}})
	h := newHome(t, entry("s", s, "env: {SERVICE_KEY: '${KEY:-}'}"))
	c := h.connect(overStdio)
	c.call("mcp_s_env", "").wantText()

	s.SetSpec(mcptest.Spec{Tools: []string{"env"}, Stderr: "starting with " + secret + "\n"})
	h.write(".env", "KEY="+secret+"\n")
	c.awaitLog("restarted=[s]")
	c.call("mcp_s_env", "").wantText(secret)
	c.stop()
	wantContains(t, storedLog(h), "starting with [REDACTED]")
	wantLacks(t, storedLog(h)+c.log(), secret)
}

func TestABrokenOrVanishedConfigKeepsTheRunningOne(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{"broken": "mcp_servers:\n  s: [\n", "vanished": ""}, func(t *testing.T, text string) {
		s := serverWithTools(t, "echo", "delete")
		h := newHome(t, entry("s", s, "tools: {exclude: delete}"))
		c := h.connect(overStdio)
		c.awaitTools("mcp_s_echo")
		why := "config.yaml:"
		h.write("config.yaml", text)
		if text == "" {
			why = "has vanished"
			must(t, os.Remove(h.path("config.yaml")))
		}
		c.awaitLog("the running config is kept", why)
		h.run("status").want(0, "the running config is kept", why)
		h.run("reload").want(1, "did not reload", why)
		wantContains(t, value(h.run("reload", "--json").want(1).stdout).str("instances", "0", "error"), why)
		eventually(t, "the reason in the log", func() bool { return logHas(h, "the running config is kept") })
		c.wantTools("mcp_s_echo")

		h.configure(entry("s", s))
		c.awaitTools("mcp_s_echo", "mcp_s_delete")
		c.awaitLog("in force again")
		wantLacks(t, h.run("status").want(0).stdout, "is kept")
		wantEqual(t, "handshakes", s.Count("initialize"), 1)
	})
}

func TestAnEntryThatBecomesMistakenIsTurnedOffAlone(t *testing.T) {
	t.Parallel()
	good, bad := serverWithTools(t, "echo"), serverWithTools(t, "echo", "delete")
	h := newHome(t, entry("good", good), entry("bad", bad))
	c := h.connect(overStdio)
	c.awaitTools("mcp_good_echo", "mcp_bad_echo", "mcp_bad_delete")

	h.configure(entry("good", good), entry("bad", bad, "tools: {exlude: delete}"))
	h.run("reload").want(1, "exlude", "stays off")
	c.wantTools("mcp_good_echo")
	server := onlyInstance(h).at("servers", "1")
	wantEqual(t, "its state", server.str("state"), "invalid")
	wantContains(t, server.str("last_error"), "exlude")

	h.configure(entry("good", good), entry("bad", bad, "tools: {exclude: delete}"))
	h.run("reload").want(0)
	c.awaitTools("mcp_good_echo", "mcp_bad_echo")
}

func TestReloadReachesEveryInstance(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.run("reload").want(1, "nothing to reload")
	must(t, os.Remove(h.path("config.yaml")))
	clients := []*client{h.connect(overStdio), h.connect(overHTTP)}
	h.configure(entry("s", serverWithTools(t, "echo")))
	report := value(h.run("reload", "--json").want(0).stdout)
	wantEqual(t, "ok", report.at("ok"), "true")
	wantEqual(t, "instances", len(report.at("instances").items()), 2)
	for _, c := range clients {
		c.awaitTools("mcp_s_echo")
	}

	h.configure("talaria: {limits: {message_bytes: 100000}}")
	h.run("reload").want(0, "talaria.limits.message_bytes takes full effect only after a restart")
}

func TestHTTPSettingsAndTheTokenApplyWithoutARestart(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.write(".env", "TALARIA_TOKEN=first-0a1b2c3d\n")
	c := h.start("serve", "--http", "127.0.0.1:0").awaitListening().dial(overStatelessHTTP)
	want := func(status int, token string, headers ...string) {
		t.Helper()
		got := c.roundTrip(http.MethodPost, c.frame("1", "tools/list", ""), append(headers, "Authorization", "Bearer "+token)...)
		wantEqual(t, fmt.Sprintf("the status for %q %v", token, headers), got.status, status)
	}
	want(http.StatusOK, "first-0a1b2c3d")
	want(http.StatusForbidden, "first-0a1b2c3d", "Origin", "https://app.example")

	h.write(".env", "TALARIA_TOKEN=second-4e5f6a7b\n")
	h.configure(`talaria: {http: {allowed_origins: ["https://app.example"]}}`)
	h.run("reload").want(0)
	want(http.StatusUnauthorized, "first-0a1b2c3d")
	want(http.StatusOK, "second-4e5f6a7b", "Origin", "https://app.example")

	h.configure(`talaria: {http: {allowd_origins: []}}`)
	h.run("reload").want(1, "allowd_origins")
	want(http.StatusServiceUnavailable, "second-4e5f6a7b")
	h.configure()
	h.run("reload").want(0)
	want(http.StatusOK, "second-4e5f6a7b")

	h.write(".env", "OTHER=1\n")
	h.run("reload").want(1, "TALARIA_TOKEN is no longer set")
	want(http.StatusUnauthorized, "")
}
