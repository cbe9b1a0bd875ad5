package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func (c *client) wantTooMany(parts ...string) {
	c.t.Helper()
	got := c.roundTrip(http.MethodPost, c.frame("99", "tools/call", `{"name":"mcp_s_echo"}`))
	wantEqual(c.t, "status", got.status, http.StatusTooManyRequests)
	if seconds := got.header.Get("Retry-After"); seconds == "" || seconds == "0" {
		c.t.Errorf("Retry-After is %q", seconds)
	}
	wantContains(c.t, string(got.body), parts...)
}

func TestARateIsOneCallersOwn(t *testing.T) {
	t.Parallel()
	eachHTTPEra(t, func(t *testing.T, w clientMode) {
		s := mcptest.HTTP(t, mcptest.Spec{})
		h := newHome(t, entry("s", s))
		limited, other := h.token("limited", "--rate", "1"), h.token("other")
		p := h.serveTeam()
		p.connect(w.withToken(limited)).call("mcp_s_echo", `{}`).wantText()
		again := p.connect(w.withToken(limited))
		again.wantTooMany("1 calls a minute")
		again.tools()
		p.connect(w.withToken(other)).call("mcp_s_echo", `{}`).wantText()
		wantCalls(t, s, "echo", "echo")
	})
}

func TestANoisyCallerFillsOnlyItsOwnQueue(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{"open_calls": "open_calls: 3", "queued_calls": "queued_calls: 2"}, func(t *testing.T, limit string) {
		s := mcptest.Stdio(t, mcptest.Spec{})
		h := newHome(t, entry("s", s), "talaria: {limits: {"+limit+"}}")
		loud, polite := h.token("loud"), h.token("polite", "--admin")
		p := h.serveTeam()
		noisy, quiet := p.connect(overHTTP.withToken(loud)), p.connect(overHTTP.withToken(polite))
		first := noisy.startCall("mcp_s_wait", `{}`)
		awaitCount(t, s, "tools/call", 1)
		rest := []pending{noisy.startCall("mcp_s_echo", `{}`), noisy.startCall("mcp_s_echo", `{}`)}
		quiet.awaitMetric(`talaria_server_queued_calls{server="s"} 2`)
		noisy.wantTooMany("did not run", strings.Split(limit, ":")[0])

		rest = append(rest, quiet.startCall("mcp_s_pid", `{}`))
		quiet.awaitMetric(`talaria_server_queued_calls{server="s"} 3`)
		first.cancel() // which a full quota must not refuse
		for _, call := range rest {
			call.await().wantText()
		}
		wantCalls(t, s, "wait", "echo", "pid", "echo")
	})
}

// get fetches a path beside /mcp with the client's credentials.
func (c *client) get(path string) httpReply {
	c.t.Helper()
	beside := &client{process: &process{t: c.t, url: strings.TrimSuffix(c.url, "/mcp") + path}, mode: c.mode}
	return beside.roundTrip(http.MethodGet, "")
}

func (c *client) awaitMetric(line string) {
	c.t.Helper()
	eventually(c.t, line, func() bool { return strings.Contains(string(c.get("/metrics").body), line+"\n") })
}

func TestReadinessAndMetrics(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	s := mcptest.Stdio(t, mcptest.Spec{StartAfter: g.path})
	c := newHome(t, entry("s", s, "breaker: {failures: 1}"), "talaria: {limits: {first_list_seconds: 600}}").connect(overHTTP)
	wantEqual(t, "/healthz", c.get("/healthz").status, 200)
	wantEqual(t, "/readyz", c.get("/readyz").status, 503)
	g.open()
	c.tools()
	wantEqual(t, "/readyz", c.get("/readyz").status, 200)

	c.call("mcp_s_echo", `{}`).wantText()
	c.call("mcp_s_fail", `{}`).wantFailure()
	c.call("mcp_s_crash", `{}`).wantFailure()
	for _, line := range []string{
		`talaria_calls_total{method="tools/call",outcome="ok",server="s"} 1`, `talaria_calls_total{method="tools/call",outcome="error",server="s"} 1`,
		`talaria_call_duration_seconds_count{server="s"} 3`, `talaria_server_breaker_open{server="s"} 1`, `talaria_server_starts_total{server="s"} 2`,
	} {
		c.awaitMetric(line)
	}
	wantEqual(t, "/readyz with a server in trouble", c.get("/readyz").status, 200)
}

