package clientconfig

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// This file reads VS Code's sandbox settings. Those allow some writes and hosts, and deny some paths and
// hosts. Talaria's sandbox only allows, so a server whose deny rules would be lost is turned off.

// sandboxRules are the lists of one or more sandbox objects, by a name such as "filesystem.denyRead".
type sandboxRules map[string][]string

// readSandbox reads an entry that has sandboxEnabled. shared is the sandbox object at the top of its file,
// whose deny rules apply to every sandboxed server.
func (m Machine) readSandbox(s *Server, own, shared any) {
	rules := sandboxRules{}
	rules.add(s, shared)
	delete(rules, "filesystem.allowWrite")
	delete(rules, "network.allowedDomains")
	rules.add(s, own)

	s.Sandbox = &config.RawSandbox{}
	s.note("its sandbox lets it read none of your files but the folders that it writes; talaria mcp sandbox grants more")
	for _, path := range rules["filesystem.allowWrite"] {
		path = s.sandboxPath(path)
		if strings.ContainsAny(path, "*?[") {
			s.note("its sandbox does not allow writing to %s, because that is a pattern", path)
		} else {
			s.Sandbox.Write = append(s.Sandbox.Write, path)
		}
	}
	var hosts []config.HostPattern
	for _, text := range rules["network.allowedDomains"] {
		if host, ok := config.ParseHostPattern(text); ok && text != "all" && text != "none" {
			hosts, s.Sandbox.Network = append(hosts, host), append(s.Sandbox.Network, text)
		} else {
			s.note("its sandbox does not allow %.100q, because that is not a host", text)
		}
	}

	for _, denied := range slices.Concat(rules["filesystem.denyRead"], rules["filesystem.denyWrite"]) {
		granted := s.Sandbox.Write
		if slices.Contains(rules["filesystem.denyRead"], denied) {
			granted = slices.Concat(granted, []string{"/etc", "/usr"})
		}
		if slices.ContainsFunc(granted, func(folder string) bool { return m.overlap(s.sandboxPath(denied), folder) }) {
			s.turnOff("its sandbox denies " + denied + " inside a folder that it allows, which Talaria's can't do")
		}
	}
	for _, text := range rules["network.deniedDomains"] {
		denied, ok := config.ParseHostPattern(text)
		overlaps := func(host config.HostPattern) bool {
			return !ok || denied.Match(host.Host, denied.Port) || host.Match(denied.Host, host.Port)
		}
		if slices.ContainsFunc(hosts, overlaps) {
			s.turnOff("its sandbox denies " + text + " among the hosts that it allows, which Talaria's can't do")
		}
	}
}

// add adds the lists of a sandbox object, which may be nil. A setting that is not known turns s off.
func (r sandboxRules) add(s *Server, sandbox any) {
	const known = "filesystem.allowWrite filesystem.denyRead filesystem.denyWrite network.allowedDomains network.deniedDomains"
	table := func(name string, value any) object {
		t, ok := value.(object)
		if !ok && value != nil {
			s.turnOff(name + " may restrict it, and is not understood")
		}
		return t
	}
	sections := table("sandbox", sandbox)
	for _, section := range sortedKeys(sections) {
		lists := table("sandbox."+section, sections[section])
		for _, key := range sortedKeys(lists) {
			name := section + "." + key
			texts, ok := textList(lists[key])
			if !ok || !inWordList(name, known) {
				s.turnOff("sandbox." + name + " may restrict it, and is not understood")
			}
			r[name] = append(r[name], texts...)
		}
	}
}

// sandboxPath returns a path of a sandbox object in Talaria's syntax. A relative one is in the workspace.
func (s *Server) sandboxPath(path string) string {
	if !filepath.IsAbs(path) && !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "~") && !strings.HasPrefix(path, "$") {
		path = "${workspaceFolder}/" + path
	}
	return filepath.Clean(s.translate(strings.TrimSuffix(path, "/**")))
}

// overlap reports whether a denied path or pattern may be in a folder, or hold it. A variable other than
// ${userHome} is compared as text.
func (m Machine) overlap(denied, folder string) bool {
	if i := strings.IndexAny(denied, "*?["); i >= 0 {
		denied = filepath.Dir(denied[:i] + "x")
	}
	home := strings.NewReplacer("${userHome}", m.Home, "${HOME}", m.Home, "~", m.Home)
	denied, folder = home.Replace(denied), home.Replace(folder)
	return config.IsUnder(denied, folder) || config.IsUnder(folder, denied)
}
