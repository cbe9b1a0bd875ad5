package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

const (
	configName     = "config.yaml"
	defaultProfile = "default"
)

var profileName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)

// Home is the folder that holds the user's files.
type Home struct {
	Dir     string // absolute
	Profile string // empty for the default profile
	Source  string // the flag or variable that chose this folder, for messages
	// ManagedDir is the folder of the administrator's layer, which need not exist. If it is empty,
	// there is no such layer.
	ManagedDir string
}

// StateDir is the folder in which Talaria keeps its state. It may not exist yet.
func (h Home) StateDir() string { return filepath.Join(h.Dir, "talaria") }

// ConfigPath is the home's config file, which --config can replace.
func (h Home) ConfigPath() string { return filepath.Join(h.Dir, configName) }

// IsDefault reports whether this is the home that a command finds without a flag or a variable that
// chooses one.
func (h Home) IsDefault(environ []string) bool {
	env := newEnvironment(environ)
	delete(env, envKey("TALARIA_HOME"))
	delete(env, envKey("HERMES_HOME"))
	home, err := findUserHome("", "", env)
	return err == nil && home.Dir == h.Dir
}

// FindHome picks the home from the --home and --profile flags and the environment. The home's
// folder need not exist, but a profile's folder must.
func FindHome(dirFlag, profileFlag string, environ []string) (Home, error) {
	env := newEnvironment(environ)
	home, err := findUserHome(dirFlag, profileFlag, env)
	if err != nil {
		return Home{}, err
	}
	home.ManagedDir, err = findManagedDir(env)
	if err != nil {
		return Home{}, fmt.Errorf("finding the folder that %s names: %w", ManagedDirVariable, err)
	}
	return home, nil
}

// findUserHome is [FindHome] without the administrator's layer.
func findUserHome(dirFlag, profileFlag string, env environment) (Home, error) {
	home, followsHermes := baseHome(dirFlag, env)
	if home.Dir == "" {
		return Home{}, errors.New("can't tell where your home folder is; pass --home or set TALARIA_HOME")
	}
	dir, err := filepath.Abs(env.expandTilde(home.Dir))
	if err != nil {
		return Home{}, fmt.Errorf("finding the home %s: %w", home.Dir, err)
	}
	home.Dir = dir
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return Home{}, fmt.Errorf("the home %s (%s) is a file; name a folder, or use --config for a config file", dir, home.Source)
	}

	// If dir is already a profile's folder, the other profiles are beside it.
	root := dir
	if parent := filepath.Dir(dir); filepath.Base(parent) == "profiles" && profileName.MatchString(filepath.Base(dir)) {
		root, home.Profile = filepath.Dir(parent), filepath.Base(dir)
	}
	if profileFlag != "" {
		return profileHome(root, profileFlag, home.Source, "--profile")
	}
	if !followsHermes || home.Profile != "" {
		return home, nil
	}
	marker := filepath.Join(root, "active_profile")
	active, err := readText(marker)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Home{}, fmt.Errorf("reading %s: %w; fix it or pass --profile", marker, err)
	}
	if strings.TrimSpace(active) == "" {
		return home, nil
	}
	return profileHome(root, active, home.Source, marker)
}

// baseHome returns the home before any profile is applied. followsHermes reports whether it is the
// folder that Hermes would use, in which case Hermes's active profile applies.
func baseHome(dirFlag string, env environment) (home Home, followsHermes bool) {
	if dirFlag != "" {
		return Home{Dir: dirFlag, Source: "--home"}, false
	}
	if dir := strings.TrimSpace(env.get("TALARIA_HOME")); dir != "" {
		return Home{Dir: dir, Source: "TALARIA_HOME"}, false
	}
	if dir := strings.TrimSpace(env.get("HERMES_HOME")); dir != "" {
		return Home{Dir: dir, Source: "HERMES_HOME"}, true
	}
	parent, name := env.userHome(), ".hermes"
	if local := env.get("LOCALAPPDATA"); runtime.GOOS == "windows" && local != "" {
		parent, name = local, "hermes"
	}
	if parent == "" {
		return Home{}, false
	}
	return Home{Dir: filepath.Join(parent, name), Source: "default"}, true
}

// profileHome returns the home of the named profile under root. source says where root came from,
// and chosenBy where the name came from.
func profileHome(root, name, source, chosenBy string) (Home, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if name == defaultProfile {
		return Home{Dir: root, Source: source}, nil
	}
	if !profileName.MatchString(name) {
		return Home{}, fmt.Errorf("%.70q (from %s) is not a profile name; use up to 64 letters, digits, _ and -", name, chosenBy)
	}
	dir := filepath.Join(root, "profiles", name)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return Home{}, fmt.Errorf("profile %q (from %s) has no folder at %s; create it, or pass --profile default", name, chosenBy, dir)
	}
	return Home{Dir: dir, Profile: name, Source: fmt.Sprintf("profile %s, from %s", name, chosenBy)}, nil
}

// environment maps variable names, as normalized by [envKey], to values.
type environment map[string]string

func newEnvironment(environ []string) environment {
	env := make(environment, len(environ))
	for _, pair := range environ {
		if name, value, ok := strings.Cut(pair, "="); ok {
			env[envKey(name)] = value
		}
	}
	return env
}

// envKey normalizes a variable's name. Names ignore case on Windows.
func envKey(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

func (e environment) get(name string) string { return e[envKey(name)] }

// userHome returns the user's home directory, or "" if it is unknown.
func (e environment) userHome() string {
	name := "HOME"
	if runtime.GOOS == "windows" {
		name = "USERPROFILE"
	}
	if dir := e.get(name); dir != "" {
		return dir
	}
	// Some MCP clients start their servers with an empty environment.
	if u, err := user.Current(); err == nil {
		return u.HomeDir
	}
	return ""
}

// expandTilde replaces a leading ~ with the user's home directory. It leaves ~user unchanged.
func (e environment) expandTilde(path string) string {
	rest, ok := strings.CutPrefix(path, "~")
	if !ok || rest != "" && !os.IsPathSeparator(rest[0]) {
		return path
	}
	if home := e.userHome(); home != "" {
		return filepath.Join(home, rest)
	}
	return path
}