func TestMetricsCountFailedStarts(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{ExitAtStart: true})
	c := newHome(t, entry("s", s), entry("sound", mcptest.Stdio(t, mcptest.Spec{}))).connect(overHTTP)
	c.tools()
	counted := regexp.MustCompile(`talaria_server_failed_starts_total\{server="s"\} [1-9]`)
	eventually(t, "a failed start", func() bool { return counted.MatchString(string(c.get("/metrics").body)) })
	c.awaitMetric(`talaria_server_starts_total{server="s"} 0`)
	c.awaitMetric(`talaria_server_failed_starts_total{server="sound"} 0`)
}

func TestASlowRequestIsCutOff(t *testing.T) {
	t.Parallel()
	c := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{})), "talaria: {limits: {request_seconds: 2}}").connect(overStatelessHTTP)
	longer := c.startCall("mcp_s_sleep", `{"ms":2500}`)
	address, err := url.Parse(c.url)
	must(t, err)
	conn, err := net.Dial("tcp", address.Host)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(waitTimeout)))
	fmt.Fprint(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 100\r\n\r\n{")
	answer, err := io.ReadAll(conn)
	must(t, err)
	wantContains(t, string(answer), "408", "request_seconds")
	longer.await().wantText()
}

func TestTLSFollowsItsFiles(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.configure("talaria: {http: {tls_cert: " + toJSON(h.path("pair.pem")) + "}}")
	h.run("serve", "--http", "127.0.0.1:0", "--no-auth").want(1, "tls_cert", "pair.pem")

	first, renewed := newKeyPair(t), newKeyPair(t)
	h.write("pair.pem", first.certPEM+first.keyPEM(t, ""))
	p := h.serveHTTP()
	trusts := func(pair keyPair) bool {
		transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pair.pool}, ForceAttemptHTTP2: true}
		defer transport.CloseIdleConnections()
		response, err := (&http.Client{Transport: transport, Timeout: waitTimeout}).Get(strings.TrimSuffix(p.url, "mcp") + "healthz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK && response.ProtoMajor == 2
	}
	wantEqual(t, "the first certificate is served", trusts(first), true)
	h.write("pair.pem", renewed.certPEM+first.keyPEM(t, ""))
	eventually(t, "the mismatch to be noticed", func() bool { return trusts(first) && strings.Contains(p.log(), "earlier certificate") })
	h.write("pair.pem", renewed.certPEM+renewed.keyPEM(t, ""))
	eventually(t, "the new certificate", func() bool { return trusts(renewed) })
}

func TestAConsoleCallCountsAgainstItsTokensOpenCalls(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"wait", "echo"}})
	h := newHome(t, entry("s", s, "supports_parallel_tool_calls: true"), "talaria: {limits: {open_calls: 1}}")
	token := h.token("boss", "--admin")
	p := h.serveTeam()
	boss := p.newBrowser()
	boss.signIn(token).want(pageOK, "Sign out")
	form := boss.tool("mcp_s_echo")
	form.submit("tool?").want(pageOK)
	wantCalls(t, s, "echo")

	open := p.connect(overHTTP.withToken(token)).startCall("mcp_s_wait", `{}`)
	defer open.cancel()
	awaitCount(t, s, "tools/call", 2)
	form.submit("tool?").want(pageOK, "did not run", "open_calls")
	wantCalls(t, s, "echo", "wait")
}

func TestMetricsCoverEveryOwnersConnection(t *testing.T) {
	t.Parallel()
	remote := mcptest.HTTP(t, mcptest.Spec{}, acceptKeys())
	h := newTeamHome(t, entry("own", remote, callerHeader), entry("down", mcptest.Stdio(t, mcptest.Spec{ExitAtStart: true})))
	ann := h.token("ann")
	h.setCredential("own", "ann", "key-ann")
	p := h.serveTeam()
	admin := p.connect(overHTTP.withToken("owner-0a1b2c3d"))
	for _, line := range []string{`breaker_open{server="own"} 0`, `up{server="own"} 1`, `up{server="down"} 0`, `starts_total{server="own"} 0`} {
		admin.awaitMetric("talaria_server_" + line)
	}

	p.connect(overHTTP.withToken(ann)).call("mcp_own_echo", `{}`).wantText()
	admin.awaitMetric(`talaria_server_starts_total{server="own"} 1`)
	// A new secret ends the connection, whose start must still be counted.
	h.setCredential("own", "ann", "key-ann-2")
	c := p.connect(overHTTP.withToken(ann))
	eventually(t, "a call with the new secret", func() bool {
		c.call("mcp_own_echo", `{}`)
		return strings.HasSuffix(keysOfCalls(remote), "key-ann-2")
	})
	admin.awaitMetric(`talaria_server_starts_total{server="own"} 2`)
}
