package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Config is what one client's files say.
type Config struct {
	Servers  []*Server
	Problems []error // files that can't be read

	machine Machine
	files   map[string]object
	rules   []rule
}

// Read reads all of a client's files.
func (m Machine) Read(c Client) *Config {
	setup := &Config{machine: m, files: map[string]object{}}
	places := m.Places(c)
	if c == ClaudeCode {
		for _, dir := range sortedKeys(objectAt(setup.file(m.claudeFile(), ""), "projects")) {
			places = append(places, Place{Client: c, ConfigScope: Local, Path: m.claudeFile(), Keys: []string{"projects", dir, "mcpServers"}, Project: dir})
		}
	}
	for _, place := range places {
		setup.readPlace(place, setup.file(place.Path, place.Project))
	}
	setup.readRules(c, places)
	if slices.ContainsFunc(setup.Servers, func(s *Server) bool { return c == VSCode && filepath.Base(s.Place.Path) == ".mcp.json" }) {
		// Claude Code reads the same file, and its rules must not depend on who is asked.
		setup.rules = append(setup.rules, m.Read(ClaudeCode).rulesFor(".mcp.json")...)
	}
	setup.applyRules()
	return setup
}

// file reads a file once. One that is broken may hold a restriction, so no
// server that it could concern is usable.
func (setup *Config) file(path, project string) object {
	root, known := setup.files[path]
	if known {
		return root
	}
	root, err := decodeFile(path)
	if setup.files[path] = root; err != nil {
		setup.Problems = append(setup.Problems, err)
		setup.addRule(project, func(s *Server) { s.markUnusable("%s can't be read, and may restrict it", path) })
	}
	return root
}

func (setup *Config) readPlace(place Place, root object) {
	list, ok := valueAt(root, place.Keys...).(object)
	if value := valueAt(root, place.Keys...); !ok && value != nil && !isEmpty(value) {
		setup.Problems = append(setup.Problems, fmt.Errorf("%s: %s is not an object", place.Path, strings.Join(place.Keys, ".")))
	}
	for _, name := range sortedKeys(list) {
		s := setup.machine.readServer(place, name, list[name])
		s.InOtherProject = place.ConfigScope == Local && !slices.ContainsFunc(setup.machine.projects(), func(dir string) bool { return sameFile(dir, place.Project) })
		setup.Servers = append(setup.Servers, s)
		if s.Command != "" || s.URL != "" {
			continue
		}
		// Such an entry adds to the one of its name in another file.
		setup.addRule(place.Project, func(other *Server) {
			if other.Name == name && other != s {
				other.Amended = true
				other.turnOff(s.Off)
				other.Include = Intersect(other.Include, s.Include)
				other.Exclude, other.Approve = append(other.Exclude, s.Exclude...), append(other.Approve, s.Approve...)
			}
		})
	}
}

// ReadFile reads one file. If it is a client's, that client's rules apply.
func (m Machine) ReadFile(path, name string) (*Config, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	for _, dir := range []string{m.Dir, filepath.Dir(path), filepath.Dir(filepath.Dir(path))} {
		there := m
		there.Dir = dir
		for _, c := range All() {
			if !slices.ContainsFunc(there.Places(c), func(p Place) bool { return sameFile(p.Path, path) }) {
				continue
			}
			setup := there.Read(c)
			setup.Servers = slices.DeleteFunc(setup.Servers, func(s *Server) bool { return !sameFile(s.Place.Path, path) })
			if len(setup.Servers) > 0 {
				return setup, nil
			}
		}
	}
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return m.Parse(path, data, name)
}

var (
	codeFence  = regexp.MustCompile("(?m)^[ \t]*```.*$")
	looksTOML  = regexp.MustCompile(`(?m)^[ \t]*(?:\[[ \t]*["']?)?mcp_servers\b`)
	bareMember = regexp.MustCompile(`^(?:\s|//.*\n)*"`)
)

// Parse reads a file of unknown origin, or a snippet: a whole config, a list of
// servers with or without its braces, or one entry, which is then given name.
func (m Machine) Parse(source string, data []byte, name string) (*Config, error) {
	text := codeFence.ReplaceAllString(toText(data), "")
	asTOML := isTOML(source) || looksTOML.MatchString(text)
	if !asTOML && bareMember.MatchString(text) {
		text = "{" + text + "\n}"
	}
	root, err := decode(text, asTOML)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	if isEntry(root) {
		own, _ := root["name"].(string)
		if name = cmp.Or(name, own); name == "" {
			return nil, errors.New(source + " holds one entry without a name; give it one with --name")
		}
		root = object{"mcpServers": object{name: root}}
	}
	setup, place := &Config{machine: m}, Place{Path: source}
	if asTOML {
		place.Client = Codex
	}
	for _, keys := range []string{"mcpServers", "servers", "mcp servers", "mcp_servers"} {
		place.Keys = strings.Fields(keys)
		setup.readPlace(place, root)
	}
	for _, dir := range sortedKeys(objectAt(root, "projects")) {
		setup.readPlace(Place{Path: source, ConfigScope: Local, Keys: []string{"projects", dir, "mcpServers"}, Project: dir}, root)
		setup.readClaudeSettings(source, dir, objectAt(root, "projects", dir))
	}
	if len(setup.Servers) == 0 {
		for _, name := range sortedKeys(root) {
			if isEntry(root[name]) {
				setup.Servers = append(setup.Servers, m.readServer(Place{Path: source}, name, root[name]))
			}
		}
	}
	setup.readClaudeSettings(source, "", root)
	setup.readGeminiSettings(source, "", root)
	setup.applyRules()
	return setup, nil
}

func isEntry(value any) bool {
	return slices.ContainsFunc([]string{"command", "url", "serverUrl", "httpUrl"}, func(key string) bool {
		_, ok := valueAt(value, key).(string)
		return ok
	})
}
