package authserver

import (
	"net/netip"
	"slices"
)

// globalIPv6 is the only IPv6 range that is assigned for global unicast. It leaves out the loopback,
// link-local, unique local, multicast and NAT64 ranges.
var globalIPv6 = netip.MustParsePrefix("2000::/3")

// specialRanges are the ranges for special purposes that the methods of [netip.Addr] do not cover.
var specialRanges = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),        // this network
	netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT, and many private overlays
	netip.MustParsePrefix("168.63.129.16/32"), // the services of an Azure host
	netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
	netip.MustParsePrefix("192.0.2.0/24"),     // documentation
	netip.MustParsePrefix("192.88.99.0/24"),   // 6to4 relays
	netip.MustParsePrefix("198.18.0.0/15"),    // benchmarking
	netip.MustParsePrefix("198.51.100.0/24"),  // documentation
	netip.MustParsePrefix("203.0.113.0/24"),   // documentation
	netip.MustParsePrefix("240.0.0.0/4"),      // reserved
	netip.MustParsePrefix("2001::/23"),        // protocol assignments, including Teredo
	netip.MustParsePrefix("2001:db8::/32"),    // documentation
	netip.MustParsePrefix("2002::/16"),        // 6to4, which holds an IPv4 address
	netip.MustParsePrefix("3fff::/20"),        // documentation
}

// isPublicAddress reports whether ip belongs to the public internet.
func isPublicAddress(ip netip.Addr) bool {
	ip = ip.Unmap()
	if !ip.IsGlobalUnicast() || ip.IsPrivate() || ip.Is6() && !globalIPv6.Contains(ip) {
		return false
	}
	return !slices.ContainsFunc(specialRanges, func(p netip.Prefix) bool { return p.Contains(ip) })
}
