package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
)

const maxHostBytes = 253

// A Refusal is a connection that the policy does not allow.
type Refusal struct {
	Target string             // the host and port that the process asked for
	Allow  config.HostPattern // the entry of the list of hosts that would allow it
	// Local is set if the host is listed, but has a loopback, private or link-local address that is not.
	Local bool
}

func (r Refusal) Error() string {
	if r.Local {
		return fmt.Sprintf("the sandbox refused a connection to %s, which resolves to the local address %s", r.Target, r.Allow.Host)
	}
	return "the sandbox refused a connection to " + r.Target
}

// A router decides whether a connection is allowed, and makes it.
type router struct {
	hosts   []config.HostPattern
	company companyProxy
	refused func(Refusal) // may be nil
	// These are replaced in tests.
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

func newRouter(policy Policy) *router {
	return &router{
		hosts: policy.Grants.Hosts, company: newCompanyProxy(policy.ProxyEnv), refused: policy.Refused,
		lookup: net.DefaultResolver.LookupNetIP, dial: new(net.Dialer).DialContext,
	}
}

// openTunnel returns a connection whose other end is the host, through the company's proxy if need be.
func (r *router) openTunnel(ctx context.Context, host string, port int) (net.Conn, error) {
	scheme := "https"
	if port == 80 {
		scheme = "http"
	}
	conn, via, err := r.open(ctx, scheme, host, port)
	if err != nil || via == nil {
		return conn, err
	}
	if err := requestTunnel(ctx, conn, via, net.JoinHostPort(host, strconv.Itoa(port))); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// open connects to an allowed host. If the company's proxy must be used, it connects to that instead, and
// also returns its URL. A name is looked up only if it is listed, so that lookups can't carry data out,
// and the addresses that were checked are the ones that are dialed.
func (r *router) open(ctx context.Context, scheme, host string, port int) (conn net.Conn, via *url.URL, err error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	target, ok := config.ParseHostPattern(net.JoinHostPort(strings.TrimSuffix(host, "."), strconv.Itoa(port)))
	if !ok || len(host) > maxHostBytes || strings.Contains(host, "*") {
		return nil, nil, errors.New("that is not a valid host and port")
	}
	if !slices.ContainsFunc(r.hosts, func(p config.HostPattern) bool { return p.Match(target.Host, port) }) {
		return nil, nil, r.refuse(target, target.Host, false)
	}
	via, err = r.company.urlFor(scheme, target)
	if err != nil {
		return nil, nil, err
	}
	addresses, err := r.resolve(ctx, target.Host)
	// Behind a company's proxy, outside names often have no address.
	if err != nil && via == nil {
		return nil, nil, err
	}
	var allowed, unlisted []netip.Addr
	for _, address := range addresses {
		address = address.Unmap().WithZone("")
		if !isLocal(address) || r.listsAddress(address, port) {
			allowed = append(allowed, address)
		} else {
			unlisted = append(unlisted, address)
		}
	}
	// The company's proxy chooses among the addresses itself, so all of them must be allowed.
	if len(unlisted) > 0 && (len(allowed) == 0 || via != nil) {
		return nil, nil, r.refuse(target, slices.MinFunc(unlisted, netip.Addr.Compare).String(), true)
	}
	if via != nil && !slices.ContainsFunc(allowed, netip.Addr.IsLoopback) {
		conn, err = r.dialCompanyProxy(ctx, via)
		return conn, via, err
	}
	conn, err = r.dialAny(ctx, allowed, port)
	return conn, nil, err
}

func (r *router) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, setupTimeout/3)
	defer cancel()
	return r.lookup(ctx, "ip", host)
}

// dialAny tries the addresses in turn. One that does not answer is given up early if another remains.
func (r *router) dialAny(ctx context.Context, addresses []netip.Addr, port int) (conn net.Conn, err error) {
	err = errors.New("the host has no address")
	for i, address := range addresses {
		timeout := 3 * time.Second
		if i == len(addresses)-1 {
			timeout = setupTimeout
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		conn, err = r.dial(attempt, "tcp", netip.AddrPortFrom(address, uint16(port)).String())
		cancel()
		if err == nil {
			break
		}
	}
	return conn, err
}

func (r *router) listsAddress(address netip.Addr, port int) bool {
	return slices.ContainsFunc(r.hosts, func(p config.HostPattern) bool { return p.Host == address.String() && p.Match(p.Host, port) })
}

// refuse reports and returns the refusal of a target, which listing the host missing would allow.
func (r *router) refuse(target config.HostPattern, missing string, local bool) error {
	refusal := Refusal{Target: target.String(), Allow: config.HostPattern{Host: missing, Port: target.Port}, Local: local}
	if target.Port == 80 || target.Port == 443 {
		refusal.Allow.Port = 0
	}
	if r.refused != nil {
		r.refused(refusal)
	}
	return refusal
}

// isLocal reports whether an address is on this machine or on a private network.
func isLocal(address netip.Addr) bool {
	if netip.MustParsePrefix("64:ff9b::/96").Contains(address) { // NAT64 leads to the IPv4 address at its end.
		bytes := address.As16()
		address = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	// These are "this network", the shared range of carriers and VPNs, and local NAT64.
	others := []string{"0.0.0.0/8", "100.64.0.0/10", "64:ff9b:1::/48"}
	return !address.IsGlobalUnicast() || address.IsPrivate() ||
		slices.ContainsFunc(others, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(address) })
}
