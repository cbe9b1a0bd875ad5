package config

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// This file reads the overall layout of the config, and finds keys that wrong indentation has
// moved out of the block that they were meant for.

// A serverReader collects the problems of one entry of mcp_servers, until [serverReader.finish]
// turns the entry into a [Server].
type serverReader struct {
	*sectionReader
	field field
}

// readFile reads the top-level blocks that Talaria uses. It also searches the other top-level keys
// for settings that were meant to be inside those blocks.
func (l *loader) readFile(root field, choose projectChooser) {
	l.defaults = defaultServer()
	l.defaultErrors = map[string]Problem{}
	l.readSafeMode()
	l.readDefaultTimeout(root)
	talaria := l.topLevelBlock(root, "talaria")
	l.readSettings(talaria)
	l.readMessaging(root, talaria)

	projects := l.listProjects(root, talaria)
	entries := l.dropUnusedManagedEntries(l.listServers(l.topLevelBlock(root, "mcp_servers")), projects)
	var above *serverReader // the server that ends just above the current key
	afterServers := false   // whether the last proper block was mcp_servers
	for _, f := range root.children {
		f.path = printableKey(f.key)
		switch {
		case f.key == "mcp_servers":
			above, afterServers = lastServerIn(entries, f), true
		case f.key == "talaria":
			above, afterServers = nil, false
		case isMisplacedAtTop(f) || !f.anchored && isConfinementAtTop(f):
			l.reportMisplaced(f, above, "at the top level")
		case afterServers && !f.anchored && isServer(f) && (above == nil || f.has("args")):
			s := l.newSectionReader("")
			s.report(Error, f.line, f.path+" looks like a mis-indented server", "indent it under mcp_servers:")
			s.publish("not loaded")
			above = nil
		default:
			l.checkUnknownSection(f)
			above, afterServers = nil, false
		}
	}

	project := l.openProject(l.chooseProject(projects, choose))
	disabled := l.readDisabledToolsets(root, slices.Concat(entries, project.own))
	for _, e := range entries {
		server := e.finish(disabled[e.server])
		l.cfg.Servers, l.cfg.general = append(l.cfg.Servers, server), append(l.cfg.general, new(*server))
	}
	l.notePlatformToolsets(root)
	project.apply(disabled)
	if choose != nil {
		l.enforceUnusedBlocks(projects, project.block)
	}
	l.resolveRoles(talaria)
}

// topLevelBlock returns the top-level block with that key. Pasting a snippet easily duplicates the
// key, so duplicates are merged with a warning, and nothing in the first block is lost.
func (l *loader) topLevelBlock(root field, key string) field {
	var joined field
	for _, f := range root.all(key) {
		if joined.line != 0 {
			s := l.newSectionReader("")
			s.report(Warning, f.line, fmt.Sprintf("%s appears twice, first on %s", key, l.cfg.describeLine(joined.line, f.line)), "merge the two: Talaria reads both, Hermes only the last")
			s.publish("")
		}
		switch {
		case joined.kind == mapping && f.kind == mapping:
			joined.children = slices.Concat(joined.children, f.children)
		case joined.kind == null || joined.kind == mapping && f.kind != null:
			joined = f
		}
	}
	joined.path = key
	return joined
}

// listServers returns a reader for each server in mcp_servers. It reports the keys that are level
// with the servers' names but are not servers.
func (l *loader) listServers(servers field) []*serverReader {
	if servers.kind != mapping {
		if servers.kind != null && (servers.kind != list || len(servers.children) > 0) {
			s := l.newSectionReader("")
			s.report(Error, servers.line, "mcp_servers must be a mapping of names to settings", `write each server as "name:", without a dash`)
			s.publishForAllServers()
		}
		return nil
	}
	var entries []*serverReader
	var above *serverReader
	byName := map[string]*serverReader{}
	for _, f := range servers.children {
		switch first := byName[f.key]; {
		case f.key == "talaria" && !isServer(f) && f.has(strings.Fields(talariaKeys)...):
			l.reportIgnoredSettings(f, "talaria is mis-indented under mcp_servers", "move it to the start of the line")
		case isMisplacedAmongServers(f) || isMisplacedConfinement(f):
			f.path = printableKey(f.key)
			l.reportMisplaced(f, above, "level with the server names")
		case first != nil:
			above = first
			first.report(Error, f.line, "it is defined twice, first on "+l.cfg.describeLine(first.field.line, f.line), "merge the two, or rename one")
		default:
			above = &serverReader{sectionReader: l.newSectionReader(f.key), field: f}
			entries = append(entries, above)
			byName[f.key] = above
			if strings.TrimSpace(f.key) == "" || strings.ContainsFunc(f.key, func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }) {
				above.report(Error, f.line, "its name is empty or has unprintable characters", "rename it")
			}
		}
	}
	return entries
}

