package e2e

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func TestTheConsolesLinkFitsTheCertificate(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{"own address": "127.0.0.1", "localhost": "localhost", "public": "mcp.example"}, func(t *testing.T, name string) {
		h, pair := newHome(t), newKeyPair(t)
		if net.ParseIP(name) == nil {
			pair = newKeyPair(t, name)
		}
		h.write("pair.pem", pair.certPEM+pair.keyPEM(t, ""))
		h.configure("talaria: {http: {public_url: 'https://mcp.example', tls_cert: " + toJSON(h.path("pair.pem")) + "}}")
		h.token("ci")
		p := h.serveTeam()
		v, link := p.newBrowser(), p.link(1)
		address := strings.TrimPrefix(v.origin, "https://")
		transport := &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: pair.pool},
			DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, address)
			},
		}
		defer transport.CloseIdleConnections()
		v.web.Transport, v.origin = transport, regexp.MustCompile(`link="(.+)/sign-in`).FindStringSubmatch(p.log())[1]
		wantEqual(t, "the link's origin", v.origin, "https://"+strings.Replace(address, "127.0.0.1", name, 1))
		arrival := v.request(http.MethodGet, link, nil, "Sec-Fetch-Site", "cross-site").want(pageOK, "You are signed in")
		wantContains(t, arrival.header.Get("Set-Cookie"), "Secure")
		v.get("").submit("sign-out").want(pageOK, "Admin token")
	})
}

func TestAJSONLogHoldsTheConsolesLinkOnlyUnderNoAuth(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.token("ci")
	h.start("serve", "--http", "127.0.0.1:0", "--log-format", "json", "--no-auth").link(1)

	p := h.start("serve", "--http", "127.0.0.1:0", "--log-format", "json")
	p.awaitLog(`"msg":"listening"`)
	p.url = regexp.MustCompile(`"url":"([^"]+)"`).FindStringSubmatch(p.log())[1]
	p.newBrowser().get("").want(http.StatusUnauthorized, "Admin token")
	p.stop()
	wantLacks(t, p.log(), "code=")
}
