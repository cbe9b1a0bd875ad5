package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// This file reads Hermes's administrator layer: a config.yaml and a .env in a folder that users
// can't write, whose values take precedence over the user's.
//
// The two config files are merged before any setting is read. So that one int still says where a
// value came from, the lines of the administrator's file are numbered -1, -2 and so on. This holds
// for every line in a [Config], apart from those of its problems. [Config.Locate] converts them.

// ManagedDirVariable names the folder of the administrator's layer. It is never taken from a .env.
const ManagedDirVariable = "HERMES_MANAGED_DIR"

// findManagedDir returns the folder of the administrator's layer, which need not exist, or "" if
// there can be none.
func findManagedDir(env environment) (string, error) {
	if dir := strings.TrimSpace(env.get(ManagedDirVariable)); dir != "" {
		return filepath.Abs(env.expandTilde(dir))
	}
	// On Windows any user could create the default folder. Tests ignore it, as Hermes's do, so that
	// they give the same result on a managed machine.
	if runtime.GOOS == "windows" || testing.Testing() {
		return "", nil
	}
	const defaultDir = "/etc/hermes"
	if info, err := os.Stat(defaultDir); err == nil && !info.IsDir() {
		return "", nil
	}
	return defaultDir, nil
}

func (h Home) managedConfigPath() string { return filepath.Join(h.ManagedDir, configName) }
func (h Home) managedDotenvPath() string { return filepath.Join(h.ManagedDir, ".env") }

// ManagedFiles lists the files of the administrator's layer, whether or not they exist.
func (h Home) ManagedFiles() []string {
	if h.ManagedDir == "" {
		return nil
	}
	return []string{h.managedConfigPath(), h.managedDotenvPath()}
}

// Locate converts a line that is stored in c, such as [Server.Line] or [Pattern.Line], to a file
// and a line in that file.
func (c *Config) Locate(line int) (file string, lineInFile int) {
	if line < 0 {
		return c.Home.managedConfigPath(), -line
	}
	return c.Path, line
}

// Place is like [Config.Locate], but returns "file:line".
func (c *Config) Place(line int) string {
	file, line := c.Locate(line)
	return fmt.Sprintf("%s:%d", file, line)
}

// describeLine names a line in a message about the line current. It includes the file if that is a
// different one.
func (c *Config) describeLine(line, current int) string {
	file, lineInFile := c.Locate(line)
	if (line < 0) != (current < 0) {
		return fmt.Sprintf("line %d of %s", lineInFile, file)
	}
	return fmt.Sprintf("line %d", lineInFile)
}

// managedSuffix returns the words to add to a reason if line is in the administrator's file.
func (c *Config) managedSuffix(line int) string {
	if line >= 0 {
		return ""
	}
	return ", set by the administrator in " + c.Place(line)
}

// isManaged reports whether f, or one of its entries, comes from the administrator's file.
func (f field) isManaged() bool {
	return f.line < 0 || slices.ContainsFunc(f.children, field.isManaged)
}

// Managed is the content of the administrator's layer. The zero value is an empty layer.
type Managed struct {
	home   Home
	root   field
	dotenv string
}

// LoadManaged reads a home's administrator layer. Missing files are not an error. A file that exists
// but can't be read or parsed is, because it may hold restrictions. The error is a [Problem].
func LoadManaged(home Home) (Managed, error) {
	m, err := loadManagedDotenv(home)
	if err != nil || home.ManagedDir == "" {
		return m, err
	}
	path := home.managedConfigPath()
	text, err := readManagedFile(path)
	if err != nil {
		return Managed{}, err
	}
	root, err := parseConfig(path, text)
	m.root = root.withLines(func(line int) int { return -line })
	// As in Hermes, "model: NAME" sets only model.default, and keeps the rest of the user's block.
	for i, f := range m.root.children {
		if f.key == "model" && f.kind == scalar {
			f.key = "default"
			m.root.children[i] = field{key: "model", kind: mapping, line: f.line, children: []field{f}}
		}
	}
	return m, err
}

// loadManagedDotenv is like [LoadManaged], but leaves out config.yaml.
func loadManagedDotenv(home Home) (m Managed, err error) {
	m.home = home
	if home.ManagedDir == "" {
		return m, nil
	}
	m.dotenv, err = readManagedFile(home.managedDotenvPath())
	if err != nil {
		return Managed{}, err
	}
	_, problems := parseDotenv(home.managedDotenvPath(), m.dotenv, nil)
	for _, p := range problems {
		if cause, skipped := strings.CutSuffix(p.Message, skippedSuffix); skipped {
			p.Severity, p.Message = Error, cause
			return Managed{}, p
		}
	}
	return m, nil
}

// readManagedFile returns the text of a file, or "" if there is none. A link whose target is missing
// is an error.
func readManagedFile(path string) (string, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	text, err := readText(path)
	if err != nil {
		p := readProblem(path, err)
		p.Hint = "it may hold the administrator's restrictions, so ask them to " + p.Hint
		return "", p
	}
	return text, nil
}

// CheckKey returns an error if the administrator's file sets the value at a path of keys, or any
// value inside it, so that writing it in the user's file would not have its full effect.
func (m Managed) CheckKey(path ...string) error {
	for depth := 1; depth <= len(path); depth++ {
		for _, f := range m.root.find(path[:depth]...) {
			replacesParent := f.kind != mapping && f.kind != null
			if replacesParent || depth == len(path) && (f.kind != mapping || len(f.children) > 0) {
				return fmt.Errorf("%s is set by the administrator in %s:%d, so nothing was written",
					strings.Join(path[:depth], "."), m.home.managedConfigPath(), -f.line)
			}
		}
	}
	return nil
}

// Sets reports whether [Managed.CheckKey] would fail for a path of keys.
func (m Managed) Sets(path ...string) bool { return m.CheckKey(path...) != nil }

// Text returns the scalar that the administrator's file has at a path of keys, as it is written, or
// "" if there is none.
func (m Managed) Text(path ...string) string {
	if found := m.root.find(path...); len(found) == 1 {
		return found[0].text
	}
	return ""
}

// CheckVariable returns an error if the administrator's .env sets a variable.
func (m Managed) CheckVariable(name string) error {
	values, _ := parseDotenv("", m.dotenv, nil)
	if _, ok := values[envKey(name)]; ok {
		return fmt.Errorf("%s is set by the administrator in %s, so nothing was written", name, m.home.managedDotenvPath())
	}
	return nil
}

// dropUnusedManagedEntries removes the entries in which the administrator only adjusts a server
// that this user does not have. Such an entry is not a mistake, but its name may be misspelt.
func (l *loader) dropUnusedManagedEntries(entries []*serverReader, projects []*projectBlock) []*serverReader {
	var kept, unused []*serverReader
	var names []string
	for _, e := range entries {
		if e.field.line < 0 && e.field.kind == mapping && !isServer(e.field) && len(e.problems) == 0 {
			unused = append(unused, e)
		} else {
			kept, names = append(kept, e), append(names, e.server)
		}
	}
	for _, e := range unused {
		definesIt := func(p *projectBlock) bool {
			return slices.ContainsFunc(p.field.find("mcp_servers", e.server), isServer)
		}
		if slices.ContainsFunc(projects, definesIt) {
			continue
		}
		const message = "the administrator's entry is not used, because no file gives it a command or url"
		if meant := Suggest(e.server, names); meant != "" {
			e.report(Warning, e.field.line, message, fmt.Sprintf("did they mean %q?", meant))
		} else {
			e.report(Note, e.field.line, message, "")
		}
		e.publish("")
	}
	return kept
}
