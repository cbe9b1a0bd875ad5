package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/helper"
)

// A network namespace has only a loopback interface. The helper listens on that, and passes the listeners
// out to Talaria, whose proxy accepts their connections. So no process in the sandbox has to forward them.

const proxyAddress = "127.77.0.1:3128"

// A forward is an address inside the sandbox that leads to one listed host. It serves the programs that
// ignore HTTP_PROXY, such as database clients.
type forward struct {
	inside netip.AddrPort
	host   string
}

// forwardsFor returns the forwards for the exact names and the IPv4 loopback addresses among hosts. It
// also returns the text of /etc/hosts, which gives each of those names an address of its own.
func forwardsFor(hosts []config.HostPattern) (forwards []forward, hostsFile string) {
	addresses := map[string]netip.Addr{}
	last := netip.MustParseAddrPort(proxyAddress).Addr()
	for _, p := range hosts {
		address, err := netip.ParseAddr(p.Host)
		switch {
		case err == nil && address.Is4() && address.IsLoopback():
		case err == nil, p.Host == "localhost", strings.HasPrefix(p.Host, "*"):
			continue
		case addresses[p.Host].IsValid():
			address = addresses[p.Host]
		default:
			last = last.Next()
			address, addresses[p.Host] = last, last
			hostsFile += fmt.Sprintf("%s %s\n", address, p.Host)
		}
		for _, port := range []int{cmp.Or(p.Port, 80), cmp.Or(p.Port, 443)} {
			if f := (forward{netip.AddrPortFrom(address, uint16(port)), p.Host}); !slices.Contains(forwards, f) {
				forwards = append(forwards, f)
			}
		}
	}
	if hostsFile != "" {
		hostsFile = "127.0.0.1 localhost\n::1 localhost\n" + hostsFile
	}
	return forwards, hostsFile
}

// awaitListeners adds the listeners to the plan, and starts a proxy that serves each when it arrives.
func (c *confinement) awaitListeners(p *helper.Plan) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("create a socket for the proxy: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "handover"), os.NewFile(uintptr(pair[1]), "handover")
	defer ours.Close()
	c.cleanups = append(c.cleanups, func() { _ = theirs.Close() })
	handover, err := net.FileConn(ours)
	if err != nil {
		return fmt.Errorf("create a socket for the proxy: %w", err)
	}
	c.cmd.ExtraFiles = []*os.File{theirs}

	proxy := c.newProxy()
	handlers := []func(net.Conn){proxy.handleHTTP}
	forwards, hostsFile := forwardsFor(c.policy.Grants.Hosts)
	listen := func(address netip.AddrPort) {
		p.Listeners = append(p.Listeners, helper.Listener{Address: address.Addr().As4(), Port: int(address.Port())})
	}
	listen(netip.MustParseAddrPort(proxyAddress))
	p.Hosts = hostsFile
	for _, f := range forwards {
		listen(f.inside)
		handlers = append(handlers, proxy.forwardTo(f.host, int(f.inside.Port())))
	}
	proxy.workers.Go(func() {
		defer proxy.closeWithProxy(handover)()
		for _, handle := range handlers {
			listener, err := receiveListener(handover.(*net.UnixConn))
			if err != nil {
				return // The process never started, or it will find that it can't connect.
			}
			proxy.serve(listener, handle)
		}
	})
	return nil
}

func receiveListener(handover *net.UnixConn) (net.Listener, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := handover.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("the message has no listener")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 1 {
		return nil, errors.New("the message has no listener")
	}
	file := os.NewFile(uintptr(fds[0]), "listener")
	defer file.Close()
	return net.FileListener(file)
}
