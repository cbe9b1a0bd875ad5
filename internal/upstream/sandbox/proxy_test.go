package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A testProxy is a proxy whose names come from a table, and which dials nothing but loopback.
type testProxy struct {
	*proxy
	address string

	mu     sync.Mutex // guards events
	events []string   // the lookups, the refusals, and the addresses that were not dialed
}

func startProxy(t *testing.T, names map[string]string, env []string, hosts ...string) *testProxy {
	p := &testProxy{}
	p.proxy = newProxy(Policy{Grants: config.Sandbox{Hosts: parseHosts(t, hosts...)}, ProxyEnv: env, Refused: func(r Refusal) { p.record("allow " + r.Allow.String()) }})
	t.Cleanup(p.close)
	p.lookup = func(_ context.Context, _, host string) (addresses []netip.Addr, err error) {
		p.record("lookup " + host)
		for text := range strings.FieldsSeq(names[host]) {
			addresses = append(addresses, netip.MustParseAddr(text))
		}
		if addresses == nil {
			err = errors.New("no such host")
		}
		return addresses, err
	}
	p.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if !strings.HasPrefix(address, "127.0.0.1:") {
			p.record("dial " + address)
			return nil, errors.New("the test dials only loopback")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p.address = listener.Addr().String()
	p.serve(listener, p.handleHTTP)
	return p
}

func (p *testProxy) record(event string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.events = append(p.events, event)
}

func (p *testProxy) takeEvents() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	events := strings.Join(p.events, ", ")
	p.events = nil
	return events
}

// exchange sends text, and returns all that comes back.
func (p *testProxy) exchange(t *testing.T, text string) string {
	t.Helper()
	conn, err := net.Dial("tcp", p.address)
	must(t, err)
	defer conn.Close()
	_, _ = io.WriteString(conn, text) // The proxy may close the connection first.
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

const getRoot = "GET / HTTP/1.0\r\n\r\n"

func connectTo(target string) string { return "CONNECT " + target + " HTTP/1.1\r\nHost: x\r\n\r\n" }

// startSite starts a server that describes each request, and returns its port.
func startSite(t *testing.T) string {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "site got %s [%s] [%s]", r.RequestURI, body, r.Header.Get("Proxy-Authorization"))
	}))
	t.Cleanup(site.Close)
	return site.URL[strings.LastIndex(site.URL, ":")+1:]
}

func TestTheProxyAllowsOnlyWhatIsListed(t *testing.T) {
	port := startSite(t)
	names := map[string]string{
		"site.test": "::1 127.0.0.1", "self.a.test": "127.0.0.1", "lan.a.test": "10.1.2.3", "link.a.test": "169.254.7.7", "mapped.a.test": "::ffff:192.168.0.1",
		"ula.a.test": "fd00::1", "nat.a.test": "64:ff9b::a01:203", "vpn.a.test": "100.64.0.9", "zero.a.test": "0.0.0.0",
		"mixed.a.test": "10.1.2.3 192.0.2.1", "wiki.a.test": "10.9.9.9",
	}
	p := startProxy(t, names, nil, "site.test:"+port, "127.0.0.1:"+port, "*.a.test", "10.9.9.9")
	for request, want := range map[string][2]string{
		connectTo("Site.Test.:"+port) + getRoot: {"site got /", "lookup site.test"},
		"POST http://127.0.0.1:" + port + "/x HTTP/1.1\r\nHost: x\r\nProxy-Authorization: a\r\nContent-Length: 2\r\n\r\nhi": {"site got /x [hi] []", ""},

		connectTo("other.test:443"):                      {"403", "allow other.test"},
		connectTo("a.test:443"):                          {"403", "allow a.test"},
		connectTo("site.test:1"):                         {"403", "allow site.test:1"},
		"GET http://127.0.0.1:1/ HTTP/1.0\r\n\r\n":       {"403", "allow 127.0.0.1:1"},
		connectTo("self.a.test:80"):                      {"local address", "lookup self.a.test, allow 127.0.0.1"},
		connectTo("lan.a.test:443"):                      {"403", "lookup lan.a.test, allow 10.1.2.3"},
		connectTo("link.a.test:80"):                      {"403", "lookup link.a.test, allow 169.254.7.7"},
		connectTo("mapped.a.test:443"):                   {"403", "lookup mapped.a.test, allow 192.168.0.1"},
		connectTo("ula.a.test:443"):                      {"403", "lookup ula.a.test, allow [fd00::1]"},
		connectTo("nat.a.test:443"):                      {"403", "lookup nat.a.test, allow [64:ff9b::a01:203]"},
		connectTo("vpn.a.test:443"):                      {"403", "lookup vpn.a.test, allow 100.64.0.9"},
		connectTo("zero.a.test:443"):                     {"403", "lookup zero.a.test, allow 0.0.0.0"},
		connectTo("mixed.a.test:443"):                    {"502", "lookup mixed.a.test, dial 192.0.2.1:443"},
		connectTo("wiki.a.test:443"):                     {"502", "lookup wiki.a.test, dial 10.9.9.9:443"},
		connectTo("0x7f.1:" + port):                      {"not a valid host", ""},
		connectTo("x.a.test:65979"):                      {"not a valid host", ""},
		connectTo(strings.Repeat("a.", 200) + "test:80"): {"not a valid host", ""},
		getRoot: {"400", ""},
	} {
		if got, events := p.exchange(t, request), p.takeEvents(); !strings.Contains(got, want[0]) || events != want[1] {
			t.Errorf("%.60q: got %q after %q, want %q", request, got, events, want)
		}
	}
}

