package config

import (
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// A HostPattern matches a host and a port. It is written as example.com, *.example.com, example.com:8443,
// 192.0.2.7 or [2001:db8::7].
type HostPattern struct {
	Host string // in lower case, and without brackets; it may begin with "*."
	Port int    // 0 for the default port of http or https
}

var (
	hostAndPort = regexp.MustCompile(`^(?:((?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*)|\[([0-9a-f:.]+)\])(?::([1-9][0-9]{0,4}))?$`)
	// endsInNumber matches the names that browsers and C libraries read as an IPv4 address, such as 0x7f.1.
	endsInNumber = regexp.MustCompile(`(?:^|\.)(?:[0-9]+|0x[0-9a-f]*)$`)
)

// ParseHostPattern parses a pattern. It accepts only the forms that all URL parsers read in the same way.
func ParseHostPattern(text string) (p HostPattern, ok bool) {
	// Some letters outside ASCII have a lower case within it.
	if strings.ContainsFunc(text, func(r rune) bool { return r > '~' }) {
		return p, false
	}
	parts := hostAndPort.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return p, false
	}
	name, ipv6, port := parts[1], parts[2], parts[3]
	p.Host = name
	p.Port, _ = strconv.Atoi(port) // It is 0 if there is none.
	if ipv6 != "" || endsInNumber.MatchString(name) {
		address, err := netip.ParseAddr(name + ipv6)
		if err != nil || address.Is6() != (ipv6 != "") {
			return p, false
		}
		p.Host = address.String()
	}
	return p, p.Port <= 65535
}

// Match reports whether the pattern covers a host, as [ParseHostPattern] returns it, on a port. A wildcard
// covers the names below a domain, and not the domain itself.
func (p HostPattern) Match(host string, port int) bool {
	if port != p.Port && (p.Port != 0 || port != 80 && port != 443) {
		return false
	}
	if domain, isWildcard := strings.CutPrefix(p.Host, "*"); isWildcard {
		return strings.HasSuffix(host, domain)
	}
	return host == p.Host
}

// String returns the pattern as it is written.
func (p HostPattern) String() string {
	text := p.Host
	if strings.Contains(text, ":") {
		text = "[" + text + "]"
	}
	if p.Port != 0 {
		text += ":" + strconv.Itoa(p.Port)
	}
	return text
}

// readHosts reads a host pattern or a list of them.
func (s *sectionReader) readHosts(f field) (hosts []HostPattern) {
	for _, item := range f.items() {
		const want = `a host, such as example.com, "*.example.com" or example.com:8443, without a scheme or a path, and in ASCII`
		text, ok := s.text(item, Error, want)
		host, valid := ParseHostPattern(strings.TrimSpace(text))
		if !valid && (ok || item.kind == null) {
			s.reportInvalid(Error, item, want)
		}
		hosts = append(hosts, host)
	}
	return hosts
}
