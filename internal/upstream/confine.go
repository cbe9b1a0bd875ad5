package upstream

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/launcher"
)

// SandboxOptions are what confining a server needs apart from its entry in the config.
type SandboxOptions struct {
	Detector *sandbox.Detector
	Base     sandbox.Policy // what all servers' policies share
	Dir      string         // where the private homes and the fetched packages are kept
}

// NewSandboxOptions returns the options for the servers of a config.
func NewSandboxOptions(cfg *config.Config, detector *sandbox.Detector) SandboxOptions {
	base := sandbox.Policy{Hidden: cfg.PrivatePaths(), UserHome: cfg.UserHome()}
	if base.UserHome != "" {
		base.Masked = []string{filepath.Join(base.UserHome, ".npmrc")}
	}
	return SandboxOptions{Detector: detector, Base: base, Dir: filepath.Join(cfg.Home.StateDir(), "sandbox")}
}

// Check says how a server with these grants would be confined here, or why it can't be.
func (o SandboxOptions) Check(ctx context.Context, grants config.Sandbox) (sandbox.Report, error) {
	backend, err := o.Detector.Backend(ctx)
	if err != nil {
		return sandbox.Report{}, err
	}
	policy := o.Base
	policy.Grants = grants
	return o.report(backend, grants), backend.Check(policy)
}

// report is like [sandbox.Backend.Report], and also points out a grant of the user's whole home.
func (o SandboxOptions) report(backend *sandbox.Backend, grants config.Sandbox) sandbox.Report {
	report := backend.Report(grants)
	for _, folder := range slices.Concat(grants.Write, grants.Read) {
		if o.Base.UserHome != "" && config.IsUnder(o.Base.UserHome, folder) {
			report.LeavesOpen = append(report.LeavesOpen, "your whole home folder, with its keys, because "+folder+" is granted")
			break
		}
	}
	return report
}

var notInHomeName = regexp.MustCompile(`[^\w-]+`)

// privateHome returns the lasting home of the server's processes. Callers that are isolated from each
// other have their own, and so do projects. The clients of one caller share theirs, since a client does
// not last.
func (c *serverConfig) privateHome() string {
	server, project := c.config(), ""
	if server.Isolate == config.IsolateProject && server.Project == "" {
		project = c.Folder
	}
	caller := c.Identity.Principal
	if caller == registry.LocalUser().Principal {
		caller = ""
	}
	id := digest(fmt.Appendf(nil, "%q", []string{server.ID(), project, caller}))
	return filepath.Join(c.Sandbox.Dir, "homes", fmt.Sprintf("%.32s-%.16s", notInHomeName.ReplaceAllString(c.name, "_"), id))
}

// A notConfinedError means that a server was not started, because its sandbox can't be enforced.
type notConfinedError struct{ error }

func (e notConfinedError) Error() string {
	return "it stays off, because its sandbox can't be enforced: " + e.error.Error()
}

// confine returns the command that runs spec in the connection's sandbox. If spec runs a launcher such as
// npx, its package is fetched first.
func (c *conn) confine(ctx context.Context, spec proc.Spec) (proc.Spec, error) {
	s, grants := c.server, c.settings.Sandbox
	backend, err := s.Sandbox.Detector.Backend(ctx)
	if err != nil {
		return spec, notConfinedError{err}
	}
	policy := s.Sandbox.Base
	policy.Grants, policy.Home = grants, s.privateHome()
	policy.ProxyEnv = slices.Concat(s.Environ, spec.Env)
	// Nothing is fetched for a server that would not be started.
	if err := backend.Check(policy); err != nil {
		return spec, notConfinedError{err}
	}
	c.shared.sandbox.begin(s.Sandbox.report(backend, grants), grants)
	policy.Refused = func(refusal sandbox.Refusal) {
		if line, isNew := c.shared.sandbox.add(refusal); isNew {
			c.shared.stderr.add(line)
		}
	}
	policy.Failed = func(err error) { c.shared.stderr.add("the sandbox's proxy could not connect: " + err.Error()) }
	// The XDG variables that it would inherit name folders in the user's home.
	spec.Env = slices.DeleteFunc(spec.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, isOwn := c.settings.Env[name]
		return strings.HasPrefix(name, "XDG_") && !isOwn
	})
	spec.Args, spec.Env = policy.ExpandGranted(spec.Args), policy.ExpandGranted(spec.Env)
	fetcher := launcher.Fetcher{Backend: backend, Server: policy, Dir: filepath.Join(s.Sandbox.Dir, "packages"), Environ: s.Environ, Output: spec.Stderr}
	spec, policy.Runtime, err = fetcher.Resolve(ctx, spec)
	spec.Confine = func(cmd *exec.Cmd) (func(), error) {
		release, err := backend.Confine(cmd, policy)
		if err != nil {
			return nil, notConfinedError{err}
		}
		return release, nil
	}
	return spec, err
}
