package hub

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func TestMain(m *testing.M) {
	mcptest.Main()
	m.Run()
}

// testTimeout is how long a test waits for what should happen at once.
const testTimeout = 45 * time.Second

// A testHub is a hub on real servers. Its home, and so its cache, outlasts a restart.
type testHub struct {
	*Hub
	t        *testing.T
	home     string
	onRecord func(activity.Record) // used from the next restart on; may be nil
}

// entry is a server's entry in a config. Each of keys is a line of YAML.
func entry(name string, s *mcptest.Server, keys ...string) string {
	reach := []string{"url: " + s.URL}
	if s.URL == "" {
		args, _ := json.Marshal(s.Args)
		reach = []string{"command: " + strconv.Quote(s.Command), "args: " + string(args)}
	}
	return "  " + name + ":\n    " + strings.Join(append(reach, keys...), "\n    ")
}

func startHub(t *testing.T, entries ...string) *testHub {
	t.Helper()
	r := &testHub{t: t, home: t.TempDir()}
	t.Cleanup(r.shutDown)
	r.restart(entries...)
	return r
}

func (r *testHub) shutDown() {
	if r.Hub != nil {
		ended, end := context.WithCancel(context.Background())
		end()
		r.Close(ended)
		r.Hub = nil
	}
}

func (r *testHub) restart(entries ...string) {
	r.t.Helper()
	r.shutDown()
	cfg := r.load(entries)
	r.Hub = Start(cfg, Options{MaxName: registry.DefaultMaxName, Record: r.onRecord, Upstream: upstream.Options{
		Logger: slog.New(slog.DiscardHandler), Redactor: redact.New(cfg.Secrets), Environ: os.Environ(), CacheDir: r.cacheDir(),
	}})
}

func (r *testHub) cacheDir() string { return filepath.Join(r.home, "cache") }

func (r *testHub) load(entries []string) *config.Config {
	r.t.Helper()
	text := "talaria: {limits: {first_list_seconds: 600}}\nmcp_servers:\n" + strings.Join(entries, "\n") + "\n"
	must(r.t, os.WriteFile(filepath.Join(r.home, "config.yaml"), []byte(text), 0o600))
	cfg, err := config.Load(config.Home{Dir: r.home}, "", nil)
	must(r.t, err)
	for _, problem := range cfg.Problems {
		if problem.Severity == config.Error {
			r.t.Fatal(problem)
		}
	}
	return cfg
}

func (r *testHub) reload(entries ...string) Changes {
	r.t.Helper()
	changes, err := r.Apply(r.load(entries))
	must(r.t, err)
	return changes
}

// tools returns the offered tools, once the first list can be served.
func (r *testHub) tools() string {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), testTimeout)
	defer cancel()
	var names []string
	for _, e := range r.Ready(ctx).All(registry.Tool) {
		if e.Hidden == "" {
			names = append(names, e.Name)
		}
	}
	must(r.t, ctx.Err())
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (r *testHub) awaitTools(names string) {
	r.t.Helper()
	eventually(r.t, "the tools "+names, func() bool { return r.tools() == names })
}

// awaitState waits until the first server is in a state.
func (r *testHub) awaitState(state upstream.State) {
	r.t.Helper()
	eventually(r.t, "the state "+string(state), func() bool { return r.Status()[0].State == state })
}

type silentPeer struct{}

func (silentPeer) Client() string                  { return "test" }
func (silentPeer) Capabilities() wire.Capabilities { return wire.Capabilities{} }
func (silentPeer) Notify(string, wire.Object)      {}

func (silentPeer) Ask(context.Context, string, wire.Object) (json.RawMessage, error) {
	return nil, errors.New("nobody is here")
}

// A toolResult is how a call ended.
type toolResult struct {
	t      *testing.T
	text   string
	failed bool
}

func (r *testHub) call(tool, arguments string) toolResult {
	ctx, cancel := context.WithTimeout(r.t.Context(), testTimeout)
	defer cancel()
	params := wire.Object{}.WithText("name", tool).With("arguments", json.RawMessage(arguments))
	raw, err := r.Call(ctx, &registry.Call{Method: wire.CallTool, Params: params, Caller: registry.LocalUser(), Peer: silentPeer{}})
	if err != nil {
		return toolResult{r.t, err.Error(), true}
	}
	blocks, _ := wire.Elements(wire.Fields(raw).Get("content"))
	return toolResult{r.t, wire.Fields(blocks[0]).Text("text"), wire.Fields(raw).IsTrue("isError")}
}

// begin starts n calls at once, and returns where their results arrive.
func (r *testHub) begin(n int, tool, arguments string) <-chan toolResult {
	results := make(chan toolResult, n)
	for range n {
		go func() { results <- r.call(tool, arguments) }()
	}
	return results
}

func (res toolResult) wantSuccess() string {
	res.t.Helper()
	if res.failed {
		res.t.Fatalf("the call failed: %s", res.text)
	}
	return res.text
}

func (res toolResult) wantFailure(part string) {
	res.t.Helper()
	if !res.failed || !strings.Contains(res.text, part) {
		res.t.Fatalf("want a failure with %q, got: %s", part, res.text)
	}
}

func (res toolResult) wantPID() int {
	res.t.Helper()
	pid, err := strconv.Atoi(res.wantSuccess())
	must(res.t, err)
	return pid
}

// newGate returns a file for mcptest to wait for, the arguments of a call that does, and what makes it.
func newGate(t *testing.T) (path, arguments string, open func()) {
	path = filepath.Join(t.TempDir(), "gate")
	return path, `{"file":` + strconv.Quote(path) + `}`, func() { must(t, os.WriteFile(path, nil, 0o600)) }
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func awaitCalls(t *testing.T, s *mcptest.Server, n int) {
	t.Helper()
	eventually(t, "calls to arrive", func() bool { return s.Count(wire.CallTool) >= n })
}

func awaitExit(t *testing.T, pid int) {
	t.Helper()
	eventually(t, "a process to end", func() bool { return !mcptest.Alive(pid) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// each runs a parallel subtest for each case.
func each[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}
