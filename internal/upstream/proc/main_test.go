package proc

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"
)

// waitTimeout bounds waits that should end much sooner.
const waitTimeout = 30 * time.Second

// TestMain lets the test binary stand in for a server: "test role NAME ARGS...".
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "role" {
		runRole(os.Args[2], os.Args[3:])
		os.Exit(0)
	}
	m.Run()
}

func runRole(role string, args []string) {
	switch role {
	case "echo":
		_, _ = io.Copy(os.Stdout, os.Stdin)
	case "report":
		dir, _ := os.Getwd()
		fmt.Printf("%s\n%q\n%s\n", dir, args, strings.Join(os.Environ(), "\n"))
	case "fail":
		fmt.Print("last words")
		fmt.Fprint(os.Stderr, strings.Repeat("e", 200_000))
		os.Exit(3)
	case "deaf": // reads nothing, and ends only when killed
		signal.Ignore(syscall.SIGTERM)
		fmt.Println(os.Getpid())
		time.Sleep(4 * waitTimeout)
	case "polite":
		terminated := make(chan os.Signal, 1)
		signal.Notify(terminated, syscall.SIGTERM)
		fmt.Println(os.Getpid())
		select {
		case <-terminated:
			fmt.Fprint(os.Stderr, "cleaned up")
		case <-time.After(4 * waitTimeout):
		}
	case "orphan": // starts another role and exits
		must(roleCommand(args...).Start())
	default:
		runPlatformRole(role, args)
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func roleSpec(args ...string) Spec {
	self, err := os.Executable()
	must(err)
	// The race detector would otherwise sleep for a second at each exit.
	env := SafeEnv(os.Environ(), map[string]string{"GORACE": "atexit_sleep_ms=0"})
	return Spec{Command: self, Args: append([]string{"role"}, args...), Env: env}
}

func roleCommand(args ...string) *exec.Cmd {
	spec := roleSpec(args...)
	cmd := exec.Command(spec.Command, spec.Args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func start(t *testing.T, spec Spec) *Tree {
	t.Helper()
	tree, err := Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tree.Stop)
	return tree
}

func readPids(t *testing.T, r io.Reader, n int) []int {
	t.Helper()
	lines := bufio.NewReader(r)
	pids := make([]int, n)
	for i := range pids {
		if _, err := fmt.Fscanln(lines, &pids[i]); err != nil {
			t.Fatalf("read pid %d of %d: %v", i+1, n, err)
		}
	}
	return pids
}

func awaitExit(t *testing.T, tree *Tree) {
	t.Helper()
	if !closedWithin(tree.Exited(), waitTimeout) {
		t.Fatal("the child did not exit")
	}
}

func output(t *testing.T, spec Spec) string {
	t.Helper()
	out, err := io.ReadAll(start(t, spec).Stdout)
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}
