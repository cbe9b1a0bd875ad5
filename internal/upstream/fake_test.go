package upstream

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A fixture is a supervised server whose children live in memory, and so in fake time.
// A tool's name says what it does: see [fakeChild.callTool].
type fixture struct {
	*Server
	t *testing.T

	mu       sync.Mutex // guards the fields below, and each child's fields
	behavior behavior
	attempts []time.Time
	children []*fakeChild
}

// behavior says how a fixture's children behave.
type behavior struct {
	missing    bool          // none can be started
	startDelay time.Duration // before it answers initialize
	lifetime   time.Duration // after which it crashes
	oneThread  bool          // it reads nothing while it works
	ping       string        // "ignore", "refuse" or "die"
	diesOf     string        // a method
	idSuffix   string        // written after the ids that it answers
	// respond may answer a request in the child's place. It returns the lines to print, in which
	// ID stands for the request's id, or "exit", or "" to let the child answer.
	respond func(c *fakeChild, method string, params wire.Object) string
}

func defaultSettings() *config.Server {
	return &config.Server{
		Name: "fake", Connection: config.Connection{Transport: config.Stdio, Protocol: config.ProtocolAuto, Command: "fake", Elicitation: true},
		Timeout: 2 * time.Minute, ConnectTimeout: time.Minute, Keepalive: 3 * time.Minute, ElicitationTimeout: time.Hour,
		Breaker: config.Breaker{Failures: 3, Cooldown: time.Minute},
	}
}

func defaultLimits() config.Limits {
	return config.Limits{MessageBytes: 1 << 20, ListPages: 10, ListItems: 100}
}

// inFakeTime runs test once the first attempt to connect has gone as far as it can without time passing.
func inFakeTime(t *testing.T, h behavior, adjust func(*config.Server), test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		settings := defaultSettings()
		if adjust != nil {
			adjust(settings)
		}
		r := &fixture{t: t, behavior: h}
		r.Server = newServer(settings, defaultLimits(), Options{Logger: slog.New(slog.DiscardHandler), Redactor: redact.New(nil)})
		r.supervisor.connector.startChild = r.startChild
		r.start()
		defer func() {
			ended, end := context.WithCancel(t.Context())
			end()
			r.Close(ended)
			wantEqual(t, "children left after Close", r.living(), 0)
		}()
		synctest.Wait()
		test(t, r)
	})
}

// advance lets time go by, and everything that is due happen.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *fixture) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *fixture) behave(h behavior) { r.locked(func() { r.behavior = h }) }

func (r *fixture) reconfigure(adjust func(*config.Server)) (restarts bool) {
	settings := *r.config.config()
	adjust(&settings)
	defer synctest.Wait()
	return r.Update(&settings, defaultLimits())
}

func newArguments(s *config.Server) {
	s.Connection.Args = append(slices.Clone(s.Connection.Args), "new")
}

func (r *fixture) newest() (c *fakeChild) {
	r.locked(func() { c = r.children[len(r.children)-1] })
	return c
}

func (r *fixture) living() (n int) {
	r.locked(func() {
		for _, c := range r.children {
			if c.life.Err() == nil {
				n++
			}
		}
	})
	return n
}

// pauses returns the times between attempts to start a child.
func (r *fixture) pauses() (pauses []time.Duration) {
	r.locked(func() {
		for i, at := range r.attempts[1:] {
			pauses = append(pauses, at.Sub(r.attempts[i]))
		}
	})
	return pauses
}

// received counts the messages of a method that all children have read.
func (r *fixture) received(method string) (n int) {
	r.locked(func() {
		for _, c := range r.children {
			n += c.received[method]
		}
	})
	return n
}

func (r *fixture) want(state State, starts int) {
	r.t.Helper()
	synctest.Wait()
	if got := r.Status(); got.State != state || got.Starts != starts {
		r.t.Fatalf("%s after %d starts, want %s after %d; last error: %s", got.State, got.Starts, state, starts, got.LastError)
	}
}

func (r *fixture) call(tool string) error { return r.callAs(r.t.Context(), person{}, tool) }

func (r *fixture) callAs(ctx context.Context, peer registry.Peer, tool string) error {
	_, err := r.Call(ctx, &registry.Call{Method: wire.CallTool, Params: wire.Object{}.WithText("name", tool), Caller: registry.LocalUser(), Peer: peer})
	return err
}

// begin starts n calls at once, and returns where their errors arrive.
func (r *fixture) begin(n int, tool string) <-chan error {
	ended := make(chan error, n)
	for range n {
		go func() { ended <- r.call(tool) }()
	}
	synctest.Wait()
	return ended
}

// A person is a client whose user thinks for a while before each answer.
type person struct{ thinks time.Duration }

func (person) Client() string             { return "person" }
func (person) Notify(string, wire.Object) {}

func (person) Capabilities() wire.Capabilities {
	return wire.Capabilities{Declared: []byte(`{"elicitation":{}}`)}
}

