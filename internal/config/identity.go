package config

import (
	"cmp"
	"net/textproto"
	"strings"
)

// A CallerHeader is an identity_header whose value depends on the caller. Its Name is empty if there is none.
type CallerHeader struct {
	Name string // canonical
	// ByName makes the value the caller's verified name, if it has one, in place of its principal.
	ByName bool
}

// readIdentity reads identity_header into a connection that has its other headers. One of those takes
// precedence over a fixed value. A mistake in a header that names the caller is an error, because the server
// would then take every caller for the same one.
func (s *sectionReader) readIdentity(c *Connection, f field) {
	keys := s.block(f, Warning, "name value_from value")
	if f.kind != mapping {
		return
	}
	name, _ := s.text(keys["name"], Warning, "text")
	name = textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(name))
	_, taken := c.Headers[name]
	var value string
	from, _ := s.word(keys["value_from"], Warning, "static, profile, caller or caller_name")
	switch from {
	case "", "static":
		value, _ = s.text(keys["value"], Warning, "text")
		value = strings.TrimSpace(value)
		s.secrets.addHeader(name, value)
	case "profile":
		value = cmp.Or(s.cfg.Home.Profile, defaultProfile)
	case "caller", "caller_name":
		if !headerName.MatchString(name) || taken {
			s.report(Error, f.line, "identity_header has no valid name, or one that is also under headers", "give it a name of its own, such as X-User")
		}
		c.CallerHeader = CallerHeader{Name: name, ByName: from == "caller_name"}
		return
	default:
		// Without the header, the server would take every caller for the same one.
		if meant := Suggest(from, []string{"caller", "caller_name"}); meant != "" {
			s.report(Error, keys["value_from"].line, "identity_header.value_from is misspelt", "write "+meant)
			return
		}
	}
	if !headerName.MatchString(name) || value == "" || invalidHeaderChar.MatchString(value) {
		s.report(Warning, f.line, "identity_header is incomplete or not valid HTTP, and is not sent", "give it a name, and a value or value_from: profile, caller or caller_name")
	} else if !taken {
		c.Headers[name] = value
	}
}
