package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func eachEra(t *testing.T, test func(*testing.T, clientMode)) {
	each(t, map[string]clientMode{"handshake": overStdio, "stateless": overStatelessStdio}, test)
}

func (h *home) attach(url string, w clientMode) *client {
	h.t.Helper()
	return h.start("serve", "--attach", url).connect(w)
}

// A forwarder gives successive gateways one fixed loopback address. If a gateway
// released its port, another test could take it before the next gateway starts.
type forwarder struct {
	url string

	mu      sync.Mutex // guards gateway
	gateway string
}

func newForwarder(t *testing.T) *forwarder {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	d := &forwarder{url: "http://" + listener.Addr().String()}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go d.forward(conn)
		}
	}()
	return d
}

func (d *forwarder) forward(front net.Conn) {
	defer front.Close()
	d.mu.Lock()
	address := d.gateway
	d.mu.Unlock()
	if address == "" {
		return
	}
	back, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer back.Close()
		_, _ = io.Copy(back, front)
	}()
	_, _ = io.Copy(front, back)
}

// forwardTo sends new connections to gateway, or drops them if it is nil.
func (d *forwarder) forwardTo(gateway *process) *process {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.gateway = ""
	if gateway != nil {
		d.gateway = strings.TrimSuffix(strings.TrimPrefix(gateway.url, "http://"), "/mcp")
	}
	return gateway
}

func TestAttachedClientsShareOneServerAndLoseNothing(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s))
	h.write(".env", "TALARIA_TOKEN=first-0a1b2c3d\n")
	gateway := h.start("serve", "--http", "127.0.0.1:0").awaitListening()
	for _, w := range []clientMode{overStdio, overStatelessStdio} {
		c := h.attach(gateway.url, w)
		wantEqual(t, "arguments", value(c.call("mcp_s_echo", awkwardJSON).wantText()).at("arguments"), awkwardJSON)
		result := c.call("mcp_s_result", toJSON(obj{"raw": `{"content":[],"novel":` + awkwardJSON + `}`})).result()
		wantEqual(t, "result", result.at("novel"), awkwardJSON)
		refusal := `{"code":-32020,"message":"no","data":` + awkwardJSON + `}`
		before := s.Count("tools/call")
		wantEqual(t, "error", c.call("mcp_s_error", toJSON(obj{"raw": refusal})).at("error"), value(refusal))
		wantEqual(t, "runs of the call that failed", s.Count("tools/call")-before, 1)
		wantEqual(t, "a big result", len(c.call("mcp_s_big", `{"bytes":3000000}`).wantText()), 3000000)

		c.call("mcp_s_progress", `{"count":2}`, `"_meta":{"progressToken":9007199254740993}`).wantText()
		wantEqual(t, "progress", len(c.unread("notifications/progress")), 2)
		c.sendRaw(c.frame("9007199254740993", "vendor/novelty", ""))
		c.awaitReply("9007199254740993").wantError(-32601)
		c.sendRaw("hello")
		c.awaitReply("").wantError(-32700)
	}
	wantEqual(t, "handshakes", s.Count("initialize"), 1)
	wantEqual(t, "the instance", onlyInstance(h).str("url"), gateway.url)
}

func TestAttachKeepsOrderAndCancels(t *testing.T) {
	t.Parallel()
	eachEra(t, func(t *testing.T, w clientMode) {
		s := mcptest.Stdio(t, mcptest.Spec{})
		h := newHome(t, entry("s", s))
		c := h.attach(h.serveHTTP().url, w)
		running := c.startCall("mcp_s_wait", "")
		awaitCount(t, s, "tools/call", 1)
		var calls []pending
		for n := range 40 {
			c.startCall("mcp_s_wait", "").cancel() // would block the rest if its cancellation were lost
			calls = append(calls, c.startCall("mcp_s_echo", toJSON(obj{"n": n})))
		}
		running.cancel()
		for _, call := range calls {
			call.await().wantText()
		}
		n := 0
		for _, e := range s.Journal("tools/call") {
			if e.Tool == "echo" {
				wantEqual(t, "the next call", value(e.Params()).str("arguments", "n"), fmt.Sprint(n))
				n++
			}
		}
		awaitCount(t, s, mcptest.Aborted, 1)
		wantEqual(t, "answers to cancelled calls", len(c.unread("")), 0)
	})
}

func TestAttachCarriesServerRequests(t *testing.T) {
	t.Parallel()
	const answer = `{"action":"accept","content":{"name":"Ada"}}`
	h := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{})))
	url := h.serveHTTP().url
	c := h.attach(url, overStdio.declaring(canAnswer))
	call := c.startCall("mcp_s_elicit", "")
	c.answer("elicitation/create", answer)
	call.await().wantText("Ada")

	// A client that leaves while it is asked must not hold the server.
	call = c.startCall("mcp_s_elicit", "")
	c.await("elicitation/create")
	c.stdin.Close()
	call.await().wantFailure("the client has gone")
	wantEqual(t, "exit status", c.wait(), 0)

	c = h.attach(url, overStatelessStdio.declaring(canAnswer))
	asked := c.call("mcp_s_elicit", "").result()
	key, _, _ := strings.Cut(string(asked.at("inputRequests"))[1:], ":")
	c.call("mcp_s_elicit", "", `"requestState":`+string(asked.at("requestState")), `"inputResponses":{`+key+":"+answer+"}").wantText("Ada")
}