func TestTheCompanysProxyIsHonoured(t *testing.T) {
	port := startSite(t)
	company, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var serving sync.WaitGroup
	t.Cleanup(func() { company.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := company.Accept(); err == nil; conn, err = company.Accept() {
			if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
				fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\ncompany got %s %s %s", r.Method, r.RequestURI, r.Header.Get("Proxy-Authorization"))
			}
			conn.Close()
		}
	})
	env := []string{"HTTPS_PROXY=socks5://unused", "https_proxy=u:p@" + company.Addr().String(), "HTTP_PROXY=http://" + company.Addr().String(), "NO_PROXY=.b.test, 192.0.2.0/24"}
	p := startProxy(t, map[string]string{"lan.a.test": "10.1.2.3 192.0.2.1", "x.b.test": "192.0.2.1"}, env, "*.a.test", "*.b.test", "192.0.2.7", "127.0.0.1:"+port)
	for request, want := range map[string]string{
		connectTo("x.a.test:443"):                "company got CONNECT x.a.test:443 Basic dTpw",
		"GET http://x.a.test/y HTTP/1.0\r\n\r\n": "company got GET http://x.a.test/y",
		connectTo("other.test:443"):              "403",
		connectTo("lan.a.test:443"):              "403",
		connectTo("x.b.test:443"):                "dials only loopback",
		connectTo("192.0.2.7:443"):               "dials only loopback",
		connectTo("127.0.0.1:"+port) + getRoot:   "site got /",
	} {
		if got := p.exchange(t, request); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", request, got, want)
		}
	}
}

func TestTheProxyLimitsAHeaderAndEndsItsConnections(t *testing.T) {
	port := startSite(t)
	p := startProxy(t, nil, nil, "127.0.0.1:"+port)
	if got := p.exchange(t, "GET http://127.0.0.1:"+port+"/ HTTP/1.0\r\nX: "+strings.Repeat("x", maxHeaderBytes)+"\r\n\r\n"); strings.Contains(got, "site got") {
		t.Errorf("an oversized header was passed on: %.100q", got)
	}
	conn, err := net.Dial("tcp", p.address)
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, connectTo("127.0.0.1:"+port))
	must(t, err)
	_, err = conn.Read(make([]byte, 1))
	must(t, err)
	p.close()
	if rest, _ := io.ReadAll(conn); !strings.Contains(string(rest), "200") {
		t.Errorf("got %q", rest)
	}
}