// lastServerIn returns the last server in one mcp_servers block of the user's file, or nil.
func lastServerIn(entries []*serverReader, block field) *serverReader {
	byName := map[string]*serverReader{}
	for _, e := range entries {
		byName[e.server] = e
	}
	for _, f := range slices.Backward(block.children) {
		if e := byName[f.key]; e != nil && f.line > 0 {
			return e
		}
	}
	return nil
}

// isMisplacedAmongServers reports whether f, a key directly under mcp_servers, is a setting of a
// server and not a server's name.
func isMisplacedAmongServers(f field) bool {
	if isServer(f) && f.key != "env" || f.has("command") {
		return false
	}
	known := append(strings.Fields(serverKeys), strings.Fields(toolsKeys+" "+otherClientsRestrictionKeys)...)
	if f.kind == mapping || f.kind == null {
		return slices.Contains(known, f.key) || f.has(strings.Fields(toolsKeys)...)
	}
	return Suggest(f.key, known) != ""
}

// isMisplacedAtTop reports whether the top-level key f is a setting of a server. It recognizes only
// a few keys, because Hermes has top-level keys of its own, including tools. A value with an anchor
// is assumed to be there for aliases to use.
func isMisplacedAtTop(f field) bool {
	if f.anchored {
		return false
	}
	if inWordList(f.key, "overrides results labels") {
		return isCallPolicy(f)
	}
	if Suggest(f.key, []string{"tools"}) != "" {
		return slices.ContainsFunc(f.children, func(child field) bool { return Suggest(child.key, strings.Fields(toolsKeys)) != "" })
	}
	return f.kind != mapping && f.kind != null &&
		(inWordList(f.key, "enabled approve trust auth resources prompts sampling elicitation") || Suggest(f.key, []string{"include", "exclude"}) != "")
}

// reportMisplaced reports a setting that is outside every server, as an error of the server above
// it. If there is no such server, a restriction could have been meant for any of them, so all stay
// off.
func (l *loader) reportMisplaced(f field, above *serverReader, where string) {
	message := f.path + " is mis-indented: it is " + where
	key := Suggest(f.key, append(strings.Fields(serverKeys), strings.Fields(toolsKeys)...))
	if key == "" {
		key = "tools"
	}
	hint := placementHint(key)
	if f.asksForConfinement() {
		hint = sandboxHint
	}
	// After the two files are merged, the server above a key of the administrator's may not be the
	// one that is above it in their file.
	if above != nil && !f.isManaged() {
		above.report(Error, f.line, message, hint)
		return
	}
	s := l.newSectionReader("")
	s.report(Error, f.line, message, hint)
	if _, nested := findNestedRestriction(f); nested || isCallPolicy(f) || inWordList(key, toolsKeys+" "+restrictionKeys) {
		s.publishForAllServers()
	} else {
		s.publish("not read")
	}
}

