package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/textenc"
)

const (
	maxFileBytes = 4 << 20
	// maxExpandedBytes limits the size of a file after its aliases or variables are expanded.
	maxExpandedBytes = 32 << 20
)

var errFileTooLarge = fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)

// Load reads the config file at path, or the home's config.yaml if path is empty, and the home's
// .env, and applies the administrator's layer to both. A missing file is not an error. An error is a
// [Problem], and means that a whole file can't be read or parsed; smaller mistakes are in
// [Config.Problems].
func Load(home Home, path string, environ []string) (*Config, error) {
	return LoadFor("", home, path, environ)
}

// LoadFor is like [Load], but returns the config as it is for the project in folder, which must be
// absolute. An empty folder means no project.
func LoadFor(folder string, home Home, path string, environ []string) (*Config, error) {
	files, err := readSource(LoadManaged, home, path, environ)
	if err != nil {
		return nil, err
	}
	return files.resolve(folder, projectOfFolder)
}

// LoadWithProjects is like [LoadFor], and also returns the config as it is for each of
// [Config.Projects]. It reads the files once.
func LoadWithProjects(folder string, home Home, path string, environ []string) (cfg *Config, projects []*Config, err error) {
	files, err := readSource(LoadManaged, home, path, environ)
	if err != nil {
		return nil, nil, err
	}
	cfg, err = files.resolve(folder, projectOfFolder)
	if err != nil {
		return nil, nil, err
	}
	for _, project := range cfg.Projects {
		forProject, err := files.resolve(project.Folder, projectOfFolder)
		if err != nil {
			return nil, nil, err
		}
		projects = append(projects, forProject)
	}
	return cfg, projects, nil
}

// LoadDotenv is like [Load], but reads only the .env files. It is for commands that must work while
// a config.yaml is broken.
func LoadDotenv(home Home, environ []string) (*Config, error) {
	files, err := readSource(loadManagedDotenv, home, os.DevNull, environ)
	if err != nil {
		return nil, err
	}
	return files.resolve("", nil)
}

// A source holds the files and the environment that a config is made from.
type source struct {
	home         Home
	path         string // the config file, absolute
	found        bool   // whether that file exists
	yaml, dotenv string // the texts of the user's two files
	managed      Managed
	environ      environment
}

func readSource(loadManaged func(Home) (Managed, error), home Home, path string, environ []string) (s source, err error) {
	s = source{home: home, environ: newEnvironment(environ)}
	s.managed, err = loadManaged(home)
	if err != nil {
		return source{}, err
	}
	path = cmp.Or(s.environ.expandTilde(path), home.ConfigPath())
	s.path, err = filepath.Abs(path)
	if err != nil {
		return source{}, readProblem(path, err)
	}
	s.dotenv, err = readText(home.dotenvPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return source{}, readProblem(home.dotenvPath(), err)
	}
	s.yaml, err = readText(s.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return source{}, readProblem(s.path, err)
	}
	s.found = err == nil
	return s, nil
}

// resolve returns the config for a folder. If choose is nil, talaria.projects restricts nothing.
func (s source) resolve(folder string, choose projectChooser) (*Config, error) {
	c := &Config{Home: s.home, Path: s.path, Found: s.found, Folder: folder, Limits: DefaultLimits(), Activity: Activity{Enabled: true, Reasons: true}, Notifications: true, environ: s.environ}
	managed := s.managed
	root, err := parseConfig(c.Path, s.yaml)
	if err != nil {
		return nil, err
	}
	root = overlay(root, managed.root)
	var dotenvProblems []Problem
	c.dotenv, dotenvProblems = parseDotenv(c.DotenvPath(), s.dotenv, c.environ)
	// The administrator's .env is read last, so it can refer to the user's variables.
	visible := environment{}
	maps.Copy(visible, c.environ)
	maps.Copy(visible, c.dotenv)
	managedValues, managedProblems := parseDotenv(c.Home.managedDotenvPath(), managed.dotenv, visible)
	maps.Copy(c.dotenv, managedValues)

	l := newLoader(c)
	l.managed = managed
	l.secrets.addCredential(c.Getenv("TALARIA_TOKEN"))
	l.secrets.addCredential(c.Getenv("TALARIA_METRICS_TOKEN"))
	l.readFile(root, choose)
	l.readDatabase(root)
	c.keepAgentSections(root)
	c.assignTokenKeys()
	c.Secrets = l.secrets.longestFirst()
	slices.SortStableFunc(c.Problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	c.Problems = slices.Concat(c.Problems, dotenvProblems, managedProblems)
	return c, nil
}

// parseConfig parses the text of a config file. An error is a [Problem].
func parseConfig(path, text string) (field, error) {
	if err := checkNoNUL(path, text); err != nil {
		return field{}, err
	}
	root, err := parseYAML(path, text)
	return decodeBlocks(root), err
}

// readText returns the text of a file. Bytes that are not valid UTF-8 become U+FFFD, which is
// reported if a setting contains it.
func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	// The limit applies to the text, and UTF-16 takes up to twice as many bytes after its mark.
	data, err := io.ReadAll(io.LimitReader(f, 2*(maxFileBytes+2)))
	if err != nil {
		return "", err
	}
	text := textenc.Decode(data)
	if len(text) > maxFileBytes {
		return "", errFileTooLarge
	}
	return strings.ToValidUTF8(string(text), "\uFFFD"), nil
}

