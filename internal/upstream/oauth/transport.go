package oauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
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

	"github.com/talaria-mcp/talaria/internal/awake"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// requestTimeout limits one request to a provider.
const requestTimeout = 30 * time.Second

// A zone says from where an IP address can be reached.
type zone string

const (
	public   zone = "public"
	private  zone = "private"
	loopback zone = "loopback"
	special  zone = "link-local or reserved"
)

// zoneOf classifies an address. An IPv6 address that embeds an IPv4 address has the zone of that
// one.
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

// A network is the resolver, dialer and proxy setting that a session uses. Tests replace it.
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

// A safeTransport is the HTTP transport for one sign-in or refresh. The server chooses the
// addresses of those requests, so it refuses any that would lead into a more private network
// than the server's. It resolves each name once and dials exactly the addresses that it checked,
// so DNS can't change the answer in between. It is safe for concurrent use.
type safeTransport struct {
	network
	server                 *url.URL
	connection             config.Connection
	serverHost, otherHosts *http.Transport // only serverHost has the server's TLS settings

	mu       sync.Mutex // guards resolved
	resolved map[string][]netip.Addr
}

func (s *Session) newSafeTransport() (*safeTransport, error) {
	t := &safeTransport{network: s.network, server: s.url, connection: s.connection, resolved: map[string][]netip.Addr{}}
	own, other := &tls.Config{}, &tls.Config{}
	var err error
	if s.TLS != nil {
		own, err = s.TLS()
		if err != nil {
			return nil, err
		}
	}
	// A private CA may have signed the provider's certificate too.
	if path := s.connection.TLS.CAFile; path != "" {
		bundle, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("ssl_verify: %w", err)
		}
		other.RootCAs, err = x509.SystemCertPool()
		if err != nil {
			other.RootCAs = x509.NewCertPool()
		}
		other.RootCAs.AppendCertsFromPEM(bundle)
	}
	transport := func(settings *tls.Config) *http.Transport {
		return &http.Transport{Proxy: t.proxy, DialContext: t.dialResolved, TLSClientConfig: settings, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
	}
	t.serverHost, t.otherHosts = transport(own), transport(other)
	return t, nil
}

// client returns an HTTP client that uses t, and that follows a redirect to another origin only
// for GET.
func (t *safeTransport) client() *http.Client {
	return &http.Client{Transport: t, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		next.Header.Del("Referer") // The server's url may hold a secret.
		switch first := earlier[0]; {
		case len(earlier) > 5:
			return errors.New("it redirects in a loop")
		case first.Method != http.MethodGet && originOf(next.URL) != originOf(first.URL):
			return fmt.Errorf("it redirects to another origin, %s, where credentials do not follow", originOf(next.URL))
		}
		return nil
	}}
}

