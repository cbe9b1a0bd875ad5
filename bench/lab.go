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

// A runner owns the gateways that the benchmark starts, and their files.
type runner struct {
	ctx                context.Context
	dir, self, talaria string
	running            []*exec.Cmd
}

func newRunner(ctx context.Context, talaria string) (*runner, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "talaria-bench-")
	if err != nil {
		return nil, err
	}
	l := &runner{ctx: ctx, dir: dir, self: self, talaria: talaria}
	if talaria == "" {
		l.talaria = filepath.Join(dir, "talaria.exe") // Windows needs the ending, and no other system minds
		build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s", "-o", l.talaria, "github.com/talaria-mcp/talaria/cmd/talaria")
		build.Env = append(os.Environ(), "CGO_ENABLED=0") // with the flags above, as in a release
		if out, err := build.CombinedOutput(); err != nil {
			l.close()
			return nil, fmt.Errorf("building Talaria (run this in its checkout, or give -talaria): %w\n%s", err, out)
		}
	}
	return l, nil
}

// stopAll stops the gateways. Each stub ends with its input.
func (l *runner) stopAll() {
	for _, cmd := range l.running {
		if cmd.Process.Signal(os.Interrupt) != nil {
			_ = cmd.Process.Kill() // it may have ended already
		}
		_ = cmd.Wait() // it reports the signal that we sent
	}
	l.running = nil
}

func (l *runner) close() {
	l.stopAll()
	os.RemoveAll(l.dir)
}

// A setup is what stands behind a Talaria.
type setup struct {
	servers, tools int // tools of each
	lazy           bool
}

// A home is a Talaria's folder, and a token whose scope names its servers.
type home struct{ dir, token string }

func (l *runner) newHome(s setup) (h home, err error) {
	if h.dir, err = os.MkdirTemp(l.dir, "home-"); err != nil {
		return h, err
	}
	config, toolsets := []string{"talaria: {limits: {first_list_seconds: 120}}", "mcp_servers:"}, []string{}
	for i := range s.servers {
		toolsets = append(toolsets, fmt.Sprint("stub", i))
		config = append(config, fmt.Sprintf("  stub%d: {command: %q, args: [stub, %d], supports_parallel_tool_calls: true, lazy: %t}", i, l.self, s.tools, s.lazy))
	}
	if err := os.WriteFile(filepath.Join(h.dir, "config.yaml"), []byte(strings.Join(config, "\n")), 0o600); err != nil {
		return h, err
	}
	token, err := l.command(h, "token", "create", "bench", "--toolsets", strings.Join(toolsets, ",")).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, failure.Stderr)
	}
	h.token = strings.TrimSpace(string(token))
	return h, err
}

func (l *runner) command(h home, args ...string) *exec.Cmd {
	return exec.CommandContext(l.ctx, l.talaria, append([]string{"--home", h.dir}, args...)...)
}

// startTalaria returns once the gateway has listed its tools.
func (l *runner) startTalaria(h home, m mode) (endpoint, error) {
	if m.stdio() {
		return l.start(endpoint{name: "talaria"}, l.command(h, "serve"), m)
	}
	return l.start(endpoint{name: "talaria", token: h.token}, l.command(h, "serve", "--http", "127.0.0.1:0"), m)
}

func (l *runner) startFresh(s setup, m mode) (endpoint, error) {
	h, err := l.newHome(s)
	if err != nil {
		return endpoint{}, err
	}
	return l.startTalaria(h, m)
}

// startCompared starts the floor, its control and Talaria, each before one stub.
// The floor is on HTTP in any case, so on stdio a relay of lines joins them.
func (l *runner) startCompared(tools int, m mode) (endpoints []endpoint, err error) {
	names := []string{"floor", "control"}
	if m.stdio() {
		names = append(names, "line-relay")
	}
	talaria, err := l.startFresh(setup{servers: 1, tools: tools}, m)
	for _, name := range names {
		role, transport := "floor", mode("http")
		if name == "line-relay" {
			role, transport = name, "stdio"
		}
		// They are sent a token too, so that each request is as long.
		e, startErr := l.start(endpoint{name: name, token: talaria.token}, exec.CommandContext(l.ctx, l.self, role, strconv.Itoa(tools)), transport)
		endpoints, err = append(endpoints, e), errors.Join(err, startErr)
	}
	return append(endpoints, talaria), err
}

func (l *runner) start(e endpoint, cmd *exec.Cmd, m mode) (endpoint, error) {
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
	l.running, e.pid = append(l.running, cmd), cmd.Process.Pid
	defer time.AfterFunc(3*time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	if m.stdio() {
		e.pipe = newPipe(stdin, output)
	} else {
		e.url, err = awaitURL(output)
	}
	if err == nil {
		err = e.inspect(m.stateless())
	}
	if err != nil {
		err = fmt.Errorf("starting %s: %w", e.name, err)
	}
	return e, err
}

var listening = regexp.MustCompile(`msg=listening .*url="?(http://[^\s"]+)`)

// awaitURL returns the URL that a gateway logs, and passes on its complaints until it ends.
func awaitURL(stderr io.Reader) (*url.URL, error) {
	var said []string
	for log := bufio.NewScanner(stderr); log.Scan(); said = append(said, log.Text()) {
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
	return nil, fmt.Errorf("it never listened: %s", strings.Join(said, "\n"))
}
