package config

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// HTTP is the talaria.http block.
type HTTP struct {
	// Off says which mistake keeps serve --http from starting; empty when none does.
	Off             string
	AllowedHosts    []string
	AllowedOrigins  []string
	PublicURL       *url.URL // of the MCP endpoint, as clients write it; may be nil
	TLSCert, TLSKey string
	OIDC            OIDC
}

// OIDC is the talaria.http.oidc block.
type OIDC struct {
	Issuer      string // empty when OIDC is off
	Audience    string
	GroupsClaim string
	// Scopes and Groups give toolsets by their full names, or [AllToolsets].
	Scopes, Groups map[string][]string
}

// AllToolsets stands for every toolset but messaging.
const AllToolsets = "all"

// IsSecureURL reports whether nobody on the network can read or change what goes to an address.
func IsSecureURL(address *url.URL) bool {
	ip, err := netip.ParseAddr(address.Hostname())
	return address.Scheme == "https" || address.Scheme == "http" && (address.Hostname() == "localhost" || err == nil && ip.IsLoopback())
}

func (s *sectionReader) readHTTP(f field) {
	keys, http := s.block(f, Error, httpKeys), &s.cfg.HTTP
	for _, host := range s.names(keys["allowed_hosts"]) {
		http.AllowedHosts = append(http.AllowedHosts, host.Text)
	}
	for _, origin := range s.names(keys["allowed_origins"]) {
		http.AllowedOrigins = append(http.AllowedOrigins, origin.Text)
	}
	s.readPublicURL(keys["public_url"])
	http.TLSCert, http.TLSKey = s.filePath(keys["tls_cert"]), s.filePath(keys["tls_key"])
	if http.TLSKey = cmp.Or(http.TLSKey, http.TLSCert); http.TLSCert == "" && f.has("tls_cert", "tls_key") && s.firstError() == nil {
		s.report(Error, f.line, "talaria.http.tls_cert is missing or empty", "name the certificate's file, or remove tls_cert and tls_key")
	}
	if keys["oidc"].kind != null {
		s.readOIDC(keys["oidc"])
	}
	// A scan or pin that slid into this block must not be lost on stdio.
	for _, key := range []string{"scan", "pin"} {
		if p := s.firstError(); f.has(key) && p != nil {
			s.defaultErrors[key] = *p
		}
	}
}

func (s *sectionReader) readPublicURL(f field) {
	address, err := url.Parse(s.httpURL(f))
	switch http := &s.cfg.HTTP; {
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

func (s *sectionReader) readOIDC(f field) {
	keys := s.block(f, Error, "issuer audience scopes groups groups_claim")
	audience, _ := s.text(keys["audience"], Error, "text")
	claim, _ := s.text(keys["groups_claim"], Error, "a claim's name")
	oidc := OIDC{
		Issuer: s.httpURL(keys["issuer"]), GroupsClaim: cmp.Or(strings.TrimSpace(claim), "groups"),
		Scopes: s.readToolsetMap(keys["scopes"]), Groups: s.readToolsetMap(keys["groups"]),
	}
	for _, granted := range keys["scopes"].children {
		if !oauthScopeName.MatchString(granted.key) {
			s.report(Error, granted.line, "talaria.http.oidc.scopes has a name that OAuth does not allow", "write one scope, without spaces or quotes, on each line")
		}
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

// readToolsetMap leaves the names as they were typed, for [loader.resolveOIDCToolsets].
func (s *sectionReader) readToolsetMap(f field) map[string][]string {
	grants := map[string][]string{}
	for _, entry := range s.entries(f, Error) {
		for _, name := range s.toolsetNames(entry) {
			grants[entry.key] = append(grants[entry.key], name.Text)
		}
	}
	return grants
}

// resolveOIDCToolsets gives toolsets their full names, once the servers are known.
func (l *loader) resolveOIDCToolsets(talaria field) {
	s := l.newSectionReader("")
	oidc := l.cfg.HTTP.OIDC
	for key, grants := range map[string]map[string][]string{"scopes": oidc.Scopes, "groups": oidc.Groups} {
		for _, entry := range talaria.find("http", "oidc", key) {
			for _, granted := range entry.children {
				for i, name := range grants[granted.key] {
					if note := l.cfg.ToolsetAmbiguity(name); note != "" {
						s.report(Warning, granted.line, "in talaria.http.oidc."+key+", "+note, "")
					}
					if toolset, ok := l.cfg.ResolveToolset(name); ok {
						grants[granted.key][i] = toolset.Name
					} else {
						s.report(Warning, granted.line, "talaria.http.oidc."+key+" names the toolset "+printableKey(name)+", which does not exist", "talaria mcp list shows the servers")
					}
				}
			}
		}
	}
	s.publish("")
}
