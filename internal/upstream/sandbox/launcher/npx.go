package launcher

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

var (
	exactNpmVersion = regexp.MustCompile(`.@\d+\.\d+\.\d+(?:[-+][\w.+-]+)?$`)
	npmrcVariable   = regexp.MustCompile(`\$\{(\w+)\??\}`)
	npmrcFile       = regexp.MustCompile(`(?m)^(?:\S*:)?(?:cafile|certfile|keyfile) *= *"?(/[^"\r\n]*?)"?\s*$`)
)

// An npxRequest is a command line of npx.
type npxRequest struct {
	spec     proc.Spec // with the arguments that go to the package
	packages []string
	program  string   // the executable that the command line names, or "" for the package's own
	options  []string // for npm install
	files    []string // the packages that are files or folders
	stamps   []string // of those files
}

func parseNpx(spec proc.Spec) (*npxRequest, error) {
	r := &npxRequest{spec: spec}
	args := spec.Args
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		var name, value string
		name, value, args = cutOption(args, "-p --package --registry --loglevel")
		switch {
		case name == "-p", name == "--package":
			r.packages = append(r.packages, value)
		case name == "--registry":
			r.options = append(r.options, name+"="+value)
		case !isOneOf(name, "-- -y --yes -q --quiet -s --silent --loglevel --prefer-offline --prefer-online --no-update-notifier"):
			return nil, fmt.Errorf("in a sandbox, npx can't take the option %.40s; remove it, or install the package and run it with node", name)
		}
	}
	if len(args) == 0 {
		return nil, errors.New("npx is given no package; check args")
	}
	if r.packages == nil {
		r.packages = []string{args[0]}
	} else {
		r.program = args[0]
	}
	r.spec.Args = args[1:]
	for i, name := range r.packages {
		if file, stamp := localPackage(name, spec.Dir); file != "" {
			r.packages[i], r.files, r.stamps = file, append(r.files, file), append(r.stamps, stamp)
		}
	}
	return r, nil
}

// isInstalledIn reports whether a project has the package among its dependencies. npx then runs that copy.
func (r *npxRequest) isInstalledIn(project string) bool {
	_, err := os.Stat(filepath.Join(project, "node_modules", r.packages[0], "package.json"))
	return err == nil && len(r.packages) == 1 && r.files == nil
}

// settings returns the variables of the server's entry that are meant for npm.
func (r *npxRequest) settings() []string {
	return selectVariables(r.spec.Env, func(name string) bool { return strings.HasPrefix(strings.ToLower(name), "npm_config_") })
}

func (r *npxRequest) key() (parts []string, pinned bool) {
	// A native module is built for one version of Node, so the key changes when Node does.
	_, node := localPackage(filepath.Join(filepath.Dir(r.spec.Command), "node"), "")
	mayChange := func(name string) bool { return !exactNpmVersion.MatchString(name) && !strings.HasSuffix(name, ".tgz") }
	return slices.Concat([]string{r.spec.Command, node}, r.packages, r.options, r.stamps, r.settings()), !slices.ContainsFunc(r.packages, mayChange)
}

// npm returns the command that runs npm in a folder.
func (r *npxRequest) npm(folder string, args ...string) proc.Spec {
	// The cache is in the folder, because the temporary folder may be too small for it.
	common := []string{"--prefix=" + folder, "--cache=" + filepath.Join(folder, ".npm"), "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"}
	return proc.Spec{Command: "npm", Args: slices.Concat(args[:1], common, args[1:]), Dir: folder, Env: basicEnv(r.spec.Env)}
}

