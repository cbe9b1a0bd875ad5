// Package launcher runs the download of a launcher such as npx as a step of its own, so that a confined
// server needs neither the network nor the user's registry credentials.
//
// [Fetcher.Resolve] turns a launcher's command line into one that runs the downloaded package directly.
package launcher

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
)

// A Fetcher downloads packages for one server.
type Fetcher struct {
	Backend *sandbox.Backend
	// Server is the server's own policy. A download takes from it only what is hidden, and how the proxy works.
	Server  sandbox.Policy
	Dir     string    // where the packages of all servers are kept
	Environ []string  // Talaria's environment
	Output  io.Writer // gets what the launcher prints
}

// A request is a launcher's command line, parsed.
type request interface {
	// key returns what decides the content of the download, and whether that content can never change.
	key() (parts []string, pinned bool)
	// install downloads the package into an empty folder. It returns a text that is equal for equal
	// downloads, and a step that completes the download, which may be nil.
	install(ctx context.Context, f *Fetcher, folder string) (content string, finish func() error, err error)
	// command returns the command that runs the package in a folder, and what that needs to read.
	command(folder string) (spec proc.Spec, runtime []string, err error)
}

// Resolve returns the command to run in place of spec, and the paths that it needs to read. If spec does
// not run a known launcher, that is spec itself.
func (f *Fetcher) Resolve(ctx context.Context, spec proc.Spec) (_ proc.Spec, runtime []string, err error) {
	name := filepath.Base(spec.Command)
	isUvx := name == "uvx" || name == "uv" && len(spec.Args) > 1 && spec.Args[0] == "tool" && spec.Args[1] == "run"
	if name != "npx" && !isUvx {
		return spec, nil, nil
	}
	spec.Command, err = proc.LookPath(spec)
	if err != nil {
		return spec, nil, err
	}
	// The package must run with the interpreter that is beside the launcher.
	spec.Env = withPathEntry(spec.Env, filepath.Dir(spec.Command))
	spec.Dir, err = filepath.Abs(spec.Dir)
	if err != nil {
		return spec, nil, err
	}
	var r request
	if isUvx {
		r, err = parseUvx(spec)
	} else {
		var npx *npxRequest
		npx, err = parseNpx(spec)
		if err == nil && npx.isInstalledIn(spec.Dir) {
			spec, err = npx.commandFor(spec.Dir, npx.packages[0])
			return spec, nil, err // The sandbox finds its node_modules as it does for any program.
		}
		r = npx
	}
	if err != nil {
		return spec, nil, err
	}
	folder, err := f.fetch(ctx, r)
	if err != nil {
		return spec, nil, err
	}
	return r.command(folder)
}

func withPathEntry(env []string, dir string) []string {
	path := dir + string(filepath.ListSeparator) + proc.Getenv(env, "PATH")
	return append(slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }), "PATH="+path)
}

// selectVariables returns the entries of env whose names are wanted.
func selectVariables(env []string, wanted func(name string) bool) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !wanted(name)
	})
}

// basicEnv returns the part of a server's environment that every step gets. It has no secrets.
func basicEnv(env []string) []string {
	return selectVariables(env, func(name string) bool { return name == "PATH" || name == "LANG" || proc.IsCertificateVariable(name) })
}

// download runs a launcher's own code, with the whole network and with its settings, in which the
// variables and files may hold the registry's credentials. It must run no code of the package.
func (f *Fetcher) download(ctx context.Context, spec proc.Spec, files []string) error {
	spec.Env = slices.Concat(selectVariables(f.Server.ProxyEnv, proc.IsProxyVariable), spec.Env)
	return f.run(ctx, spec, sandbox.Policy{Grants: config.Sandbox{AllHosts: true}, Runtime: files})
}

// build runs code of the package, without credentials. That may download from public hosts, as a package
// with a native part does. A back end that can't keep it to those gives it the server's own network.
func (f *Fetcher) build(ctx context.Context, spec proc.Spec) error {
	grants := config.Sandbox{AllHosts: f.Server.Grants.AllHosts}
	if f.Backend.CanListHosts() {
		grants = config.Sandbox{Hosts: []config.HostPattern{{Host: "*"}}}
	}
	return f.run(ctx, spec, sandbox.Policy{Grants: grants, Masked: f.Server.Masked, ProxyEnv: f.Server.ProxyEnv})
}

// run runs a step whose home, and only writable folder, is its working directory.
func (f *Fetcher) run(ctx context.Context, spec proc.Spec, policy sandbox.Policy) error {
	policy.Home, policy.Hidden, policy.UserHome = spec.Dir, f.Server.Hidden, f.Server.UserHome
	spec.Stderr = f.Output
	spec.Confine = func(cmd *exec.Cmd) (func(), error) { return f.Backend.Confine(cmd, policy) }
	if err := proc.Run(ctx, spec, io.Discard); err != nil {
		return fmt.Errorf("%s %s: %w", spec.Command, spec.Args[0], err)
	}
	return nil
}

// cutOption splits the option at the start of args into its name and, if it is one of the space-separated
// names in withValue, its value. It also returns the arguments that follow.
func cutOption(args []string, withValue string) (name, value string, rest []string) {
	name, value, joined := strings.Cut(args[0], "=")
	if !joined && len(args) > 1 && isOneOf(name, withValue) {
		return name, args[1], args[2:]
	}
	return name, value, args[1:]
}

func isOneOf(word, words string) bool { return slices.Contains(strings.Fields(words), word) }
