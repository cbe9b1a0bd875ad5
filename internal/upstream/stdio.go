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

// A pipe is the stdio transport: one message a line, each way.
type pipe struct {
	out  *wire.Outbox
	stop func()
}

// lastWords is how long the output of a child that exited, or the exit of a
// child whose pipes broke, is waited for.
const lastWords = 200 * time.Millisecond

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
	return newPipe(c, tree.Stdout, tree.Stdin, tree), nil
}

// A child is the process at the other end of a pipe.
type child interface {
	Exited() <-chan struct{}
	ExitError() error
	Stop()
}

func newPipe(c *conn, stdout io.Reader, stdin io.Writer, process child) *pipe {
	writeFailed, readEnded := newSignal(), make(chan struct{})
	p := &pipe{wire.NewOutbox(stdin, wire.Lines, c.limits.MessageBytes), process.Stop}
	p.out.Failed = writeFailed.raise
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
		await(c.ctx, readEnded, lastWords)
		cause := errors.New("it closed its stdin or stdout")
		if await(c.ctx, process.Exited(), lastWords) {
			if cause = errors.New("it exited"); process.ExitError() != nil {
				cause = fmt.Errorf("it exited: %w", process.ExitError())
			}
		}
		c.fail(cause)
	})
	return p
}

const neverQueued = -1

func (p *pipe) send(_ context.Context, r *request) error {
	position, err := p.out.Post(&r.message)
	switch {
	case errors.Is(err, wire.ErrBacklog):
		return notRunError{err}
	case err != nil: // the connection is about to fail, and will say why
		position = neverQueued
	}
	r.position = position
	return nil
}

func (p *pipe) post(_ context.Context, m *wire.Message) error {
	_, err := p.out.Post(m)
	return err
}

func (p *pipe) reached(r *request) bool {
	p.out.Abandon()
	return r.position != neverQueued && p.out.Reached(r.position)
}

func (p *pipe) established(ctx context.Context, _ string) {
	_ = p.post(ctx, &wire.Message{Method: wire.Initialized}) // if this fails, the first list does
}

func (p *pipe) close() {
	p.stop()
	p.out.Close()
}
