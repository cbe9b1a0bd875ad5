package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A runner owns the processes that the benchmark starts, and their temporary files.
type runner struct {
	ctx                context.Context
	dir, self, talaria string // the temporary folder, this program, and the binary to measure
	running            []*exec.Cmd
}

// newRunner returns a runner for the given talaria binary. If that is "", it builds one.
func newRunner(ctx context.Context, talaria string) (*runner, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "talaria-bench-")
	if err != nil {
		return nil, err
	}
	rn := &runner{ctx: ctx, dir: dir, self: self, talaria: talaria}
	if talaria == "" {
		rn.talaria = filepath.Join(dir, "talaria.exe") // Windows needs the extension, and other systems ignore it
		build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s", "-o", rn.talaria, "github.com/talaria-mcp/talaria/cmd/talaria")
		build.Env = append(os.Environ(), "CGO_ENABLED=0") // with the flags above, as in a release
		if out, err := build.CombinedOutput(); err != nil {
			rn.close()
			return nil, fmt.Errorf("building Talaria (run this in its checkout, or give -talaria): %w\n%s", err, out)
		}
	}
	return rn, nil
}

// stopAll stops the gateways. Their stubs then exit, because their input ends.
func (rn *runner) stopAll() { rn.stopAfter(0) }

// stopAfter stops the gateways, except for the first count that were started.
func (rn *runner) stopAfter(count int) {
	for _, cmd := range rn.running[count:] {
		if cmd.Process.Signal(os.Interrupt) != nil {
			_ = cmd.Process.Kill() // it may have ended already
		}
		_ = cmd.Wait() // it reports the signal that we sent
	}
	rn.running = rn.running[:count]
}

func (rn *runner) close() {
	rn.stopAll()
	os.RemoveAll(rn.dir)
}

// A setup describes the stub servers in a Talaria's config.
type setup struct {
	servers, tools int // the number of servers, and of tools on each
	lazy           bool
	keys           string // further keys of each server, as in a YAML flow mapping
}

// A home is a Talaria's folder, and a token whose scope names its servers.
type home struct{ dir, token string }

func (rn *runner) newHome(s setup) (h home, err error) {
	h.dir, err = os.MkdirTemp(rn.dir, "home-")
	if err != nil {
		return h, err
	}
	config, toolsets := []string{"talaria: {limits: {first_list_seconds: 120}}", "mcp_servers:"}, []string{}
	for i := range s.servers {
		toolsets = append(toolsets, fmt.Sprint("stub", i))
		config = append(config, fmt.Sprintf("  stub%d: {command: %q, args: [stub, %d], supports_parallel_tool_calls: true, lazy: %t, %s}", i, rn.self, s.tools, s.lazy, s.keys))
	}
	if err := os.WriteFile(filepath.Join(h.dir, "config.yaml"), []byte(strings.Join(config, "\n")), 0o600); err != nil {
		return h, err
	}
	token, err := rn.output(h, "token", "create", "bench", "--toolsets", strings.Join(toolsets, ","))
	h.token = strings.TrimSpace(string(token))
	return h, err
}

func (rn *runner) command(h home, args ...string) *exec.Cmd {
	return exec.CommandContext(rn.ctx, rn.talaria, append([]string{"--home", h.dir}, args...)...)
}

// output runs a command of Talaria to its end, and returns its stdout. It does so even after an
// interrupt, so that it can stop what the benchmark has left running.
func (rn *runner) output(h home, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(rn.ctx), startTimeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, rn.talaria, append([]string{"--home", h.dir}, args...)...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("talaria %s: %w: %s", args[0], err, failure.Stderr)
	}
	return out, err
}

// startTalaria starts Talaria in a home, and returns once it has listed its tools.
func (rn *runner) startTalaria(h home, m mode) (endpoint, error) {
	if m.stdio() {
		return rn.start(endpoint{name: "talaria"}, rn.command(h, "serve"), m)
	}
	return rn.start(endpoint{name: "talaria", token: h.token}, rn.command(h, "serve", "--http", "127.0.0.1:0"), m)
}

