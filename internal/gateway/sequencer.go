package gateway

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A sequencer starts a session's requests side by side, yet has each take its place
// in a server's queue before the next may.
type sequencer struct {
	session *session
	last    chan struct{} // closed once the latest request has its place
	running sync.WaitGroup
}

// start runs a request, and gives its answer to reply unless it was cancelled.
func (l *sequencer) start(m *wire.Message, out stream, reply func(*wire.Message)) {
	s := l.session
	x := s.gateway.newExchange(s, s.caller, s.view, m, out)
	ctx, err := s.beginRequest(m.ID)
	if err != nil {
		reply(&wire.Message{ID: m.ID, Error: wire.AsError(err)})
		return
	}
	before, placed := l.last, make(chan struct{})
	if m.Method == wire.Ping {
		before = nil
	} else {
		l.last = placed
	}
	x.onQueued = sync.OnceFunc(func() { close(placed) })
	l.running.Go(func() {
		defer x.onQueued()
		if before != nil {
			<-before
		}
		response := x.answer(ctx)
		if response == nil {
			return
		}
		switch reply(response); {
		case response.Error != nil:
		case m.Method == wire.Initialize:
			s.gateway.subscribers.add(&s.subscriber)
		case m.Method == wire.Listen: // stdio has no stream whose closing could say so
			reply(notification(wire.Cancelled, wire.Object{}.With("requestId", m.ID)))
		}
	})
}

// maxBatch bounds the messages of one batch.
const maxBatch = 256

// startBatch starts a batch of 2025-03-26. wait returns its answer, or nil if it needs none.
func (s *session) startBatch(batch []json.RawMessage, out stream) (wait func() *wire.Message, refusal *wire.Error) {
	switch version, _ := s.negotiated(); {
	case version == "" || version > wire.VersionBatches:
		return nil, wire.Errorf(wire.CodeInvalidRequest, "batches need a session of protocol %s", wire.VersionBatches)
	case len(batch) == 0 || len(batch) > maxBatch:
		return nil, wire.Errorf(wire.CodeInvalidRequest, "a batch must hold 1 to %d messages", maxBatch)
	}
	l := &sequencer{session: s}
	answers := make([]*wire.Message, len(batch))
	for i, data := range batch {
		switch m, invalid := parse(data); {
		case invalid != nil:
			answers[i] = invalid
		case m.Method == wire.Initialize || m.Method == wire.Listen:
			answers[i] = errorResponse(&m, wire.Errorf(wire.CodeInvalidRequest, "%s can't be part of a batch", m.Method))
		case m.IsRequest():
			l.start(&m, out, func(answer *wire.Message) { answers[i] = answer })
		default:
			if err := s.backend.deliver(&m); err != nil {
				answers[i] = &wire.Message{Error: wire.AsError(err)}
			}
		}
	}
	return func() *wire.Message {
		l.running.Wait()
		if answers = slices.DeleteFunc(answers, func(m *wire.Message) bool { return m == nil }); len(answers) == 0 {
			return nil
		}
		return &wire.Message{Batch: answers}
	}, nil
}
