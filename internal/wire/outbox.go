package wire

import (
	"errors"
	"io"
	"runtime"
	"sync"
)

// Errors of an [Outbox]. The message was not queued.
var (
	ErrBacklog = errors.New("the peer is not reading its messages")
	ErrClosed  = errors.New("the connection is closed")
)

// An Outbox writes messages to one peer in order, without making their senders
// wait for it. Its goroutine exists only while there is something to write.
// A large payload is not copied, so it must stay as it is once it is queued.
type Outbox struct {
	w       io.Writer
	framing Framing
	limit   int64
	// Failed, if set before the first message, is told when a write fails. It must not block.
	Failed func()

	mu              sync.Mutex // guards what follows
	progressed      sync.Cond
	segments        [][]byte // of waiting: large payloads, and what came before each
	tail, spare     []byte
	queued, written int64 // totals, in bytes
	writing         bool
	err             error
}

// NewOutbox returns an outbox that writes to w. It takes no more messages while
// limit bytes wait.
func NewOutbox(w io.Writer, framing Framing, limit int) *Outbox {
	o := &Outbox{w: w, framing: framing, limit: int64(limit)}
	o.progressed.L = &o.mu
	return o
}

// Post queues m without waiting, and returns its position for [Outbox.Reached].
func (o *Outbox) Post(m *Message) (position int64, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.postLocked(m)
}

// Send queues m, waiting for room if need be.
func (o *Outbox) Send(m *Message) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.awaitRoomLocked()
	_, err := o.postLocked(m)
	return err
}

// AwaitRoom waits until a message would be taken, or none ever will be.
func (o *Outbox) AwaitRoom() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.awaitRoomLocked()
}

func (o *Outbox) awaitRoomLocked() {
	for o.err == nil && o.queued-o.written >= o.limit {
		o.progressed.Wait()
	}
}

func (o *Outbox) postLocked(m *Message) (int64, error) {
	if o.err != nil {
		return 0, o.err
	}
	if o.queued-o.written >= o.limit {
		return 0, ErrBacklog
	}
	position := o.queued
	o.queued += int64(o.appendLocked(m))
	if !o.writing {
		o.writing = true
		go o.writeLoop()
	}
	return position, nil
}

// maxCopiedBytes is the largest payload that is copied, and the largest buffer that an idle outbox keeps.
const maxCopiedBytes = 64 << 10

// appendLocked puts m behind what waits, and returns its size. A large payload becomes a
// buffer of its own, between the start of its message and the end.
func (o *Outbox) appendLocked(m *Message) int {
	before := len(o.tail)
	if !hasLargePayload(m) {
		o.tail = o.framing.Append(o.tail, m)
		return len(o.tail) - before
	}
	prefix, suffix := o.framing.delimiters()
	head, payload := m.Head(append(o.tail, prefix...))
	o.segments, o.tail = append(o.segments, head, payload), []byte("}"+suffix)
	return len(head) - before + len(payload) + len(o.tail)
}

// hasLargePayload reports whether m has params or a result that is worth writing
// without a copy, and that can be: a line break in it would have to be replaced.
func hasLargePayload(m *Message) bool {
	if m == nil || m.Error != nil {
		return false
	}
	payload := m.Result
	if m.Method != "" {
		payload = m.Params
	}
	return len(payload) > maxCopiedBytes && lineEnd(payload) < 0
}

func (o *Outbox) writeLoop() {
	// Yielding lets other senders queue their messages, so that one write carries several.
	runtime.Gosched()
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.tail) > 0 {
		ahead, batch := o.segments, o.tail
		o.segments, o.tail, o.spare = nil, o.spare, nil
		o.mu.Unlock()
		n, err := writeAll(o.w, ahead, batch)
		o.mu.Lock()
		o.written += int64(n)
		if err != nil {
			if o.err, o.segments, o.tail = err, nil, nil; o.Failed != nil {
				o.Failed()
			}
		} else if cap(batch) <= maxCopiedBytes {
			o.spare = batch[:0]
		}
		o.progressed.Broadcast()
	}
	o.writing = false
	o.progressed.Broadcast()
}

func writeAll(w io.Writer, ahead [][]byte, last []byte) (total int, _ error) {
	for _, part := range ahead {
		n, err := w.Write(part)
		if total += n; err != nil {
			return total, err
		}
	}
	n, err := w.Write(last)
	return total + n, err
}

// Close refuses further messages, and waits until those queued are written or
// the writer fails.
func (o *Outbox) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil {
		o.err = ErrClosed
	}
	for o.progressed.Broadcast(); o.writing; {
		o.progressed.Wait()
	}
}

// Abandon refuses further messages and drops those not yet being written.
func (o *Outbox) Abandon() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, part := range append(o.segments, o.tail) {
		o.queued -= int64(len(part))
	}
	o.err, o.segments, o.tail = ErrClosed, nil, nil
	o.progressed.Broadcast()
}

// Reached reports whether any of the message at position may have reached the
// peer. Once the outbox is abandoned, false is final.
func (o *Outbox) Reached(position int64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writing {
		return position < o.queued
	}
	return position < o.written
}
