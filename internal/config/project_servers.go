package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// This file applies a project's block to the general servers, which are those of the top-level
// mcp_servers.

// narrowingKeys are the keys of a project's entry that has no command or url.
const narrowingKeys = "tools enabled approve trust overrides results labels sandbox"

// A Narrowing is a project's entry that restricts a general server further. All but its include and
// exclude are already part of the [Server]'s own fields.
type Narrowing struct {
	Line  int   // the line of the entry's name
	Tools Tools // a tool is offered only if this filter allows it too
}

// A projectReader reads the block of the project that applies.
type projectReader struct {
	*loader
	block     *projectBlock
	toolsets  field           // its line is 0 if the key is absent
	own       []*serverReader // the entries that have a command or a url
	narrowing []*serverReader // the other entries
}

// inProject returns a loader for a project's block. Its problems name the project, and
// ${workspaceFolder} is the project's folder.
func (l *loader) inProject(folder string) *loader {
	return &loader{loadState: l.loadState, project: folder}
}

// openProject reads the layout of a project's block, which may be nil. A mistake in the layout may
// hide a restriction of any server, so it keeps all of them off in this project.
func (l *loader) openProject(block *projectBlock) *projectReader {
	if block == nil {
		return &projectReader{loader: l}
	}
	p := &projectReader{loader: l.inProject(block.Folder), block: block}
	s := p.newSectionReader("")
	f := block.field
	if f.kind != mapping && f.kind != null {
		s.report(Error, f.line, "the project's settings must be a mapping", "indent toolsets: or mcp_servers: under the folder")
		f = field{}
	}
	var servers field
	for _, child := range s.entries(f, Error) {
		switch child.key {
		case "toolsets":
			p.toolsets = child
		case "mcp_servers":
			servers = child
		default:
			s.reportUnknownProjectKey(child)
		}
	}
	for _, stray := range block.misindented {
		s.report(Error, stray.line, printableKey(stray.key)+" is level with the projects' folders", "indent it under the folder, or write the folder's whole path")
	}
	if stray, ok := findMisindentedToolsets(servers); ok {
		s.report(Error, stray.line, "toolsets is mis-indented under mcp_servers", "line it up with the project's mcp_servers:")
	}
	s.publishForAllServers()
	for _, e := range p.listServers(servers) {
		if isServer(e.field) {
			e.applyManagedEntry()
			p.own = append(p.own, e)
		} else {
			p.narrowing = append(p.narrowing, e)
		}
	}
	return p
}

// reportUnknownProjectKey reports a key of a project's block. It is an error, unless the key is a
// single value that resembles no setting.
func (s *sectionReader) reportUnknownProjectKey(f field) {
	severity, hint := Error, "a project has only toolsets: and mcp_servers:"
	settings := strings.Fields(serverKeys + " " + toolsKeys + " " + otherClientsRestrictionKeys)
	if meant := Suggest(f.key, strings.Fields(projectKeys)); meant != "" {
		hint = "did you mean " + meant + "?"
	} else if f.kind == scalar && inWordList(f.key, "name title description note notes comment") {
		severity = Warning
	} else if Suggest(f.key, settings) != "" {
		hint = "a server's settings belong under its name, in the project's mcp_servers:"
	}
	s.report(severity, f.line, "unknown key "+f.path, hint)
}

// findMisindentedToolsets returns a toolsets key at any depth below f.
func findMisindentedToolsets(f field) (field, bool) {
	for _, child := range f.children {
		if child.key == "toolsets" && child.kind != mapping && (child.kind == list || !inWordList(f.key, openBlockKeys)) {
			return child, true
		}
		if found, ok := findMisindentedToolsets(child); ok {
			return found, true
		}
	}
	return field{}, false
}

// applyManagedEntry applies the administrator's general entry of the same name to a project's own
// server, which could otherwise be used to get round that entry.
func (e *serverReader) applyManagedEntry() {
	for i, managed := range e.managed.root.find("mcp_servers", e.server) {
		switch {
		case managed.kind == null:
		case isServer(managed) && e.field.line < 0:
			// The administrator has replaced their own server.
		case isServer(managed) || managed.kind != mapping || i > 0:
			e.report(Error, e.field.line, "the administrator defines this server in "+e.cfg.Place(managed.line)+", so a project can't replace it",
				"remove the project's command or url, or rename its server")
		default:
			e.field = overlay(e.field, managed)
		}
	}
}

