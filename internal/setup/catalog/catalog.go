// Package catalog reads manifests, in Hermes's format, that say how to set up well-known servers.
// [Load] returns the built-in manifests together with those in a folder of the user's. Package
// setup installs them.
package catalog

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/talaria-mcp/talaria/internal/config"
)

//go:embed manifests/*.yaml
var builtIn embed.FS

const (
	builtInPattern   = "manifests/*.yaml"
	maxManifestBytes = 1 << 20
	// InstallDir is the variable that stands for a manifest's clone.
	InstallDir = "INSTALL_DIR"
)

// A Manifest says how to set up one server.
type Manifest struct {
	Version     int       `yaml:"manifest_version"`
	Name        string    `yaml:"name"`
	Description string    `yaml:"description"`
	Source      string    `yaml:"source"`
	PostInstall string    `yaml:"post_install"`
	Transport   Transport `yaml:"transport"`
	Auth        Auth      `yaml:"auth"`
	Install     *Install  `yaml:"install"`
	Tools       Tools     `yaml:"tools"`
	// Isolate says who can safely share a connection. Hermes ignores it.
	Isolate config.Isolation `yaml:"isolate"`
	// Labels are suggested for the flow guard. Hermes ignores them.
	Labels []string `yaml:"labels"`
	// Sandbox is the policy under which the server is known to work, or nil. Hermes ignores it.
	Sandbox *config.RawSandbox `yaml:"sandbox"`
	// Overrides restrict the arguments of tools, by the tools' names. Hermes ignores them.
	Overrides map[string]Override `yaml:"overrides"`

	Other map[string]yaml.Node `yaml:",inline"` // unknown keys, which are checked for a misplaced filter
	File  string               `yaml:"-"`       // the manifest's path; empty for a built-in one
	// Registry is set if the manifest was made from an entry of the MCP registry. The publisher then chose
	// the names of its variables, so they stand for nothing in the user's environment or .env.
	Registry *Origin `yaml:"-"`
}

// An Origin is the entry of the MCP registry that a manifest was made from.
type Origin struct {
	Name       string   `json:"name"`
	Version    string   `json:"version"`
	Publisher  string   `json:"publisher"`
	Deprecated bool     `json:"deprecated"`
	Omitted    []string `json:"omitted,omitempty"` // the publisher's arguments for the launcher, which are not passed on
}

// Transport is how the server is reached.
type Transport struct {
	Type    string            `yaml:"type"`
	Command string            `yaml:"command"`
	Args    []string          `yaml:"args"`
	Env     map[string]string `yaml:"env"`
	URL     string            `yaml:"url"`
	Version string            `yaml:"version"`

	// Only a manifest from the registry has these.
	Headers map[string]string `yaml:"-"`
	SSE     bool              `yaml:"-"`
}

// Auth is what the user has to supply.
type Auth struct {
	Type     string            `yaml:"type"`
	Env      []Variable        `yaml:"env"`
	OAuth    map[string]string `yaml:"oauth"`
	Provider string            `yaml:"provider"`
}

// A Variable is a value that the user is asked for during installation.
type Variable struct {
	Name     string `yaml:"name"`
	Prompt   string `yaml:"prompt"`
	Default  string `yaml:"default"`
	Required *bool  `yaml:"required"`
	Secret   *bool  `yaml:"secret"`
}

// IsRequired is true unless the manifest says otherwise.
func (v Variable) IsRequired() bool { return v.Required == nil || *v.Required }

// IsSecret is true unless the manifest says otherwise.
func (v Variable) IsSecret() bool { return v.Secret == nil || *v.Secret }

// Install is a repository to clone and build.
type Install struct {
	Type      string   `yaml:"type"`
	URL       string   `yaml:"url"`
	Ref       string   `yaml:"ref"`
	Bootstrap []string `yaml:"bootstrap"`
}

// Tools is the filter that a new entry gets.
type Tools struct {
	Enabled  []string             `yaml:"default_enabled"`
	Excluded []string             `yaml:"default_excluded"`
	Other    map[string]yaml.Node `yaml:",inline"`
}

// Load returns the manifests sorted by name. A manifest in dir, at NAME/manifest.yaml, replaces a
// built-in one of the same name. If it is invalid, it is reported in problems and still hides the
// built-in one.
func Load(dir string) (manifests []*Manifest, problems []error) {
	byName := map[string]*Manifest{}
	add := func(files fs.FS, path, shown string) {
		m, err := read(files, path)
		if err != nil {
			delete(byName, filepath.Dir(path))
			problems = append(problems, fmt.Errorf("%s is skipped: %w", shown, err))
			return
		}
		m.File = shown
		byName[m.Name] = m
	}
	// Only a malformed pattern fails.
	paths, _ := fs.Glob(builtIn, builtInPattern)
	for _, path := range paths {
		add(builtIn, path, "")
	}
	paths, _ = fs.Glob(os.DirFS(dir), "*/manifest.yaml")
	for _, path := range paths {
		add(os.DirFS(dir), path, filepath.Join(dir, path))
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		manifests = append(manifests, byName[name])
	}
	return manifests, problems
}

func read(files fs.FS, path string) (*Manifest, error) {
	f, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxManifestBytes+1))
	if err != nil {
		return nil, err
	} else if len(data) > maxManifestBytes {
		return nil, errors.New("it is larger than 1 MiB")
	}
	m := &Manifest{}
	// A later version of the format may not decode. In that case Check reports the version, which
	// is more useful.
	if err := yaml.NewDecoder(bytes.NewReader(data)).Decode(m); err != nil && m.Version <= 1 && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return m, m.Check()
}

