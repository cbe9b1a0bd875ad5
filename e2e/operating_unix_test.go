//go:build unix

package e2e

import (
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"
)

func TestSIGHUPReloads(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("s", serverWithTools(t, "echo")))
	c := h.connect(overStdio)
	c.awaitTools("mcp_s_echo")
	h.write("config.yaml", "") // which is applied only on request
	c.awaitLog("has become empty")
	c.wantTools("mcp_s_echo")
	must(t, c.cmd.Process.Signal(syscall.SIGHUP))
	c.awaitTools()
}

func TestStatusShowsAnInstanceThatIsDraining(t *testing.T) {
	t.Parallel()
	s, g := serverWithTools(t, "wait"), newGate(t)
	h := newHome(t, entry("s", s), "talaria: {limits: {drain_seconds: 100}}")
	gateway := h.serveHTTP()
	c := h.start("serve", "--attach", gateway.url).connect(overStdio)
	call := c.startCall("mcp_s_wait", g.args())
	awaitCount(t, s, "tools/call", 1)
	must(t, c.cmd.Process.Signal(syscall.SIGHUP))
	must(t, gateway.cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, "the drain to show", func() bool { return onlyInstance(h).at("draining") == "true" })
	must(t, c.cmd.Process.Signal(syscall.SIGTERM))
	g.open()
	call.await().wantText("done")
	wantEqual(t, "the gateway's exit status", gateway.wait(), 0)
	wantEqual(t, "the relay's exit status", c.wait(), 0)
}

func TestStateIsPrivateToTheUser(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("s", serverWithTools(t, "stderr")))
	h.connect(overStdio).call("mcp_s_stderr", `{"text":"hello"}`).wantText()
	eventually(t, "the line to be stored", func() bool { return logHas(h, "hello") })
	must(t, filepath.Walk(h.path("talaria"), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return nil
	}))
}
