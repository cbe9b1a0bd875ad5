package proc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// command returns the command for spec. It finds the executable by the child's directory and
// PATH, not by ours.
func command(spec Spec) (*exec.Cmd, error) {
	if spec.Command == "" {
		return nil, errors.New("the command is empty")
	}
	if err := checkDir(spec.Dir); err != nil {
		return nil, err
	}
	dirs := filepath.SplitList(getEnv(spec.Env, "PATH", onWindows))
	if len(dirs) == 0 && !onWindows {
		dirs = []string{"/usr/local/bin", "/usr/bin", "/bin"}
	}
	path, err := findExecutable(spec, dirs)
	if err != nil {
		return nil, err
	}

	// A launcher such as npx must find the interpreter that it was installed with.
	commandDir := filepath.Dir(path)
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return dir == commandDir })
	searchPath := strings.Join(slices.Insert(dirs, 0, commandDir), string(filepath.ListSeparator))
	return &exec.Cmd{
		Path: path,
		Args: append([]string{path}, spec.Args...),
		Env:  setEnv(slices.Clone(spec.Env), "PATH", searchPath, onWindows),
		Dir:  spec.Dir,
	}, nil
}

// LookPath returns the absolute path of the executable that [Start] would run for spec.
func LookPath(spec Spec) (string, error) {
	cmd, err := command(spec)
	if err != nil {
		return "", err
	}
	return cmd.Path, nil
}

func checkDir(dir string) error {
	if dir == "" {
		return nil
	}
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("working directory %q does not exist; create it or correct cwd", dir)
	case err != nil:
		return fmt.Errorf("working directory: %w", err)
	case !info.IsDir():
		return fmt.Errorf("working directory %q is not a directory; correct cwd", dir)
	}
	return nil
}

// findExecutable returns the command's absolute path. Symbolic links are kept,
// because a Python virtual environment depends on the path it is started by.
func findExecutable(spec Spec, dirs []string) (string, error) {
	bare := filepath.Base(spec.Command) == spec.Command
	places := []string{spec.Command}
	if bare {
		if slices.Contains([]string{"npx", "npm", "node"}, spec.Command) {
			dirs = slices.Concat(dirs, spec.FallbackDirs)
		}
		places = nil
		for _, dir := range dirs {
			// Never search the working directory, which may be an untrusted project.
			if filepath.Clean(dir) != "." {
				places = append(places, filepath.Join(dir, spec.Command))
			}
		}
	}

	var unusable error // why the first file that was found can't be run
	for _, place := range places {
		if !filepath.IsAbs(place) {
			place = filepath.Join(spec.Dir, place)
		}
		place, err := filepath.Abs(place)
		if err != nil {
			return "", fmt.Errorf("find %q: %w", spec.Command, err)
		}
		for _, path := range fileNames(place, spec.Env, onWindows) {
			info, err := os.Stat(path)
			switch {
			case err != nil:
			case info.IsDir():
				unusable = cmp.Or(unusable, fmt.Errorf("%q is a directory; name the program to run", path))
			case !onWindows && info.Mode()&0o111 == 0:
				unusable = cmp.Or(unusable, fmt.Errorf("%q is not executable; run chmod +x on it, or make its interpreter the command", path))
			default:
				return path, nil
			}
		}
	}
	return "", cmp.Or[error](unusable, &missingError{command: spec.Command, bare: bare})
}

// fileNames lists the files that path may stand for. On Windows an npx without
// an extension is a Unix script, and the npx.cmd beside it is the one to run.
func fileNames(path string, env []string, windows bool) []string {
	if !windows {
		return []string{path}
	}
	var names []string
	extensions := cmp.Or(getEnv(env, "PATHEXT", windows), ".COM;.EXE;.BAT;.CMD")
	for ext := range strings.SplitSeq(strings.ToLower(extensions), ";") {
		// PATHEXT also lists types such as .js, which only the desktop shell can open.
		if startable(ext) {
			names = append(names, path+ext)
		}
	}
	if startable(filepath.Ext(path)) {
		names = slices.Insert(names, 0, path)
	}
	return names
}

// startable reports whether a Windows file with this extension can be run as a child process.
func startable(ext string) bool {
	return isBatch(ext) || strings.EqualFold(ext, ".exe") || strings.EqualFold(ext, ".com")
}

// A missingError means that a command was not found. It matches [exec.ErrNotFound].
type missingError struct {
	command string
	bare    bool // whether the command is a name without a directory
}

func (e *missingError) Error() string {
	advice := "check the path"
	switch {
	case strings.ContainsAny(e.command, " \t"):
		advice = "command takes the program alone, and its arguments go in args"
	case e.command == "uvx":
		advice = "it comes with uv; install that, put it on PATH, or give its full path"
	case e.command == "npx":
		advice = "it comes with Node.js; install that, put it on PATH, or give its full path"
	case e.bare:
		advice = "install it, put it on PATH, or give its full path"
	}
	return fmt.Sprintf("missing executable %q: %s", e.command, advice)
}

func (*missingError) Unwrap() error { return exec.ErrNotFound }

// startError describes a failure to start the executable at path, with advice where the cause is
// known.
func startError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Op == "fork/exec" {
		err = pathErr.Err
		// The file was there a moment ago, so what is missing is its interpreter.
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("start %q: %w; check the interpreter on its #! line", path, err)
		}
	}
	return fmt.Errorf("start %q: %w", path, err)
}
