package config

import (
	"os"
	"path/filepath"
	"slices"
)

// This file reads a server's sandbox key. Any mistake in it is an error, because the user relies on it as
// a restriction.

const sandboxKeys = "read write network"

// Sandbox is what a confined server may use besides the system and its own program. The zero value is a
// server that is not confined.
type Sandbox struct {
	On          bool
	Read, Write []string      // absolute and clean
	AllHosts    bool          // network: all
	Hosts       []HostPattern // the hosts that it may reach unless AllHosts is set
	// These are the general server's folders, if a project has narrowed its sandbox. A link must not lead
	// out of them.
	OuterRead, OuterWrite []string
}

// Equal reports whether two sandboxes have the same settings.
func (s Sandbox) Equal(other Sandbox) bool {
	return s.On == other.On && s.AllHosts == other.AllHosts &&
		slices.Equal(s.Read, other.Read) && slices.Equal(s.Write, other.Write) && slices.Equal(s.Hosts, other.Hosts) &&
		slices.Equal(s.OuterRead, other.OuterRead) && slices.Equal(s.OuterWrite, other.OuterWrite)
}

// Within reports whether s allows nothing that other forbids.
func (s Sandbox) Within(other Sandbox) bool {
	if !s.On || !other.On {
		return !other.On
	}
	allUnder := func(paths, folders []string) bool {
		return !slices.ContainsFunc(paths, func(path string) bool {
			return !slices.ContainsFunc(folders, func(folder string) bool { return IsUnder(path, folder) })
		})
	}
	isNewHost := func(host HostPattern) bool {
		return !slices.ContainsFunc(other.Hosts, func(p HostPattern) bool { return p.Match(host.Host, host.Port) })
	}
	return allUnder(s.Read, slices.Concat(other.Read, other.Write)) && allUnder(s.Write, other.Write) &&
		(other.AllHosts || !s.AllHosts && !slices.ContainsFunc(s.Hosts, isNewHost))
}

// IsUnder reports whether path is folder or is below it, going by their text alone.
func IsUnder(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

// readSandbox reads true, false or a block.
func (s *sectionReader) readSandbox(f field) (sandbox Sandbox) {
	if f.looksLikeMapping() {
		f = f.decoded()
	}
	if f.kind == scalar || f.kind == list {
		const want = "true, false, or a block with read, write and network"
		text, ok := s.text(f, Error, want)
		on, isBool := ParseBool(text)
		if ok && !isBool {
			s.reportInvalid(Error, f, want)
		}
		return Sandbox{On: on}
	}
	keys := s.strictBlock(f, sandboxKeys)
	sandbox = Sandbox{On: f.kind == mapping, Read: s.readFolders(keys["read"]), Write: s.readFolders(keys["write"])}
	network := keys["network"]
	word := ""
	if network.kind == scalar {
		word, _ = s.word(network, Error, "")
	}
	switch {
	case word == "all":
		sandbox.AllHosts = true
	case word != "none":
		sandbox.Hosts = s.readHosts(network)
	}
	// These words are valid names of hosts, but are never meant as such.
	if slices.ContainsFunc(sandbox.Hosts, func(p HostPattern) bool { return inWordList(p.String(), "all none true false yes no on off any host") }) {
		s.report(Error, network.line, network.path+" must be none, all, or a list of hosts", "write none or all alone, without brackets")
	}
	return sandbox
}

// confine applies a sandbox key to a server.
func (s *sectionReader) confine(c *Connection, f field) {
	sandbox := s.readSandbox(f)
	switch {
	case sandbox.On && c.Transport != Stdio:
		s.report(Error, f.line, "sandbox can't confine a remote server", "remove it")
	case !sandbox.On && f.line != 0 && c.Sandbox.On, sandbox.On && !sandbox.Within(c.Sandbox):
		s.report(Error, f.line, "sandbox allows more than the general server's sandbox does", "a project can only narrow it")
	case sandbox.On:
		sandbox.OuterRead, sandbox.OuterWrite = c.Sandbox.Read, c.Sandbox.Write
		c.Sandbox = sandbox
	}
}

// isSandboxBlock reports whether f is a server's sandbox, and not a server that is named sandbox.
func isSandboxBlock(f field) bool {
	return f.key == "sandbox" && !slices.ContainsFunc(f.children, func(child field) bool { return !inWordList(child.key, sandboxKeys) })
}

// PrivatePaths returns the files and folders of Talaria that a confined server must never reach. Those
// inside the home are listed too, because each may be a link to another place, and because the rest of
// the home may hold a server's own program.
func (c *Config) PrivatePaths() []string {
	paths := []string{c.Path, c.Home.Dir, c.Home.ConfigPath(), c.DotenvPath(), c.Home.StateDir(), filepath.Join(c.Home.Dir, "mcp-tokens")}
	if c.Home.ManagedDir != "" {
		paths = append(paths, c.Home.ManagedDir)
	}
	if c.Home.Profile != "" {
		paths = append(paths, filepath.Dir(filepath.Dir(c.Home.Dir)))
	}
	standard, _ := baseHome("", environment{"HOME": c.UserHome()})
	if _, err := os.Stat(standard.Dir); err == nil {
		paths = append(paths, standard.Dir)
	}
	return paths
}

// UserHome returns the user's home directory, or "" if it is unknown.
func (c *Config) UserHome() string { return c.environ.userHome() }
