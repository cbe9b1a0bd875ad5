package gateway

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// flushTimeout is how long answers may take to be written once every call has ended.
const flushTimeout = time.Second

// ServeStdio serves one client until its input ends or ctx does, and then lets
// its calls finish for talaria.limits.drain_seconds. A read or write that is
// still blocked then is left to end when in or out is closed.
func (g *Gateway) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, caller registry.Caller, view registry.View) error {
	c := &stdioClient{sequencer: sequencer{session: g.newLocalSession(caller, view)}, out: wire.NewOutbox(out, wire.Lines, backlogBytes)}
	s := c.session
	s.stream = outboxStream(c.out)
	defer s.close()

	ended := make(chan error, 1)
	go func() { ended <- c.read(wire.NewLineReader(in, g.hub.Config().Limits.MessageBytes)) }()
	var err error
	select {
	case err = <-ended:
		s.markUnreachable()
	case <-ctx.Done():
	}
	g.drain()

	finished := make(chan struct{})
	go func() {
		defer close(finished)
		c.mu.Lock()
		c.closed = true
		c.mu.Unlock()
		c.running.Wait()
		c.out.Close()
	}()
	select {
	case <-finished:
	case <-time.After(g.hub.Config().Limits.Drain):
		g.abort()
		select {
		case <-finished:
		case <-time.After(flushTimeout):
			c.out.Abandon()
		}
	}
	return err
}

type stdioClient struct {
	sequencer
	out *wire.Outbox

	mu     sync.Mutex // guards closed, and the starting of requests
	closed bool
}

func (c *stdioClient) read(lines *wire.LineReader) error {
	for {
		data, err := lines.Next()
		if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
			c.reject(&tooLarge.Message, wire.Errorf(wire.CodeInvalidRequest, "%v", err))
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else {
			c.handleLine(data)
		}
	}
}

func (c *stdioClient) reply(m *wire.Message) {
	if m != nil {
		_ = c.out.Send(m) // it fails only when the client has gone
	}
}

func (c *stdioClient) reject(m *wire.Message, reason *wire.Error) {
	c.session.failServerRequest(m, reason)
	c.reply(errorResponse(m, reason))
}

func (c *stdioClient) handleLine(data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.session
	s.sendMissedChanges()
	if batch, ok := wire.Batch(data); ok && !c.closed {
		if wait, refusal := s.startBatch(batch, s.stream); refusal != nil {
			c.reply(&wire.Message{Error: refusal})
		} else {
			c.running.Go(func() { c.reply(wait()) })
		}
		return
	}
	switch m, invalid := parse(data); {
	case invalid != nil:
		c.reject(&m, invalid.Error)
	case !m.IsRequest():
		s.receive(&m)
	case c.closed:
		c.reply(errorResponse(&m, wire.Errorf(wire.CodeInternal, "the request did not run: Talaria is shutting down")))
	default:
		// A client that sends and never reads must not pile up answers.
		c.out.AwaitRoom()
		c.start(&m, s.stream, c.reply)
	}
}
