// Package sandbox confines a child process to the files and hosts that a [Policy] grants.
//
// [Detector.Backend] returns the strongest back end that works on this system, after it has proved
// itself against decoys. [Backend.Confine] then changes an [exec.Cmd] so that it runs confined, or
// says why it can't. docs/sandbox.md describes what each back end stops.
//
// On Linux the child is this program again, which sets up the sandbox and then becomes the command.
// An init function of package helper takes over such a child, so every program that links the package
// can confine commands, and its main function needs no change.
package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

// A Policy says what a process may use besides the system, its own program and a temporary folder.
// The zero value grants nothing more. All paths are absolute.
type Policy struct {
	// Grants are the folders and hosts that the user has named. A folder to write is created if it is
	// missing, and a missing one to read is left out.
	Grants config.Sandbox
	// Home is a folder that the process may write, and is its HOME. It is created if it is missing, and
	// may be inside a hidden folder. If it is empty, the temporary folder is used.
	Home string
	// Runtime lists further files and folders that the program needs to read. Unlike a grant, one may be
	// inside a hidden folder.
	Runtime []string
	// Hidden lists Talaria's files and folders. A grant that would expose one is refused.
	Hidden []string
	// Masked lists files that stay unreadable inside a granted folder, for as long as no other file is
	// moved into their place.
	Masked []string
	// UserHome is the user's real home, which is never granted as a part of the program or the system.
	UserHome string

	// ProxyEnv holds the variables that name a company's proxy, such as HTTPS_PROXY. Later ones win.
	ProxyEnv []string
	// Refused, if set, is called for each connection that the proxy refuses. It must not block.
	Refused func(Refusal)
	// Failed, if set, is called for each connection that the proxy allows and can't make. It must not block.
	Failed func(error)
}

// needsProxy reports whether the process gets a proxy. Without any hosts, it only reports refusals.
func (p Policy) needsProxy() bool {
	return !p.Grants.AllHosts && (len(p.Grants.Hosts) > 0 || p.Refused != nil)
}

// Confine changes cmd, which has not been started, so that it runs under the policy. cmd.Path must be
// absolute. The process gets the standard streams and no other open file, and a nil cmd.Env stands for
// an empty environment. The caller may still add variables, and set other fields of cmd.SysProcAttr.
//
// The caller must call release once the process and its children have ended, or if it never starts.
// That stops the proxy and removes the temporary folder.
func (b *Backend) Confine(cmd *exec.Cmd, p Policy) (release func(), err error) {
	if err := b.checkNetwork(p.Grants); err != nil {
		return nil, err
	}
	if p.Home != "" {
		if err := os.MkdirAll(p.Home, 0o700); err != nil {
			return nil, fmt.Errorf("create its private home: %w", err)
		}
	}
	l, err := newLayout(p, b.canHide())
	if err != nil {
		return nil, err
	}
	for _, folder := range l.missing {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return nil, fmt.Errorf("create a folder of sandbox.write: %w", err)
		}
	}
	l.addCommand(cmd)

	c := &confinement{cmd: cmd, policy: p, layout: l}
	if err := b.confine(c); err != nil {
		c.release()
		return nil, err
	}
	return sync.OnceFunc(c.release), nil
}

// Check returns the error with which [Backend.Confine] would refuse the policy, or nil. It changes nothing.
func (b *Backend) Check(p Policy) error {
	if err := b.checkNetwork(p.Grants); err != nil {
		return err
	}
	_, err := newLayout(p, b.canHide())
	return err
}

// A confinement is one command that is being confined, with the resources that it holds.
type confinement struct {
	cmd      *exec.Cmd
	policy   Policy
	layout   *layout
	cleanups []func()
}

func (c *confinement) release() {
	for _, cleanup := range slices.Backward(c.cleanups) {
		cleanup()
	}
}

// makeTempDir makes the temporary folder for a back end that can't give the process its own /tmp.
func (c *confinement) makeTempDir() (string, error) {
	dir, err := os.MkdirTemp("", "talaria-sandbox-")
	if err != nil {
		return "", fmt.Errorf("create its temporary folder: %w", err)
	}
	c.cleanups = append(c.cleanups, func() { _ = os.RemoveAll(dir) })
	return c.layout.addOwn(dir), nil
}

// newProxy returns a proxy that has no listeners yet, and that stops when c is released.
func (c *confinement) newProxy() *proxy {
	p := newProxy(c.policy)
	c.cleanups = append(c.cleanups, p.close)
	return p
}

// environment returns the variables of the confined process. proxyAddress is "" if it has no proxy.
func (c *confinement) environment(tempDir, proxyAddress string) []string {
	env := slices.DeleteFunc(slices.Clone(c.cmd.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "HOME" || name == "TMPDIR" || !c.policy.Grants.AllHosts && proc.IsProxyVariable(name)
	})
	env = append(env, "HOME="+c.home(tempDir), "TMPDIR="+tempDir)
	if proxyAddress != "" {
		for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
			env = append(env, name+"=http://"+proxyAddress)
		}
		env = append(env, "NODE_USE_ENV_PROXY=1") // Without this, Node ignores the others.
	}
	return env
}

func (c *confinement) home(tempDir string) string {
	if c.layout.home == "" {
		return tempDir
	}
	return c.layout.home
}

// workingDir returns the command's folder if the process can read it or names a file relative to it.
// Otherwise it returns the private home.
func (c *confinement) workingDir(tempDir string) string {
	if dir := c.layout.commandDir; c.layout.isReadable(dir) || usesRelativePath(c.cmd.Args[1:], dir) {
		return dir
	}
	return c.home(tempDir)
}
