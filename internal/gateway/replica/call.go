package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
)

// Errors of a call. After [ErrLost] alone, it may have run.
var (
	ErrGone = errors.New("the replica has stopped")
	ErrAway = errors.New("the database that links the replicas is away")
	ErrLost = errors.New("the replica stopped, or the database failed, before the answer came")
)

type call struct {
	to      string
	emit    func([]byte)
	result  chan outcome // closed if there will be none
	doubted bool
}

type outcome struct {
	body []byte
	err  error
}

type served struct {
	from    string
	cancel  context.CancelCauseFunc
	doubted bool
}

// Call has another replica's handler serve a request, once at most. emit takes its
// messages in order, and must not block. The end of ctx cancels it there too.
func (m *Member) Call(ctx context.Context, to string, body []byte, emit func([]byte)) ([]byte, error) {
	if m.Away() {
		return nil, ErrAway
	}
	if listed, err := m.store.HasReplica(ctx, to); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAway, err)
	} else if !listed {
		return nil, ErrGone
	}
	id, c := rand.Text(), &call{to: to, emit: emit, result: make(chan outcome, 1)}
	m.mu.Lock()
	m.calls[id] = c
	m.mu.Unlock()
	m.outbox.add(m.letter(to, request, id, body))

	err := ErrLost
	select {
	case o, ok := <-c.result:
		if ok {
			return o.body, o.err
		}
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	m.mu.Lock()
	delete(m.calls, id)
	m.mu.Unlock()
	m.outbox.add(m.letter(to, cancel, id, nil))
	return nil, err
}

func (m *Member) serve(from, id string, body []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leaving {
		m.outbox.add(m.letter(from, refusal, id, nil))
		return
	}
	ctx, end := context.WithCancelCause(m.ctx)
	m.served[id] = served{from: from, cancel: end}
	m.serving.Go(func() {
		defer end(nil)
		answer := m.handler.Serve(ctx, body, func(b []byte) bool {
			return ctx.Err() == nil && m.outbox.offer(m.letter(from, message, id, b))
		})
		m.outbox.add(m.letter(from, result, id, answer))
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.served, id)
	})
}

// advance takes a letter about a call that has begun. A kind from a newer replica is ignored.
func (m *Member) advance(kind, id string, body []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, serving := m.served[id]
	switch c := m.calls[id]; {
	case kind == cancel && serving:
		s.cancel(context.Canceled)
	case c == nil:
	case kind == message:
		c.emit(body)
	case kind == result:
		delete(m.calls, id)
		c.result <- outcome{body: body}
	case kind == refusal:
		delete(m.calls, id)
		c.result <- outcome{err: ErrGone}
	}
}
