package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
)

// Errors of a call. After [ErrLost] alone, it may have run.
var (
	ErrGone      = errors.New("the replica has stopped")
	ErrStoreDown = errors.New("the database that links the replicas is away")
	ErrLost      = errors.New("the replica stopped, or the database failed, before the answer came")
)

type outgoingCall struct {
	to          string
	emit        func([]byte)
	result      chan outcome // closed if there will be none
	peerMissing bool
}

type outcome struct {
	body []byte
	err  error
}

type incomingCall struct {
	from        string
	cancel      context.CancelCauseFunc
	peerMissing bool
}

// Call has another replica's handler serve a request, once at most. emit takes its
// messages in order, and must not block. The end of ctx cancels it there too.
func (m *Member) Call(ctx context.Context, to string, body []byte, emit func([]byte)) ([]byte, error) {
	if m.StoreDown() {
		return nil, ErrStoreDown
	}
	if listed, err := m.store.HasReplica(ctx, to); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrStoreDown, err)
	} else if !listed {
		return nil, ErrGone
	}
	id, c := rand.Text(), &outgoingCall{to: to, emit: emit, result: make(chan outcome, 1)}
	m.mu.Lock()
	m.outgoing[id] = c
	m.mu.Unlock()
	m.outbox.add(m.newMessage(to, kindRequest, id, body))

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
	delete(m.outgoing, id)
	m.mu.Unlock()
	m.outbox.add(m.newMessage(to, kindCancel, id, nil))
	return nil, err
}

func (m *Member) serve(from, id string, body []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leaving {
		m.outbox.add(m.newMessage(from, kindRefusal, id, nil))
		return
	}
	ctx, end := context.WithCancelCause(m.ctx)
	m.incoming[id] = incomingCall{from: from, cancel: end}
	m.serving.Go(func() {
		defer end(nil)
		answer := m.handler.Serve(ctx, body, func(b []byte) bool {
			return ctx.Err() == nil && m.outbox.tryAdd(m.newMessage(from, kindEvent, id, b))
		})
		m.outbox.add(m.newMessage(from, kindResult, id, answer))
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.incoming, id)
	})
}

// handleCallMessage takes a letter about a call that has begun. A kind from a newer replica is ignored.
func (m *Member) handleCallMessage(kind, id string, body []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, serving := m.incoming[id]
	switch c := m.outgoing[id]; {
	case kind == kindCancel && serving:
		s.cancel(context.Canceled)
	case c == nil:
	case kind == kindEvent:
		c.emit(body)
	case kind == kindResult:
		delete(m.outgoing, id)
		c.result <- outcome{body: body}
	case kind == kindRefusal:
		delete(m.outgoing, id)
		c.result <- outcome{err: ErrGone}
	}
}
