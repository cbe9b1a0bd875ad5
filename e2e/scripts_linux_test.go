package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// descendants returns the processes below one.
func descendants(pid int) (all []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		status, _ := os.ReadFile(file) // The process may have ended.
		if strings.Contains(string(status), "\nPPid:\t"+strconv.Itoa(pid)+"\n") {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			all = append(append(all, child), descendants(child)...)
		}
	}
	return all
}

func TestAScriptsProcessIsConfinedAndEndsWithTalaria(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{})
	p := newHome(t, entry("s", s)).setenv("DECOY_KEY", "decoy").serveHTTP(scripting)
	p.connect(overHTTP).startScript("tools.mcp_s_echo(); Array.prototype.indexOf.call({length: 2**50}, 1)")
	awaitCount(t, s, "tools/call", 1)
	processes := descendants(p.cmd.Process.Pid)
	if len(processes) == 0 {
		t.Fatal("the script has no process")
	}
	engine := "/proc/" + strconv.Itoa(processes[len(processes)-1])
	wantLacks(t, readFile(t, engine+"/environ"), "DECOY_KEY")
	if !strings.Contains(p.log(), "scripts run without a sandbox") {
		wantContains(t, readFile(t, engine+"/status"), "NoNewPrivs:\t1", "Seccomp:\t2", "CapEff:\t0000000000000000")
	}
	p.kill()
	for _, pid := range processes {
		awaitEnd(t, pid)
	}
}
