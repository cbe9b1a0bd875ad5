package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// A collector takes OTLP/HTTP in JSON.
type collector struct {
	*httptest.Server
	mu    sync.Mutex
	spans []value
	all   string
}

func newCollector(t *testing.T) *collector {
	c := &collector{}
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path != "/v1/traces" || r.Header.Get("Content-Type") != "application/json" || r.Header.Get("X-Team") != "blue" || !json.Valid(body) {
			t.Errorf("the collector got %s with %v: %s", r.URL, r.Header, body)
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.all += string(body)
		c.spans = append(c.spans, value(body).at("resourceSpans").items()[0].at("scopeSpans").items()[0].at("spans").items()...)
	}))
	t.Cleanup(c.Close)
	return c
}

func (c *collector) settings(more string) string {
	return "talaria:\n  traces: {endpoint: " + c.URL + ", headers: {X-Team: blue}" + more + "}"
}

const (
	callersTrace = "0af7651916cd43dd8448eb211c80319c"
	callersSpan  = "00f067aa0ba902b7"
	traceparent  = "00-" + callersTrace + "-" + callersSpan + "-01"
)

func TestATraceGoesFromTheCallerThroughUsToTheServer(t *testing.T) {
	t.Parallel()
	type source struct {
		way  clientMode
		meta []string
	}
	each(t, map[string]source{
		"in _meta":    {overStdio, []string{`"_meta":{"traceparent":"` + traceparent + `","tracestate":"a=b"}`}},
		"in a header": {clientMode{http: true, version: mcptest.Stateless, header: http.Header{"Traceparent": {traceparent}, "Tracestate": {"a=b"}}}, nil},
	}, func(t *testing.T, from source) {
		traces := newCollector(t)
		c := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{})), traces.settings("")).connect(from.way)
		seen := value(c.call("mcp_s_echo", `{"text":"private words"}`, from.meta...).wantText()).at("_meta")
		c.call("private_name", `{}`).wantError(-32602)
		c.stop()

		wantEqual(t, "spans", len(traces.spans), 2)
		span, refused := traces.spans[0], traces.spans[1]
		wantEqual(t, "name", span.str("name"), "tools/call echo")
		wantEqual(t, "trace", span.str("traceId"), callersTrace)
		wantEqual(t, "parent", span.str("parentSpanId"), callersSpan)
		wantEqual(t, "the server's parent", seen.str("traceparent"), "00-"+callersTrace+"-"+span.str("spanId")+"-01")
		wantEqual(t, "the server's state", seen.str("tracestate"), "a=b")
		wantEqual(t, "status", span.at("status"), "{}")
		wantEqual(t, "status of the refused call", refused.at("status"), `{"code":2,"message":"refused"}`)
		wantLacks(t, traces.all, "private")
	})
}

func TestTracesAreSampledAndOffUnlessConfigured(t *testing.T) {
	t.Parallel()
	traces, s := newCollector(t), mcptest.Stdio(t, mcptest.Spec{})
	c := newHome(t, entry("s", s), traces.settings(", sample_ratio: 0")).connect(overStdio)
	c.call("mcp_s_echo", `{}`).wantText()
	c.call("mcp_s_echo", `{}`, `"_meta":{"traceparent":"`+traceparent+`"}`).wantText()
	c.stop()
	wantEqual(t, "spans, of the call that its caller sampled", len(traces.spans), 1)

	// A variable that was set for another program must not turn on Talaria's export.
	c = newHome(t, entry("s", s)).setenv("OTEL_EXPORTER_OTLP_ENDPOINT", traces.URL).connect(overStdio)
	wantLacks(t, c.call("mcp_s_echo", `{}`).wantText(), "traceparent")
	c.stop()
	wantEqual(t, "spans", len(traces.spans), 1)
}

func TestTracesThatCannotBeSentCostNoCall(t *testing.T) {
	t.Parallel()
	full := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer full.Close()
	h := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{})), "talaria:\n  traces: {endpoint: "+full.URL+"}")
	c := h.connect(overStdio)
	c.call("mcp_s_echo", `{}`).wantText()
	c.stop()
	c.awaitLog("traces are dropped", "503")

	h.configure(entry("s", mcptest.Stdio(t, mcptest.Spec{})), "talaria:\n  traces: {endpoint: collector}")
	h.run("check").want(1, "talaria.traces.endpoint", "no traces are sent")
	h.run("call", "mcp_s_echo").want(0)
}

func TestEveryLineOfAJSONLogIsJSON(t *testing.T) {
	t.Parallel()
	h := newHome(t, rawEntry("gone", "command: no-such-program", "timout: 3"))
	p := h.start("serve", "--http", "127.0.0.1:0", "--no-auth", "--log-format", "json")
	p.awaitLog(`"msg":"listening"`, "timout", "no-such-program")
	p.stop()
	for line := range strings.Lines(p.log()) {
		if !json.Valid([]byte(line)) || value(line).str("level") == "" {
			t.Errorf("this is no JSON record: %s", line)
		}
	}
	h.run("serve", "--log-format", "xml").want(2, "text or json")
}
