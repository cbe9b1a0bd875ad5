package config

import (
	"fmt"
	"slices"
	"strings"
)

// These constants list the known keys of each block, separated by spaces.
const (
	serverKeys = "command args env cwd url headers transport protocol ssl_verify client_cert client_key identity_header " +
		"auth oauth skip_preflight strict_redirect_headers enabled timeout connect_timeout keepalive_interval " +
		"idle_timeout_seconds max_lifetime_seconds lifecycle lazy supports_parallel_tool_calls tools " +
		"sampling elicitation roots tool_name allow_tool_override breaker scan pin approve trust isolate overrides results labels sandbox"
	toolsKeys   = "include exclude resources prompts"
	talariaKeys = "tool_name breaker scan pin http limits database activity notifications traces messaging projects secret_sources services"
	httpKeys    = "allowed_hosts allowed_origins public_url tls_cert tls_key oidc sign_in"

	// restrictionKeys are the keys of a server that restrict it or set up its sign-in. Ignoring one
	// of them would fail open, so a misspelt or misplaced one is an error.
	restrictionKeys = "tools enabled approve trust auth scan pin sampling elicitation isolate sandbox"
	// otherClientsRestrictionKeys restrict a server in other MCP clients, or look as if they did.
	otherClientsRestrictionKeys = "disabled disable allow deny block allowlist denylist blocklist whitelist blacklist filter tool_filter " +
		"allowed_tools enabled_tools include_tools disabled_tools exclude_tools excluded_tools blocked_tools denied_tools " +
		"read_only require_approval approval"
)

// inWordList reports whether key is one of the space-separated words in set.
func inWordList(key, set string) bool { return slices.Contains(strings.Fields(set), key) }

