package rules

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/talaria-mcp/talaria/internal/config"
)

// checkURL returns an error unless text is an http or https URL on one of the hosts. It does not use a URL
// parser, because those accept forms on whose host they disagree.
func checkURL(text string, hosts []config.HostPattern) error {
	scheme, rest, _ := strings.Cut(text, "://")
	port := 443
	switch strings.ToLower(scheme) {
	case "https":
	case "http":
		port = 80
	default:
		return errors.New("does not begin with http:// or https://")
	}
	if strings.ContainsFunc(rest, func(r rune) bool { return r == '\\' || unicode.IsSpace(r) || !unicode.IsPrint(r) }) {
		return errors.New("has a space, a backslash or an invisible character, which must be percent-encoded")
	}
	// Some parsers look for the end of a user name up to the first slash, even past ? and #.
	beforePath, _, _ := strings.Cut(rest, "/")
	if strings.Contains(beforePath, "@") {
		return errors.New("has an @ before its path")
	}
	authority, _, _ := strings.Cut(strings.ReplaceAll(beforePath, "#", "?"), "?")
	target, ok := config.ParseHostPattern(authority)
	if !ok || strings.HasPrefix(authority, "*") {
		return errors.New("does not have a plain host name in ASCII, or a plain address")
	}
	if target.Port != 0 {
		port = target.Port
	}
	if !slices.ContainsFunc(hosts, func(p config.HostPattern) bool { return p.Match(target.Host, port) }) {
		return errors.New("is on another host or port")
	}
	return nil
}
