package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// testTimeout only ends a test that would otherwise hang.
const testTimeout = 30 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// newGateway returns a gateway in front of one server. limits is the inside of talaria.limits.
func newGateway(t *testing.T, server *mcptest.Server, limits string) *Gateway {
	home := config.Home{Dir: t.TempDir()}
	settings := fmt.Sprintf("talaria: {limits: {%s}}\nmcp_servers:\n  s: {url: %q, tool_name: '{tool}'}\n", limits, server.URL)
	must(t, os.WriteFile(filepath.Join(home.Dir, "config.yaml"), []byte(settings), 0o600))
	cfg, err := config.Load(home, "", nil)
	must(t, err)
	logger := slog.New(slog.DiscardHandler)
	h := hub.Start(cfg, hub.Options{Upstream: upstream.Options{Logger: logger, Redactor: redact.New(nil), Instance: rand.Text()}})
	g := New(h, logger)
	t.Cleanup(func() {
		g.Close()
		h.Close(t.Context())
	})
	return g
}

// trustHeaders takes the principal from the From header. A Read-Only header narrows its scope.
func trustHeaders(r *http.Request) (registry.Caller, *auth.Denial) {
	scope := registry.Scope{All: true, ReadOnly: r.Header.Get("Read-Only") != ""}
	return registry.Caller{Principal: r.Header.Get("From"), Scope: scope}, nil
}

// A node is a gateway that listens on loopback.
type node struct {
	*Gateway
	url string
}

func serveNode(t *testing.T, g *Gateway) *node {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error, 1)
	go func() { served <- g.ServeListener(t.Context(), listener, g.Endpoint(trustHeaders, registry.View{})) }()
	t.Cleanup(func() { <-served })
	g.hub.Ready(t.Context())
	return &node{g, "http://" + listener.Addr().String() + Path}
}

// A fixture is a deployment in front of one server. Its nodes are two replicas,
// or else both are the same standalone gateway.
type fixture struct {
	server        *mcptest.Server
	first, second *node
	replicated    bool
}

// inEachDeployment runs a test against a standalone gateway, and against two replicas on one store.
func inEachDeployment(t *testing.T, limits string, test func(*testing.T, *fixture)) {
	t.Parallel()
	limits = "drain_seconds: 0.1, " + limits
	spec := mcptest.Spec{Tasks: true, Resources: []string{"doc://a", "doc://b"}, Templates: []string{"item://{id}"}}
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		server := mcptest.HTTP(t, spec)
		only := serveNode(t, newGateway(t, server, limits))
		test(t, &fixture{server: server, first: only, second: only})
	})
	t.Run("replicas", func(t *testing.T) {
		t.Parallel()
		server := mcptest.HTTP(t, spec)
		database := filepath.Join(t.TempDir(), "talaria.db")
		startReplica := func() *node {
			s := store.SQLite(database).WithSecret("shared")
			t.Cleanup(s.Close)
			g := newGateway(t, server, limits)
			leave, err := g.Replicate(s, func(string) context.Context { return t.Context() })
			must(t, err)
			t.Cleanup(leave)
			return serveNode(t, g)
		}
		test(t, &fixture{server: server, first: startReplica(), second: startReplica(), replicated: true})
	})
}

// A client is an MCP client of the handshake era, which sends header with every request.
type client struct {
	t      *testing.T
	header http.Header
}

func newClient(t *testing.T, principal string) *client {
	return &client{t, http.Header{"From": {principal}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}}
}

// connect returns a client with a session that the first node opened.
func (f *fixture) connect(t *testing.T, version string) *client {
	t.Helper()
	c := newClient(t, "ada")
	r := c.post(f.first, request(wire.Initialize, fmt.Sprintf(`{"protocolVersion":%q,"capabilities":{"elicitation":{}}}`, version)))
	r.result()
	c.header.Set(wire.HeaderSession, r.header.Get(wire.HeaderSession))
	return c
}

// with returns a copy of the client for a subtest, with some headers replaced.
func (c *client) with(t *testing.T, header http.Header) *client {
	changed := c.header.Clone()
	maps.Copy(changed, header)
	return &client{t, changed}
}

var lastRequestID atomic.Int64

func request(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, lastRequestID.Add(1), method, cmp.Or(params, "{}"))
}

func toolCall(name, arguments string) string {
	return request(wire.CallTool, fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, cmp.Or(arguments, "{}")))
}

// A response is an HTTP response whose body is read one message at a time.
type response struct {
	t      *testing.T
	status int
	header http.Header
	body   io.ReadCloser
	events *wire.EventReader // nil unless the body is an event stream
}

// send returns as soon as the response's header has arrived.
func (c *client) send(n *node, method, body string) *response {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), testTimeout)
	c.t.Cleanup(cancel)
	req, err := http.NewRequestWithContext(ctx, method, n.url, strings.NewReader(body))
	must(c.t, err)
	req.Header = c.header
	resp, err := http.DefaultClient.Do(req) //nolint:bodyclose // The end of ctx closes it.
	must(c.t, err)
	r := &response{t: c.t, status: resp.StatusCode, header: resp.Header, body: resp.Body}
	if resp.Header.Get("Content-Type") == "text/event-stream" {
		r.events = wire.NewEventReader(resp.Body, 1<<20)
	}
	return r
}

func (c *client) post(n *node, body string) *response {
	c.t.Helper()
	return c.send(n, http.MethodPost, body)
}

// start posts a request, and returns once the gateway has queued it.
func (c *client) start(n *node, body string) *response {
	c.t.Helper()
	return c.with(c.t, http.Header{wire.HeaderAcknowledge: {"1"}}).post(n, body)
}

func (c *client) openStream(n *node) *response {
	c.t.Helper()
	return c.send(n, http.MethodGet, "").wantStatus(http.StatusOK)
}

// ping returns the status that a ping gets.
func (c *client) ping(n *node) int {
	c.t.Helper()
	r := c.post(n, request(wire.Ping, ""))
	r.rest()
	return r.status
}

func (r *response) wantStatus(want int) *response {
	r.t.Helper()
	if r.status != want {
		r.t.Fatalf("got status %d, want %d: %s", r.status, want, r.next())
	}
	return r
}

// next returns the body's next message, or "" at its end.
func (r *response) next() string {
	r.t.Helper()
	if r.events == nil {
		data, err := io.ReadAll(r.body)
		must(r.t, err)
		return string(data)
	}
	for {
		event, err := r.events.Next()
		if errors.Is(err, io.EOF) {
			return ""
		}
		must(r.t, err)
		if len(event.Data) > 0 {
			return string(event.Data)
		}
	}
}

// rest waits for the end of the body, and returns the messages that were left, one on each line.
func (r *response) rest() string {
	r.t.Helper()
	var messages []string
	for m := r.next(); m != ""; m = r.next() {
		messages = append(messages, m)
	}
	return strings.Join(messages, "\n")
}

// result returns the result in the body's last message.
func (r *response) result() wire.Object {
	r.t.Helper()
	all := r.rest()
	result := wire.Fields([]byte(all[strings.LastIndex(all, "\n")+1:])).Get("result")
	if result == nil {
		r.t.Fatalf("got status %d and no result: %s", r.status, all)
	}
	return wire.Fields(result)
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want it to contain %q", got, want)
	}
}
