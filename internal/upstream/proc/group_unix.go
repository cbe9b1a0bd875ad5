//go:build linux || darwin

package proc

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"
)

// markerName is the variable that marks the processes of a tree.
const markerName = "TALARIA_TREE"

// process is one row of the system's process table.
type process struct {
	pid, parent, session int
	start                uint64 // tells apart processes that had the same pid
	dead                 bool   // exited, but not yet reaped
}

// group finds and signals the processes of one tree. Only [Tree.Stop] uses its maps, so they
// need no lock.
type group struct {
	cmd     *exec.Cmd
	leader  process  // the direct child, which leads the session
	marker  string   // NAME=value, matched as a prefix
	watcher *watcher // nil without a shell

	members    map[int]process // by pid, the processes that the last scan found alive
	nonMembers map[int]bool    // pids that later scans can skip

	// Until the child is reaped, no other process or session can have its id.
	mu      sync.Mutex // guards reaped and orphans
	reaped  bool
	orphans []process // what was left of the session when waitAndReap reaped the child
}

// startGroup starts cmd in a new session, with a watcher.
func startGroup(cmd *exec.Cmd) (*group, error) {
	return startWatchedGroup(cmd, "/bin/sh")
}

// startWatchedGroup is startGroup with the watcher's shell as a parameter, for tests.
func startWatchedGroup(cmd *exec.Cmd, shell string) (*group, error) {
	// If this program is in a tree itself, its trees extend that marker and so
	// stay a part of that tree.
	marker := markerName + "=" + os.Getenv(markerName) + rand.Text()
	g := &group{cmd: cmd, marker: marker, nonMembers: map[int]bool{}}
	cmd.Env = append(cmd.Env, g.marker)
	// A session of its own also keeps the child away from the user's terminal.
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setsid = true

	// The watcher starts first, so that the child is never unwatched.
	g.watcher = startWatcher(shell, g.marker)
	if g.watcher == nil {
		dieWithParent(cmd.SysProcAttr)
	}
	if err := cmd.Start(); err != nil {
		g.watcher.stop()
		return nil, err
	}
	g.leader, _ = readProcess(cmd.Process.Pid)
	g.leader.pid = cmd.Process.Pid
	g.watcher.setLeader(g.leader)
	return g, nil
}

// refreshMembers brings members up to date.
func (g *group) refreshMembers() {
	// A process that ends during a scan may have forked one that the scan missed.
	for range 4 {
		if settled := g.scan(); settled {
			return
		}
	}
}

// scan reads the process table once, and replaces members. It returns false if a process ended
// during the scan.
func (g *group) scan() (settled bool) {
	settled = true
	var found []process
	children := map[int][]process{}
	for _, pid := range listPids() {
		if g.nonMembers[pid] {
			continue
		}
		p, ok := readProcess(pid)
		if !ok || p.dead {
			g.nonMembers[pid] = true
			settled = false
			continue
		}
		if member, sure := g.isMember(p); member {
			found = append(found, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
			g.nonMembers[pid] = sure
		}
	}

	// The descendants of members are members too, so found grows during this loop.
	g.members = map[int]process{}
	for i := 0; i < len(found); i++ {
		p := found[i]
		g.members[p.pid] = p
		delete(g.nonMembers, p.pid)
		found = append(found, children[p.pid]...)
	}
	return settled
}

// isMember reports whether p belongs to the tree for a reason other than its parent. sure is
// false if a later scan could give another answer.
func (g *group) isMember(p process) (member, sure bool) {
	if p.start < g.leader.start {
		return false, true
	}
	if known, ok := g.members[p.pid]; ok && known.start == p.start {
		return true, true
	}
	if g.inSession(p) {
		return true, true
	}
	// An environment reads as empty for a moment during exec.
	environ, err := readEnviron(p.pid)
	return bytes.Contains(environ, []byte(g.marker)), err != nil || len(environ) > 0
}

// inSession reports whether p is known to be in the child's session. The child's pid identifies
// the session only until the child is reaped.
func (g *group) inSession(p process) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.reaped {
		return p.session == g.leader.pid
	}
	return slices.ContainsFunc(g.orphans, func(orphan process) bool { return orphan.pid == p.pid && orphan.start == p.start })
}

// waitAndReap waits for the child, reaps it, and records the processes that are left in its
// session. The marker is not enough to find those later, because macOS hides the environment of
// its own programs, such as sh. A session's id is not reused while it has a process.
func (g *group) waitAndReap() error {
	err := g.cmd.Wait()
	var orphans []process
	for _, pid := range listPids() {
		if p, ok := readProcess(pid); ok && p.session == g.leader.pid {
			orphans = append(orphans, p)
		}
	}
	g.mu.Lock()
	g.orphans = orphans
	g.mu.Unlock()
	g.reap()
	return err
}

// reap waits for the child, which has exited. After that the system may reuse its pid.
func (g *group) reap() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reaped = true
	g.watcher.stop()
	_ = g.cmd.Wait()
}

// terminate sends SIGTERM to the members, and SIGKILL to those that are left after termGrace.
// exited is closed when the direct child has exited.
func (g *group) terminate(exited <-chan struct{}) {
	gone := func() bool {
		g.refreshMembers()
		return len(g.members) == 0 && closedWithin(exited, time.Millisecond)
	}
	if gone() {
		return
	}
	// A stopped process acts on SIGTERM only once it continues.
	g.signal(syscall.SIGTERM, syscall.SIGCONT)
	if poll(termGrace, gone) {
		return
	}
	poll(killGrace, func() bool {
		g.signal(syscall.SIGKILL)
		return gone()
	})
}

// signal sends each member each signal once.
func (g *group) signal(signals ...syscall.Signal) {
	if len(g.members) == 0 {
		// The process table may be unreadable, so fall back to the process group.
		for _, sig := range signals {
			g.signalProcessGroup(sig)
		}
	}
	for _, p := range g.members {
		// On Linux the handle stays with one process, so that checking after
		// taking it rules out a recycled pid.
		handle, err := os.FindProcess(p.pid)
		if err != nil {
			continue
		}
		if now, ok := readProcess(p.pid); ok && now.start == p.start {
			for _, sig := range signals {
				// An init process would pass SIGTERM on to its child, which gets its own.
				if sig != syscall.SIGTERM || p.pid != g.leader.pid || !startsInit(g.cmd.SysProcAttr) {
					_ = handle.Signal(sig)
				}
			}
		}
		_ = handle.Release()
	}
}

func (g *group) signalProcessGroup(sig syscall.Signal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.reaped {
		_ = syscall.Kill(-g.leader.pid, sig)
	}
}

// release kills whatever is left of the child's process group, reaps the child, and stops the
// watcher.
func (g *group) release(exited <-chan struct{}) {
	// A scan can miss a process that keeps forking, but a signal to the process group can't.
	g.signalProcessGroup(syscall.SIGKILL)
	select {
	case <-exited:
		g.reap()
	default:
		// The child can't be killed. Reap it whenever it does end.
		g.watcher.stop()
		go func() {
			<-exited
			g.reap()
		}()
	}
}
