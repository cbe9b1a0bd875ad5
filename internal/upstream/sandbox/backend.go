package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox/helper"
)

// These are the names of the back ends.
const (
	Namespaces  = "namespaces"   // Linux: user, mount, pid, IPC and network namespaces, with Landlock and seccomp
	Landlock    = "landlock"     // Linux without user namespaces: Landlock and seccomp
	SandboxExec = "sandbox-exec" // macOS
)

// A Backend is one way of confining processes. It is immutable.
type Backend struct {
	Name string
	abi  int // the version of Landlock that it uses, or 0 for none
}

const allowNamespaces = "to allow user namespaces, give Talaria an AppArmor profile with the rule userns on Ubuntu, or run Docker " +
	"with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined (docs/sandbox.md)"

// canHide reports whether the back end can keep a folder unreadable inside a granted one.
func (b *Backend) canHide() bool { return b.Name != Landlock }

// CanListHosts reports whether the back end can enforce a list of hosts.
func (b *Backend) CanListHosts() bool { return b.Name != Landlock }

func (b *Backend) checkNetwork(grants config.Sandbox) error {
	if len(grants.Hosts) > 0 && !b.CanListHosts() {
		return errors.New("a list of hosts needs user namespaces, which this system forbids: set sandbox.network to none or all; " + allowNamespaces)
	}
	return nil
}

// A Report says how a process is confined.
type Report struct {
	Backend    string   `json:"backend"`
	LeavesOpen []string `json:"leaves_open"`    // what the process can do although no grant names it
	Note       string   `json:"note,omitempty"` // what else the user should know of the back end
}

// Report describes the back end, and what it leaves open to a process that has these grants.
func (b *Backend) Report(grants config.Sandbox) Report {
	r := Report{Backend: b.Name, LeavesOpen: []string{}}
	leaves := func(isOpen bool, what string) {
		if isOpen {
			r.LeavesOpen = append(r.LeavesOpen, what)
		}
	}
	leaves(grants.AllHosts, "this machine's loopback ports and the local network")
	switch b.Name {
	case Namespaces:
		leaves(grants.AllHosts && b.abi < helper.ABIScopes, "abstract Unix sockets")
		leaves(len(grants.Read)+len(grants.Write) > 0 && b.abi < helper.ABINamedSockets, "Unix sockets inside the granted folders")
	case Landlock:
		leaves(true, "the list of processes and their command lines")
		leaves(true, "seeing that a file exists, and changing the modes, times and attributes of your files")
		leaves(b.abi < helper.ABITruncate, "emptying your files")
		leaves(b.abi < helper.ABIScopes, "signals to your processes")
		r.Note = "this system forbids user namespaces, so a list of hosts can't be enforced and Chromium can't run; " + allowNamespaces
	case SandboxExec:
		leaves(true, "seeing that a file exists")
		r.Note = "this back end was never run by Talaria's authors, and has only passed its decoys on this machine"
	}
	return r
}

// String returns the report as one line.
func (r Report) String() string {
	text := "confined by " + r.Backend + ", which has no known gap here"
	if len(r.LeavesOpen) > 0 {
		text = "confined by " + r.Backend + ", which leaves open: " + strings.Join(r.LeavesOpen, "; ")
	}
	if r.Note != "" {
		text += ". Note: " + r.Note
	}
	return text
}

// ErrUnsupported matches the error of [Detector.Backend] if no back end works on this system.
var ErrUnsupported = errors.New("this system can't confine a server")

// A Detector finds the back end for this system. The zero value is ready to use, and safe for
// concurrent use.
type Detector struct {
	mu    sync.Mutex // guards found, and lets one proof run at a time
	found *Backend
}

// Backend returns the strongest back end that stops the decoy probes. A success is remembered. After a
// failure the next call tries again, since its cause may have passed.
func (d *Detector) Backend(ctx context.Context) (*Backend, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.found != nil {
		return d.found, nil
	}
	var failures []string
	for _, b := range candidates() {
		err := b.prove(ctx)
		if err == nil {
			d.found = b
			return b, nil
		}
		if isTransient(ctx, err) {
			// A weaker back end must not be chosen because the machine was busy.
			return nil, fmt.Errorf("the sandbox could not be tested: %w", err)
		}
		failures = append(failures, fmt.Sprintf("%s: %v", b.Name, err))
	}
	return nil, fmt.Errorf("%w: %s", ErrUnsupported, strings.Join(append(failures, unsupportedAdvice), "; "))
}
