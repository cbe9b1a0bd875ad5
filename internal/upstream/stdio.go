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

// A stdioTransport is the stdio transport: one message a line, each way.
type stdioTransport struct {
	out  *wire.Outbox
	stop func()
}

// exitTimeout is how long the output of a child that exited, or the exit of a
// child whose pipes broke, is waited for.
const exitTimeout = 200 * time.Millisecond

func startChild(c *conn) (transport, error) {
	s := c.server
	tree, err := proc.Start(proc.Spec{
		Command: c.settings.Command, Args: c.settings.Args, Dir: c.settings.Dir,
		Env:          append(proc.SafeEnv(s.Environ, c.settings.Env), s.ChildEnv...),
		FallbackDirs: s.NodeDirs, Stderr: s.stderr.newWriter(),
	})
	if err != nil {
		return nil, err
	}
	c.pid = tree.Pid()
	return newStdioTransport(c, tree.Stdout, tree.Stdin, tree), nil
}

// A child is the process at the other end of a pipe.
type child interface {
	Exited() <-chan struct{}
	ExitError() error
	Stop()
}

func newStdioTransport(c *conn, stdout io.Reader, stdin io.Writer, process child) *stdioTransport {
	writeFailed, readEnded := newSignal(), make(chan struct{})
	t := &stdioTransport{wire.NewOutbox(stdin, wire.Lines, c.limits.MessageBytes), process.Stop}
	t.out.Failed = writeFailed.raise
	c.spawn(func() {
		defer close(readEnded)
		for lines := wire.NewLineReader(stdout, c.limits.MessageBytes); ; {
			if line, err := lines.Next(); !c.receiveFrame(line, err, nil) {
				return
			}
		}
	})
	c.spawn(func() {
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
			if cause = errors.New("it exited"); process.ExitError() != nil {
				cause = fmt.Errorf("it exited: %w", process.ExitError())
			}
		}
		c.fail(cause)
	})
	return t
}

const neverQueued = -1

func (t *stdioTransport) send(_ context.Context, r *request) error {
	position, err := t.out.Post(&r.message)
	switch {
	case errors.Is(err, wire.ErrBacklog):
		return notRunError{err}
	case err != nil: // the connection is about to fail, and will say why
		position = neverQueued
	}
	r.position = position
	return nil
}

func (t *stdioTransport) post(_ context.Context, m *wire.Message) error {
	_, err := t.out.Post(m)
	return err
}

func (t *stdioTransport) reached(r *request) bool {
	t.out.Abandon()
	return r.position != neverQueued && t.out.Reached(r.position)
}

func (t *stdioTransport) established(ctx context.Context, _ string) {
	_ = t.post(ctx, &wire.Message{Method: wire.Initialized}) // if this fails, the first list does
}

func (t *stdioTransport) close() {
	t.stop()
	t.out.Close()
}
