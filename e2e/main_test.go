// Package e2e tests Talaria from outside: real processes, pipes and sockets.
//
// A test makes servers with mcptest, a home that names them, and a client:
//
//	github := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"search", "delete"}})
//	h := newHome(t, entry("github", github, "tools: {exclude: delete}"))
//	c := h.connect(overStdio)
//	c.wantTools("mcp_github_search")
//	c.call("mcp_github_search", `{"q":"x"}`).wantText(`"q":"x"`)
//
// Talaria is this test binary, run again under another name. Nothing is compiled
// for it, and under go test -race it has the race detector.
//
// The harness is in this file and in those named harness_*.
package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/cli"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// waitTimeout is how long a test waits for what should happen at once.
const waitTimeout = 45 * time.Second

// talaria is the path of this test binary under the name that makes it Talaria.
var talaria string

func TestMain(m *testing.M) {
	mcptest.Main()
	if strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe") == "talaria" {
		os.Exit(cli.Main())
	}
	dir, err := os.MkdirTemp("", "talaria-e2e")
	if err == nil {
		defer os.RemoveAll(dir)
		talaria, err = installSelf(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

// installSelf links or copies this test binary into dir under the name talaria.
func installSelf(dir string) (string, error) {
	path := filepath.Join(dir, "talaria")
	self, err := os.Executable()
	if runtime.GOOS == "windows" {
		path += ".exe"
	} else if err == nil {
		return path, os.Symlink(self, path)
	}
	binary, err := os.ReadFile(self)
	if err != nil {
		return "", err
	}
	return path, os.WriteFile(path, binary, 0o700)
}

// eventually waits until condition holds.
func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline, gap := time.Now().Add(waitTimeout), time.Millisecond; !condition(); gap = min(2*gap, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(gap)
	}
}

// awaitCount waits until a server's journal has an event or method n times or more.
func awaitCount(t testing.TB, s *mcptest.Server, event string, n int) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s to happen %d times", event, n), func() bool { return s.Count(event) >= n })
}

// A gate is a file for mcptest's wait tool and Spec.StartAfter to wait for.
type gate struct {
	t    testing.TB
	path string
}

func newGate(t testing.TB) gate { return gate{t, filepath.Join(t.TempDir(), "gate")} }

// args returns the arguments of a call that waits for the gate.
func (g gate) args() string { return toJSON(obj{"file": g.path}) }

func (g gate) open() {
	g.t.Helper()
	must(g.t, os.WriteFile(g.path, nil, 0o600))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantContains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.300q is missing from:\n%.4000s", part, text)
		}
	}
}

func wantLacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%.300q should not be in:\n%.4000s", part, text)
		}
	}
}

func wantEqual[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.2000s, want %.2000s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// wantCalls checks which tools a server was called for, in order.
func wantCalls(t testing.TB, s *mcptest.Server, tools ...string) {
	t.Helper()
	wantEqual(t, "calls that reached the server", fmt.Sprintf("%q", s.Calls()), fmt.Sprintf("%q", tools))
}

// A transcript collects a process's output while others read it.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(p)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}