// RoundTrip makes one request, which must end within requestTimeout. [http.Client.Timeout] would count
// a pause of this process, and so could lose a rotated refresh token that had arrived in time.
func (t *safeTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := awake.WithTimeout(req.Context(), requestTimeout)
	res, err := t.send(req.Clone(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	res.Body = cancellingBody{res.Body, cancel}
	return res, nil
}

// A cancellingBody ends its request's context when it is closed.
type cancellingBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b cancellingBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

// send checks the address of each request, including each step of a redirect. It adds the
// configured headers only for the server's own origin, and modifies req.
func (t *safeTransport) send(req *http.Request) (*http.Response, error) {
	if err := t.check(req.Context(), req.URL); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	req.Header.Set("User-Agent", "talaria/"+wire.ProductVersion())
	if originOf(req.URL) == originOf(t.server) {
		for name, value := range t.connection.Headers {
			if name == "Host" {
				req.Host = value
			} else if name != "Authorization" && name != "Content-Type" && name != "Accept" {
				req.Header.Set(name, value)
			}
		}
	}
	if agent := t.connection.OAuth.UserAgent; agent != "" && req.Header.Get("Content-Type") == "application/x-www-form-urlencoded" {
		req.Header.Set("User-Agent", agent)
	}
	transport := t.otherHosts
	if hostOf(req.URL) == hostOf(t.server) {
		transport = t.serverHost
	}
	res, err := transport.RoundTrip(req)
	if is[x509.UnknownAuthorityError](err) {
		err = fmt.Errorf("%s: %w; if a private CA signed it, name that CA's file in ssl_verify", originOf(req.URL), err)
	}
	return res, err
}

func hostOf(u *url.URL) string { return strings.ToLower(u.Hostname()) }

// originOf returns scheme://host[:port], with the host in lower case and without a default port.
func originOf(u *url.URL) string {
	host := strings.ToLower(u.Host)
	if port := u.Port(); u.Scheme == "https" && port == "443" || u.Scheme == "http" && port == "80" {
		host = strings.TrimSuffix(host, ":"+port)
	}
	return u.Scheme + "://" + host
}

// checkURL is check for an address that is still text, such as one that the browser will be sent
// to.
func (t *safeTransport) checkURL(ctx context.Context, address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return fmt.Errorf("%.100q is not an address", address)
	}
	return t.check(ctx, u)
}

// check returns an error for an address that is less public, or less secure, than the server's
// own.
func (t *safeTransport) check(ctx context.Context, u *url.URL) error {
	refuse := func(why string) error {
		return fmt.Errorf("refusing to go to %.100q: %s", originOf(u), why)
	}
	switch host := hostOf(u); {
	case u.Scheme != "https" && u.Scheme != "http" || host == "":
		return refuse("it is not a web address")
	case u.Scheme == "http" && t.server.Scheme != "http":
		return refuse("it is plain http, and the server is not")
	case host != hostOf(t.server) && !fitsHeader(host): // net/http would dial it by its Punycode name, which was not checked.
		return refuse("its host name is not ASCII")
	}
	serverZones, err := t.zones(ctx, t.server)
	if err != nil || originOf(u) == originOf(t.server) {
		return err
	}
	// A server whose name has addresses in several zones counts as being in none of them.
	serverIn := func(z zone) bool { return len(serverZones) == 1 && serverZones[0] == z }
	zones, err := t.zones(ctx, u)
	for _, z := range zones {
		switch {
		case z == public && u.Scheme == "http" && hostOf(u) != hostOf(t.server):
			return refuse("it is plain http on another host")
		case z != public && !serverIn(z) && (z != private || !serverIn(loopback)): // A loopback server may use a private provider.
			return refuse(fmt.Sprintf("it is a %s address, and the server is not", z))
		}
	}
	return err
}

// numericHost matches unusual forms of an IPv4 address, such as 2130706433, which Go does not
// parse but a proxy might.
var numericHost = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:^|\.)(?:\d+|0x[0-9a-f]*)\.?$`) })

// zones returns the distinct zones of the addresses of u's host.
func (t *safeTransport) zones(ctx context.Context, u *url.URL) ([]zone, error) {
	addresses, err := t.lookUp(ctx, hostOf(u))
	if err != nil {
		// Behind a proxy, outside names often resolve only there.
		if proxy, _ := t.proxy(&http.Request{URL: u}); proxy != nil && !numericHost().MatchString(hostOf(u)) {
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

// lookUp resolves a host, and returns the same addresses on every later call.
func (t *safeTransport) lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.resolved[host]; known != nil {
		return known, nil
	}
	var addresses []netip.Addr
	ip, err := netip.ParseAddr(host)
	switch {
	case err == nil:
		addresses = []netip.Addr{ip}
	case strings.HasSuffix("."+strings.TrimSuffix(host, "."), ".localhost"): // Browsers treat these names as loopback, whatever DNS says.
		addresses = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	default:
		addresses, err = t.resolve(ctx, host)
		if err != nil {
			return nil, err
		} else if len(addresses) == 0 {
			return nil, fmt.Errorf("%.100q has no address", host)
		}
	}
	t.resolved[host] = addresses
	return addresses, nil
}

// dialResolved dials the addresses that lookUp found for a host, in turn, until one connects.
func (t *safeTransport) dialResolved(ctx context.Context, kind, address string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	addresses := t.resolved[strings.ToLower(host)]
	t.mu.Unlock()
	if addresses == nil { // A host that was never checked is the user's proxy.
		return t.dial(ctx, kind, address)
	}
	for _, ip := range addresses {
		share, cancel := context.WithTimeout(ctx, max(2*time.Second, requestTimeout/2/time.Duration(len(addresses))))
		conn, err = t.dial(share, kind, net.JoinHostPort(ip.Unmap().String(), port))
		cancel()
		if err == nil {
			break
		}
	}
	return conn, err
}
