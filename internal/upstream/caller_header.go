package upstream

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// discoveryIdentity is the value of a caller's header on a connection that only lists. No principal and no
// verified name can have it.
const discoveryIdentity = "talaria:discovery"

// An Identity is the one caller for whom a server's connections are made. It is zero if there is none.
type Identity struct {
	Principal    string
	VerifiedName string // see [registry.Caller]
}

// headerValue returns the identity as the value of a header. Spaces, percent signs and all that is not
// printable ASCII are percent-encoded, so that two callers never look the same to the server.
func (i Identity) headerValue(header config.CallerHeader) string {
	text := cmp.Or(i.Principal, discoveryIdentity)
	if header.ByName {
		text = cmp.Or(i.VerifiedName, text)
	}
	var value strings.Builder
	for _, b := range []byte(text) {
		if b <= ' ' || b > '~' || b == '%' {
			fmt.Fprintf(&value, "%%%02X", b)
		} else {
			value.WriteByte(b)
		}
	}
	return value.String()
}

// CheckCaller returns an error if the server's identity_header would name another caller than principal. The hub
// gives each caller its own connection, except in the console of a process that is only for the local user.
func (s *Server) CheckCaller(principal string) error {
	if s.config.config().Connection.CallerHeader.Name != "" && s.config.Identity.Principal != principal {
		return &registry.Failure{Text: "The call did not run, because its server's identity_header would have named another caller."}
	}
	return nil
}

// listsForOneCaller reports whether the server is told who its caller is. Whatever it lists may then be that
// caller's own, and must be neither cached nor shown to others.
func (c *serverConfig) listsForOneCaller() bool {
	return c.Identity.Principal != "" && c.config().Connection.CallerHeader.Name != ""
}
