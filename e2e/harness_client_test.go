package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// A clientMode is a client's transport, protocol version and capabilities.
type clientMode struct {
	http         bool
	version      string      // by default 2025-11-25
	capabilities string      // raw JSON
	header       http.Header // added to each HTTP request
	noStream     bool        // opens no GET stream
}

var (
	overStdio          = clientMode{}
	overHTTP           = clientMode{http: true}
	overStatelessStdio = clientMode{version: mcptest.Stateless}
	overStatelessHTTP  = clientMode{http: true, version: mcptest.Stateless}
)

// canAnswer are the capabilities of a client that supports every kind of server request.
const canAnswer = `{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{"listChanged":true}}`

func (w clientMode) stateless() bool { return w.version == mcptest.Stateless }

// declaring returns a copy of the mode with the given client capabilities.
func (w clientMode) declaring(capabilities string) clientMode {
	w.capabilities = capabilities
	return w
}

// eachClientMode runs a parallel subtest for each era and transport of a client.
func eachClientMode(t *testing.T, test func(t *testing.T, w clientMode)) {
	each(t, map[string]clientMode{"stdio": overStdio, "http": overHTTP, "stateless stdio": overStatelessStdio, "stateless http": overStatelessHTTP}, test)
}

// A serverMaker makes a server on one transport.
type serverMaker func(testing.TB, mcptest.Spec) *mcptest.Server

// eachTransport runs a parallel subtest for each transport of a server.
func eachTransport(t *testing.T, test func(t *testing.T, newServer serverMaker)) {
	each(t, map[string]serverMaker{
		"stdio": mcptest.Stdio,
		"http":  func(t testing.TB, spec mcptest.Spec) *mcptest.Server { return mcptest.HTTP(t, spec) },
		"sse":   func(t testing.TB, spec mcptest.Spec) *mcptest.Server { return mcptest.SSE(t, spec) },
	}, test)
}