func (p person) Ask(ctx context.Context, _ string, _ wire.Object) (json.RawMessage, error) {
	sleep(ctx, p.thinks)
	return json.RawMessage(`{"action":"accept"}`), ctx.Err()
}

type fakeChild struct {
	fixture  *fixture
	behavior behavior
	life     context.Context
	die      context.CancelFunc
	stdin    *io.PipeReader
	stdout   chan string
	answered signal
	received map[string]int
	hung     bool
}

func (c *fakeChild) Exited() <-chan struct{}       { return c.life.Done() }
func (c *fakeChild) ExitError() error              { return errors.New("exit status 1") }
func (c *fakeChild) StderrCopied() <-chan struct{} { return c.life.Done() }
func (c *fakeChild) Stop()                         { c.die() }

func (r *fixture) startChild(_ context.Context, conn *conn) (transport, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attempts = append(r.attempts, time.Now())
	if r.behavior.missing {
		return nil, errors.New("no such command")
	}
	theirStdin, ourStdin := io.Pipe()
	ourStdout, theirStdout := io.Pipe()
	c := &fakeChild{fixture: r, behavior: r.behavior, stdin: theirStdin, stdout: make(chan string, 1024), answered: newSignal(), received: map[string]int{}}
	c.life, c.die = context.WithTimeout(context.Background(), cmp.Or(c.behavior.lifetime, 1000*time.Hour))
	context.AfterFunc(c.life, func() { _, _ = theirStdin.Close(), theirStdout.Close() })
	r.children = append(r.children, c)
	lines := make(chan string, 1024)
	go func() {
		defer close(lines)
		for in := bufio.NewScanner(theirStdin); in.Scan(); {
			lines <- in.Text()
		}
	}()
	go c.serve(lines)
	go func() {
		for c.life.Err() == nil {
			select {
			case line := <-c.stdout:
				fmt.Fprintln(theirStdout, line)
			case <-c.life.Done():
			}
		}
	}()
	return newStdioTransport(conn, ourStdout, ourStdin, c), nil
}

func (c *fakeChild) hang() { c.fixture.locked(func() { c.hung = true }) }

func (c *fakeChild) serve(lines <-chan string) {
	for line := range lines {
		m, hung := wire.Fields([]byte(line)), false
		c.fixture.locked(func() { c.received[m.Text("method")], hung = c.received[m.Text("method")]+1, c.hung })
		switch {
		case hung || m.Get("id") == nil:
		case m.Get("method") == nil:
			c.answered.raise()
		case c.behavior.oneThread:
			c.answer(m)
		default:
			go c.answer(m)
		}
	}
}

const (
	emptyResult = `"result":{}`
	noSuchThing = `"error":{"code":-32601,"message":"no such thing"}`
)

func (c *fakeChild) answer(m wire.Object) {
	if c.behavior.respond != nil {
		lines := c.behavior.respond(c, m.Text("method"), m.Object("params"))
		if lines == "exit" {
			c.Stop()
			return
		} else if lines != "" {
			c.stdout <- strings.ReplaceAll(lines, "ID", string(m.Get("id")))
			return
		}
	}
	reply := emptyResult
	switch m.Text("method") {
	case c.behavior.diesOf:
		c.Stop()
	case wire.Initialize:
		sleep(c.life, c.behavior.startDelay)
		reply = `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"resources":{"subscribe":true}}}`
	case wire.Discover:
		reply = noSuchThing
	case wire.ListTools:
		reply = `"result":{"tools":[{"name":"work","inputSchema":{"type":"object"}}]}`
	case wire.Ping:
		if c.behavior.ping == "die" {
			c.Stop()
		}
		reply = map[string]string{"": emptyResult, "refuse": noSuchThing}[c.behavior.ping]
	case wire.CallTool:
		reply = c.callTool(m.Object("params").Text("name"))
	}
	if reply != "" && c.life.Err() == nil {
		c.stdout <- fmt.Sprintf(`{"jsonrpc":"2.0","id":%s%s,%s}`, m.Get("id"), c.behavior.idSuffix, reply)
	}
}

// callTool follows the steps in a tool's name, such as "10s ask 5s crash".
func (c *fakeChild) callTool(name string) (reply string) {
	for step := range strings.FieldsSeq(name) {
		switch step {
		case "crash":
			c.Stop()
		case "silence":
			return ""
		case "fail":
			return `"result":{"content":[],"isError":true}`
		case "refuse":
			return noSuchThing
		case "nonsense":
			return `"result":7`
		case "task":
			return `"result":{"task":{"taskId":"t","status":"working"}}`
		case "ask":
			c.stdout <- `{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"?"}}`
			await(c.life, c.answered, forever)
		default:
			d, _ := time.ParseDuration(step)
			sleep(c.life, d)
		}
	}
	return emptyResult
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantSuccess(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantFailure wants an error for the model to read, which has each part.
func wantFailure(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !is[*registry.Failure](err) {
		t.Fatalf("got %v, want a failure with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Fatalf("%q is missing from: %v", part, err)
		}
	}
}

// took returns how much fake time f needed.
func took(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}
