//go:build unix

package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// entryBehindShell is the entry of a server behind a shell that stays, as npx and uvx do.
func entryBehindShell(name string, s *mcptest.Server, keys ...string) string {
	args := append([]string{"-c", `"$@"; exit`, "launcher", s.Command}, s.Args...)
	return rawEntry(name, append([]string{"command: /bin/sh", "args: " + toJSON(args)}, keys...)...)
}

func TestALaunchersDescendantsGoWithTheirServer(t *testing.T) {
	t.Parallel()
	type scene struct {
		*client
		home   *home
		server *mcptest.Server
	}
	reload := func(s scene, entries ...string) {
		s.home.configure(entries...)
		s.home.run("reload").want(0)
	}
	each(t, map[string]func(scene){
		"SIGTERM":    func(s scene) { must(s.t, s.cmd.Process.Signal(syscall.SIGTERM)) },
		"SIGKILL":    func(s scene) { s.kill() },
		"stdin ends": func(s scene) { s.stdin.Close() },
		"restarted":  func(s scene) { reload(s, entryBehindShell("s", s.server, "env: {MODE: new}")) },
		"disabled":   func(s scene) { reload(s, entryBehindShell("s", s.server, "enabled: false")) },
		"recycled":   func(s scene) { reload(s, entryBehindShell("s", s.server, "idle_timeout_seconds: 0.01")) },
		"crashed":    func(s scene) { s.call("mcp_s_crash", "").wantFailure("outcome is unknown") },
	}, func(t *testing.T, end func(scene)) {
		s := mcptest.Stdio(t, mcptest.Spec{IgnoresShutdown: true})
		h := newHome(t, entryBehindShell("s", s))
		c := h.connect(overStdio)
		pids := []int{c.call("mcp_s_pid", "").wantNumber(), c.call("mcp_s_spawn", "").wantNumber(), c.call("mcp_s_spawn", `{"detach":true}`).wantNumber()}
		for _, pid := range pids {
			wantEqual(t, "alive beforehand", mcptest.Alive(pid), true)
		}
		s.SetSpec(mcptest.Spec{})
		end(scene{c, h, s})
		for i, pid := range pids {
			eventually(t, fmt.Sprintf("the end of process %d of %v", i, pids), func() bool { return !mcptest.Alive(pid) })
		}
	})
}

// terminate sends SIGTERM, and waits until Talaria says that it is draining.
func terminate(h *home, p *process) {
	h.t.Helper()
	must(h.t, p.cmd.Process.Signal(syscall.SIGTERM))
	eventually(h.t, "the drain to begin", func() bool {
		return value(h.run("status", "--json").stdout).at("instances", "0", "draining") == "true"
	})
}

func TestSIGTERMLetsCallsFinish(t *testing.T) {
	t.Parallel()
	eachClientMode(t, func(t *testing.T, w clientMode) {
		s, g := mcptest.Stdio(t, mcptest.Spec{}), newGate(t)
		h := newHome(t, entry("s", s), "talaria: {limits: {drain_seconds: 600}}")
		c := h.connect(w)
		call := c.startCall("mcp_s_wait", g.args())
		awaitCount(t, s, "tools/call", 1)
		terminate(h, c.process)
		if !w.http {
			eventually(t, "new requests to be refused", func() bool { return c.request("tools/list", "").at("error") != "" })
			c.call("mcp_s_echo", "").wantError(-32603, "did not run", "shutting down")
		}
		g.open()
		call.await().wantText("done")
		wantEqual(t, "exit status", c.wait(), 0)
		wantCalls(t, s, "wait")
		wantEqual(t, "clean ends", s.Count(mcptest.Ended), 1)
	})
}

func TestTheDrainIsBoundedAndEveryCallIsAnswered(t *testing.T) {
	t.Parallel()
	eachClientMode(t, func(t *testing.T, w clientMode) {
		s := mcptest.Stdio(t, mcptest.Spec{})
		h := newHome(t, entry("s", s), "talaria: {limits: {drain_seconds: 0.1}}")
		c := h.connect(w)
		running := c.startCall("mcp_s_wait", "")
		awaitCount(t, s, "tools/call", 1)
		queued := c.startCall("mcp_s_echo", "")
		eventually(t, "a call to queue", func() bool {
			return value(h.run("status", "--json").stdout).at("instances", "0", "servers", "0", "queued") == "1"
		})
		must(t, c.cmd.Process.Signal(syscall.SIGTERM))
		running.await().wantFailure("shut down", "outcome is unknown")
		queued.await().wantFailure("shut down")
		wantEqual(t, "exit status", c.wait(), 0)
		wantEqual(t, "the server is alive", mcptest.Alive(s.Journal(mcptest.Started)[0].PID), false)
	})
}

func TestASecondSignalEndsTheDrain(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s), "talaria: {limits: {drain_seconds: 600}}")
	c := h.connect(overStdio)
	c.startCall("mcp_s_wait", "")
	awaitCount(t, s, "tools/call", 1)
	terminate(h, c.process)
	must(t, c.cmd.Process.Signal(syscall.SIGTERM))
	c.wait()
	eventually(t, "the server's end", func() bool { return !mcptest.Alive(s.Journal(mcptest.Started)[0].PID) })
}