// checkUnknownSection reports a top-level key only if it seems to be meant for Talaria. All other
// keys may be Hermes's.
func (l *loader) checkUnknownSection(f field) {
	switch meant := Suggest(f.key, []string{"mcp_servers", "talaria"}); {
	case f.anchored:
	case strings.HasPrefix(f.key, "mcp_servers.") || strings.HasPrefix(f.key, "talaria."):
		s := l.newSectionReader("")
		severity := Warning
		if _, nested := findNestedRestriction(f); nested || f.has("enabled") || isDottedRestriction(f.key) {
			severity = Error
		}
		s.report(severity, f.line, f.path+" has dots in its name, which YAML does not read as nesting", dottedKeyHint)
		s.publishForAllServers()
	case meant == "talaria":
		l.reportIgnoredSettings(f, "unknown key "+f.path, "did you mean talaria?")
	case f.isManaged() && (meant != "" || f.key == "servers" || f.key == "mcp" && f.has("servers") || f.has("mcp_servers")):
		// The administrator's block may restrict any of the user's servers.
		s := l.newSectionReader("")
		s.report(Error, f.line, f.path+" is, or holds, a misspelt or mis-indented mcp_servers", "write mcp_servers: at the start of the line")
		s.publishForAllServers()
	case meant != "" || inWordList(f.key, "servers mcp") && slices.ContainsFunc(f.children, isServer) || f.key == "mcp" && f.has("servers"):
		s := l.newSectionReader("")
		s.report(Error, f.line, "unknown key "+f.path, "did you mean mcp_servers?")
		s.publish("its servers are not loaded")
	case inWordList(f.key, "scan pin") && f.kind == scalar, f.key == "http" && f.has(strings.Fields(httpKeys)...),
		slices.Contains(strings.Fields(httpKeys), f.key):
		l.reportIgnoredSettings(field{line: f.line, children: []field{f}}, f.path+" is mis-indented: it is at the top level", "indent it under talaria:")
	case f.has("mcp_servers"):
		s := l.newSectionReader("")
		s.report(Warning, f.all("mcp_servers")[0].line, "mcp_servers looks mis-indented under "+f.path+", and is not read", "move it to the start of the line")
		s.publish("")
	}
}

// reportIgnoredSettings reports a talaria block that is misspelt or misplaced, and so is not read.
// It turns off whatever the block would have restricted: the servers, serve --http, or both.
func (l *loader) reportIgnoredSettings(block field, message, hint string) {
	s := l.newSectionReader("")
	_, restrictsServers := findNestedRestriction(block)
	restrictsHTTP := slices.ContainsFunc(block.children, hasHTTPSetting)
	if !restrictsServers && !restrictsHTTP {
		s.report(Warning, block.line, message, hint)
		s.publish("")
		return
	}
	s.report(Error, block.line, message, hint)
	if !restrictsServers {
		s.publishForHTTP()
		return
	}
	if restrictsHTTP {
		l.cfg.HTTP.Off = s.firstError().reason()
	}
	s.publishForAllServers()
}

// finish reads the server and decides whether it is off. disabledAt is the line at which
// agent.disabled_toolsets names the server, or 0.
func (e *serverReader) finish(disabledAt int) *Server {
	layoutProblems := len(e.problems)
	srv, enabled := e.readServer(e.field)
	if e.project != "" {
		e.placeInProject(srv)
	}
	switch {
	case !enabled:
		srv.Off = &Off{OffDisabled, "enabled is false" + e.cfg.managedSuffix(e.field.all("enabled")[0].line)}
	case disabledAt != 0:
		srv.Off = &Off{OffDisabled, "listed in agent.disabled_toolsets" + e.cfg.managedSuffix(disabledAt)}
	case e.cfg.startsItself(srv.Connection):
		srv.Off = &Off{OffSelf, "it would start this same Talaria again"}
	}
	if srv.Off != nil {
		// Problems inside an entry that is off are not reported until the entry is turned on.
		e.problems = e.problems[:layoutProblems]
		if srv.Off.Kind == OffSelf {
			e.report(Note, srv.Line, "skipped, because "+srv.Off.Reason, "")
		}
	} else if p := e.blockingError(); p != nil {
		srv.Off = &Off{OffInvalid, p.reason()}
	}
	if e.cfg.SafeMode {
		srv.Off = &Off{OffDisabled, "HERMES_SAFE_MODE is on"}
	}
	e.publish(fmt.Sprintf("server %q stays off", srv.Name))
	return srv
}

// blockingError returns the error that keeps the server off, or nil. That is its own first error,
// or else an error in a default that it inherits, or else one that keeps every server off.
func (e *serverReader) blockingError() *Problem {
	if p := e.firstError(); p != nil {
		return p
	}
	for _, key := range []string{"scan", "pin"} {
		own := e.field.all(key)
		if p, ok := e.defaultErrors[key]; ok && (len(own) == 0 || own[0].kind != scalar) {
			return &p
		}
	}
	return e.globalError
}
