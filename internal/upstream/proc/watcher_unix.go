//go:build linux || darwin

package proc

import (
	"cmp"
	_ "embed" // for the script
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

//go:embed watcher.sh
var watcherScript string

// watcher is a shell that sleeps on a pipe from this program, and ends one tree
// when the pipe closes. The kernel closes it however the program dies.
// A nil watcher does nothing.
type watcher struct {
	cmd      *exec.Cmd
	pipe     io.Writer
	stopOnce sync.Once
}

// startWatcher starts a watcher for the tree with the given marker. It returns nil if the shell
// can't be run.
func startWatcher(shell, marker string) *watcher {
	// The script is passed in the environment, to keep the output of ps readable.
	cmd := exec.Command(shell, "-c", `eval "$SCRIPT"`, "talaria-watcher")
	cmd.Env = []string{
		"SCRIPT=" + watcherScript,
		"PATH=/usr/bin:/bin:" + cmp.Or(os.Getenv("PATH"), "/usr/local/bin"),
		"LC_ALL=C",
	}
	cmd.Dir = "/"
	// In its own session it outlives a signal to this program's process group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return nil
	}
	// The marker is sent through the pipe, because in the environment it would make the watcher a member.
	_, _ = fmt.Fprintln(pipe, marker)
	return &watcher{cmd: cmd, pipe: pipe}
}

// setLeader sends the watcher the pid and start time of the tree's direct child.
func (w *watcher) setLeader(leader process) {
	if w != nil {
		_, _ = fmt.Fprintln(w.pipe, leader.pid, leader.start)
	}
}

// stop ends the watcher and leaves the tree alone. It may be called more than once.
func (w *watcher) stop() {
	if w != nil {
		w.stopOnce.Do(func() {
			_ = w.cmd.Process.Kill()
			_ = w.cmd.Wait() // closes the pipe
		})
	}
}
