// Package auth decides who an HTTP request comes from. The caller is the holder of TALARIA_TOKEN,
// of a stored token, of an access token that stands for one, or of a JWT from an OIDC issuer, or under
// --no-auth the local user.
//
// A gateway creates one [Gate] and passes each request to [Gate.Authenticate], which returns a
// [registry.Caller] or a [Denial]. The caller's Lease is a context that ends when its credential is
// revoked or replaced, or when a stored token expires. [CreateToken], [ListTokens] and
// [RevokeToken] manage the stored tokens.
package auth

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// The prefixes of the principals of stored tokens and of OIDC subjects.
const (
	tokenPrincipalPrefix = store.TokenPrincipalPrefix
	oidcPrincipalPrefix  = "oidc:"
)

// An Authenticator returns either a request's caller or the reason for refusing the request.
type Authenticator func(*http.Request) (registry.Caller, *Denial)

// A Denial is the HTTP response to a request that is refused.
type Denial struct {
	Status    int
	Reason    string // for the response's body
	Challenge string // the WWW-Authenticate header, if there is one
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

// Write sends the denial as a plain text response.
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

// authenticateLoopback accepts requests made directly from this machine, as the local user. A
// reverse proxy also connects from this machine, but on behalf of anyone, so a request with a
// proxy's headers is refused.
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
