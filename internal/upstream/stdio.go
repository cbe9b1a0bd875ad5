package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/talaria-mcp/talaria/internal/upstream/proc"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A stdioTransport exchanges messages with a child process, one on each line. Writes go through
// a bounded outbox, in which only a notification does not wait for room.
type stdioTransport struct {
	out  *wire.Outbox
	stop func()
}

// exitTimeout is how long to wait for the remaining output of a child that has exited, for the
// exit of a child whose pipes have broken, and for a child to take its last input.
const exitTimeout = 200 * time.Millisecond

// stderrTimeout is how long to wait for the last lines of a child's stderr. It is reached only on a busy
// machine, or if a descendant keeps the pipe open.
const stderrTimeout = time.Second

// startChild starts the server's process, and sets c.pid.
func startChild(ctx context.Context, c *conn) (_ transport, err error) {
	s := c.server
	spec := proc.Spec{
		Command: c.settings.Command, Args: c.settings.Args, Dir: workingDir(s.Folder, c.settings),
		Env:          append(proc.SafeEnv(s.Environ, c.settings.Env), s.ChildEnv...),
		FallbackDirs: s.NodeDirs, Stderr: c.shared.stderr.newWriter(),
	}
	if c.settings.Sandbox.On {
		spec, err = c.confine(ctx, spec)
		if err != nil {
			return nil, err
		}
	}
	tree, err := proc.Start(spec)
	if err != nil {
		return nil, err
	}
	c.pid = tree.Pid()
	return newStdioTransport(c, tree.Stdout, tree.Stdin, tree), nil
}

// A child is the process at the other end of a stdioTransport: a [proc.Tree], or a fake in
// tests.
type child interface {
	Exited() <-chan struct{}
	ExitError() error
	StderrCopied() <-chan struct{}
	Stop()
}

// newStdioTransport starts two workers. One reads the child's messages. The other fails the
// connection, with the most precise reason it can find, when the child exits or a pipe breaks.
func newStdioTransport(c *conn, stdout io.Reader, stdin io.Writer, process child) *stdioTransport {
	writeFailed, readEnded := newSignal(), make(chan struct{})
	t := &stdioTransport{wire.NewOutbox(stdin, wire.Lines, c.limits.MessageBytes), process.Stop}
	t.out.Failed = writeFailed.raise
	stderr := c.shared.stderr.newestTail()
	c.workers.spawn(func() {
		defer close(readEnded)
		c.receiveLines(stdout)
	})
	c.workers.spawn(func() {
		select {
		case <-c.ctx.Done():
			return
		case <-readEnded:
		case <-writeFailed:
		case <-process.Exited():
		}
		await(c.ctx, readEnded, exitTimeout)
		cause := errors.New("it closed its stdin or stdout")
		if await(c.ctx, process.Exited(), exitTimeout) {
			await(c.ctx, process.StderrCopied(), stderrTimeout) // Its last lines usually say why it exited.
			cause = errors.New("it exited")
			if process.ExitError() != nil {
				cause = fmt.Errorf("it exited: %w", process.ExitError())
			}
		}
		c.fail(exitedError{cause, time.Now(), stderr})
	})
	return t
}

// receiveLines handles a child's messages until its output ends.
func (c *conn) receiveLines(stdout io.Reader) {
	lines := wire.NewLineReader(lineEndWatcher{stdout, &c.pending}, c.limits.MessageBytes)
	var endTurn func()
	lines.AdmitHuge = func() (err error) {
		endTurn, err = c.awaitHugeTurn()
		return err
	}
	for more := true; more; endOnce(&endTurn) {
		line, err := lines.Next()
		more = c.receiveFrame(line, err, nil)
	}
}

// errBusyReading means that a request waited for room in the outbox until its time was up.
var errBusyReading = errors.New("for the whole of its timeout it did not read the requests before this one, which fill talaria.limits.message_bytes")

// neverQueued is the position of a request that the outbox did not accept.
const neverQueued = -1

func (t *stdioTransport) send(ctx context.Context, r *request) error {
	position, err := t.out.Send(ctx, &r.message)
	switch {
	case errors.Is(err, wire.ErrBacklog):
		return notRunError{errBusyReading}
	case err != nil: // The connection is about to fail, and its cause will be a better error.
		position = neverQueued
	}
	r.position = position
	return nil
}

// post waits until a response has been written, so that the outbox holds only as many as there are
// senders, and a client's answer never finds it full of replies to a flood.
func (t *stdioTransport) post(ctx context.Context, m *wire.Message) error {
	if m.Method != "" {
		_, err := t.out.Post(m)
		return err
	}
	position, err := t.out.Send(ctx, m)
	if err == nil {
		t.out.AwaitWritten(position)
	}
	return err
}

func (t *stdioTransport) reached(r *request) bool {
	// Stop writing first, so that the answer can't change afterwards.
	t.out.Abandon()
	return r.position != neverQueued && t.out.Reached(r.position)
}

func (t *stdioTransport) established(ctx context.Context, _ string) {
	_ = t.post(ctx, &wire.Message{Method: wire.Initialized}) // If this fails, so does the first list.
}

// close first gives the outbox a moment to empty, so that the child gets the cancellation of a call
// that was interrupted just before.
func (t *stdioTransport) close() {
	flushed := make(chan struct{})
	go func() {
		defer close(flushed)
		t.out.Close()
	}()
	await(context.Background(), flushed, exitTimeout)
	t.stop()
	<-flushed
}