// apply changes [Config.Servers] from the general servers into those that the project sees.
// disabled holds the line of each server in agent.disabled_toolsets.
func (p *projectReader) apply(disabled map[string]int) {
	if p.block == nil {
		return
	}
	p.cfg.Project = p.block.Folder
	for _, e := range p.narrowing {
		e.narrow()
	}
	for _, e := range slices.Concat(p.own, p.narrowing) {
		p.checkMisindentedEntries(e)
	}
	general := slices.Clone(p.cfg.Servers)
	for _, e := range p.own {
		server := e.finish(disabled[e.server])
		if i := slices.IndexFunc(general, func(other *Server) bool { return other.Name == server.Name }); i >= 0 {
			p.noteLostRestrictions(general[i], server)
			p.cfg.Servers[i] = server
		} else {
			p.cfg.Servers = append(p.cfg.Servers, server)
		}
	}
	p.chooseToolsets()
}

// placeInProject makes a server, which has just been read from a project's block, the project's own.
func (s *sectionReader) placeInProject(server *Server) {
	server.Project = s.project
	if c := &server.Connection; c.Command != "" && !filepath.IsAbs(c.Dir) {
		c.Dir = filepath.Join(s.project, c.Dir)
	}
	if server.Isolate == IsolateNone {
		server.Isolate = IsolateProject
	}
}

// turnOff turns a server off, unless it is off already.
func (s *Server) turnOff(kind OffKind, reason string) {
	if s.Off == nil {
		s.Off = &Off{kind, reason}
	}
}

// chooseToolsets turns off the general servers that the project's toolsets key does not name.
func (p *projectReader) chooseToolsets() {
	if p.toolsets.line == 0 {
		return
	}
	s := p.newSectionReader("")
	if p.toolsets.kind == null {
		s.report(Error, p.toolsets.line, "toolsets has no value", "write [] for no general server, or remove the key for all of them")
	}
	chosen := map[string]bool{}
	for _, name := range s.toolsetNames(p.toolsets) {
		toolset, _ := p.cfg.ResolveToolset(name.Text)
		chosen[toolset.Name] = true
		if toolset.Server == nil && toolset.Name != AllToolsets {
			s.report(Warning, name.Line, "an entry of toolsets names no server", p.cfg.suggestServer(name.Text, "remove it"))
		}
	}
	for _, server := range p.cfg.Servers {
		switch problem := s.firstError(); {
		case server.Project != "":
		case problem != nil:
			server.turnOff(OffInvalid, problem.reason())
		case !chosen[AllToolsets] && !chosen[server.Toolset()]:
			server.NotChosenLine = p.toolsets.line
			server.turnOff(OffDisabled, "not in the toolsets of the project "+p.project+p.cfg.managedSuffix(p.toolsets.line))
		}
	}
	s.publish("the general servers stay off")
}

// closestServer returns the server whose name or toolset a mistyped name resembles, or nil.
func (c *Config) closestServer(name string) *Server {
	var names []string
	for _, server := range c.Servers {
		names = append(names, server.Name, server.Toolset())
	}
	server, _ := c.ResolveServer(Suggest(name, names))
	return server
}

// suggestServer returns a hint that names the closest server, or else fallback.
func (c *Config) suggestServer(name, fallback string) string {
	if server := c.closestServer(name); server != nil {
		return fmt.Sprintf("did you mean %q?", server.Name)
	}
	return fallback
}

