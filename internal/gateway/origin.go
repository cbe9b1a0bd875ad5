package gateway

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// CheckSite refuses requests whose Host or Origin is not allowed. listenHost is
// the name that the listener was asked for, if any.
func (g *Gateway) CheckSite(listenHost string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch settings, origin := g.hub.Config().HTTP, wire.Header(r.Header, "Origin"); {
		case !hostAllowed(r.Host, listenHost, settings):
			writeError(w, http.StatusForbidden, "the host %.100q is not in talaria.http.allowed_hosts", r.Host)
		case origin != "" && !originAllowed(origin, r.Host, settings):
			writeError(w, http.StatusForbidden, "the origin %.100q is not in talaria.http.allowed_origins", origin)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// hostAllowed stops DNS rebinding, which needs a name that the attacker controls.
// An address, localhost and the names that the user gave are not such names.
func hostAllowed(hostport, listenHost string, settings config.HTTP) bool {
	host, _, err := net.SplitHostPort(hostport)
	if err != nil {
		host = strings.Trim(hostport, "[]")
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	matches := func(allowed string) bool {
		return allowed != "" && (strings.EqualFold(allowed, host) || strings.EqualFold(allowed, hostport))
	}
	return matches("localhost") || matches(listenHost) || slices.ContainsFunc(settings.AllowedHosts, matches)
}

// originAllowed stops other sites' pages from using a visitor's browser against us.
func originAllowed(origin, host string, settings config.HTTP) bool {
	matches := func(allowed string) bool { return strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin) }
	return matches("http://"+host) || matches("https://"+host) || slices.ContainsFunc(settings.AllowedOrigins, matches)
}

// allowCrossOrigin lets a page of an allowed origin read the response, and
// reports whether the request was only a preflight.
func allowCrossOrigin(w http.ResponseWriter, r *http.Request, origin string) (preflight bool) {
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, WWW-Authenticate, Retry-After")
	header.Set("Vary", "Origin")
	if r.Method != http.MethodOptions {
		return false
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.WriteHeader(http.StatusNoContent)
	return true
}
