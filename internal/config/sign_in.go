package config

import "strings"

// SignIn holds what follows from talaria.http.sign_in: tokens, which makes the gateway its own OAuth
// authorization server. It is zero if that is off.
type SignIn struct {
	// Issuer is public_url without the last segment of its path. The gateway's pages are directly below it.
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
		endpoint := strings.TrimRight(public.EscapedPath(), "/")
		folder := endpoint[:max(0, strings.LastIndex(endpoint, "/"))]
		s.cfg.HTTP.SignIn = SignIn{Issuer: public.Scheme + "://" + public.Host + folder, Resource: public.String()}
	}
}