func TestAttachMirrorsArgumentsIntoHeaders(t *testing.T) {
	t.Parallel()
	s := serverWithTools(t, `{"name":"find","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}`)
	h := newHome(t, entry("s", s))
	c := h.attach(h.serveHTTP().url, overStatelessStdio)
	c.call("mcp_s_find", `{"region":"Zürich"}`).wantText("Zürich")
	c.call("mcp_s_find", `{"region":"Oslo"}`).wantText("Oslo")
	wantCalls(t, s, "find", "find")
}

func TestAttachCarriesBatches(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("s", serverWithTools(t, "echo")))
	c := h.attach(h.serveHTTP().url, clientMode{version: "2025-03-26"})
	c.sendRaw("[" + c.frame("71", "tools/call", `{"name":"mcp_s_echo"}`) + "," + c.frame("72", "ping", "") + "]")
	wantEqual(t, "answers", fmt.Sprint(c.awaitReply("").each("id")), "[71 72]")
}

func TestAttachOutlivesItsGateway(t *testing.T) {
	t.Parallel()
	ends := map[string]func(*process){"killed": (*process).kill, "stopped": func(p *process) { p.stop() }}
	each(t, ends, func(t *testing.T, end func(*process)) {
		eachEra(t, func(t *testing.T, w clientMode) {
			s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"wait", "touch", "log"}, Resources: []string{"file:///a", "file:///b"}})
			h, door := newHome(t, entry("s", s), "talaria: {limits: {drain_seconds: 0}}"), newForwarder(t)
			gateway := door.forwardTo(h.serveHTTP())
			c := h.attach(door.url, w)
			c.tools()
			if w.stateless() {
				c.send("subscriptions/listen", `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["file:///a"]}}`)
				c.await("notifications/subscriptions/acknowledged")
			} else {
				c.request("logging/setLevel", `{"level":"error"}`).result()
				c.request("resources/subscribe", `{"uri":"file:///a"}`).result()
				c.request("resources/subscribe", `{"uri":"file:///b"}`).result()
				c.request("resources/unsubscribe", `{"uri":"file:///b"}`).result()
			}
			inFlight := c.startCall("mcp_s_wait", "")
			awaitCount(t, s, "tools/call", 1)
			door.forwardTo(nil)
			end(gateway)
			inFlight.await().wantFailure("outcome is unknown")

			door.forwardTo(h.serveHTTP())
			c.await(toolsChanged)
			wantEqual(t, "what may have changed", c.await("notifications/resources/updated").str("params", "uri"), "file:///a")
			c.call("mcp_s_touch", `{"uri":"file:///a"}`).wantText()
			c.await("notifications/resources/updated")
			c.call("mcp_s_log", `{"level":"info"}`).wantText()
			wantCalls(t, s, "wait", "touch", "log")
			for _, m := range c.unread("") {
				if !strings.HasSuffix(m.str("method"), "list_changed") {
					t.Errorf("the client also got %s", m)
				}
			}
		})
	})
}

func TestAttachPicksUpAGatewayThatStartsLater(t *testing.T) {
	t.Parallel()
	h, door := newHome(t, entry("s", serverWithTools(t, "echo"))), newForwarder(t)
	c := h.attach(door.url, overStdio)
	call, list := c.startCall("mcp_s_echo", ""), c.send("tools/list", "")
	call.await().wantFailure("did not run", door.url+"/mcp", "talaria serve --http")
	list.await().wantError(-32603, "can't be reached")
	gateway := door.forwardTo(h.serveHTTP())
	c.await(toolsChanged)
	c.call("mcp_s_echo", "").wantText()
	wantEqual(t, "the capabilities that it promised", c.handshake.at("capabilities"), gateway.connect(overHTTP).handshake.at("capabilities"))
}

func TestAttachSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	const initialize = `{"protocolVersion":"2025-11-25","capabilities":{}}`
	server := newHome(t).setenv("TALARIA_TOKEN", "right-0a1b2c3d")
	url, h := server.serveHTTP().url, newHome(t)
	h.run("serve", "--attach", "8080").want(2, "http://127.0.0.1:8080/mcp")
	h.run("serve", "--attach", url, "--toolsets", "a").want(2, "--toolsets")

	h.write("config.yaml", "[")
	c := h.start("serve", "--attach", url).dial(overStdio)
	c.request("tools/list", "").wantError(-32602, "initialize first")
	c.request("initialize", initialize).wantError(-32603, "401", "TALARIA_TOKEN")
	h.write(".env", "TALARIA_TOKEN=right-0a1b2c3d\n")
	c.request("initialize", initialize).result()

	h.start("serve", "--attach", url+"/typo").dial(overStdio).request("initialize", initialize).wantError(-32603, "the MCP endpoint is /mcp")
	redirector := httptest.NewServer(http.RedirectHandler(url, http.StatusTemporaryRedirect))
	defer redirector.Close()
	h.start("serve", "--attach", redirector.URL).dial(overStdio).request("initialize", initialize).wantError(-32603, "307")
}

func TestTheGoSDKWorksThroughAttach(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("s", serverWithTools(t, "echo")))
	transport := &mcp.CommandTransport{Command: h.command(t.Context(), "serve", "--attach", h.serveHTTP().url)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "sdk", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	must(t, err)
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "mcp_s_echo", Arguments: obj{"word": "hello"}})
	must(t, err)
	wantContains(t, toJSON(result.Content), "hello")
	must(t, session.Close())
}
