package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/helper"
)

// TestMain lets the test binary be the confined program: "test attempts JSON".
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "attempts" {
		var attempts []attempt
		if json.Unmarshal([]byte(os.Args[2]), &attempts) != nil {
			syscall.Exit(2)
		}
		for _, a := range attempts {
			fmt.Println(a.try() == nil)
		}
		syscall.Exit(0) // Unlike os.Exit, this does not wait a second for the race detector.
	}
	m.Run()
}

// requireBackend returns a back end. TestTheKernelCanRunEverySandboxTest, in interop, fails on a system on
// which this skips.
func requireBackend(t *testing.T, name string, abi int) *Backend {
	t.Helper()
	if abi > helper.LandlockABI() || name == Landlock && abi == 0 {
		t.Skipf("the kernel lacks version %d of Landlock", abi)
	}
	if name == Namespaces {
		// This asks the system, so that a fault of the back end fails a test instead of skipping it.
		if output, err := exec.Command("unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "true").CombinedOutput(); err != nil {
			t.Skipf("user namespaces are not available: %v %s", err, output)
		}
	}
	return &Backend{Name: name, abi: abi}
}

func eachBackend(t *testing.T, test func(*testing.T, *Backend)) {
	for _, b := range candidates() {
		t.Run(b.Name, func(t *testing.T) { test(t, requireBackend(t, b.Name, b.abi)) })
	}
}

// run runs a command to its end, under a back end unless that is nil, and returns its stdout.
func run(t *testing.T, b *Backend, p Policy, cmd *exec.Cmd) string {
	t.Helper()
	if b != nil {
		release, err := b.Confine(cmd, p)
		must(t, err)
		defer release()
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %s%s", err, output, &stderr)
	}
	return string(output)
}

func shell(script string, args ...string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	return cmd
}

// asNobody runs one test of this binary again as an unprivileged user.
func asNobody(t *testing.T, name string) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run without privileges")
	}
	dir, err := os.MkdirTemp("/tmp", "talaria-nobody-")
	must(t, err)
	defer os.RemoveAll(dir)
	self, err := os.Open(helper.Self)
	must(t, err)
	defer self.Close()
	binary, err := os.OpenFile(filepath.Join(dir, "test"), os.O_CREATE|os.O_WRONLY, 0o755)
	must(t, err)
	_, err = io.Copy(binary, self)
	must(t, errors.Join(err, binary.Close(), os.Chmod(dir, 0o755)))

	const nobody = 65534
	cmd := exec.Command(binary.Name(), "-test.v", "-test.run=^"+name+"$")
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", "GORACE=atexit_sleep_ms=0"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: "+name+" ") {
		t.Fatalf("%v:\n%s", err, output)
	}
	if strings.Contains(string(output), "--- SKIP") {
		t.Skipf("not all of it could run:\n%s", output)
	}
}