// startFresh starts Talaria in a new home.
func (rn *runner) startFresh(s setup, m mode) (endpoint, error) {
	h, err := rn.newHome(s)
	if err != nil {
		return endpoint{}, err
	}
	return rn.startTalaria(h, m)
}

// startCompared starts the endpoints that a row compares, each with its own stub: the floor, a
// second floor as a control that shows the noise, and Talaria. The floor always uses HTTP, so
// the stdio modes also get a line relay.
func (rn *runner) startCompared(tools int, m mode) (endpoints []endpoint, err error) {
	names := []string{"floor", "control"}
	if m.stdio() {
		names = append(names, "line-relay")
	}
	talaria, err := rn.startFresh(setup{servers: 1, tools: tools}, m)
	for _, name := range names {
		role, transport := "floor", mode("http")
		if name == "line-relay" {
			role, transport = name, "stdio"
		}
		// The baselines are sent the token too, so that all requests have the same length.
		e, startErr := rn.start(endpoint{name: name, token: talaria.token}, exec.CommandContext(rn.ctx, rn.self, role, strconv.Itoa(tools)), transport)
		endpoints, err = append(endpoints, e), errors.Join(err, startErr)
	}
	return append(endpoints, talaria), err
}

// startTimeout is how long a process may take to be ready.
const startTimeout = 3 * time.Minute

// killAfterTimeout kills a process after startTimeout, unless the timer is stopped first.
func killAfterTimeout(cmd *exec.Cmd) *time.Timer {
	return time.AfterFunc(startTimeout, func() { _ = cmd.Process.Kill() })
}

// start runs cmd, connects e to it, and lists its tools.
func (rn *runner) start(e endpoint, cmd *exec.Cmd, m mode) (endpoint, error) {
	e, err := rn.launch(e, cmd, m)
	if err == nil {
		defer killAfterTimeout(cmd).Stop()
		err = e.inspect(m.stateless())
	}
	if err != nil {
		err = fmt.Errorf("starting %s: %w", e.name, err)
	}
	return e, err
}

// launch runs cmd, and gives e its pipe or its URL.
func (rn *runner) launch(e endpoint, cmd *exec.Cmd, m mode) (endpoint, error) {
	var stdin io.Writer
	var output io.Reader
	var inErr, outErr error
	if m.stdio() {
		stdin, inErr = cmd.StdinPipe()
		output, outErr = cmd.StdoutPipe()
	} else {
		output, outErr = cmd.StderrPipe()
	}
	err := errors.Join(inErr, outErr, cmd.Start())
	if err != nil {
		return e, err
	}
	rn.running = append(rn.running, cmd)
	e.pid = cmd.Process.Pid
	if m.stdio() {
		e.pipe = newPipe(stdin, output)
		return e, nil
	}
	defer killAfterTimeout(cmd).Stop()
	e.url, err = awaitURL(output)
	return e, err
}

var listening = regexp.MustCompile(`msg=listening .*url="?(http://[^\s"]+)`)

// awaitURL returns the URL that a gateway logs when it listens. From then on, it copies the
// gateway's log lines other than INFO to stderr.
func awaitURL(stderr io.Reader) (*url.URL, error) {
	var earlier []string
	for log := bufio.NewScanner(stderr); log.Scan(); earlier = append(earlier, log.Text()) {
		if match := listening.FindStringSubmatch(log.Text()); match != nil {
			go func() {
				for log.Scan() {
					if !strings.Contains(log.Text(), "level=INFO") {
						fmt.Fprintln(os.Stderr, log.Text())
					}
				}
			}()
			return url.Parse(match[1])
		}
	}
	return nil, fmt.Errorf("it never listened: %s", strings.Join(earlier, "\n"))
}
