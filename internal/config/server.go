package config

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

const minKeepalive = 5 * time.Second

func defaultServer() Server {
	return Server{
		Connection:         Connection{Transport: Stdio, Protocol: ProtocolAuto, Sampling: true, Elicitation: true},
		Tools:              Tools{Resources: true, Prompts: true},
		Timeout:            120 * time.Second,
		ConnectTimeout:     60 * time.Second,
		Keepalive:          180 * time.Second,
		Sampling:           defaultSampling(),
		ElicitationTimeout: 300 * time.Second,
		ToolName:           "mcp_{server}_{tool}",
		Breaker:            Breaker{Failures: 3, Cooldown: 60 * time.Second},
		Guard:              Guard{Scan: ScanBlock, Pin: PinWarn},
	}
}

// readServer reads one entry of mcp_servers, and reports whether it is enabled.
func (s *sectionReader) readServer(f field) (srv *Server, enabled bool) {
	srv = new(s.defaults)
	srv.Name, srv.Line = f.key, f.line
	if f.kind != mapping {
		if f.looksLikeMapping() || unusualSpace.MatchString(f.text) {
			f.path = "the entry"
			s.reportInvalid(Error, f, "a mapping")
		} else if s.firstError() == nil {
			s.report(Error, f.line, "the entry has no settings, or they are mis-indented", "indent command: or url: under the name")
		}
		return srv, true
	}
	keys := s.block(f, Error, serverKeys)
	// An entry with two enabled keys counts as enabled, so that the error about the duplicate is
	// reported and keeps it off.
	enabled = s.boolean(keys["enabled"], Error, true) || len(f.all("enabled")) > 1

	s.readConnection(&srv.Connection, f.line, keys)
	s.readAuth(&srv.Connection, keys)
	s.confine(&srv.Connection, keys["sandbox"])
	s.readTools(&srv.Tools, keys["tools"])
	s.readLifecycle(srv, keys)
	srv.Timeout = s.seconds(keys["timeout"], srv.Timeout)
	srv.ConnectTimeout = s.seconds(keys["connect_timeout"], srv.ConnectTimeout)
	srv.Parallel = s.boolean(keys["supports_parallel_tool_calls"], Warning, false)
	srv.AllowToolOverride = s.boolean(keys["allow_tool_override"], Warning, false)
	srv.Isolate = s.readIsolation(keys["isolate"])
	if srv.Connection.CallerHeader.Name != "" {
		s.requireCallerIsolation(srv, keys["isolate"], "an identity_header that names the caller")
	}
	s.finishReferences(srv, keys["isolate"])
	s.readInheritable(srv, keys)
	s.readGuard(&srv.Guard, keys)
	s.readApprovals(srv, keys)
	s.readCallPolicy(srv, keys)

	if roots := keys["roots"]; roots.kind == list && len(roots.children) > 0 {
		s.reportConfinement(roots)
	} else {
		srv.Connection.Roots = s.boolean(roots, Warning, false)
	}
	s.readSampling(srv, keys["sampling"])
	var elicitation map[string]field
	srv.Connection.Elicitation, elicitation = s.enabledBlock(keys["elicitation"], "enabled timeout")
	srv.ElicitationTimeout = s.seconds(elicitation["timeout"], srv.ElicitationTimeout)
	return srv, enabled
}

// enabledBlock reads a block that has an enabled key, or a boolean in place of the block. A missing
// value means on.
func (s *sectionReader) enabledBlock(f field, known string) (on bool, keys map[string]field) {
	if f.kind == scalar {
		return s.boolean(f, Error, true), nil
	}
	keys = s.block(f, Error, known)
	return s.boolean(keys["enabled"], Error, true), keys
}

