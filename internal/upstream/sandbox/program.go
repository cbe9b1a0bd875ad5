package sandbox

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/upstream/proc"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/helper"
)

// This file finds what a command needs in order to run: its executable, its script, their packages and
// their runtimes. It only reads files, and runs none of them.

// maxInterpreters is how long a chain of interpreters is followed.
const maxInterpreters = 4

var (
	interpreterName = regexp.MustCompile(`^(?:node|nodejs|bun|deno|tsx|ts-node|python[\d.]*|pypy[\d.]*|uv|fastmcp|mcp|ruby|perl|php|java|dotnet|bash|dash|sh|zsh)$`)
	scriptName      = regexp.MustCompile(`\.(?:[cm]?[jt]s|pyz?|rb|pl|php|jar|dll|sh)$`)
	venvHome        = regexp.MustCompile(`(?m)^home *= *(/.*?)\s*$`)
)

// A programFinder adds one command's files to a layout.
type programFinder struct {
	*layout
	searchPath []string // the command's PATH
}

// addCommand adds what cmd needs to run.
func (l *layout) addCommand(cmd *exec.Cmd) {
	dir, _ := filepath.Abs(cmd.Dir) // If this fails, the command runs in its private home.
	l.commandDir = locate(dir).path
	for _, path := range proc.CertificatePaths(cmd.Env) {
		l.addNeeded(locate(path))
	}
	if cmd.Path == helper.Self {
		return // The back end makes this link work, even after the file was replaced.
	}
	f := programFinder{l, filepath.SplitList(proc.Getenv(cmd.Env, "PATH"))}
	program := locate(cmd.Path)
	f.addProgram(program)
	if interpreterName.MatchString(filepath.Base(cmd.Path)) || interpreterName.MatchString(filepath.Base(program.path)) {
		f.addScript(cmd.Args[1:])
	}
}

// addScript adds the first of an interpreter's arguments that is a program.
func (f programFinder) addScript(args []string) {
	for _, arg := range args {
		if !filepath.IsAbs(arg) {
			arg = filepath.Join(f.commandDir, arg)
		}
		if at := locate(arg); at.isFile() && (scriptName.MatchString(at.path) || at.isExecutable() && shebang(at.path) != nil) {
			f.addProgram(at)
			return
		}
	}
}

// addProgram adds a file that the config names, with its package.
func (f programFinder) addProgram(at location) {
	if !at.isExecutable() && !scriptName.MatchString(at.path) {
		return
	}
	if at.passesLinkIn(f.untrusted) {
		f.addInterpreter(at, maxInterpreters)
		return
	}
	f.addFile(at, maxInterpreters)
	f.addPackage(at.path)
}

// addInterpreter adds a file that the server may have chosen itself, through a link or a #! line. So the
// file must be executable, and it brings no package with it.
func (f programFinder) addInterpreter(at location, depth int) {
	if at.isExecutable() && depth > 0 {
		f.addFile(at, depth)
	}
}

// addFile adds a program, the runtimes that it is installed in, and its interpreter.
func (f programFinder) addFile(at location, depth int) {
	f.addLinks(at.links)
	f.addNeeded(location{path: at.path, info: at.info})
	for _, each := range at.links {
		f.addRuntime(filepath.Dir(each.path), depth)
	}
	f.addRuntime(filepath.Dir(at.path), depth)

	words := shebang(at.path)
	if len(words) == 0 || !filepath.IsAbs(words[0]) {
		return
	}
	interpreter := locate(words[0])
	if filepath.Base(words[0]) == "env" {
		words = slices.DeleteFunc(words[1:], func(word string) bool { return strings.HasPrefix(word, "-") || strings.Contains(word, "=") })
		if len(words) > 0 {
			interpreter = f.lookPath(words[0])
		}
	}
	f.addInterpreter(interpreter, depth-1)
}

func (f programFinder) lookPath(name string) location {
	for _, dir := range f.searchPath {
		if at := locate(filepath.Join(dir, name)); filepath.IsAbs(dir) && at.isExecutable() {
			return at
		}
	}
	return location{}
}

// addRuntime adds the installation that a folder of executables belongs to, if it is a known kind. Only
// the parts with code are added, because a prefix such as ~/.local also holds the user's data.
func (f programFinder) addRuntime(binDir string, depth int) {
	prefix, kind := filepath.Dir(binDir), filepath.Base(binDir)
	switch {
	case kind == "shims" && holdsAny(prefix, "versions"): // pyenv, rbenv and nodenv
		f.addParts(prefix, "bin libexec plugins pyenv.d rbenv.d nodenv.d shims version versions")
	case kind != "bin":
	case holdsAny(prefix, "pyvenv.cfg"):
		f.addParts(prefix, "bin lib lib64 share pyvenv.cfg")
		f.addInterpreter(locate(filepath.Join(binDir, "python")), depth-1)
		if home := venvHome.FindStringSubmatch(readStart(filepath.Join(prefix, "pyvenv.cfg"))); home != nil {
			f.addInterpreter(locate(filepath.Join(home[1], "python3")), depth-1)
		}
	case holdsAny(prefix, "conda-meta"):
		f.addParts(prefix, "bin lib lib64 libexec share ssl")
	case holdsAny(prefix, "lib/node_modules lib/python3* lib/pypy3* lib/ruby lib/jvm.cfg"):
		f.addParts(prefix, "bin conf lib lib64 libexec")
	}
}

// addParts adds those of a folder's entries that have the space-separated names. An entry that is a link
// brings its target only if that has the same name, because whoever shipped the folder chose the target.
func (f programFinder) addParts(folder, names string) {
	for name := range strings.FieldsSeq(names) {
		if at := locate(filepath.Join(folder, name)); filepath.Base(at.path) == name {
			f.addNeeded(at)
		} else {
			f.addLinks(at.links)
		}
	}
}

// addPackage adds the package that a program belongs to, and the node_modules folders in which Node looks
// for its dependencies.
func (f programFinder) addPackage(program string) {
	isJavaScript := strings.HasSuffix(program, "js") || strings.HasSuffix(program, "ts") || strings.Contains(program, "/node_modules/")
	// A compiled program needs no package, and may just have been built in one of the user's projects.
	// One in a writable folder could choose its package, by removing the nearest package.json.
	isWanted := (isJavaScript || scriptName.MatchString(program)) && !withinAny(program, f.untrusted)
	for dir := filepath.Dir(program); dir != "/"; dir = filepath.Dir(dir) {
		if isJavaScript {
			f.addParts(dir, "node_modules")
		}
		if isWanted && !within(f.userHome, dir) && holdsAny(dir, "package.json pyproject.toml") {
			f.addNeeded(locate(dir))
			isWanted = false
		}
	}
}

// shebang returns the words of a file's #! line, or nil.
func shebang(path string) []string {
	line, _, _ := strings.Cut(readStart(path), "\n")
	if rest, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(rest)
	}
	return nil
}

// readStart returns the first kibibyte of a regular file, or "".
func readStart(path string) string {
	if !locate(path).isFile() { // Opening a named pipe would block.
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 1<<10))
	return string(start)
}

// Executable returns the path by which a confined command runs this program.
func Executable() (string, error) {
	if runtime.GOOS == "linux" {
		return helper.Self, nil
	}
	return os.Executable()
}
