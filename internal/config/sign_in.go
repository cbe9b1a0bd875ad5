package config

import (
	"net/url"
	"strings"
)

// SignIn holds what follows from talaria.http.sign_in: tokens, which makes the gateway its own OAuth
// authorization server. It is zero if that is off.
type SignIn struct {
	// Issuer is the [PagesURL] of public_url.
	Issuer string
	// Resource is public_url, for which the tokens are issued.
	Resource string
}

// readSignIn reads sign_in. public_url must have been read before.
func (s *sectionReader) readSignIn(f field) {
	const want = "tokens"
	word, ok := s.word(f, Error, want)
	public := s.cfg.HTTP.PublicURL
	switch {
	case !ok || s.firstError() != nil:
	case word != want:
		s.reportInvalid(Error, f, want)
	case public == nil || !IsSecureURL(public):
		s.report(Error, f.line, "talaria.http.sign_in needs a talaria.http.public_url that is https, or on loopback", "add the address that clients use, such as https://mcp.example.com/mcp")
	default:
		s.cfg.HTTP.SignIn = SignIn{Issuer: PagesURL(public), Resource: public.String()}
	}
}

// PagesURL returns the address directly below which a gateway with that public_url has its pages. It has no
// final slash. A proxy's prefix is what comes before the last segment of the endpoint's path.
func PagesURL(public *url.URL) string {
	endpoint := strings.TrimRight(public.EscapedPath(), "/")
	return public.Scheme + "://" + public.Host + endpoint[:max(0, strings.LastIndex(endpoint, "/"))]
}
