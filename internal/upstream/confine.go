package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/launcher"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// This file starts a server that has a sandbox, and reports on that sandbox.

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

// SandboxStatus says how a server is confined, and which connections it was refused.
type SandboxStatus struct {
	sandbox.Report
	Refused []string `json:"refused,omitempty"` // each with the line that would allow it
}

// maxRefusals is how many different refusals of one server are remembered.
const maxRefusals = 32

// A sandboxTracker holds a server's [SandboxStatus]. It is safe for concurrent use.
type sandboxTracker struct {
	mu     sync.Mutex // guards the fields below
	status *SandboxStatus
	grants config.Sandbox
}

// begin records that a process is being confined. The refusals stay unless the grants have changed.
func (t *sandboxTracker) begin(report sandbox.Report, grants config.Sandbox) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.status == nil || !t.grants.Equal(grants) {
		t.status, t.grants = &SandboxStatus{Report: report}, grants
	}
}

// add describes a refusal, and reports whether it is new. Past the limit, the oldest one is forgotten.
func (t *sandboxTracker) add(refusal sandbox.Refusal) (line string, isNew bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var hosts []string
	needed := append(slices.Clone(t.grants.Hosts), refusal.Allow)
	if refusal.Allow.Host == "localhost" { // A name with a loopback address is allowed only together with that address.
		needed = append(needed, config.HostPattern{Host: "127.0.0.1", Port: refusal.Allow.Port})
	}
	for _, host := range needed {
		hosts = append(hosts, fmt.Sprintf("%q", host))
	}
	line = fmt.Sprintf("%v; to allow it, write this under sandbox: network: [%s]", refusal, strings.Join(hosts, ", "))
	if slices.Contains(t.status.Refused, line) {
		return line, false
	}
	// Each report shares the list, so it is replaced and not changed.
	t.status.Refused = slices.Concat(t.status.Refused[max(0, len(t.status.Refused)+1-maxRefusals):], []string{line})
	return line, true
}

// report returns the status for a server with these grants, or nil if no process has had them.
func (t *sandboxTracker) report(grants config.Sandbox) *SandboxStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.status == nil || !t.grants.Equal(grants) {
		return nil
	}
	return new(*t.status)
}

// sandboxAdvice says that the sandbox may be the cause of a failure, or returns "" if it can't be.
func (s *supervisor) sandboxAdvice(err error) string {
	if !s.server.config().Connection.Sandbox.On || is[notConfinedError](err) || errors.Is(err, exec.ErrNotFound) {
		return ""
	}
	return fmt.Sprintf("it runs in a sandbox, which may be why: talaria logs %[1]s shows any refused connection, "+
		"and talaria mcp sandbox %[1]s grants folders and hosts", s.server.name)
}

// withSandboxNote adds a note to the result of a confined server's tool, which reports an error, if that
// error reads as if a file or host was out of reach.
func (s *supervisor) withSandboxNote(result json.RawMessage) json.RawMessage {
	if !s.server.config().Connection.Sandbox.On {
		return result
	}
	fields := wire.Fields(result)
	content, isList := wire.Elements(fields.Get("content"))
	if !isList || !mentions(string(result[:min(len(result), 16<<10)]), "eacces", "eperm", "ebusy", "eisdir", "erofs", "enoent", "denied", "not permitted", "read-only",
		"no such file", "not exist", "enotfound", "eai_again", "econnrefused", "enetunreach", "unreachable", "connection refused",
		"fetch failed", "name resolution", "no such host", "proxy", "tunnel", "forbidden", "net::err") {
		return result
	}
	note := wire.Object{}.WithText("type", "text").WithText("text", "Note from Talaria about this server: "+s.sandboxAdvice(nil)+".")
	return fields.With("content", wire.Array(append(content, note.JSON())...)).JSON()
}
