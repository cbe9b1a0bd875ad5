package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

func TestTheHomeLastsAndTheTemporaryFolderDoesNot(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *Backend) {
		p := Policy{Home: filepath.Join(t.TempDir(), "home")}
		tempDir := strings.TrimSpace(run(t, b, p, shell(`echo kept > file; echo lost > "$TMPDIR/talaria-test-file"; echo "$TMPDIR"`)))
		if got := run(t, b, p, shell(`cat "$HOME/file"; test ! -e "$TMPDIR/talaria-test-file"`)); got != "kept\n" {
			t.Errorf("got %q", got)
		}
		if _, err := os.Stat(filepath.Join(tempDir, "talaria-test-file")); err == nil {
			t.Errorf("%s was left behind", tempDir)
		}
	})
}

func TestTheCommandGetsItsOwnVariablesAndNoOthers(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *Backend) {
		cmd := exec.Command("/usr/bin/env")
		// The helper would print a trace if it saw GODEBUG.
		cmd.Env = []string{"GODEBUG=inittrace=1", "odd.name=a=b", "HOME=/real", "https_proxy=http://u:p@company.test"}
		release, err := b.Confine(cmd, Policy{})
		must(t, err)
		defer release()
		cmd.Env = append(cmd.Env, "LATER=1")
		output, err := cmd.CombinedOutput()
		must(t, err)
		var names []string
		for line := range strings.Lines(string(output)) {
			names = append(names, line[:strings.LastIndex(line, "=")+1])
		}
		if got, want := strings.Join(names, " "), "GODEBUG=inittrace= odd.name=a= HOME= TMPDIR= LATER="; got != want || strings.Contains(string(output), "/real") {
			t.Errorf("got %s, want %s", output, want)
		}
	})
}

func TestAListedHostIsReachedWithoutTheProxyVariables(t *testing.T) {
	b := requireBackend(t, Namespaces, candidates()[0].abi)
	listed, unlisted := "127.0.0.1:"+startSite(t), "127.0.0.1:"+startSite(t)
	p := Policy{Grants: config.Sandbox{Hosts: parseHosts(t, listed, "name.test")}}
	attempts := []attempt{{Action: "tcp", Target: listed}, {Action: "tcp", Target: unlisted}}
	if got := makeAttempts(t, b, p, attempts, os.DevNull); strings.Join(got, " ") != "true false" {
		t.Errorf("got %v", got)
	}
	if got := run(t, b, p, shell("cat /etc/hosts")); !strings.Contains(got, "127.77.0.2 name.test\n") {
		t.Errorf("got %q", got)
	}
}

func TestStopAsksOnceAndLeavesNoProcess(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *Backend) {
		var stderr strings.Builder
		tree, err := proc.Start(proc.Spec{
			Command: "sh", Args: []string{"-c", `trap 'echo asked >&2' TERM; setsid sleep 600 & echo ready; wait; exit 7`},
			Env: []string{"PATH=/usr/bin:/bin"}, Stderr: &stderr, Confine: func(cmd *exec.Cmd) (func(), error) { return b.Confine(cmd, Policy{}) },
		})
		must(t, err)
		defer tree.Stop()
		_, err = bufio.NewReader(tree.Stdout).ReadString('\n')
		must(t, err)
		if proc.Memory([]int{tree.Pid()})[tree.Pid()] == 0 {
			t.Error("its memory is unknown")
		}
		// Every process of the tree holds the other end of this pipe.
		stdout, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", tree.Stdout.Fd()))
		must(t, err)
		defer stdout.Close()
		tree.Stop()
		_, err = io.ReadAll(stdout)
		must(t, err)
		wantError(t, tree.ExitError(), "exit status 7")
		if got := strings.Count(stderr.String(), "asked"); got != 1 {
			t.Errorf("it got SIGTERM %d times: %s", got, &stderr)
		}
	})
}
