package oauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// requestTimeout bounds one request to a provider.
const requestTimeout = 30 * time.Second

// A zone is a kind of address.
type zone string

const (
	public   zone = "public"
	private  zone = "private"
	loopback zone = "loopback"
	special  zone = "link-local or reserved"
)

func zoneOf(ip netip.Addr) zone {
	ip = ip.Unmap().WithZone("")
	within := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return netip.MustParsePrefix(p).Contains(ip) })
	}
	switch b := ip.As16(); {
	case ip.IsLoopback():
		return loopback
	case within("64:ff9b::/96"): // NAT64
		return zoneOf(netip.AddrFrom4([4]byte(b[12:])))
	case within("2002::/16"): // 6to4
		return zoneOf(netip.AddrFrom4([4]byte(b[2:6])))
	case !ip.IsGlobalUnicast() || within("0.0.0.0/8", "192.0.0.0/24", "240.0.0.0/4", "::/96"):
		return special
	case ip.IsPrivate() || within("100.64.0.0/10", "198.18.0.0/15", "fec0::/10", "64:ff9b:1::/48"):
		return private
	}
	return public
}

// A network is the way out, which tests replace.
type network struct {
	resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
	proxy   func(*http.Request) (*url.URL, error)
}

func realNetwork() network {
	return network{
		resolve: func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		},
		dial: new(net.Dialer).DialContext, proxy: http.ProxyFromEnvironment,
	}
}

// A safeTransport is the transport of one sign-in or refresh, whose addresses a server
// chose. It looks each name up once and dials the answer that it judged.
type safeTransport struct {
	network
	server                 *url.URL
	connection             config.Connection
	serverHost, otherHosts *http.Transport // for the server's host, and for the rest

	mu       sync.Mutex // guards pinned
	resolved map[string][]netip.Addr
}

func (s *Session) newSafeTransport() (*safeTransport, error) {
	g := &safeTransport{network: s.network, server: s.url, connection: s.connection, resolved: map[string][]netip.Addr{}}
	own, other := &tls.Config{}, &tls.Config{}
	var err error
	if s.TLS != nil {
		if own, err = s.TLS(); err != nil {
			return nil, err
		}
	}
	// A private CA may have signed the provider's certificate too.
	if path := s.connection.TLS.CAFile; path != "" {
		bundle, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("ssl_verify: %w", err)
		}
		if other.RootCAs, err = x509.SystemCertPool(); err != nil {
			other.RootCAs = x509.NewCertPool()
		}
		other.RootCAs.AppendCertsFromPEM(bundle)
	}
	transport := func(settings *tls.Config) *http.Transport {
		return &http.Transport{Proxy: g.proxy, DialContext: g.dialResolved, TLSClientConfig: settings, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
	}
	g.serverHost, g.otherHosts = transport(own), transport(other)
	return g, nil
}

func (g *safeTransport) client() *http.Client {
	return &http.Client{Transport: g, Timeout: requestTimeout, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		next.Header.Del("Referer") // the server's url may hold a secret
		switch first := earlier[0]; {
		case len(earlier) > 5:
			return errors.New("it redirects in a loop")
		case first.Method != http.MethodGet && originOf(next.URL) != originOf(first.URL):
			return fmt.Errorf("it redirects to another origin, %s, where credentials do not follow", originOf(next.URL))
		}
		return nil
	}}
}

// RoundTrip judges each request, and so each step of a redirect.
func (g *safeTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := g.check(req.Context(), req.URL); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", "talaria/"+wire.ProductVersion())
	if originOf(req.URL) == originOf(g.server) {
		for name, value := range g.connection.Headers {
			if name == "Host" {
				req.Host = value
			} else if name != "Authorization" && name != "Content-Type" && name != "Accept" {
				req.Header.Set(name, value)
			}
		}
	}
	if agent := g.connection.OAuth.UserAgent; agent != "" && req.Header.Get("Content-Type") == "application/x-www-form-urlencoded" {
		req.Header.Set("User-Agent", agent)
	}
	if hostOf(req.URL) == hostOf(g.server) {
		return g.serverHost.RoundTrip(req)
	}
	return g.otherHosts.RoundTrip(req)
}

