// Package packages finds the npm or PyPI package in a command line of npx or uvx, and compares versions.
// It contacts nothing.
package packages

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// An Ecosystem is a package registry, under the name that OSV has for it.
type Ecosystem string

// The ecosystems.
const (
	NPM  Ecosystem = "npm"
	PyPI Ecosystem = "PyPI"
)

// A Package is a package at one version.
type Package struct {
	Ecosystem Ecosystem `json:"ecosystem"`
	Name      string    `json:"package"`
	Version   string    `json:"version,omitempty"` // empty if there is a range, a tag or no version
}

func (p Package) String() string { return strings.TrimSuffix(p.Name+"@"+p.Version, "@") }

// A Use is a package's place in a command line.
type Use struct {
	Package
	Index int // of the argument that names the package
	// OwnIndex is set if the package comes from a registry that the entry names. The public registry's
	// package of that name may then be another one.
	OwnIndex bool

	prefix string // what stands before an exact version in that argument
}

// Argument returns the argument that names the package at an exact version.
func (u Use) Argument(version string) string { return u.prefix + version }

// These are the errors of [Find].
var (
	ErrNoLauncher = errors.New("it is not run by npx or uvx")
	ErrNoPackage  = errors.New("its arguments do not plainly name one package of npm or PyPI")
)

const (
	npmName  = `(?:@[A-Za-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*`
	pypiName = `[A-Za-z0-9][\w.-]*`
)

var (
	// These do not match an alias, a URL or a path, which may hold any code.
	npmSpec  = regexp.MustCompile(`^(` + npmName + `)(?:@([\w^~*<>=][\w.+*<>=|^~ -]*))?$`)
	pypiSpec = regexp.MustCompile(`^(` + pypiName + `)(\[[\w., -]*\])?(?:(@|==|[<>~!]=?)([\w.!+*<>=,~ -]+))?$`)
	archive  = regexp.MustCompile(`(?i)\.(tgz|tar|tar\.gz|whl|zip)$`)
)

// IsName reports whether text is a package's name, which a launcher can't take for an option or a file.
func (e Ecosystem) IsName(text string) bool {
	use, ok := e.parseSpec(text, false)
	return ok && use.Name == text && len(text) <= maxNameBytes
}

const maxNameBytes = 214 // npm's limit

// A launcher describes the options of npx or uvx. Each field but the first is a list of words.
type launcher struct {
	ecosystem Ecosystem
	naming    string // the options whose value is the package
	indexes   string // the options whose value is another registry
	withValue string // the other options that take a value
	switches  string
	variables string // the variables that name another registry
}

// ProgramName returns a command's name in lower case, without its folder or an extension of Windows.
func ProgramName(command string) string {
	name := strings.ToLower(command[strings.LastIndexAny(command, `/\`)+1:])
	return strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd")
}

// launcherOf returns the launcher that a command line runs, and the index of the first of its own arguments.
func launcherOf(command string, args []string) (l launcher, first int, ok bool) {
	program := ProgramName(command)
	switch {
	case program == "cmd" && len(args) > 1 && strings.EqualFold(args[0], "/c"):
		l, first, ok = launcherOf(args[1], args[2:])
		return l, first + 2, ok
	case program == "uv" && len(args) > 1 && args[0] == "tool" && args[1] == "run":
		l, _, ok = launcherOf("uvx", nil)
		return l, 2, ok
	case program == "npx":
		return launcher{
			ecosystem: NPM, naming: "-p --package", indexes: "--registry --userconfig", withValue: "--loglevel --cache --node-options",
			switches:  "-- -y --yes -q --quiet -s --silent --prefer-offline --prefer-online --no-update-notifier --ignore-scripts",
			variables: "NPM_CONFIG_REGISTRY NPM_CONFIG_USERCONFIG",
		}, 0, true
	case program == "uvx":
		return launcher{
			ecosystem: PyPI, naming: "--from", indexes: "--index --default-index --index-url -i --extra-index-url --find-links -f",
			withValue: "--with -w --python -p --prerelease --env-file --cache-dir --directory --constraints -c",
			switches:  "-- -q --quiet --isolated --refresh --no-progress --native-tls --offline --no-cache -n",
			variables: "UV_INDEX UV_DEFAULT_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_FIND_LINKS",
		}, 0, true
	}
	return launcher{}, 0, false
}

func isOneOf(word, words string) bool { return slices.Contains(strings.Fields(words), word) }

// Find returns the package that a command line runs. env is the entry's own environment.
func Find(command string, args []string, env map[string]string) (Use, error) {
	l, i, ok := launcherOf(command, args)
	if !ok {
		return Use{}, ErrNoLauncher
	}
	ownIndex := false
	for name := range env {
		ownIndex = ownIndex || isOneOf(strings.ToUpper(name), l.variables)
	}
	index, option := -1, "" // option is the text before the package in its argument
	for ; i < len(args) && strings.HasPrefix(args[i], "-"); i++ {
		name, _, joined := strings.Cut(args[i], "=")
		if isOneOf(name, l.switches) {
			continue
		}
		if !joined {
			i++
		}
		switch {
		case isOneOf(name, l.naming) && index < 0:
			index = i
			if joined {
				option = name + "="
			}
		case isOneOf(name, l.indexes):
			ownIndex = true
		case !isOneOf(name, l.withValue):
			return Use{}, ErrNoPackage // The next argument may be this option's value or the package.
		}
	}
	if i >= len(args) {
		return Use{}, ErrNoPackage
	}
	inOption := index >= 0
	if !inOption {
		index = i
	}
	use, ok := l.ecosystem.parseSpec(strings.TrimPrefix(args[index], option), inOption)
	if !ok {
		return Use{}, ErrNoPackage
	}
	use.Index, use.OwnIndex, use.prefix = index, ownIndex, option+use.prefix
	return use, nil
}

// parseSpec reads a package's name with its optional version. inOption says whether it is an option's value.
func (e Ecosystem) parseSpec(spec string, inOption bool) (use Use, ok bool) {
	use.Ecosystem = e
	version := ""
	if m := npmSpec.FindStringSubmatch(spec); e == NPM && m != nil {
		use.Name, use.prefix, version = m[1], m[1]+"@", m[2]
	} else if m := pypiSpec.FindStringSubmatch(spec); e == PyPI && m != nil {
		separator := "=="
		if m[3] == "@" || m[3] == "" && !inOption {
			separator = "@"
		}
		use.Name, use.prefix = m[1], m[1]+m[2]+separator
		if m[3] == separator {
			version = m[4]
		}
	}
	if e.IsVersion(version) {
		use.Version = version
	}
	return use, use.Name != "" && !archive.MatchString(spec)
}
