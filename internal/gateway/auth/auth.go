// Package auth decides who an HTTP request comes from: the holder of
// TALARIA_TOKEN, of a stored token or of an OIDC issuer's JWT, or the local user.
package auth

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
)

// How principals begin.
const (
	tokenPrincipalPrefix = "token:"
	oidcPrincipalPrefix  = "oidc:"
)

// An Authenticator returns a request's caller, or why it has none.
type Authenticator func(*http.Request) (registry.Caller, *Denial)

// A Denial is a refused request.
type Denial struct {
	Status    int
	Reason    string
	Challenge string // for WWW-Authenticate
}

// SetHeaders adds the headers that go with the denial's status.
func (d *Denial) SetHeaders(header http.Header) {
	if d.Challenge != "" {
		header.Set("WWW-Authenticate", d.Challenge)
	}
	if d.Status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "5")
	}
}

// Write answers with the denial, as plain text.
func (d *Denial) Write(w http.ResponseWriter) {
	d.SetHeaders(w.Header())
	http.Error(w, d.Reason, d.Status)
}

const realm = `Bearer realm="talaria"`

func invalidToken(reason string) *Denial {
	return &Denial{http.StatusUnauthorized, reason, realm + `, error="invalid_token"`}
}

func unknownToken() *Denial { return invalidToken("the token is not valid") }

func insufficientScope(reason string) *Denial {
	return &Denial{http.StatusForbidden, reason, realm + `, error="insufficient_scope"`}
}

func unavailable(reason string) *Denial {
	return &Denial{Status: http.StatusServiceUnavailable, Reason: reason}
}

// authenticateLoopback admits, as the local user, requests made directly from this machine.
// A reverse proxy connects from here too, on behalf of anyone, so its headers disqualify.
func authenticateLoopback(r *http.Request) (registry.Caller, *Denial) {
	remote, err := netip.ParseAddrPort(r.RemoteAddr)
	direct := err == nil && remote.Addr().Unmap().IsLoopback()
	for name := range r.Header {
		switch name {
		case "Forwarded", "Via", "X-Real-Ip", "Cf-Connecting-Ip", "True-Client-Ip":
			direct = false
		default:
			direct = direct && !strings.HasPrefix(name, "X-Forwarded-")
		}
	}
	if !direct {
		return registry.Caller{}, &Denial{Status: http.StatusForbidden, Reason: "--no-auth serves only direct requests from this machine; use a token for others"}
	}
	return registry.LocalUser(), nil
}
