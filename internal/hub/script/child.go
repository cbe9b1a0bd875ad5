package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A child is the process that runs one script. It starts no others, and exits when its stdin ends, so it
// needs no watcher as a server does. Only one goroutine uses it.
type child struct {
	cmd     *exec.Cmd
	stdin   io.Writer
	lines   *wire.LineReader
	stderr  proc.StderrStart
	release func() // frees what the sandbox holds
}

// startChild starts a child, which is killed when ctx ends. It must be stopped.
func startChild(ctx context.Context, confiner *Confiner, maxMessageBytes int) (*child, error) {
	self, err := sandbox.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.CommandContext(ctx, self, childArgument)}
	// The child inherits no variables. With few threads, its memory does not grow with the number of cores.
	c.cmd.Env = []string{"GOMAXPROCS=2"}
	c.cmd.Stderr = &c.stderr
	c.release, err = confiner.confine(ctx, c.cmd)
	if err != nil {
		return nil, err
	}
	stdin, inErr := c.cmd.StdinPipe()
	stdout, outErr := c.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		c.cmd.Err = err // Start then fails, and closes the pipe that was opened.
	}
	if err := c.cmd.Start(); err != nil {
		c.release()
		return nil, err
	}
	c.stdin, c.lines = stdin, wire.NewLineReader(stdout, maxMessageBytes)
	return c, nil
}

// errChildEnded means that the child can't be read or written any more. [child.stop] says why.
var errChildEnded = errors.New("the child has ended")

// send writes one line of JSON.
func (c *child) send(line []byte) error {
	if _, err := c.stdin.Write(append(line, '\n')); err != nil {
		return errChildEnded
	}
	return nil
}

// receive returns the next message. It skips any other line, which the init function of a program that embeds
// Talaria may have printed.
func (c *child) receive() (message, error) {
	for {
		line, err := c.lines.Next()
		if _, tooLarge := errors.AsType[*wire.TooLargeError](err); tooLarge {
			return message{}, fmt.Errorf("it sent too much at once: %w", err)
		} else if err != nil {
			return message{}, errChildEnded
		}
		var m message
		if json.Unmarshal(line, &m) == nil {
			return m, nil
		}
	}
}

// stop kills the child and waits for it. It returns how the child ended, with the start of its stderr.
func (c *child) stop() string {
	_ = c.cmd.Process.Kill() // It may have ended already.
	err := c.cmd.Wait()
	c.release()
	cause, _, _ := strings.Cut(string(c.stderr), "\n\n") // The stacks of a Go crash follow a blank line.
	return redact.OneLine(fmt.Sprint(err, " ", cause), 300)
}

// isOutOfMemory reports whether the result of [child.stop] says that the kernel refused memory to the Go
// runtime or to the engine's C library.
func isOutOfMemory(exit string) bool {
	return strings.Contains(exit, "out of memory") || strings.Contains(exit, "cannot allocate memory") || strings.Contains(exit, "OOM")
}
