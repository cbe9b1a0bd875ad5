package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/testutil/racetest"
)

// A home is one user's folder and environment.
type home struct {
	t   testing.TB
	dir string
	env []string
}

// newHome makes a home whose config is "mcp_servers:" and then parts: first
// those made by entry, then any top-level YAML such as "talaria: {scan: off}".
func newHome(t testing.TB, parts ...string) *home {
	t.Helper()
	h := &home{t: t, dir: t.TempDir()}
	for _, name := range []string{"PATH", "SYSTEMROOT", "TMPDIR", "TEMP", "GOCOVERDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			h.setenv(name, value)
		}
	}
	h.setenv("HOME", h.dir).setenv("USERPROFILE", h.dir).setenv("TALARIA_HOME", h.dir).setenv("GORACE", racetest.Options(t))
	h.setenv("OSV_ENDPOINT", "off")
	h.configure(parts...)
	return h
}

// entry is a server's entry in a config. Each of keys is a line of YAML.
func entry(name string, s *mcptest.Server, keys ...string) string {
	if s.URL != "" {
		return rawEntry(name, append([]string{"url: " + toJSON(s.URL)}, keys...)...)
	}
	return rawEntry(name, append([]string{"command: " + toJSON(s.Command), "args: " + toJSON(s.Args)}, keys...)...)
}

func rawEntry(name string, keys ...string) string {
	return "  " + toJSON(name) + ":\n    " + strings.ReplaceAll(strings.Join(keys, "\n"), "\n", "\n    ")
}

// configure replaces the config. Its parts are those of newHome.
func (h *home) configure(parts ...string) {
	h.t.Helper()
	h.write("config.yaml", "mcp_servers:\n"+strings.Join(parts, "\n")+"\n")
}

func (h *home) configText() string {
	h.t.Helper()
	return readFile(h.t, h.path("config.yaml"))
}

func (h *home) path(name string) string { return filepath.Join(h.dir, name) }

// write replaces a file of the home in one step, and returns its path.
func (h *home) write(name, text string) string {
	h.t.Helper()
	path := h.path(name)
	must(h.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(h.t, os.WriteFile(path+".new", []byte(text), 0o600))
	must(h.t, os.Rename(path+".new", path))
	return path
}

// setenv sets a variable for the processes that start from now on.
func (h *home) setenv(name, value string) *home {
	h.env = append(h.env, name+"="+value)
	return h
}

func (h *home) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, talaria, args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = h.env, h.dir, 5*time.Second
	return cmd
}

// An output is the output and exit status of a finished command.
type output struct {
	t              testing.TB
	stdout, stderr string
	status         int
}

// run runs a talaria command to its end.
func (h *home) run(args ...string) output {
	h.t.Helper()
	return h.runWithInput("", args...)
}

func (h *home) runWithInput(stdin string, args ...string) output {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), waitTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := h.command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		h.t.Fatalf("talaria %q: %v\n%s", args, err, &stderr)
	}
	wantNoCrash(h.t, stderr.String())
	return output{h.t, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func wantNoCrash(t testing.TB, stderr string) {
	t.Helper()
	if strings.Contains(stderr, "[running]:") {
		t.Errorf("talaria panicked:\n%s", stderr)
	}
}

func (o output) all() string { return o.stdout + o.stderr }

// want checks the exit status, and that each part is on stdout or stderr.
func (o output) want(status int, parts ...string) output {
	o.t.Helper()
	if o.status != status {
		o.t.Fatalf("exit status %d, want %d:\n%.4000s", o.status, status, o.all())
	}
	wantContains(o.t, o.all(), parts...)
	return o
}

// A process is a running talaria, which is stopped when the test ends.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr transcript
	exited chan struct{}
	url    string // the URL of /mcp, if it serves HTTP
}

// start starts a talaria command.
func (h *home) start(args ...string) *process {
	h.t.Helper()
	p := &process{t: h.t, cmd: h.command(context.Background(), args...), exited: make(chan struct{})}
	stdout, childStdout, err := os.Pipe() // Wait would close a StdoutPipe before it is read
	must(h.t, err)
	defer childStdout.Close()
	p.cmd.Stdout, p.cmd.Stderr, p.stdout = childStdout, &p.stderr, bufio.NewReader(stdout)
	p.stdin, err = p.cmd.StdinPipe()
	must(h.t, err)
	must(h.t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait()
	}()
	h.t.Cleanup(func() {
		defer stdout.Close()
		p.stop()
		wantNoCrash(h.t, p.log())
		if h.t.Failed() {
			h.t.Logf("stderr of talaria %q:\n%.6000s", args, p.log())
		}
	})
	return p
}

// serveHTTP serves on a free loopback port: with --no-auth, unless the home has
// TALARIA_TOKEN set.
func (h *home) serveHTTP(flags ...string) *process {
	h.t.Helper()
	if !strings.Contains(strings.Join(h.env, "\n"), "\nTALARIA_TOKEN=") {
		flags = append([]string{"--no-auth"}, flags...)
	}
	return h.start(append([]string{"serve", "--http", "127.0.0.1:0"}, flags...)...).awaitListening()
}

func (p *process) awaitListening() *process {
	p.t.Helper()
	listening := regexp.MustCompile(`msg=listening .*url="?(https?://[^/\s"]+).*\n`)
	eventually(p.t, "talaria to listen", func() bool { return p.hasExited() || listening.MatchString(p.log()) })
	match := listening.FindStringSubmatch(p.log())
	if match == nil {
		p.t.Fatal("talaria exited without listening")
	}
	p.url = match[1] + "/mcp"
	return p
}

// log returns its stderr so far.
func (p *process) log() string { return p.stderr.String() }

// awaitLog waits until each part is on its stderr.
func (p *process) awaitLog(parts ...string) {
	p.t.Helper()
	for _, part := range parts {
		eventually(p.t, fmt.Sprintf("%q on stderr", part), func() bool { return strings.Contains(p.log(), part) })
	}
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// wait waits for it to exit by itself, and returns the status.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(waitTimeout):
		p.t.Error("talaria did not exit")
		p.kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// stop ends it as a user would, and returns the status.
func (p *process) stop() int {
	p.t.Helper()
	p.stdin.Close()
	if p.cmd.Process.Signal(os.Interrupt) != nil {
		p.kill()
	}
	return p.wait()
}

// kill ends the process without letting it clean up, and waits for it.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}