// each runs a parallel subtest for each case.
func each[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// A client speaks raw JSON-RPC to Talaria.
type client struct {
	*process
	mode      clientMode
	handshake value  // the result of initialize or server/discover
	session   string // its Mcp-Session-Id
	lastID    atomic.Int64
	writing   sync.Mutex
	pause     atomic.Pointer[chan struct{}] // if set, a stdio client stops after one more line until it is closed

	mu    sync.Mutex // guards inbox
	inbox []envelope // the messages that were received and not yet taken
}

// An envelope is a received message, with its raw id and its method.
type envelope struct {
	id, method string
	value
}

// connect starts talaria serve with flags, and returns a client that has completed the handshake.
func (h *home) connect(w clientMode, flags ...string) *client {
	h.t.Helper()
	if w.http {
		return h.serveHTTP(flags...).connect(w)
	}
	return h.start(append([]string{"serve"}, flags...)...).connect(w)
}

// connect returns a client that has completed the handshake with p. Over HTTP there may be many.
func (p *process) connect(w clientMode) *client {
	p.t.Helper()
	c := p.dial(w)
	if w.stateless() {
		c.handshake = c.request("server/discover", "").result()
		return c
	}
	c.handshake = c.request("initialize", fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,"clientInfo":{"name":"e2e","version":"1"}}`,
		c.mode.version, c.mode.capabilities)).result()
	c.notify("notifications/initialized", "")
	if c.mode.http && !w.noStream {
		c.openStream()
	}
	return c
}

// dial returns a client that has sent nothing yet.
func (p *process) dial(w clientMode) *client {
	w.http, w.version, w.capabilities = p.url != "", cmp.Or(w.version, mcptest.Handshake), cmp.Or(w.capabilities, "{}")
	c := &client{process: p, mode: w}
	if !w.http {
		go func() {
			for {
				line, err := p.stdout.ReadString('\n')
				if err != nil {
					return
				}
				resumed := c.pause.Load()
				c.receive(line)
				if resumed != nil {
					<-*resumed
				}
			}
		}()
	}
	return c
}

func (c *client) receive(frame string) {
	v := value(strings.TrimSpace(frame))
	var head struct {
		ID     json.RawMessage
		Method string
	}
	_ = json.Unmarshal([]byte(v), &head) // a batch has neither
	e := envelope{string(head.ID), head.Method, v}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inbox = append(c.inbox, e)
}

// take waits for the first message that matches, and removes it from the inbox.
func (c *client) take(what string, matches func(envelope) bool) (found value) {
	c.t.Helper()
	for deadline, gap := time.Now().Add(waitTimeout), 200*time.Microsecond; ; gap = min(2*gap, 20*time.Millisecond) {
		c.mu.Lock()
		if i := slices.IndexFunc(c.inbox, matches); i >= 0 {
			found = c.inbox[i].value
			c.inbox = slices.Delete(c.inbox, i, i+1)
		}
		c.mu.Unlock()
		if found != "" {
			return found
		}
		if c.hasExited() && time.Until(deadline) > 3*time.Second {
			deadline = time.Now().Add(3 * time.Second)
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s; unread: %.2000s", what, fmt.Sprint(c.unread("")))
		}
		time.Sleep(gap)
	}
}

// await takes the next notification or request of a method.
func (c *client) await(method string) value {
	c.t.Helper()
	return c.take(method, func(e envelope) bool { return e.method == method })
}

// awaitReply takes the response with a raw id. A batch or an error without an id has the id "".
func (c *client) awaitReply(id string) reply {
	c.t.Helper()
	matches := func(e envelope) bool { return e.method == "" && (e.id == id || id == "" && e.id == "null") }
	return reply{c.take("the reply to "+id, matches), c.t}
}

// unread returns the messages of a method that were not taken. An empty method selects all.
func (c *client) unread(method string) (all []value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.inbox {
		if method == "" || e.method == method {
			all = append(all, e.value)
		}
	}
	return all
}

// sendRaw sends text as one message. Over HTTP it waits for the response's header.
func (c *client) sendRaw(text string) {
	c.t.Helper()
	if c.mode.http {
		<-c.postInBackground(c.t.Context(), text)
		return
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := fmt.Fprintln(c.stdin, text)
	must(c.t, err)
}

func (c *client) notify(method, params string) {
	c.t.Helper()
	c.sendRaw(fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, cmp.Or(params, "{}")))
}

// answer waits for a request from Talaria, answers it with a raw result, and returns it.
func (c *client) answer(method, result string) value {
	c.t.Helper()
	request := c.await(method)
	c.respond(request, `"result":`+result)
	return request
}

// respond answers a request from Talaria with a raw result or error member.
func (c *client) respond(request value, member string) {
	c.t.Helper()
	c.sendRaw(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, request.at("id"), member))
}

// frame encodes a request. For a stateless client it adds the _meta that its era requires.
func (c *client) frame(id, method, params string) string {
	params = cmp.Or(params, "{}")
	if c.mode.stateless() {
		required := fmt.Sprintf(`"io.modelcontextprotocol/protocolVersion":%q,"io.modelcontextprotocol/clientCapabilities":%s`, c.mode.version, c.mode.capabilities)
		if !strings.Contains(params, "io.modelcontextprotocol/clientInfo") {
			required += `,"io.modelcontextprotocol/clientInfo":{"name":"e2e","version":"1"}`
		}
		if meta := value(params).at("_meta"); meta != "" {
			params = strings.Replace(params, `"_meta":`+string(meta), `"_meta":`+string(meta.with(required)), 1)
		} else {
			params = string(value(params).with(`"_meta":{` + required + "}"))
		}
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params)
}

// A pending is a request that was sent, whose reply can be awaited.
type pending struct {
	client     *client
	id         string
	disconnect context.CancelFunc // drops its HTTP request
}

// send sends a request with raw params, and does not wait.
func (c *client) send(method, params string) pending {
	c.t.Helper()
	ctx, disconnect := context.WithCancel(c.t.Context())
	p := pending{c, fmt.Sprint(c.lastID.Add(1)), disconnect}
	frame := c.frame(p.id, method, params)
	if c.mode.http {
		c.postInBackground(ctx, frame)
	} else {
		c.sendRaw(frame)
	}
	return p
}

func (p pending) await() reply {
	p.client.t.Helper()
	return p.client.awaitReply(p.id)
}

// answered reports whether its reply has come and was not yet taken.
func (p pending) answered() bool {
	return slices.ContainsFunc(p.client.unread(""), func(v value) bool { return v.at("method") == "" && string(v.at("id")) == p.id })
}

// cancel cancels the request as the client's era and transport do.
func (p pending) cancel() {
	p.client.t.Helper()
	if p.client.mode.http && p.client.mode.stateless() {
		p.disconnect()
	} else {
		p.client.notify("notifications/cancelled", `{"requestId":`+p.id+`}`)
	}
}

func (c *client) request(method, params string) reply {
	c.t.Helper()
	return c.send(method, params).await()
}

// startCall calls a tool with raw arguments. Each extra is a raw member of the
// params, such as `"_meta":{"progressToken":1}`.
func (c *client) startCall(tool, arguments string, extra ...string) pending {
	c.t.Helper()
	members := append([]string{`"name":` + toJSON(tool), `"arguments":` + cmp.Or(arguments, "{}")}, extra...)
	return c.send("tools/call", "{"+strings.Join(members, ",")+"}")
}

func (c *client) call(tool, arguments string, extra ...string) reply {
	c.t.Helper()
	return c.startCall(tool, arguments, extra...).await()
}

// tools returns the listed tools' names, sorted.
func (c *client) tools() []string {
	c.t.Helper()
	return slices.Sorted(slices.Values(c.request("tools/list", "").result().at("tools").each("name")))
}

// tool returns a listed tool's definition, if any.
func (c *client) tool(name string) value {
	c.t.Helper()
	for _, tool := range c.request("tools/list", "").result().at("tools").items() {
		if tool.str("name") == name {
			return tool
		}
	}
	return ""
}

// wantTools checks that exactly these tools are listed.
func (c *client) wantTools(names ...string) {
	c.t.Helper()
	wantEqual(c.t, "tools", fmt.Sprint(c.tools()), fmt.Sprint(slices.Sorted(slices.Values(names))))
}

// awaitTools waits until exactly these tools are listed.
func (c *client) awaitTools(names ...string) {
	c.t.Helper()
	names = slices.Sorted(slices.Values(names))
	eventually(c.t, fmt.Sprint("the tools ", names), func() bool { return slices.Equal(c.tools(), names) })
}
