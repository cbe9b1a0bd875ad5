package mcptest

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	serverArg     = "mcptest-server"
	grandchildArg = "mcptest-grandchild"
	specFile      = "spec.json"
	journalFile   = "journal.jsonl"
)

// Main does not return if this package started the process as a stdio server, a browser or a
// grandchild: it runs that program and exits. Otherwise it does nothing.
func Main() {
	if len(os.Args) < 3 {
		return
	}
	dir := os.Args[2]
	switch os.Args[1] {
	case serverArg:
		// Unlike os.Exit, syscall.Exit skips the one second that the race detector sleeps at
		// exit.
		syscall.Exit(serveStdio(dir))
	case browserArg:
		if Visit(os.Args[2]) != nil {
			syscall.Exit(1)
		}
		syscall.Exit(0)
	case grandchildArg:
		signal.Ignore(syscall.SIGTERM)
		fmt.Println("ready")
		awaitTestEnd(dir)
		syscall.Exit(0)
	}
}

// awaitTestEnd waits until the test's folder is removed, for at most ten minutes. That keeps a
// process that ignores signals from outliving a failed test.
func awaitTestEnd(dir string) {
	for range 3000 {
		if _, err := os.Stat(dir); err != nil {
			return
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// serveStdio runs the server whose spec is in dir, and returns its exit status.
func serveStdio(dir string) int {
	text, err := os.ReadFile(filepath.Join(dir, specFile))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	c := newInstance(context.Background(), decode[Spec](text), journal(filepath.Join(dir, journalFile)), func() { syscall.Exit(1) })
	if c.IgnoresShutdown {
		signal.Ignore(syscall.SIGTERM)
		defer awaitTestEnd(dir)
	}
	c.journal.write(Entry{Event: Started})
	fmt.Print(c.Banner)
	fmt.Fprint(os.Stderr, c.Stderr)
	if c.ExitAtStart {
		return 1
	}
	c.awaitStart(c.ctx)
	var writing sync.Mutex
	send := func(frame string) {
		writing.Lock()
		defer writing.Unlock()
		fmt.Println(frame)
	}
	s := c.newSession(send)
	for input := bufio.NewReader(os.Stdin); ; {
		line, err := input.ReadBytes('\n')
		if err != nil {
			c.journal.write(Entry{Event: Ended})
			return 0
		}
		if r := s.receive(c.ctx, line[:len(line)-1], nil); r != nil {
			go r.serve(send)
		}
	}
}

// spawn starts a process that ignores SIGTERM, and waits until it is ready. With detach, the
// process leaves the server's process group.
func (c *instance) spawn(detach bool) (pid int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	child := exec.Command(self, grandchildArg, filepath.Dir(string(c.journal)))
	if detach {
		child.SysProcAttr = detached()
	}
	child.Stderr = os.Stderr
	ready, err := child.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := child.Start(); err != nil {
		return 0, err
	}
	_, err = bufio.NewReader(ready).ReadString('\n')
	go func() { _ = child.Wait() }()
	return child.Process.Pid, err
}
