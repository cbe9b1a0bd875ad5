package launcher

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

var (
	pythonPackageName  = regexp.MustCompile(`^[\w.-]+`)
	exactPythonVersion = regexp.MustCompile(`==\d[\w.]*$`)
)

// A uvxRequest is a command line of uvx, or of uv tool run.
type uvxRequest struct {
	spec        proc.Spec // with the arguments that go to the package
	requirement string
	program     string
	options     []string // for uv tool install
	files       []string // the packages and indexes that are files or folders
	stamps      []string // of those files
}

func parseUvx(spec proc.Spec) (*uvxRequest, error) {
	r := &uvxRequest{spec: spec}
	args := spec.Args
	if filepath.Base(spec.Command) == "uv" {
		args = args[2:]
	}
	const passedOn = "--with -w --python -p --index --default-index --index-url -i --extra-index-url --find-links -f --prerelease"
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		var name, value string
		name, value, args = cutOption(args, "--from "+passedOn)
		if file, stamp := localPackage(value, spec.Dir); file != "" {
			value, r.files, r.stamps = file, append(r.files, file), append(r.stamps, stamp)
		}
		switch {
		case name == "--from":
			r.requirement = value
		case isOneOf(name, passedOn):
			r.options = append(r.options, name, value)
		case isOneOf(name, "--native-tls --no-index --offline"):
			r.options = append(r.options, name)
		case !isOneOf(name, "-- -q --quiet --isolated --refresh --no-progress"):
			return nil, fmt.Errorf("in a sandbox, uvx can't take the option %.40s; remove it, or install the package with uv tool install", name)
		}
	}
	if len(args) == 0 {
		return nil, errors.New("uvx is given no package; check args")
	}
	r.program, r.spec.Args = pythonPackageName.FindString(args[0]), args[1:]
	if r.requirement == "" {
		r.requirement = strings.Replace(strings.TrimSuffix(args[0], "@latest"), "@", "==", 1)
	}
	return r, nil
}

// settings returns the variables of the server's entry that are meant for uv.
func (r *uvxRequest) settings() []string {
	return selectVariables(r.spec.Env, func(name string) bool { return strings.HasPrefix(name, "UV_") })
}

func (r *uvxRequest) key() (parts []string, pinned bool) {
	return slices.Concat([]string{r.spec.Command, r.requirement}, r.options, r.stamps, r.settings()), exactPythonVersion.MatchString(r.requirement)
}

// install takes only wheels, because building a source package would run its code beside the user's uv config.
func (r *uvxRequest) install(ctx context.Context, f *Fetcher, folder string) (content string, finish func() error, err error) {
	config, cache := filepath.Join(f.Server.UserHome, ".config"), filepath.Join(folder, "cache")
	step := proc.Spec{Command: "uv", Args: slices.Concat([]string{"tool", "install", "--quiet", "--no-build"}, r.options, []string{r.requirement}), Dir: folder}
	step.Env = slices.Concat(basicEnv(r.spec.Env), r.settings(), []string{
		"XDG_CONFIG_HOME=" + config, "UV_CACHE_DIR=" + cache, "UV_COMPILE_BYTECODE=1", "UV_TOOL_DIR=" + filepath.Join(folder, "tools"),
		"UV_TOOL_BIN_DIR=" + filepath.Join(folder, "bin"), "UV_PYTHON_INSTALL_DIR=" + filepath.Join(folder, "python"),
	})
	err = f.download(ctx, step, append([]string{filepath.Join(config, "uv")}, r.files...))
	if err != nil {
		err = fmt.Errorf("%w; in a sandbox uvx takes only wheels, so install any other package yourself with uv tool install", err)
	}
	installed, _ := fs.Glob(os.DirFS(folder), "tools/*/lib/*/site-packages/*.dist-info") // Only a malformed pattern fails.
	// The receipt repeats the addresses of the indexes, which may hold credentials.
	receipts, _ := fs.Glob(os.DirFS(folder), "tools/*/uv-receipt.toml")
	for _, receipt := range receipts {
		err = errors.Join(err, os.Remove(filepath.Join(folder, receipt)))
	}
	return strings.Join(installed, "\n"), nil, errors.Join(err, os.RemoveAll(cache))
}

func (r *uvxRequest) command(folder string) (proc.Spec, []string, error) {
	programs, _ := fs.Glob(os.DirFS(folder), "tools/*/bin/"+r.program)
	if len(programs) == 0 {
		return r.spec, nil, fmt.Errorf("the package has no executable %.100q; name one with: uvx --from PACKAGE PROGRAM", r.program)
	}
	spec := r.spec
	spec.Command = filepath.Join(folder, programs[0])
	return spec, []string{folder}, nil
}