// checkNoNUL returns a [Problem] if text contains a NUL byte. YAML does not allow one.
func checkNoNUL(path, text string) error {
	before, _, found := strings.Cut(text, "\x00")
	if !found {
		return nil
	}
	return Problem{
		Severity: Error, File: path, Line: 1 + strings.Count(before, "\n"),
		Message: "this line has NUL bytes, so it may be UTF-16 without a byte order mark", Hint: "save the whole file as UTF-8",
	}
}

// readProblem describes a file that can't be read, without repeating its path.
func readProblem(path string, err error) Problem {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	hint := "check the path and its permissions"
	if errors.Is(err, errFileTooLarge) {
		hint = "shorten it"
	} else if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		hint = "put a file in the place of this folder"
	}
	return Problem{Severity: Error, File: path, Message: "can't be read: " + err.Error(), Hint: hint}
}

// DotenvPath is where the home's .env is, or would be.
func (c *Config) DotenvPath() string { return c.Home.dotenvPath() }

func (h Home) dotenvPath() string { return filepath.Join(h.Dir, ".env") }

// Files lists the files that the config comes from, whether or not they exist.
func (c *Config) Files() []string {
	return append([]string{c.Path, c.DotenvPath()}, c.Home.ManagedFiles()...)
}

// Getenv returns a variable from the administrator's .env, else from the home's, else from
// the environment given to [Load].
func (c *Config) Getenv(name string) string {
	if value, ok := c.dotenv[envKey(name)]; ok {
		return value
	}
	return c.environ.get(name)
}

// Environ returns the environment that was given to [Load], in no particular order.
func (c *Config) Environ() []string {
	environ := make([]string, 0, len(c.environ))
	for name, value := range c.environ {
		environ = append(environ, name+"="+value)
	}
	return environ
}

// Server returns the entry with that name, or nil.
func (c *Config) Server(name string) *Server {
	for _, s := range c.Servers {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// GeneralServer returns the entry with that name in the top-level mcp_servers, as it is without any
// project, or nil.
func (c *Config) GeneralServer(name string) *Server {
	for _, s := range c.general {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// ID returns the name under which the server's pins, approvals and cached listing are stored. It
// tells apart servers that have the same name in different projects.
func (s *Server) ID() string { return ServerID(s.Name, s.Project) }

// ServerID returns the [Server.ID] of the server with that name and [Server.Project].
func ServerID(name, project string) string {
	if project == "" {
		return name
	}
	return name + "@" + project
}

// Toolset is the name of the toolset that holds the server's tools.
func (s *Server) Toolset() string { return "mcp-" + s.Name }

// Equal reports whether all settings are the same, so that a connection made with c can be kept for
// other.
func (c Connection) Equal(other Connection) bool {
	return c.Transport == other.Transport && c.Protocol == other.Protocol &&
		c.Command == other.Command && slices.Equal(c.Args, other.Args) &&
		maps.Equal(c.Env, other.Env) && c.Dir == other.Dir && c.Sandbox.Equal(other.Sandbox) &&
		c.URL == other.URL && maps.Equal(c.Headers, other.Headers) && c.TLS == other.TLS && c.OAuth == other.OAuth &&
		c.CallerHeader == other.CallerHeader &&
		c.Sampling == other.Sampling && c.SamplingTools == other.SamplingTools && c.Elicitation == other.Elicitation && c.Roots == other.Roots &&
		slices.Equal(c.References, other.References)
}

// String formats the problem as "file:line: message; hint".
func (p Problem) String() string {
	text := p.File
	if p.Line > 0 {
		text += fmt.Sprintf(":%d", p.Line)
	}
	text += ": " + p.Message
	if p.Hint != "" {
		text += "; " + p.Hint
	}
	return text
}

// Error lets [Load] return a problem that concerns a whole file.
func (p Problem) Error() string { return p.String() }
