package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// flushTimeout is how long shutdown waits for the last responses to be written, after it has
// aborted the calls.
const flushTimeout = time.Second

// ServeStdio serves one client until its input ends or ctx does. It then lets the client's calls
// finish for talaria.limits.drain_seconds, and aborts those that are left. It returns
// [wire.ErrUnread] if the client does not read its last answers. A read or write may still be blocked
// when it returns, and ends when in or out is closed.
func (g *Gateway) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, caller registry.Caller, view registry.View) error {
	s := g.newLocalSession(caller, view)
	c := &stdioClient{sequencer: sequencer{session: s, spawn: newWorkerPool(s.ctx).run}, out: wire.NewOutbox(out, wire.Lines, backlogBytes)}
	s.stream = outboxStream(c.out)
	s.account = s.id // One editor that stops reading must not hold up the user's others.
	defer s.close()

	ended := make(chan error, 1)
	go func() { ended <- c.read(wire.NewLineReader(in, g.hub.Config().Limits.MessageBytes)) }()
	var err error
	select {
	case err = <-ended:
		s.markUnreachable()
	case <-ctx.Done():
		c.tellRelay(wire.GatewayStopping)
	}
	g.drain()

	// Refuse new requests, and wait until the running ones are answered and the output is written.
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		c.mu.Lock()
		c.closed = true
		c.mu.Unlock()
		c.running.Wait()
		c.tellRelay(wire.GatewayStopped)
		c.out.Close()
	}()
	select {
	case <-finished:
	case <-time.After(g.hub.Config().Limits.Drain):
		g.abort()
		select {
		case <-finished:
		case <-time.After(flushTimeout):
			if c.out.HasAnswers() {
				err = errors.Join(err, wire.AwaitRead(ctx, finished))
			}
			c.out.Abandon()
		}
	}
	return err
}

// A stdioClient is the connection to one client on stdio. One goroutine reads its input, and each
// running request has a goroutine of its own.
type stdioClient struct {
	sequencer
	out *wire.Outbox

	mu     sync.Mutex // guards closed, and the starting of requests
	closed bool       // shutdown has begun, so new requests are refused
}

// read handles each line of the input. It returns nil at the end of the input.
func (c *stdioClient) read(lines *wire.LineReader) error {
	for {
		data, err := lines.Next()
		tooLarge, isTooLarge := errors.AsType[*wire.TooLargeError](err)
		switch {
		case isTooLarge:
			c.reject(&tooLarge.Message, wire.Errorf(wire.CodeInvalidRequest, "%v", err))
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		default:
			c.handleLine(data)
		}
	}
}

// tellRelay sends a notification if the client is a relay. One that misses it fails the requests that it
// could have sent to the next gateway.
func (c *stdioClient) tellRelay(method string) {
	if c.session.gateway.ServesRelay {
		_ = c.session.post(&wire.Message{Method: method})
	}
}

// reply sends m unless it is nil, and waits if the output is full. For a large result it waits until
// that has been written, so that it counts as unread until then.
func (c *stdioClient) reply(m *wire.Message) {
	if m == nil {
		return
	}
	position, err := c.out.Send(context.Background(), m) // It fails only when the client has gone.
	if err == nil && (len(m.Result) > registry.LargeMessage || m.Batch != nil) {
		c.out.AwaitWritten(position)
	}
}

// reject answers an invalid message with an error.
func (c *stdioClient) reject(m *wire.Message, reason *wire.Error) {
	c.session.failServerRequest(m, reason)
	c.reply(errorResponse(m, reason))
}

// handleLine handles one message or batch. It starts requests, but does not wait for them.
func (c *stdioClient) handleLine(data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.session
	s.sendMissedChanges() // The output may have been full when a list changed.
	if batch, ok := wire.Batch(data); ok && !c.closed {
		c.startBatch(batch, len(data))
		return
	}
	m, invalid := parse(data)
	switch {
	case invalid != nil:
		c.reject(&m, invalid.Error)
	case !m.IsRequest():
		s.receive(&m)
	case c.closed:
		c.reply(errorResponse(&m, wire.ErrShuttingDown()))
	default:
		// Stop reading while the output is full, or responses would pile up for a client that never reads.
		c.out.AwaitRoom()
		if claim, refusal := c.holdRequest(len(data)); refusal != nil {
			c.reply(errorResponse(&m, refusal))
		} else {
			c.start(&m, claim, s.stream, c.reply)
		}
	}
}

// holdRequest returns the claim for a request of that size. While it waits for room, no more input is
// read, which slows the client to the pace of its servers.
func (c *stdioClient) holdRequest(size int) (*registry.Claim, *wire.Error) {
	claim := c.session.newClaim()
	if exceeded := claim.HoldRequest(c.session.ctx, size); exceeded != nil {
		return nil, exceeded.ProtocolError()
	}
	return claim, nil
}

// startBatch starts the requests of a batch of that size, and has them answered together.
func (c *stdioClient) startBatch(batch []json.RawMessage, size int) {
	c.out.AwaitRoom()
	claim, refusal := c.holdRequest(size)
	var run *batchRun
	if refusal == nil {
		run, refusal = c.session.startBatch(batch, c.session.stream)
	}
	if refusal != nil {
		claim.Release()
		c.reply(&wire.Message{Error: refusal})
		return
	}
	c.running.Go(func() {
		defer claim.Release()
		defer run.release()
		c.reply(run.wait())
	})
}