// install downloads without running the packages' install scripts. Those run afterwards, without the
// user's npm config.
func (r *npxRequest) install(ctx context.Context, f *Fetcher, folder string) (content string, finish func() error, err error) {
	if err := os.WriteFile(filepath.Join(folder, "package.json"), []byte(`{"name":"server"}`), 0o600); err != nil {
		return "", nil, err
	}
	step := r.npm(folder, slices.Concat([]string{"install", "--ignore-scripts", "--install-links", "--save", "--package-lock"}, r.options, r.packages)...)
	files, variables := r.userConfig(f)
	step.Env = slices.Concat(step.Env, variables, r.settings())
	err = f.download(ctx, step, slices.Concat(files, r.files))
	// npm's logs may quote the registry's credentials.
	if err := errors.Join(err, os.RemoveAll(filepath.Join(folder, ".npm"))); err != nil {
		return "", nil, err
	}
	lock, err := readMetadata(filepath.Join(folder, "package-lock.json"))
	if bytes.Contains(lock, []byte(`"hasInstallScript"`)) {
		finish = func() error { return f.build(ctx, r.npm(folder, "rebuild")) }
	}
	return string(lock), finish, err
}

// userConfig returns the files of the user's npm config, with those that it names, and the variables that
// npm needs in order to use it.
func (r *npxRequest) userConfig(f *Fetcher) (files, variables []string) {
	settings := r.settings()
	npmrc := cmp.Or(proc.Getenv(settings, "npm_config_userconfig"), proc.Getenv(settings, "NPM_CONFIG_USERCONFIG"), filepath.Join(f.Server.UserHome, ".npmrc"))
	files = []string{npmrc, filepath.Join(filepath.Dir(filepath.Dir(r.spec.Command)), "etc", "npmrc")}
	variables = []string{"npm_config_userconfig=" + npmrc, "npm_config_globalconfig=" + files[1]}
	text, _ := os.ReadFile(npmrc) // Most users have none.
	for _, match := range npmrcFile.FindAllSubmatch(text, -1) {
		files = append(files, string(match[1]))
	}
	for _, match := range npmrcVariable.FindAllSubmatch(text, -1) {
		variables = append(variables, selectVariables(slices.Concat(f.Environ, r.spec.Env), func(name string) bool { return name == string(match[1]) })...)
	}
	return files, variables
}

func (r *npxRequest) command(folder string) (proc.Spec, []string, error) {
	var root struct{ Dependencies map[string]string }
	if err := readPackageJSON(folder, &root); err != nil {
		return r.spec, nil, err
	}
	name := "" // It matters only if there is one package.
	for name = range root.Dependencies {
		break
	}
	spec, err := r.commandFor(folder, name)
	// The whole folder is named, because an install script could have made node_modules a link.
	return spec, []string{folder}, err
}

// commandFor returns the command that runs a package in the node_modules of a folder.
func (r *npxRequest) commandFor(folder, name string) (spec proc.Spec, err error) {
	modules := filepath.Join(folder, "node_modules")
	spec = r.spec
	spec.Env = withPathEntry(spec.Env, filepath.Join(modules, ".bin"))
	spec.Command = r.program
	if spec.Command == "" {
		spec.Command, err = defaultProgram(modules, name)
	}
	return spec, err
}

// defaultProgram returns the executable that npx runs for a package: its only one, or the one that has
// its name.
func defaultProgram(modules, name string) (string, error) {
	var manifest struct{ Bin any }
	if err := readPackageJSON(filepath.Join(modules, name), &manifest); err != nil {
		return "", err
	}
	program := path.Base(name)
	programs, isTable := manifest.Bin.(map[string]any)
	names := slices.Sorted(maps.Keys(programs))
	isOtherFile := func(other string) bool { return fmt.Sprint(programs[other]) != fmt.Sprint(programs[names[0]]) }
	switch {
	case manifest.Bin != nil && !isTable, programs[program] != nil:
	case len(names) > 0 && !slices.ContainsFunc(names, isOtherFile):
		program = path.Base(names[0])
	default:
		return "", fmt.Errorf("the package %.100q has no executable, or several; name one with: npx --package PACKAGE PROGRAM", name)
	}
	return filepath.Join(modules, ".bin", program), nil
}

func readPackageJSON(folder string, into any) error {
	text, err := readMetadata(filepath.Join(folder, "package.json"))
	if err != nil {
		return err
	}
	if json.Unmarshal(text, into) != nil {
		return fmt.Errorf("%s has an invalid package.json", folder)
	}
	return nil
}
