package authserver

import (
	"net/url"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// maxURLBytes limits a redirect URI, and the URL of a client's document.
const maxURLBytes = 1024

// parseSecureURL parses a URL that a client has chosen. It returns nil unless that is HTTPS or on
// loopback, and has no user or fragment. It accepts only printable ASCII without backslashes, so that a
// browser finds the same host in it as the consent page shows, and no letter can pass for another.
func parseSecureURL(text string) *url.URL {
	isUnusual := func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' || r == '#' }
	if len(text) > maxURLBytes || strings.ContainsFunc(text, isUnusual) {
		return nil
	}
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.User != nil || strings.ContainsFunc(address.Host, isUnusual) || !config.IsSecureURL(address) {
		return nil
	}
	return address
}

// matchesRedirectURI reports whether requested is one of the registered redirect URIs. They must be
// equal as text, except that the port of an HTTP URI on loopback may differ (RFC 8252, section 7.3).
func matchesRedirectURI(registered []string, requested string) bool {
	return slices.ContainsFunc(registered, func(uri string) bool { return withoutLoopbackPort(uri) == withoutLoopbackPort(requested) })
}

// withoutLoopbackPort removes the port from an HTTP URI on loopback, and returns any other unchanged.
func withoutLoopbackPort(uri string) string {
	address := parseSecureURL(uri)
	if address == nil || address.Scheme != "http" || address.Port() == "" {
		return uri
	}
	return strings.Replace(uri, address.Host, strings.TrimSuffix(address.Host, ":"+address.Port()), 1)
}

// checkResources refuses resource parameters (RFC 8707) that name anything but the MCP endpoint at own.
// A request may have none, because there is only one resource.
func checkResources(resources []string, own string) *Error {
	for _, resource := range resources {
		if resource != "" && canonicalResource(resource) != canonicalResource(own) {
			return badRequest("invalid_target", "this gateway issues tokens only for the resource "+own)
		}
	}
	return nil
}

// canonicalResource removes the differences between spellings of one resource: the letter case of its
// scheme and host, the default port of HTTPS, and a final slash.
func canonicalResource(resource string) string {
	address, err := url.Parse(resource)
	if err != nil {
		return resource
	}
	address.Host = strings.ToLower(address.Host)
	if address.Scheme == "https" {
		address.Host = strings.TrimSuffix(address.Host, ":443")
	}
	return strings.TrimSuffix(address.String(), "/")
}
