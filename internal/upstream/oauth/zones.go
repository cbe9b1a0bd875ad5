package oauth

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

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
