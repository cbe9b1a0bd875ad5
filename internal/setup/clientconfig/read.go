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

// A Config holds the servers from one client's files, with the client's rules applied.
type Config struct {
	Servers  []*Server
	Problems []error // files that can't be read

	machine Machine
	files   map[string]object // the files that have been parsed, by path
	texts   map[string]string // the text of each of those files
	rules   []rule
}

func (m Machine) newConfig() *Config {
	return &Config{machine: m, files: map[string]object{}, texts: map[string]string{}}
}

// Read reads all of a client's files.
func (m Machine) Read(c Client) *Config {
	cfg := m.load(c)
	// VS Code and Copilot CLI read files that belong to another client. That client's rules must
	// apply whichever of the two is imported.
	for _, shared := range []struct {
		owner Client
		file  string
	}{{ClaudeCode, ".mcp.json"}, {Copilot, "mcp-config.json"}} {
		inFile := func(s *Server) bool { return filepath.Base(s.Place.Path) == shared.file }
		if (c == VSCode || c == Copilot) && c != shared.owner && slices.ContainsFunc(cfg.Servers, inFile) {
			cfg.rules = append(cfg.rules, m.load(shared.owner).rulesFor(inFile)...)
		}
	}
	cfg.applyRules()
	return cfg
}

// ReadMerged is like [Machine.Read], but adds the entries of other projects that the client merges with one
// of the user's. Only Codex both merges entries and keeps a list of its projects.
func (m Machine) ReadMerged(c Client) *Config {
	cfg := m.Read(c)
	if c != Codex {
		return cfg
	}
	projects := objectAt(cfg.file(m.Places(c)[0].Path, ""), "projects")
	for _, dir := range sortedKeys(projects) {
		if valueAt(projects, dir, "trust_level") != "trusted" { // Codex ignores the files of any other.
			continue
		}
		there := m
		there.Dir = dir
		for _, s := range there.Read(c).Servers {
			isMerged := slices.ContainsFunc(cfg.Servers, func(other *Server) bool { return other.Name == s.Name && other.Place.ConfigScope == User })
			isKnown := slices.ContainsFunc(cfg.Servers, func(other *Server) bool { return other.Name == s.Name && sameFile(other.Place.Path, s.Place.Path) })
			if isMerged && !isKnown {
				s.InOtherProject = true
				cfg.Servers = append(cfg.Servers, s)
			}
		}
	}
	return cfg
}

// ReadAll reads the files of every client. A file that several clients read is taken once, with the
// rules of them all.
func (m Machine) ReadAll() *Config {
	all := m.newConfig()
	for _, c := range All() {
		cfg := m.load(c)
		paths := map[string]bool{}
		for _, s := range cfg.Servers {
			paths[s.Place.Path] = true
		}
		all.rules = append(all.rules, cfg.rulesFor(func(s *Server) bool { return paths[s.Place.Path] })...)
		all.Servers = append(all.Servers, slices.DeleteFunc(cfg.Servers, func(s *Server) bool {
			return slices.ContainsFunc(all.Servers, func(seen *Server) bool { return seen.Place.Path == s.Place.Path })
		})...)
		all.Problems = append(all.Problems, cfg.Problems...)
	}
	all.applyRules()
	return all
}

// load reads a client's servers and its rules, but does not apply the rules.
func (m Machine) load(c Client) *Config {
	cfg := m.newConfig()
	places := m.Places(c)
	if c == ClaudeCode {
		for _, dir := range sortedKeys(objectAt(cfg.file(m.claudeFile(), ""), "projects")) {
			places = append(places, Place{Client: c, ConfigScope: Local, Path: m.claudeFile(), Keys: []string{"projects", dir, "mcpServers"}, Project: dir})
		}
	}
	for _, place := range places {
		cfg.readPlace(place, cfg.file(place.Path, place.Project))
	}
	cfg.readRules(c, places)
	return cfg
}

// file returns a parsed file, and reads it only once. A file that can't be read may contain a
// restriction, so every server that it could apply to becomes unusable.
func (cfg *Config) file(path, project string) object {
	root, known := cfg.files[path]
	if known {
		return root
	}
	data, err := readFile(path)
	if err == nil {
		cfg.texts[path] = toText(data)
		root, err = decodeFile(path, cfg.texts[path])
		if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}
	cfg.files[path] = root
	if err != nil {
		cfg.Problems = append(cfg.Problems, err)
		cfg.addRule(project, func(s *Server) { s.markUnusable("%s can't be read, and may restrict it", path) })
	}
	return root
}