func joinPath(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// block returns a mapping's entries by key, for the space-separated keys in known, and reports all
// other keys. A value that is not a mapping is reported with the given severity.
func (s *sectionReader) block(f field, severity Severity, known string) map[string]field {
	entries := map[string]field{}
	for _, entry := range s.entries(f, severity) {
		if inWordList(entry.key, known) {
			entries[entry.key] = entry
		} else {
			s.reportUnknown(entry, f.path, strings.Fields(known))
		}
	}
	return entries
}

// entries returns a mapping's entries with their paths set. A duplicate key is an error, and only
// its first entry is returned.
func (s *sectionReader) entries(f field, severity Severity) []field {
	if f.kind != mapping {
		if f.kind != null {
			s.reportInvalid(severity, f, "a mapping, with one indented key: value on each line")
		}
		return nil
	}
	var entries []field
	lines := map[string]int{}
	for _, entry := range f.children {
		entry.path = joinPath(f.path, printableKey(entry.key))
		if first, ok := lines[entry.key]; ok {
			s.report(Error, entry.line, fmt.Sprintf("%s is set twice, first on %s", entry.path, s.cfg.describeLine(first, entry.line)), "merge the two")
			continue
		}
		lines[entry.key] = entry.line
		entries = append(entries, entry)
	}
	return entries
}

// reportUnknown reports the unknown key f in the block at the path parent, which is empty for a
// server's own keys. It is a warning, unless ignoring the key could lift a restriction.
func (s *sectionReader) reportUnknown(f field, parent string, known []string) {
	message, hint := "unknown key "+f.path, "remove it, or see docs/config.md"
	meant := Suggest(f.key, known)
	if meant != "" {
		hint = "did you mean " + meant + "?"
	}
	severity := Warning
	// Every key of these blocks is a restriction.
	inRestrictingBlock := parent == "tools" || parent == "talaria.messaging" ||
		parent == "talaria.http" || strings.HasPrefix(parent, "talaria.http.")
	misspeltRestriction := inWordList(meant, restrictionKeys) ||
		parent == "oauth" && inWordList(meant, "scope issuer") || parent == "sampling" && meant != "" ||
		parent == "talaria" && meant == "projects"
	if inRestrictingBlock || misspeltRestriction {
		severity = Error
	}
	restriction := Suggest(f.key, strings.Fields(toolsKeys+" "+restrictionKeys))
	nested, hasNested := findNestedRestriction(f)
	switch {
	case isDottedRestriction(f.key):
		severity, message, hint = Error, f.path+" has dots in its name, which YAML does not read as nesting", dottedKeyHint
	case isCallPolicy(f):
		severity = Error
		if meant == "" {
			message, hint = f.path+" is mis-indented", placementHint(f.key)
		}
	case meant != "" && restriction != f.key && !hasNested:
	// This is an ordinary misspelling of a key of this block.
	case restriction != "" && restriction != meant:
		// The key is a restriction that belongs in another block.
		severity, message, hint = Error, f.path+" is mis-indented", placementHint(restriction)
	case Suggest(f.key, strings.Fields(otherClientsRestrictionKeys)) != "":
		message, hint = f.path+" is not a Talaria key", "restrict a server with enabled, tools.include or tools.exclude"
		// A false or empty value restricts nothing, so it remains a warning.
		if on, ok := ParseBool(f.text); on || !ok && (f.kind == scalar || len(f.children) > 0) {
			severity = Error
		}
	case meant != "":
		// The key is misspelt, and it is or contains a restriction.
		severity = Error
	case parent == "" && isServer(f):
		message, hint = f.path+" looks like a mis-indented server", "line it up with the other server names"
		if hasNested {
			severity = Error
		}
	case hasNested:
		severity, message, hint = Error, fmt.Sprintf("%s is mis-indented under the unknown key %s", nested.key, f.path), placementHint(nested.key)
	case parent != "" && s.server != "" && inWordList(f.key, serverKeys):
		message, hint = f.path+" is mis-indented", placementHint(f.key)
	case parent == "" && f.key == "type":
		hint = "did you mean transport?"
	}
	confinement, confines := findConfinement(f)
	if confines && severity != Error && (s.server != "" || parent == "talaria") {
		s.reportConfinement(confinement)
		return
	}
	s.report(severity, f.line, message, hint)
}

const dottedKeyHint = "put each part on its own line, indented below the one before"

// isDottedRestriction reports whether key is a path to a restriction, such as tools.exclude.
func isDottedRestriction(key string) bool {
	parts := strings.Split(key, ".")
	return len(parts) > 1 && slices.ContainsFunc(parts, func(part string) bool { return inWordList(part, toolsKeys+" overrides results "+restrictionKeys) })
}

// findNestedRestriction returns the first restricting key at any depth below f.
func findNestedRestriction(f field) (field, bool) {
	for _, child := range f.children {
		if inWordList(child.key, toolsKeys+" tools approve trust scan pin sandbox") || isCallPolicy(child) {
			return child, true
		}
		if found, ok := findNestedRestriction(child); ok {
			return found, true
		}
	}
	return field{}, false
}

// reportNestedRestriction reports an error, and returns true, if a restriction was indented into f,
// a value that is not read.
func (s *sectionReader) reportNestedRestriction(f field) bool {
	restriction, ok := findNestedRestriction(f)
	if enabled := f.all("enabled"); !ok && s.server != "" && len(enabled) > 0 {
		restriction, ok = enabled[0], true
	}
	if ok {
		s.report(Error, restriction.line, restriction.key+" is mis-indented under "+f.path, placementHint(restriction.key))
	}
	return ok
}

// placementHint says where a misplaced key belongs.
func placementHint(key string) string {
	switch {
	case inWordList(key, toolsKeys):
		return key + ": belongs under a server's tools:, indented further than it"
	case inWordList(key, "require fixed otherwise"):
		return key + ": belongs under a tool's name, in a server's overrides:"
	case inWordList(key, "secrets max_chars"):
		return key + ": belongs under a server's results:, indented further than it"
	}
	return key + ": belongs under a server's name, level with its command: or url:"
}

// isServer reports whether f looks like a server's entry.
func isServer(f field) bool { return f.has("command", "url") }
