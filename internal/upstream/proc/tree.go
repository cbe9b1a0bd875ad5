// Package proc runs a child process and owns everything that the child starts. [Start] returns a
// [Tree], and [Tree.Stop] ends all of it. [SafeEnv] builds an environment without credentials.
//
// On Linux and macOS a tree is the child's session, every process that has the tree's
// TALARIA_TREE variable, and the descendants of both. A process escapes only if it leaves the
// session, drops or hides the variable and also loses its parent. A small shell script, the watcher,
// ends the tree if this program dies first. On Windows a tree is a Job Object.
package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"
)

// These are the times that Stop waits at each of its steps.
const (
	stdinGrace  = 500 * time.Millisecond // for the child to exit after its stdin is closed
	termGrace   = 2 * time.Second        // for processes to exit after SIGTERM
	killGrace   = 5 * time.Second        // for the kernel to finish killing them
	stderrGrace = time.Second            // for stderr to end, which an escaped process may hold open
)

// Spec describes a child process.
type Spec struct {
	Command      string    // a name on the PATH in Env, or a path, which may be relative to Dir
	Args         []string  // passed as they are, with no shell
	Env          []string  // the complete environment; see [SafeEnv]
	Dir          string    // empty inherits the working directory
	FallbackDirs []string  // also tried for a bare npx, npm or node
	Stderr       io.Writer // nil discards; must not block forever, since Stop waits for it
	// Confine, if set, changes the command before it starts, so that it runs in a sandbox. release is
	// called when the tree has ended.
	Confine func(*exec.Cmd) (release func(), err error)
}

// Tree is a running child and every process that it starts. Every tree must be stopped, even one
// whose child has exited. Its methods may be called concurrently.
type Tree struct {
	// Stdin and Stdout stay open when the child exits, so its last output can
	// still be read. Stop closes both, and discards what is unread by then.
	Stdin  *os.File
	Stdout *os.File

	pid     int
	group   *group
	exited  chan struct{}
	exitErr error  // set before exited is closed
	release func() // frees what Spec.Confine holds

	stderr       *os.File
	stderrCopied chan struct{}

	stop sync.Once
}

// Start runs the command, with the command's directory first on its PATH.
// The error for a missing command matches [exec.ErrNotFound].
func Start(spec Spec) (*Tree, error) {
	cmd, err := command(spec)
	if err != nil {
		return nil, err
	}
	path, release := cmd.Path, func() {}
	if spec.Confine != nil {
		release, err = spec.Confine(cmd)
		if err != nil {
			return nil, err
		}
	}
	ours, theirs, err := openPipes()
	if err != nil {
		release()
		return nil, fmt.Errorf("start %q: %w", spec.Command, err)
	}
	defer theirs.close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs.stdin, theirs.stdout, theirs.stderr

	t := &Tree{
		Stdin:        ours.stdin,
		Stdout:       ours.stdout,
		exited:       make(chan struct{}),
		release:      release,
		stderr:       ours.stderr,
		stderrCopied: make(chan struct{}),
	}
	started := make(chan error)
	go t.run(cmd, started)
	if err := <-started; err != nil {
		ours.close()
		release()
		return nil, startError(path, err)
	}
	go t.copyStderr(spec.Stderr)
	return t, nil
}

// run starts the child, reports the result on started, and then waits for the child to exit.
func (t *Tree) run(cmd *exec.Cmd, started chan<- error) {
	// Linux sends a parent-death signal when the starting thread ends, so the
	// thread is kept for as long as the child lives. The wait occupies it anyway.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	g, err := startGroup(cmd)
	if err != nil {
		started <- err
		return
	}
	t.group, t.pid = g, cmd.Process.Pid
	started <- nil
	t.exitErr = g.awaitChild()
	close(t.exited)
}

func (t *Tree) copyStderr(w io.Writer) {
	defer close(t.stderrCopied)
	if w != nil {
		_, _ = io.Copy(w, t.stderr)
	}
	// A writer that failed must not leave the child blocked on a full pipe.
	_, _ = io.Copy(io.Discard, t.stderr)
}

// Pid returns the process id of the direct child.
func (t *Tree) Pid() int { return t.pid }

// Exited is closed when the direct child has exited, even if other processes
// of the tree still hold its pipes.
func (t *Tree) Exited() <-chan struct{} { return t.exited }

// StderrCopied is closed when every process of the tree has closed its stderr, and all of that has
// been written to [Spec.Stderr].
func (t *Tree) StderrCopied() <-chan struct{} { return t.stderrCopied }

// ExitError says how the direct child ended, such as "exit status 3" or
// "signal: killed". It is nil for status 0, and until [Tree.Exited] is closed.
func (t *Tree) ExitError() error {
	select {
	case <-t.exited:
		return t.exitErr
	default:
		return nil
	}
}

// Stop ends the tree: it closes stdin, waits briefly, asks what is left to
// terminate, and kills it 2 seconds later. On return the child is reaped, its
// stderr is copied and all pipes are closed. Stop may be called at any time and
// from several goroutines; each call returns when the work is done.
//
// A process that can't be killed (another user's, or one stuck in the kernel)
// is given up on after 5 more seconds.
func (t *Tree) Stop() {
	t.stop.Do(func() {
		// Find the members before the child exits, while its children can still be traced to it.
		t.group.refreshMembers()
		_ = t.Stdin.Close()
		closedWithin(t.exited, stdinGrace)
		t.group.terminate(t.exited)
		t.group.release(t.exited)
		t.release()

		_ = t.Stdout.Close()
		closedWithin(t.stderrCopied, stderrGrace)
		_ = t.stderr.Close()
		<-t.stderrCopied
	})
}

// closedWithin waits for c to be closed, and returns false if limit passes first.
func closedWithin(c <-chan struct{}, limit time.Duration) bool {
	select {
	case <-c:
		return true
	case <-time.After(limit):
		return false
	}
}

// poll calls done at growing intervals, and reports whether it returned true within limit.
func poll(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// pipes is one side's ends of the three standard streams.
type pipes struct{ stdin, stdout, stderr *os.File }

func openPipes() (ours, theirs pipes, err error) {
	theirs.stdin, ours.stdin, err = os.Pipe()
	if err == nil {
		ours.stdout, theirs.stdout, err = os.Pipe()
	}
	if err == nil {
		ours.stderr, theirs.stderr, err = os.Pipe()
	}
	if err != nil {
		ours.close()
		theirs.close()
	}
	return ours, theirs, err
}

func (p pipes) close() {
	_ = p.stdin.Close()
	_ = p.stdout.Close()
	_ = p.stderr.Close()
}