// readPlace reads the list of servers at place, from the parsed file root.
func (cfg *Config) readPlace(place Place, root object) {
	list, ok := valueAt(root, place.Keys...).(object)
	if value := valueAt(root, place.Keys...); !ok && value != nil && !isEmpty(value) {
		cfg.Problems = append(cfg.Problems, fmt.Errorf("%s: %s is not an object", place.Path, strings.Join(place.Keys, ".")))
	}
	holder := valueAt(root, place.Keys[:max(0, len(place.Keys)-1)]...) // the object that holds the list
	for _, name := range sortedKeys(list) {
		switch {
		case place.Client == Goose && isGooseBuiltIn(list[name]):
			continue
		case place.Client == OpenCode && len(place.Keys) == 1 && isOpenCodeSetting(name, list[name]):
			if name == "servers" {
				nested := place
				nested.Keys = []string{"mcp", "servers"}
				cfg.readPlace(nested, root)
			}
			continue
		}
		s := cfg.machine.readServer(place, name, list[name], valueAt(holder, "sandbox"))
		s.InOtherProject = place.ConfigScope == Local && !slices.ContainsFunc(cfg.machine.projects(), func(dir string) bool { return sameFile(dir, place.Project) })
		cfg.Servers = append(cfg.Servers, s)
		if s.Command != "" || s.URL != "" {
			continue
		}
		// An entry without a command or URL adds restrictions to the entry of the same name in
		// another file.
		amendment := s.clone()
		cfg.addRule(place.Project, func(other *Server) {
			if other.Name == name && (other.Command != "" || other.URL != "") {
				other.Amended = true
				other.addRestrictions(amendment)
			}
		})
	}
}

// ReadFile reads the servers in one file. If it is a known client's file, that client's rules
// apply. Otherwise it is read as by [Machine.Parse].
func (m Machine) ReadFile(path, name string) (*Config, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// The file may belong to a project other than the working directory's, so try its folder's
	// parent, as for .opencode/opencode.json, and then its own folder.
	for _, dir := range []string{m.Dir, filepath.Dir(filepath.Dir(path)), filepath.Dir(path)} {
		there := m
		there.Dir = dir
		for _, c := range All() {
			if !slices.ContainsFunc(there.Places(c), func(p Place) bool { return sameFile(p.Path, path) }) {
				continue
			}
			cfg := there.Read(c)
			cfg.Servers = slices.DeleteFunc(cfg.Servers, func(s *Server) bool { return !sameFile(s.Place.Path, path) })
			if len(cfg.Servers) > 0 {
				return cfg, nil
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
	looksGoose = regexp.MustCompile(`(?m)^extensions:`)
	bareMember = regexp.MustCompile(`^(?:\s|//.*\n)*"`)
)

// Parse reads a file of unknown origin, or a snippet. It accepts a whole config, a list of servers
// with or without its braces, or a single entry, which is then given name. source names the input
// in messages.
func (m Machine) Parse(source string, data []byte, name string) (*Config, error) {
	text := codeFence.ReplaceAllString(toText(data), "")
	asTOML := isTOML(source) || looksTOML.MatchString(text)
	if !asTOML && bareMember.MatchString(text) {
		text = "{" + text + "\n}"
	}
	root, err := decode(text, asTOML)
	if err != nil && (isYAML(source) || looksGoose.MatchString(text)) {
		root, err = decodeYAML(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	if isEntry(root) {
		own, _ := root["name"].(string)
		name = cmp.Or(name, own)
		if name == "" {
			return nil, errors.New(source + " holds one entry without a name; give it one with --name")
		}
		root = object{"mcpServers": object{name: root}}
	}
	cfg := m.newConfig()
	cfg.files[source], cfg.texts[source] = root, text
	place := Place{Path: source}
	if asTOML {
		place.Client = Codex
	}
	for _, keys := range []string{"mcpServers", "servers", "mcp servers", "mcp_servers"} {
		place.Keys = strings.Fields(keys)
		if keys != "mcp servers" || !isOpenCodeConfig(root) {
			cfg.readPlace(place, root)
		}
	}
	if isOpenCodeConfig(root) {
		place := Place{Client: OpenCode, Path: source, Keys: []string{"mcp"}}
		cfg.readPlace(place, root)
		cfg.readOpenCodeRules([]Place{place})
	}
	if objectAt(root, "context_servers") != nil {
		cfg.readPlace(Place{Client: Zed, Path: source, Keys: []string{"context_servers"}}, root)
		cfg.readZedSettings(source, "")
	}
	if len(cfg.Servers) == 0 && objectAt(root, "extensions") != nil {
		cfg.readPlace(Place{Client: Goose, Path: source, Keys: []string{"extensions"}}, root)
		if exists(source) {
			cfg.readGoosePermissions(filepath.Dir(source))
		}
	}
	for _, dir := range sortedKeys(objectAt(root, "projects")) {
		cfg.readPlace(Place{Path: source, ConfigScope: Local, Keys: []string{"projects", dir, "mcpServers"}, Project: dir}, root)
		cfg.readClaudeSettings(source, dir, objectAt(root, "projects", dir))
	}
	if len(cfg.Servers) == 0 {
		for _, name := range sortedKeys(root) {
			if isEntry(root[name]) {
				cfg.Servers = append(cfg.Servers, m.readServer(Place{Path: source}, name, root[name], root["sandbox"]))
			}
		}
	}
	cfg.readClaudeSettings(source, "", root)
	cfg.readGeminiSettings(source, "", root)
	cfg.applyRules()
	return cfg, nil
}

// isEntry reports whether value looks like a server's entry.
func isEntry(value any) bool {
	table, _ := value.(object)
	entry := flatten(table)
	_, isList := entry["command"].([]any)
	return isList || slices.ContainsFunc([]string{"command", "url", "serverUrl", "httpUrl"}, func(key string) bool {
		_, ok := entry[key].(string)
		return ok
	})
}
