package config

import (
	"fmt"
	"slices"
	"strings"
)

// A Role is what one OIDC group or OAuth scope allows. Its parts mean what those of a token do.
type Role struct {
	// Toolsets are full toolset names or [AllToolsets], including the toolsets that Tools name.
	Toolsets []string
	Tools    []ToolRule
	ReadOnly bool
	Rate     int // calls a minute; 0 if the role sets none
}

// A ToolRule matches tools of one toolset by their original names.
type ToolRule struct {
	Toolset string `json:"toolset"`
	Glob    string `json:"glob"`
}

// readRoles reads a mapping from OAuth scopes or groups to roles. Their toolsets stay as typed, and each
// rule is whole in its Glob, until [loader.resolveRoles] runs.
func (s *sectionReader) readRoles(f field) map[string]Role {
	roles := map[string]Role{}
	for _, entry := range s.entries(f, Error) {
		role := s.readRole(entry)
		if len(role.Toolsets)+len(role.Tools)+role.Rate > 0 {
			roles[entry.key] = role
		}
	}
	return roles
}

// readRole reads toolsets, or a mapping that also has restrictions. A restriction that is empty or can't
// be read is an error, because ignoring it would allow more than was meant.
func (s *sectionReader) readRole(f field) (role Role) {
	toolsets := f
	if f.kind == mapping {
		keys := s.block(f, Error, "toolsets tools read_only rate")
		toolsets = keys["toolsets"]
		for _, rule := range s.names(keys["tools"]) {
			role.Tools = append(role.Tools, ToolRule{Glob: rule.Text})
		}
		role.ReadOnly, role.Rate = s.boolean(keys["read_only"], Error, true) && f.has("read_only"), s.count(keys["rate"], 0)
		switch {
		case f.has("tools") && role.Tools == nil:
			s.report(Error, f.line, f.path+".tools is empty", "name tools as SERVER:GLOB, or remove it")
		case f.has("rate") && role.Rate == 0:
			s.report(Error, f.line, f.path+".rate is not a number of calls a minute", "write a whole number above 0, or remove it")
		case !f.has("toolsets", "tools") && (role.ReadOnly || role.Rate == 0):
			s.report(Error, f.line, f.path+" has neither toolsets nor tools", "add toolsets: all for every server")
		}
	}
	for _, name := range s.toolsetNames(toolsets) {
		role.Toolsets = append(role.Toolsets, name.Text)
	}
	return role
}

// resolveRoles replaces the names in the oidc block's roles with full toolset names, and warns about
// unknown ones. It runs after the servers have been read.
func (l *loader) resolveRoles(talaria field) {
	s := l.newSectionReader("")
	oidc := l.cfg.HTTP.OIDC
	for key, roles := range map[string]map[string]Role{"scopes": oidc.Scopes, "groups": oidc.Groups} {
		for _, block := range talaria.find("http", "oidc", key) {
			for _, entry := range block.children {
				role, ok := roles[entry.key]
				if ok {
					roles[entry.key] = s.resolveRole(role, "talaria.http.oidc."+key, entry.line)
				}
			}
		}
	}
	s.publish("")
}

// resolveRole returns a role with full toolset names. If one of its rules can't be resolved, the role allows
// nothing, because the toolset that the rule was meant for might be left unrestricted.
func (s *sectionReader) resolveRole(typed Role, path string, line int) Role {
	role := Role{ReadOnly: typed.ReadOnly, Rate: typed.Rate}
	for _, name := range typed.Toolsets {
		note := s.cfg.ToolsetAmbiguity(name)
		if note != "" {
			s.report(Warning, line, "in "+path+", "+note, "")
		}
		toolset, ok := s.cfg.ResolveToolset(name)
		if !ok {
			s.report(Warning, line, path+" names the toolset "+printableKey(name)+", which does not exist", "talaria mcp list shows the servers")
			toolset.Name = name
		}
		role.Toolsets = append(role.Toolsets, toolset.Name)
	}
	for _, text := range typed.Tools {
		rule, err := s.cfg.ParseToolRule(text.Glob, typed.Toolsets, "")
		if err != nil {
			s.report(Warning, line, fmt.Sprintf("a role in %s allows nothing: %v", path, err), "")
			return Role{Rate: typed.Rate}
		}
		role.Tools = append(role.Tools, rule)
		if !slices.Contains(role.Toolsets, rule.Toolset) {
			role.Toolsets = append(role.Toolsets, rule.Toolset)
		}
	}
	return role
}

// ParseToolRule reads SERVER:GLOB. It refuses an ambiguous rule, because a rule that narrows the wrong
// toolset leaves the intended one unrestricted. toolsets are the names that were written beside the rule.
// prefix is "--" if both came from flags, and is for the errors.
func (c *Config) ParseToolRule(text string, toolsets []string, prefix string) (ToolRule, error) {
	errSyntax := fmt.Errorf("write %stools as SERVER:GLOB, such as 'github:list_*', once for each glob", prefix)
	if !strings.Contains(text, ":") {
		return ToolRule{}, errSyntax
	}
	text = strings.TrimLeft(text, " \t")
	refs, err := c.ParseToolRef(text)
	if err != nil {
		return ToolRule{}, err
	}
	ref, last := refs[0], refs[len(refs)-1]
	if ref.Tool != last.Tool {
		return ToolRule{}, fmt.Errorf("%stools %q fits both %s and %s; rename one of those servers", prefix, text, ref.Toolset.Name, last.Toolset.Name)
	}
	if ref.Tool == "" || strings.Contains(ref.Tool, ",") {
		return ToolRule{}, errSyntax
	}
	// One word can be a server's name here and another server's toolset among the toolsets.
	for _, name := range toolsets {
		name = strings.TrimSpace(name)
		toolset, _ := c.ResolveToolset(name)
		if text == name+":"+ref.Tool && toolset.Server != nil && toolset.Name != ref.Toolset.Name {
			return ToolRule{}, fmt.Errorf("%q is the server %q in %stoolsets, but the server %[1]q in %[3]stools; write %[4]s or %[5]s",
				name, toolset.Server.Name, prefix, c.ShortToolsetName(toolset.Server), ref.Toolset.Name)
		}
	}
	return ToolRule{Toolset: ref.Toolset.Name, Glob: ref.Tool}, nil
}