var (
	serverName   = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	notInName    = regexp.MustCompile(`[^A-Z0-9_]`)
)

// KeyVariable returns the name that Hermes uses for the variable that holds a remote server's
// token.
func KeyVariable(server string) string {
	return "MCP_" + strings.Trim(notInName.ReplaceAllString(strings.ToUpper(server), "_"), "_") + "_API_KEY"
}

// IsName reports whether a manifest may have this name.
func IsName(name string) bool { return serverName.MatchString(name) }

// Declares reports whether the manifest asks for a variable.
func (m *Manifest) Declares(name string) bool {
	return slices.ContainsFunc(m.Auth.Env, func(v Variable) bool { return v.Name == name })
}

// ExistingValue returns the value that .env or the environment has for one of the manifest's variables. A
// manifest from the registry gets none, since its publisher could name any secret of the user's.
func (m *Manifest) ExistingValue(cfg *config.Config, v Variable) string {
	if m.Registry != nil {
		return ""
	}
	return cfg.Getenv(v.Name)
}

// configTexts returns the manifest's texts that installing it writes to the config.
func (m *Manifest) configTexts() []string {
	t := m.Transport
	texts := slices.Concat([]string{t.Command, t.URL}, t.Args, m.Tools.Enabled, m.Tools.Excluded, m.Sandbox.Texts())
	texts = slices.AppendSeq(slices.AppendSeq(texts, maps.Values(t.Env)), maps.Values(m.Auth.OAuth))
	for _, v := range m.Auth.Env {
		texts = append(texts, v.Default)
	}
	for _, setting := range m.OverrideSettings() {
		texts = append(texts, setting.Value)
	}
	return texts
}

// Check returns the first reason why the manifest is invalid.
func (m *Manifest) Check() error {
	t, install := m.Transport, m.Install
	switch {
	case m.Version != 1:
		return errors.New("manifest_version must be 1; a later one needs a newer Talaria")
	case !IsName(m.Name):
		return errors.New("name must be letters, digits, _ and -")
	case strings.TrimSpace(m.Description) == "":
		return errors.New("description is missing")
	case t.Type != "stdio" && t.Type != "http":
		return errors.New("transport.type must be stdio or http")
	case t.Type == "stdio" && t.Command == "":
		return errors.New("transport.command is missing")
	case t.Type == "http" && t.URL == "":
		return errors.New("transport.url is missing")
	case !slices.Contains([]string{"", "none", "api_key", "oauth"}, m.Auth.Type):
		return errors.New("auth.type must be none, api_key or oauth")
	case t.Type == "http" && m.Auth.Type == "api_key" && !m.Declares(KeyVariable(m.Name)):
		return fmt.Errorf("auth.env must declare %s", KeyVariable(m.Name))
	case slices.ContainsFunc(m.Auth.Env, func(v Variable) bool { return !variableName.MatchString(v.Name) }):
		return errors.New("each item of auth.env needs a name of letters, digits and _")
	case install != nil && (install.Type != "git" || install.URL == "" || install.Ref == ""):
		return errors.New("install needs type: git, a url and a ref")
	case install != nil && (strings.HasPrefix(install.URL, "-") || strings.HasPrefix(install.Ref, "-")):
		return errors.New("install.url and install.ref can't start with -")
	case m.Tools.Enabled != nil && m.Tools.Excluded != nil:
		return errors.New("tools has both default_enabled and default_excluded; keep one")
	case !slices.Contains([]config.Isolation{config.IsolateDefault, config.IsolateNone, config.IsolateProject, config.IsolateCaller, config.IsolateClient}, m.Isolate):
		return errors.New("isolate must be none, project, caller or client")
	case slices.ContainsFunc(m.Labels, func(name string) bool { return config.ParseLabel(name) == 0 }):
		return errors.New("labels must be a list of private, untrusted and outbound")
	case m.Sandbox != nil && t.Type != "stdio":
		return errors.New("sandbox can't confine a remote server")
	case slices.ContainsFunc(m.configTexts(), config.HasSourceReference):
		return errors.New("a manifest can't use ${cmd:}, ${file:} or ${caller:}")
	}
	// Ignoring a misspelt filter would offer the tools that it names.
	for key := range m.Tools.Other {
		return fmt.Errorf("tools.%s is unknown; write default_enabled or default_excluded", key)
	}
	for tool, override := range m.Overrides {
		for key := range override.Other {
			return fmt.Errorf("overrides.%s.%s is unknown; write fixed or require", tool, key)
		}
	}
	for key := range m.Other {
		if config.Suggest(key, []string{"tools", "default_enabled", "default_excluded"}) != "" {
			return fmt.Errorf("%s is misspelt or mis-indented; a filter belongs under the key tools", key)
		}
		if meant := config.Suggest(key, []string{"isolate", "sandbox", "overrides"}); meant != "" {
			return fmt.Errorf("%s is misspelt; write %s", key, meant)
		}
	}
	for key, value := range m.Auth.OAuth {
		if !slices.Contains([]string{"client_id", "client_secret", "redirect_host", "redirect_port", "scope"}, key) {
			return fmt.Errorf("auth.oauth.%s is not allowed", key)
		}
		for _, ref := range config.References(value) {
			if !m.Declares(ref.Name) {
				return fmt.Errorf("auth.oauth.%s uses ${%s}, which auth.env does not declare", key, ref.Name)
			}
		}
	}
	return nil
}
