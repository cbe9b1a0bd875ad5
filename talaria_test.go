package talaria_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/talaria-mcp/talaria"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// TestMain gives the examples a home of their own, whose one server is this binary.
func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] == "demo-server" {
		server := mcp.NewServer(&mcp.Implementation{Name: "demo", Version: "1"}, nil)
		mcp.AddTool(server, &mcp.Tool{Name: "sleep"}, func(_ context.Context, _ *mcp.CallToolRequest, in map[string]int) (*mcp.CallToolResult, any, error) {
			time.Sleep(time.Duration(in["ms"]) * time.Millisecond)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil, nil
		})
		_ = server.Run(context.Background(), &mcp.StdioTransport{})
		os.Exit(0)
	}
	home, err := os.MkdirTemp("", "talaria")
	check(err)
	defer os.RemoveAll(home)
	self, err := os.Executable()
	check(err)
	check(os.WriteFile(filepath.Join(home, "config.yaml"), fmt.Appendf(nil, "mcp_servers: {demo: {command: %q, args: [demo-server]}}", self), 0o600))
	check(errors.Join(os.Setenv("TALARIA_HOME", home), os.Unsetenv("TALARIA_TOKEN")))
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got the error %v, want %v", got, want)
	}
}

// A fixture is a hub on a home of its own.
type fixture struct {
	*talaria.Hub
	t    *testing.T
	path string
}

