package config

import (
	"cmp"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// HTTP is the talaria.http block.
type HTTP struct {
	// Off says which mistake keeps serve --http from starting; empty when none does.
	Off             string
	AllowedHosts    []string
	AllowedOrigins  []string
	PublicURL       *url.URL // the URL of the MCP endpoint that clients use; may be nil
	TLSCert, TLSKey string
	OIDC            OIDC
	SignIn          SignIn
}

// OIDC is the talaria.http.oidc block.
type OIDC struct {
	Issuer      string // empty when OIDC is off
	Audience    string
	GroupsClaim string
	// Scopes and Groups map each OAuth scope or group to what it allows.
	Scopes, Groups map[string]Role
	// AdvertisedScopes are the OAuth scopes that clients are told to ask for.
	AdvertisedScopes []string
	// ClientID and ClientSecret are those of the account page, as a client of the issuer. Both may be empty.
	ClientID, ClientSecret string
}

// AllToolsets stands for every toolset but messaging.
const AllToolsets = "all"

// IsSecureURL reports whether address uses HTTPS, or HTTP on loopback, so that nobody on the
// network can read or change the traffic.
func IsSecureURL(address *url.URL) bool {
	ip, err := netip.ParseAddr(address.Hostname())
	return address.Scheme == "https" || address.Scheme == "http" && (address.Hostname() == "localhost" || err == nil && ip.IsLoopback())
}

func (s *sectionReader) readHTTP(f field) {
	keys := s.block(f, Error, httpKeys)
	http := &s.cfg.HTTP
	for _, host := range s.names(keys["allowed_hosts"]) {
		http.AllowedHosts = append(http.AllowedHosts, host.Text)
	}
	for _, origin := range s.names(keys["allowed_origins"]) {
		http.AllowedOrigins = append(http.AllowedOrigins, origin.Text)
	}
	s.readPublicURL(keys["public_url"])
	http.TLSCert, http.TLSKey = s.filePath(keys["tls_cert"]), s.filePath(keys["tls_key"])
	http.TLSKey = cmp.Or(http.TLSKey, http.TLSCert)
	if http.TLSCert == "" && f.has("tls_cert", "tls_key") && s.firstError() == nil {
		s.report(Error, f.line, "talaria.http.tls_cert is missing or empty", "name the certificate's file, or remove tls_cert and tls_key")
	}
	if keys["oidc"].kind != null {
		s.readOIDC(keys["oidc"])
	}
	s.readSignIn(keys["sign_in"])
	// An error here stops only serve --http. A scan or pin key that was indented into this block
	// must also keep servers off under stdio, or its restriction would be lost.
	for _, key := range []string{"scan", "pin"} {
		if p := s.firstError(); f.has(key) && p != nil {
			s.defaultErrors[key] = *p
		}
	}
}

// readPublicURL reads public_url, and allows its host and origin. The path defaults to /mcp.
func (s *sectionReader) readPublicURL(f field) {
	address, err := url.Parse(s.httpURL(f))
	http := &s.cfg.HTTP
	switch {
	case err != nil || address.Host == "":
	case address.User != nil || address.RawQuery != "" || address.Fragment != "":
		s.reportInvalid(Error, f, "an address without a user, a query or a fragment")
	default:
		if address.Path == "" || address.Path == "/" {
			address.Path = "/mcp"
		}
		http.PublicURL = address
		http.AllowedHosts = append(http.AllowedHosts, address.Hostname())
		http.AllowedOrigins = append(http.AllowedOrigins, address.Scheme+"://"+address.Host)
	}
}

var oauthScopeName = regexp.MustCompile(`^[!#-\[\]-~]+$`) // RFC 6749, section 3.3

// readOIDC reads the oidc block. OIDC stays off unless the block is complete and valid.
func (s *sectionReader) readOIDC(f field) {
	keys := s.block(f, Error, "issuer audience scopes advertised_scopes groups groups_claim client_id client_secret")
	audience, _ := s.text(keys["audience"], Error, "text")
	claim, _ := s.text(keys["groups_claim"], Error, "a claim's name")
	oidc := OIDC{
		Issuer: s.httpURL(keys["issuer"]), GroupsClaim: cmp.Or(strings.TrimSpace(claim), "groups"),
		Scopes: s.readRoles(keys["scopes"]), Groups: s.readRoles(keys["groups"]),
	}
	oidc.ClientID, oidc.ClientSecret = s.firstText(keys["client_id"]), s.firstText(keys["client_secret"])
	s.secrets.addCredential(oidc.ClientSecret)
	for _, granted := range keys["scopes"].children {
		if !oauthScopeName.MatchString(granted.key) {
			s.report(Error, granted.line, "talaria.http.oidc.scopes has a name that OAuth does not allow", "write one scope, without spaces or quotes, on each line")
		}
	}
	oidc.AdvertisedScopes = slices.Sorted(maps.Keys(oidc.Scopes))
	if advertised := keys["advertised_scopes"]; advertised.kind != null {
		oidc.AdvertisedScopes = s.readScopeNames(advertised)
	}
	switch issuer, _ := url.Parse(oidc.Issuer); {
	case s.firstError() != nil:
	case oidc.Issuer == "":
		s.report(Error, f.line, "talaria.http.oidc has no issuer", "add the address that its tokens name as iss")
	case !IsSecureURL(issuer):
		s.reportInvalid(Error, keys["issuer"], "an https:// address")
	case s.cfg.HTTP.PublicURL == nil:
		s.report(Error, f.line, "talaria.http.oidc needs talaria.http.public_url", "add the address that clients use, such as https://mcp.example.com/mcp")
	case len(oidc.Scopes)+len(oidc.Groups) == 0:
		s.report(Error, f.line, "talaria.http.oidc grants nothing", "map scopes or groups to toolsets, as in groups: {engineers: all}")
	default:
		oidc.Audience = cmp.Or(strings.TrimSpace(audience), s.cfg.HTTP.PublicURL.String())
		s.cfg.HTTP.OIDC = oidc
	}
}

// readScopeNames reads a list of OAuth scopes, or a text with spaces between them.
func (s *sectionReader) readScopeNames(f field) (scopes []string) {
	for _, item := range s.names(f) {
		for scope := range strings.FieldsSeq(item.Text) {
			if !oauthScopeName.MatchString(scope) {
				s.report(Error, item.Line, f.path+" has a name that OAuth does not allow", "write each scope in ASCII, without quotes or backslashes")
			}
			scopes = append(scopes, scope)
		}
	}
	return scopes
}