func hostOf(u *url.URL) string { return strings.ToLower(u.Hostname()) }

func originOf(u *url.URL) string {
	host := strings.ToLower(u.Host)
	if port := u.Port(); u.Scheme == "https" && port == "443" || u.Scheme == "http" && port == "80" {
		host = strings.TrimSuffix(host, ":"+port)
	}
	return u.Scheme + "://" + host
}

// checkURL is check for an address that the user's browser is sent to.
func (g *safeTransport) checkURL(ctx context.Context, address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return fmt.Errorf("%.100q is not an address", address)
	}
	return g.check(ctx, u)
}

// check refuses an address that is less public, or less secure, than the server itself.
func (g *safeTransport) check(ctx context.Context, u *url.URL) error {
	refuse := func(why string) error {
		return fmt.Errorf("refusing to go to %.100q: %s", originOf(u), why)
	}
	switch host := hostOf(u); {
	case u.Scheme != "https" && u.Scheme != "http" || host == "":
		return refuse("it is not a web address")
	case u.Scheme == "http" && g.server.Scheme != "http":
		return refuse("it is plain http, and the server is not")
	case host != hostOf(g.server) && !fitsHeader(host): // it would be dialled under another spelling
		return refuse("its host name is not ASCII")
	}
	home, err := g.zones(ctx, g.server)
	if err != nil || originOf(u) == originOf(g.server) {
		return err
	}
	// A name with addresses of several kinds earns the trust of none.
	at := func(z zone) bool { return len(home) == 1 && home[0] == z }
	zones, err := g.zones(ctx, u)
	for _, z := range zones {
		switch {
		case z == public && u.Scheme == "http" && hostOf(u) != hostOf(g.server):
			return refuse("it is plain http on another host")
		case z != public && !at(z) && (z != private || !at(loopback)):
			return refuse(fmt.Sprintf("it is a %s address, and the server is not", z))
		}
	}
	return err
}

// numericHost matches the forms of an IPv4 address that only other programs understand.
var numericHost = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:^|\.)(?:\d+|0x[0-9a-f]*)\.?$`) })

func (g *safeTransport) zones(ctx context.Context, u *url.URL) ([]zone, error) {
	addresses, err := g.lookUp(ctx, hostOf(u))
	if err != nil {
		// Behind a proxy, outside names often resolve only there.
		if proxy, _ := g.proxy(&http.Request{URL: u}); proxy != nil && !numericHost().MatchString(hostOf(u)) {
			return []zone{public}, nil
		}
		return nil, err
	}
	var zones []zone
	for _, ip := range addresses {
		if z := zoneOf(ip); !slices.Contains(zones, z) {
			zones = append(zones, z)
		}
	}
	return zones, nil
}

func (g *safeTransport) lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if known := g.resolved[host]; known != nil {
		return known, nil
	}
	var addresses []netip.Addr
	ip, err := netip.ParseAddr(host)
	switch {
	case err == nil:
		addresses = []netip.Addr{ip}
	case strings.HasSuffix("."+strings.TrimSuffix(host, "."), ".localhost"): // as browsers have it, whatever DNS says
		addresses = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	default:
		if addresses, err = g.resolve(ctx, host); err != nil {
			return nil, err
		} else if len(addresses) == 0 {
			return nil, fmt.Errorf("%.100q has no address", host)
		}
	}
	g.resolved[host] = addresses
	return addresses, nil
}

func (g *safeTransport) dialResolved(ctx context.Context, kind, address string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	addresses := g.resolved[strings.ToLower(host)]
	g.mu.Unlock()
	if addresses == nil { // the user's proxy
		return g.dial(ctx, kind, address)
	}
	for _, ip := range addresses {
		share, cancel := context.WithTimeout(ctx, max(2*time.Second, requestTimeout/2/time.Duration(len(addresses))))
		conn, err = g.dial(share, kind, net.JoinHostPort(ip.Unmap().String(), port))
		if cancel(); err == nil {
			break
		}
	}
	return conn, err
}