func open(t *testing.T, options talaria.Options, servers string) fixture {
	t.Helper()
	options.Home = t.TempDir()
	f := fixture{t: t, path: filepath.Join(options.Home, "config.yaml")}
	f.configure(servers)
	var err error
	f.Hub, err = talaria.Open(options)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func (f fixture) configure(servers string) {
	must(f.t, os.WriteFile(f.path, []byte("mcp_servers: {"+servers+"}"), 0o600))
}

func server(t *testing.T, name, keys string, tools ...string) string {
	t.Helper()
	return fmt.Sprintf("%s: {url: %q, %s},", name, mcptest.HTTP(t, mcptest.Spec{Tools: tools}).URL, keys)
}

func (f fixture) wantTools(want string) {
	f.t.Helper()
	tools, err := f.Tools(f.t.Context())
	must(f.t, err)
	var names []string
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	if got := strings.Join(names, " "); got != want {
		f.t.Errorf("got the tools %q, want %q", got, want)
	}
}

func (f fixture) wantText(tool string, arguments any, part string) talaria.Result {
	f.t.Helper()
	result, err := f.Call(f.t.Context(), tool, arguments)
	must(f.t, err)
	if !strings.Contains(result.Text(), part) {
		f.t.Errorf("%s: got %q, want %q in it", tool, result.Text(), part)
	}
	return result
}

func (f fixture) add(spec talaria.Func, answer string) error {
	spec.Description = "A tool for tests"
	return talaria.Register(f.Hub, spec, func(context.Context, struct{}) (string, error) { return answer, nil })
}

func TestOpenRefusesWhatItCannotFind(t *testing.T) {
	t.Parallel()
	_, err := talaria.Open(talaria.Options{Config: filepath.Join(t.TempDir(), "absent.yaml")})
	wantError(t, err, os.ErrNotExist)
	if _, err = talaria.Open(talaria.Options{Toolsets: []string{"dmeo"}}); err == nil || !strings.Contains(err.Error(), "mcp-demo") {
		t.Errorf("a misspelt toolset gave %v", err)
	}
}

func TestCallsObeyTheConfig(t *testing.T) {
	t.Parallel()
	f := open(t, talaria.Options{Toolsets: []string{"a"}}, server(t, "a", "tools: {exclude: [pid]}", "echo", "fail", "pid")+server(t, "b", "", "echo"))
	f.wantTools("mcp_a_echo mcp_a_fail")
	f.wantText("mcp_a_echo", map[string]int64{"id": 1<<53 + 1}, "9007199254740993")
	if !f.wantText("mcp_a_fail", json.RawMessage(`{"text":"no luck"}`), "no luck").IsError {
		t.Error("a tool's failure lacks IsError")
	}
	for _, name := range []string{"mcp_a_pid", "mcp_b_echo", ""} {
		_, err := f.Call(t.Context(), name, nil)
		wantError(t, err, talaria.ErrUnknownTool)
	}
	for _, arguments := range []any{"text", json.RawMessage(`{"a":1,"a":2}`), make(chan int)} {
		if _, err := f.Call(t.Context(), "mcp_a_echo", arguments); err == nil {
			t.Errorf("the arguments %v were taken", arguments)
		}
	}
}

func TestCallsObeyRulesAndResultGuards(t *testing.T) {
	t.Parallel()
	const keys = "results: {max_chars: 60}, overrides: {echo: {name: say, fixed: {to: ann}, require: {n: {maximum: 3}}}}"
	f := open(t, talaria.Options{}, server(t, "a", keys, "echo"))
	f.wantText("mcp_a_say", map[string]int{"n": 3}, `"to":"ann"`)
	f.wantText("mcp_a_say", map[string]int{"n": 4}, "rules forbid it")
	f.wantText("mcp_a_say", json.RawMessage(`{"n":1,"text":"this makes the result too long"}`), "Cut after 60")
}

func TestReloadKeepsFunctionsAndRefusesABrokenFile(t *testing.T) {
	t.Parallel()
	f := open(t, talaria.Options{}, server(t, "a", "", "echo"))
	must(t, f.add(talaria.Func{Name: "own"}, ""))
	f.wantTools("own mcp_a_echo")
	f.configure(server(t, "b", "", "echo"))
	must(t, f.Reload(t.Context()))
	f.wantText("mcp_b_echo", nil, "echo")
	f.configure("[")
	broken := f.Reload(t.Context())
	must(t, os.Remove(f.path))
	if vanished := f.Reload(t.Context()); broken == nil || vanished == nil {
		t.Errorf("a broken file gave %v, and a vanished one %v", broken, vanished)
	}
	f.wantTools("own mcp_b_echo")
}

func TestOnlyAnAdmittedPluginReplacesATool(t *testing.T) {
	t.Parallel()
	f := open(t, talaria.Options{AllowOverride: []string{"good", ""}}, server(t, "a", `tool_name: "{tool}", allow_tool_override: true`, "echo"))
	must(t, f.add(talaria.Func{Name: "echo"}, "built in"))
	f.wantTools("echo")
	for _, refused := range []talaria.Func{
		{Name: "echo"},
		{Name: "echo", Override: true},
		{Name: "echo", Plugin: "good"},
		{Name: "echo", Plugin: "other", Override: true},
		{Name: "mcp_b_echo", Plugin: "other", Override: true},
	} {
		wantError(t, f.add(refused, "usurper"), talaria.ErrNameTaken)
	}
	f.wantText("echo", nil, "built in")
	must(t, f.add(talaria.Func{Name: "fresh", Plugin: "other"}, ""))
	must(t, f.add(talaria.Func{Name: "echo", Plugin: "good", Override: true}, "replaced"))
	f.wantText("echo", nil, "replaced")
	f.wantTools("echo fresh")
}

func TestRegisterRefusesWhatCannotBeATool(t *testing.T) {
	t.Parallel()
	f, spec := open(t, talaria.Options{}, ""), talaria.Func{Name: "x", Description: "x"}
	for what, err := range map[string]error{
		"a name with a space": f.add(talaria.Func{Name: "a b"}, ""),
		"a server's toolset":  f.add(talaria.Func{Name: "x", Toolset: "mcp-a"}, ""),
		"no function":         talaria.Register[struct{}, string](f.Hub, spec, nil),
		"no struct":           talaria.Register(f.Hub, spec, func(context.Context, int) (string, error) { return "", nil }),
		"a channel":           talaria.Register(f.Hub, spec, func(context.Context, struct{ C chan int }) (string, error) { return "", nil }),
	} {
		if err == nil {
			t.Errorf("%s was taken", what)
		}
	}
	f.wantTools("")
}

func TestAFunctionCanPassOnAResultAndComeAndGo(t *testing.T) {
	t.Parallel()
	f := open(t, talaria.Options{}, server(t, "a", "", "fail"))
	var available atomic.Bool
	must(t, talaria.Register(f.Hub, talaria.Func{Name: "relay", Description: "x", Available: available.Load},
		func(ctx context.Context, in map[string]any) (talaria.Result, error) {
			return f.Call(ctx, "mcp_a_fail", in)
		}))
	f.wantTools("mcp_a_fail")
	available.Store(true)
	f.wantTools("relay mcp_a_fail")
	if result := f.wantText("relay", map[string]string{"text": "no luck"}, "no luck"); !result.IsError || result.Text() != "no luck" {
		t.Errorf("got %+v", result)
	}
}

func TestAServersErrorKeepsItsCodeAndData(t *testing.T) {
	t.Parallel()
	f := open(t, talaria.Options{}, server(t, "a", "", "error"))
	_, err := f.Call(t.Context(), "mcp_a_error", map[string]string{"raw": `{"code":-32602,"message":"no","data":[1]}`})
	if got, ok := errors.AsType[*talaria.RPCError](err); !ok || got.Code != -32602 || got.Message != "no" || string(got.Data) != "[1]" {
		t.Errorf("got %v", err)
	}
}

// answerWith returns what the caller of a function that returns out gets.
func answerWith[Out any](t *testing.T, out Out) talaria.Result {
	t.Helper()
	f := open(t, talaria.Options{}, "")
	must(t, talaria.Register(f.Hub, talaria.Func{Name: "x", Description: "x"}, func(context.Context, struct{}) (Out, error) { return out, nil }))
	return f.wantText("x", nil, "")
}

func TestPointersDoNotChangeAFunctionsAnswer(t *testing.T) {
	t.Parallel()
	if got := answerWith(t, &talaria.Result{IsError: true}); !got.IsError || got.Structured != nil {
		t.Errorf("a pointer to a result gave %+v", got)
	}
	if got := answerWith[*talaria.Result](t, nil); got.IsError || len(got.Content) > 0 {
		t.Errorf("no result gave %+v", got)
	}
	if got := answerWith(t, struct{ N big.Int }{*big.NewInt(7)}).Text(); got != `{"N":7}` {
		t.Errorf("a big.Int gave %s", got)
	}
}

func TestAServedClientHearsOfNewFunctionsAndReloads(t *testing.T) {
	t.Parallel()
	f := open(t, talaria.Options{}, "")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	requests, toHub := io.Pipe()
	fromHub, answers := io.Pipe()
	served, changed := make(chan error, 1), make(chan struct{}, 8)
	go func() { served <- f.ServeStdio(ctx, requests, answers) }()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
	}).Connect(ctx, &mcp.IOTransport{Reader: fromHub, Writer: toHub}, nil)
	must(t, err)
	_, err = session.ListTools(ctx, nil)
	must(t, err)
	for tool, change := range map[string]func() error{
		"own":        func() error { return f.add(talaria.Func{Name: "own"}, "") },
		"mcp_a_echo": func() error { f.configure(server(t, "a", "", "echo")); return f.Reload(ctx) },
	} {
		must(t, change())
		select {
		case <-changed:
		case <-ctx.Done():
			t.Fatalf("%s was not announced", tool)
		}
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool})
		must(t, err)
	}
	must(t, errors.Join(session.Close(), <-served))
}

func TestHTTPNeedsATokenOrNoAuth(t *testing.T) {
	t.Parallel()
	err := open(t, talaria.Options{}, "").ListenAndServe(t.Context(), talaria.HTTPOptions{Address: "127.0.0.1:0"})
	if err == nil || !strings.Contains(err.Error(), "NoAuth") {
		t.Errorf("got %v", err)
	}
}

func TestCloseEndsCallsAndLaterUse(t *testing.T) {
	t.Parallel()
	f, started, ended := open(t, talaria.Options{}, ""), make(chan struct{}), make(chan error, 1)
	must(t, talaria.Register(f.Hub, talaria.Func{Name: "wait", Description: "x"}, func(ctx context.Context, _ struct{}) (string, error) {
		close(started)
		<-ctx.Done()
		return "", ctx.Err()
	}))
	go func() {
		_, err := f.Call(t.Context(), "wait", nil)
		ended <- err
	}()
	<-started
	must(t, f.Close())
	_, listing := f.Tools(t.Context())
	for _, err := range []error{<-ended, listing, f.Reload(t.Context()), f.add(talaria.Func{Name: "late"}, ""), f.ServeStdio(t.Context(), nil, nil)} {
		wantError(t, err, talaria.ErrClosed)
	}
}
