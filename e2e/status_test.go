package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func statusOf(h *home) value {
	h.t.Helper()
	return value(h.run("status", "--json").want(0).stdout)
}

func onlyInstance(h *home) value {
	h.t.Helper()
	instances := statusOf(h).at("instances").items()
	if len(instances) != 1 {
		h.t.Fatalf("want one instance, got %v", instances)
	}
	return instances[0]
}

// storedLog returns the log's files as they are on disk.
func storedLog(h *home) string {
	var all strings.Builder
	paths, _ := filepath.Glob(h.path("talaria/logs/*"))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		all.Write(text)
	}
	return all.String()
}

func logHas(h *home, text string) bool { return strings.Contains(storedLog(h), text) }

func TestStatusShowsEachServer(t *testing.T) {
	t.Parallel()
	const secret = "quartz-7Kp2-Wm91-zebra"
	h := newHome(t,
		entry("up", serverWithTools(t, "pid", "delete"), "tools: {exclude: delete}"),
		entry("slow", serverWithTools(t, "wait"), "timeout: 0.05", "breaker: {failures: 1, cooldown_seconds: 600}"),
		entry("down", mcptest.Stdio(t, mcptest.Spec{ExitAtStart: true, Stderr: "refused " + secret + "\n"}), "env: {API_KEY: "+secret+"}"),
		entry("off", serverWithTools(t, "echo"), "enabled: false"))
	h.run("status").want(0, "No Talaria is serving")
	wantEqual(t, "instances", statusOf(h).at("instances"), "[]")
	c := h.connect(overStdio)
	pid := c.call("mcp_up_pid", "").wantNumber()
	c.call("mcp_slow_wait", "").wantFailure()

	var instance value
	eventually(t, "a server to be down", func() bool {
		instance = onlyInstance(h)
		return instance.str("servers", "2", "state") == "down"
	})
	wantEqual(t, "the instance", instance.str("pid"), fmt.Sprint(c.cmd.Process.Pid))
	up, down := instance.at("servers", "0"), instance.at("servers", "2")
	wantEqual(t, "up", fmt.Sprintln(up.str("state"), up.str("pid"), up.str("tools"), up.str("hidden")), fmt.Sprintln("ready", pid, 1, 1))
	wantEqual(t, "the breaker", instance.str("servers", "1", "breaker", "state"), "open")
	wantContains(t, down.str("stderr"), "refused [REDACTED]")
	wantEqual(t, "off", instance.str("servers", "3", "state"), "disabled")
	text := h.run("status").want(0, "on stdio", fmt.Sprint(pid), "1 (+1 hidden)", "open for 10m", "enabled is false").stdout
	wantLacks(t, text+string(instance), secret, "--attach", "fingerprint")
}

func TestStatusPointsOutServersThatRunTwice(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("both", serverWithTools(t, "echo")), entry("one", serverWithTools(t, "echo")))
	h.connect(overStdio, "--toolsets", "both")
	gateway := h.serveHTTP()
	duplicates := statusOf(h).at("duplicates")
	wantEqual(t, "duplicates", fmt.Sprint(duplicates.each("server")), "[both]")
	wantEqual(t, "instances that run it", len(duplicates.at("0", "pids").items()), 2)
	h.run("status").want(0, `2 instances each run "both"`, "talaria serve --attach "+gateway.url)
}

func TestAKilledInstanceIsClearedAwayAndAStoppedOneLeavesNothing(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	deep := h.path(strings.Repeat("deep", 40))
	h.setenv("TALARIA_HOME", deep)
	killed, stopped := h.connect(overStdio), h.connect(overStdio)
	killed.kill()
	wantEqual(t, "the instance", onlyInstance(h).str("pid"), fmt.Sprint(stopped.cmd.Process.Pid))
	stopped.stdin.Close()
	wantEqual(t, "exit status", stopped.wait(), 0)
	left, err := os.ReadDir(filepath.Join(deep, "talaria", "run"))
	must(t, err)
	wantEqual(t, "files left", len(left), 0)
}

func TestAHomeWithNoRoomForStateStillServesAndReloads(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"echo", "delete"}, Stderr: "hello\n"})
	h := newHome(t, entry("s", s))
	h.write("talaria", "a file in the folder's place stops even root")
	c := h.connect(overStdio)
	c.call("mcp_s_echo", "").wantText()
	c.awaitLog("will not find this instance", "the log can't be written")
	h.configure(entry("s", s, "tools: {exclude: delete}"))
	c.awaitTools("mcp_s_echo")
}

func TestLogsMergeProcessesPastAndPresent(t *testing.T) {
	t.Parallel()
	const secret = "quartz-7Kp2-Wm91-zebra"
	h := newHome(t, entry("a", serverWithTools(t, "stderr"), "env: {API_KEY: "+secret+"}"), entry("b", serverWithTools(t, "stderr")))
	h.run("logs").want(0, "Nothing has been logged")
	say := func(c *client, server, text, stored string) {
		c.call("mcp_"+server+"_stderr", toJSON(obj{"text": text})).wantText()
		eventually(t, "the line to be stored", func() bool { return logHas(h, stored) })
	}
	past, present := h.connect(overStdio), h.connect(overStdio)
	say(past, "a", "first "+secret, "first")
	say(present, "b", "second \x1b[2J", "second")
	say(past, "a", "third", "third")
	past.kill()
	say(present, "a", "fourth", "fourth")

	texts := func(args ...string) (all []string) {
		for line := range strings.Lines(h.run(append([]string{"logs", "--json"}, args...)...).want(0).stdout) {
			if value(line).at("level") == "" {
				all = append(all, value(line).str("text"))
			}
		}
		return all
	}
	wantEqual(t, "all lines", strings.Join(texts(), "|"), "first [REDACTED]|second \x1b[2J|third|fourth")
	wantEqual(t, "the last two of a", strings.Join(texts("mcp-a", "-n", "2"), "|"), "third|fourth")
	wantLacks(t, h.run("logs", "b").want(0, `b | second \x1b[2J`).stdout, "third")
	wantLacks(t, storedLog(h), secret)
	h.run("logs", "c").want(3, `no server "c"`)
	h.run("logs", "-n", "-1").want(2)

	follower := h.start("logs", "a", "-f", "-n", "1")
	var followed transcript
	go func() { _, _ = io.Copy(&followed, follower.stdout) }()
	eventually(t, "the last line", func() bool { return strings.Contains(followed.String(), "fourth") })
	h.run("call", "a:stderr", "text=fifth").want(0)
	eventually(t, "a new process's line", func() bool { return strings.Contains(followed.String(), "fifth") })
	wantLacks(t, followed.String(), "third")

	h.configure()
	h.run("logs", "b").want(0, "second")
	h.write("config.yaml", "[")
	h.run("logs", "b").want(0, "second")
}