// readLifecycle reads when a server is started, checked and stopped. The two time limits may be in
// the entry itself, which takes precedence, or under lifecycle.
func (s *sectionReader) readLifecycle(srv *Server, keys map[string]field) {
	lifecycle := s.block(keys["lifecycle"], Warning, "idle_timeout_seconds max_lifetime_seconds")
	either := func(key string) time.Duration { return s.secondsOrZero(keys[key], s.secondsOrZero(lifecycle[key], 0)) }
	srv.IdleTimeout, srv.MaxLifetime = either("idle_timeout_seconds"), either("max_lifetime_seconds")
	srv.Lazy = s.boolean(keys["lazy"], Warning, false)

	keepalive := keys["keepalive_interval"]
	srv.Keepalive = s.secondsOrZero(keepalive, srv.Keepalive)
	if srv.Keepalive < minKeepalive {
		s.report(Warning, keepalive.line, "keepalive_interval is below the minimum", "5 seconds are used")
		srv.Keepalive = minKeepalive
	}
}

var toolNameTemplate = regexp.MustCompile(`^(?:[A-Za-z0-9_]|\{server\}|\{tool\})+$`)

// readInheritable reads tool_name and breaker, which the talaria block sets for all servers and a
// server can set for itself.
func (s *sectionReader) readInheritable(srv *Server, keys map[string]field) {
	const want = `letters, digits and _ around {tool} and {server}, in quotes, such as "mcp_{server}_{tool}"`
	if name, ok := s.text(keys["tool_name"], Warning, want); ok {
		if toolNameTemplate.MatchString(name) && strings.Contains(name, "{tool}") {
			srv.ToolName = name
		} else {
			s.reportInvalid(Warning, keys["tool_name"], want)
		}
	}
	breaker := s.block(keys["breaker"], Warning, "failures cooldown_seconds")
	srv.Breaker.Failures = s.count(breaker["failures"], srv.Breaker.Failures)
	srv.Breaker.Cooldown = s.seconds(breaker["cooldown_seconds"], srv.Breaker.Cooldown)
}

func (s *sectionReader) readTools(tools *Tools, f field) {
	if f.kind == list || f.kind == scalar && !f.looksLikeMapping() {
		s.report(Error, f.line, "tools must be a mapping", "put the names under include: or exclude:, indented below tools:")
		return
	}
	keys := s.block(f, Error, toolsKeys)
	include, exclude := keys["include"], keys["exclude"]
	tools.HasInclude = include.kind != null
	tools.Include, tools.Exclude = s.filter(include), s.filter(exclude)
	tools.Resources = s.boolean(keys["resources"], Error, true)
	tools.Prompts = s.boolean(keys["prompts"], Error, true)

	switch {
	case !tools.HasInclude:
	case len(tools.Include) == 0:
		tools.EmptyIncludeLine = include.line
	case len(tools.Exclude) == 0:
	case exclude.isManaged() && !include.isManaged() && s.project != "":
		s.report(Error, include.line, "include would take the place of the administrator's exclude ("+s.cfg.Place(exclude.line)+")", "remove include")
	case exclude.isManaged() && !include.isManaged():
		s.report(Warning, include.line, "the administrator's exclude ("+s.cfg.Place(exclude.line)+") is not used, because include is set",
			"leave those tools out of include")
	default:
		s.report(Note, exclude.line, "exclude is not used, because include is set", "leave those tools out of include")
	}
}

// severalNames matches a filter entry that holds more than one name: "a, b", "a|b", or a list whose
// dashes don't line up.
var severalNames = regexp.MustCompile(`[,，、|]|\n|(?:^|\s)-\s?\w`)

// filter reads a list of tool names or globs. An entry that is evidently mistyped is an error,
// because it would silently match nothing.
func (s *sectionReader) filter(f field) []Pattern {
	if word := strings.ToLower(f.text); word == "true" || word == "false" {
		s.reportInvalid(Error, f, "a tool's name or a list of names")
		return nil
	}
	patterns := s.names(f)
	for _, p := range patterns {
		if severalNames.MatchString(p.Text) {
			s.report(Error, p.Line, fmt.Sprintf("an entry of %s is mis-indented or holds several names", f.path),
				`write [one, two], or one "- name" on each line with the dashes lined up`)
		} else if strings.ContainsAny(p.Text, "“”‘’「」［］【】") {
			s.report(Error, p.Line, "an entry of "+f.path+" has typographic quotes or brackets, which YAML reads as part of the name", `write plain ones: ["name"]`)
		}
	}
	return patterns
}