// narrow reads an entry without a command or url, and adds its restrictions to the general server
// of its name. If the name is mistyped, the server that it resembles stays off.
func (e *serverReader) narrow() {
	if e.field.kind != mapping {
		e.report(Error, e.field.line, "the entry has no settings, or they are mis-indented", "indent them under the name")
		e.field = field{line: e.field.line}
	}
	keys := map[string]field{}
	for _, f := range e.entries(e.field, Error) {
		hint := "without a command or url, an entry has only tools, enabled, approve, trust, overrides, results, labels and sandbox"
		if inWordList(f.key, narrowingKeys) {
			keys[f.key] = f
			continue
		} else if meant := Suggest(f.key, strings.Fields(narrowingKeys+" command url")); meant != "" {
			hint = "did you mean " + meant + "?"
		}
		e.report(Error, f.line, f.path+" can't be set for a general server in one project", hint)
	}
	var entry Server
	e.readTools(&entry.Tools, keys["tools"])
	e.readApprovals(&entry, keys)
	e.readCallPolicy(&entry, keys)
	enabled := e.boolean(keys["enabled"], Error, true)

	server := e.cfg.Server(e.server)
	if server == nil {
		severity := Warning
		server = e.cfg.closestServer(e.server)
		if server != nil {
			severity = Error
		}
		e.report(severity, e.field.line, fmt.Sprintf("the entry %.64q has no command or url, and there is no general server of that name to narrow", e.server),
			e.cfg.suggestServer(e.server, "add a command or url, or remove the entry"))
	}
	if server == nil {
		e.publish(fmt.Sprintf("server %q is not loaded", e.server))
		return
	}
	if server.Name == e.server {
		e.confine(&server.Connection, keys["sandbox"])
	}
	if problem := e.firstError(); problem != nil {
		server.turnOff(OffInvalid, problem.reason())
	} else if !enabled {
		server.turnOff(OffDisabled, "enabled is false in the project "+e.project+e.cfg.managedSuffix(keys["enabled"].line))
	}
	if server.Name == e.server {
		server.Narrowing = &Narrowing{Line: e.field.line, Tools: entry.Tools}
		server.Tools.Resources = server.Tools.Resources && entry.Tools.Resources
		server.Tools.Prompts = server.Tools.Prompts && entry.Tools.Prompts
		server.Approve = slices.Concat(server.Approve, entry.Approve)
		server.Untrusted = server.Untrusted || entry.Untrusted
		server.Overrides = slices.Concat(server.Overrides, entry.Overrides)
		server.Results = server.Results.stricter(entry.Results)
		server.Labels |= entry.Labels
	}
	e.publish(fmt.Sprintf("server %q stays off", server.Name))
}

// checkMisindentedEntries turns off each general server whose entry in the project was indented
// into the entry e.
func (p *projectReader) checkMisindentedEntries(e *serverReader) {
	for _, f := range e.field.children {
		if server := p.cfg.Server(f.key); server != nil && !inWordList(f.key, serverKeys) && (f.kind == mapping || f.kind == null) {
			s := p.newSectionReader(f.key)
			s.report(Error, f.line, fmt.Sprintf("its entry is mis-indented under %q", e.server), "line it up with the other server names")
			server.turnOff(OffInvalid, s.firstError().reason())
			s.publish(fmt.Sprintf("server %q stays off", f.key))
		}
	}
}

// enforceUnusedBlocks turns off the servers that are restricted by a block that should apply to
// the folder but does not: one that has a mistake, or one of the administrator's that a deeper
// project of the user's would take the place of. applied may be nil.
func (l *loader) enforceUnusedBlocks(blocks []*projectBlock, applied *projectBlock) {
	isUsers := applied != nil && len(l.managed.root.find("talaria", "projects", applied.Key)) == 0
	for _, block := range blocks {
		overridden := isUsers && block != applied && block.field.isManaged()
		if block.fault == nil && !overridden || !block.mayHold(l.cfg.Folder) {
			continue
		}
		fault := block.fault
		if fault == nil {
			s := l.inProject(applied.Folder).newSectionReader("")
			s.report(Error, applied.Line, "the administrator has settings for the project "+block.Folder+", which holds this one", "move this block's settings to that project")
			fault = s.firstError()
			s.publish("the servers that the administrator restricts stay off")
		}
		for _, server := range l.cfg.Servers {
			if block.restricts(server) {
				server.turnOff(OffInvalid, fmt.Sprintf("the project %.200q restricts it, but is not used: %s", block.Key, fault.reason()))
			}
		}
	}
}

// restricts reports whether the block, if it were used, might hide, narrow or replace a server.
func (b *projectBlock) restricts(server *Server) bool {
	isServerName := func(f field) bool { return f.text == server.Name || f.text == server.Toolset() }
	return len(b.misindented) > 0 || slices.ContainsFunc(b.field.children, func(f field) bool {
		switch f.key {
		case "toolsets":
			return server.Project == "" && !slices.ContainsFunc(f.items(), isServerName)
		case "mcp_servers":
			return f.has(server.Name) || f.kind != mapping && f.kind != null
		default:
			return true
		}
	})
}
