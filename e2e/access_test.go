package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// An admission is headers, as pairs of name and value, and the status that a call with them gets.
type admission struct {
	status  int
	headers []string
}

func withHeaders(status int, headers ...string) admission { return admission{status, headers} }

// wantAdmissions checks the statuses, and that only admitted calls reach s.
func wantAdmissions(c *client, s *mcptest.Server, admissions ...admission) {
	c.t.Helper()
	admitted := s.Count("tools/call")
	for _, a := range admissions {
		got := c.roundTrip(http.MethodPost, c.frame("99", "tools/call", `{"name":"mcp_s_echo"}`), a.headers...)
		wantEqual(c.t, "status with "+strings.Join(a.headers, " "), got.status, a.status)
		if a.status == http.StatusOK {
			admitted++
		}
	}
	wantEqual(c.t, "calls that ran", s.Count("tools/call"), admitted)
}

func TestHTTPNeedsATokenOrNoAuth(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s))
	h.run("serve", "--http", "127.0.0.1:0").want(2, "TALARIA_TOKEN", "--no-auth")
	h.setenv("TALARIA_TOKEN", " ").run("serve", "--http", "127.0.0.1:0").want(2, "TALARIA_TOKEN")
	h.configure(entry("s", s), "talaria: {http: {allow_hosts: [x]}}")
	h.run("serve", "--http", "127.0.0.1:0", "--no-auth").want(1, "allow_hosts")
	wantEqual(t, "starts", s.Count(mcptest.Started), 0)
}

func TestEveryRequestNeedsTheToken(t *testing.T) {
	t.Parallel()
	const token = "hV3-lantern-77Qp"
	s := mcptest.HTTP(t, mcptest.Spec{})
	h := newHome(t, entry("s", s))
	h.write(".env", "TALARIA_TOKEN="+token+"\n")
	p := h.start("serve", "--http", "127.0.0.1:0").awaitListening()
	for _, version := range []string{mcptest.Handshake, mcptest.Stateless} {
		c := p.connect(clientMode{version: version, header: http.Header{"Authorization": {"Bearer " + token}}})
		for _, method := range []string{http.MethodGet, http.MethodDelete, http.MethodPost} {
			refusal := c.roundTrip(method, "", "Authorization", "")
			wantEqual(t, method+" without a token", refusal.status, http.StatusUnauthorized)
			wantContains(t, refusal.header.Get("WWW-Authenticate"), "Bearer")
		}
		wantAdmissions(c, s,
			withHeaders(200), withHeaders(200, "Authorization", "bearer "+token), withHeaders(200, "X-Forwarded-For", "192.0.2.1"),
			withHeaders(401, "Authorization", "Bearer"), withHeaders(401, "Authorization", "Bearer "+token[1:]),
			withHeaders(401, "Authorization", "Bearer "+token+"x"), withHeaders(401, "Authorization", "Basic "+token),
			withHeaders(403, "Origin", "https://other.example"), withHeaders(403, "Host", "other.example"),
		)
	}
	p.stop()
	wantLacks(t, p.log(), token)
}

func TestNoAuthServesOnlyDirectRequests(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{})
	wantAdmissions(newHome(t, entry("s", s)).connect(overHTTP), s, withHeaders(200),
		withHeaders(403, "X-Forwarded-For", "192.0.2.1"), withHeaders(403, "Forwarded", "for=192.0.2.1"),
		withHeaders(403, "X-Real-IP", "192.0.2.1"), withHeaders(403, "Via", "1.1 proxy"))
}

func TestHostAndOriginAreChecked(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{})
	c := newHome(t, entry("s", s), "talaria: {http: {allowed_hosts: [gateway.example], allowed_origins: ['https://app.example']}}").connect(overHTTP)
	wantAdmissions(c, s,
		withHeaders(200, "Host", "localhost:1234"), withHeaders(200, "Host", "Gateway.example:8080"),
		withHeaders(403, "Host", "other.example"), withHeaders(403, "Host", "localhost.other.example"),
		withHeaders(403, "Host", "other.example", "Origin", "http://other.example"),
		withHeaders(200, "Origin", strings.TrimSuffix(c.url, "/mcp")), withHeaders(200, "Origin", "https://app.example"),
		withHeaders(403, "Origin", "http://app.example"), withHeaders(403, "Origin", "https://app.example.other.example"),
		withHeaders(403, "Origin", "null"), withHeaders(403, "Origin", "http://localhost:3000"),
		withHeaders(415, "Content-Type", "text/plain"),
	)
	for origin, allowed := range map[string]string{"https://app.example": "https://app.example", "https://other.example": ""} {
		preflight := c.roundTrip(http.MethodOptions, "", "Origin", origin)
		wantEqual(t, "preflight of "+origin, preflight.header.Get("Access-Control-Allow-Origin"), allowed)
	}
}

func TestASessionMustBeKnownAndCanBeEnded(t *testing.T) {
	t.Parallel()
	s := mcptest.HTTP(t, mcptest.Spec{})
	c := newHome(t, entry("s", s)).connect(overHTTP)
	wantAdmissions(c, s, withHeaders(200), withHeaders(200, "Mcp-Protocol-Version", ""), withHeaders(400, "Mcp-Protocol-Version", "1999-01-01"),
		withHeaders(400, "Mcp-Session-Id", ""), withHeaders(404, "Mcp-Session-Id", "made-up"))
	wantEqual(t, "status of DELETE", c.roundTrip(http.MethodDelete, "").status, http.StatusOK)
	wantAdmissions(c, s, withHeaders(404))
}

func TestIdleSessionsExpire(t *testing.T) {
	t.Parallel()
	p := newHome(t, entry("s", mcptest.HTTP(t, mcptest.Spec{})), "talaria: {limits: {session_idle_seconds: 0.2}}").serveHTTP()
	clock := p.dial(overStatelessHTTP)
	eventually(t, "a session to expire", func() bool {
		c := p.connect(clientMode{noStream: true})
		clock.call("mcp_s_sleep", `{"ms":500}`).wantText()
		return c.roundTrip(http.MethodPost, c.frame("99", "ping", "")).status == http.StatusNotFound
	})
}
