package gateway

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A sequencer runs a session's requests concurrently, but starts each only when the one before it
// has its place in a server's queue. So a server gets a client's calls in the order in which they
// were sent. Calls of start must not overlap.
type sequencer struct {
	session *session
	spawn   func(func())  // runs a function in another goroutine
	last    chan struct{} // closed once the latest request is queued; nil before the first
	running sync.WaitGroup
}

// start runs a request in another goroutine, and gives its response to reply unless the client
// cancelled it. Messages that come before the response go to out. It releases claim after reply.
func (seq *sequencer) start(m *wire.Message, claim *registry.Claim, out stream, reply func(*wire.Message)) {
	s := seq.session
	x := s.gateway.newExchange(s, s.caller, s.view, m, out)
	x.call.Claim = claim
	ctx, err := s.beginRequest(m.ID)
	if err != nil {
		x.release()
		reply(&wire.Message{ID: m.ID, Error: wire.AsError(err)})
		return
	}
	previous := seq.last
	queued := make(chan struct{})
	if m.Method == wire.Ping { // A ping waits for no request, and none waits for it.
		previous = nil
	} else {
		seq.last = queued
	}
	x.onQueued = sync.OnceFunc(func() { close(queued) })
	seq.running.Add(1)
	seq.spawn(func() {
		defer seq.running.Done()
		defer x.release()
		defer x.onQueued()
		if previous != nil {
			<-previous
		}
		response := x.answer(ctx)
		if response == nil {
			return
		}
		reply(response)
		if response.Error != nil {
			return
		}
		switch m.Method {
		case wire.Initialize:
			// The session subscribes only now, so that no notification comes before the response.
			s.gateway.subscribers.add(&s.subscriber)
		case wire.Listen:
			// On HTTP, the end of the stream shows that the subscription has ended. stdio needs a message.
			reply(notification(wire.Cancelled, wire.Object{}.With("requestId", m.ID)))
		}
	})
}

// startBatch starts the requests of a JSON-RPC batch, which no protocol version after 2025-03-26
// allows, and delivers its other messages.
func (s *session) startBatch(batch []json.RawMessage, out stream) (_ *batchRun, refusal *wire.Error) {
	version, _ := s.negotiated()
	switch {
	case version == "" || version > wire.VersionBatches:
		return nil, wire.Errorf(wire.CodeInvalidRequest, "batches need a session of protocol %s", wire.VersionBatches)
	case len(batch) == 0:
		return nil, wire.Errorf(wire.CodeInvalidRequest, "a batch must hold 1 to %d messages", wire.MaxBatch)
	}
	answers := make([]*wire.Message, len(batch))
	run := &batchRun{sequencer: sequencer{session: s, spawn: func(f func()) { go f() }}, answers: answers}
	for i, data := range batch {
		m, invalid := parse(data)
		switch {
		case invalid != nil:
			answers[i] = invalid
		case m.Method == wire.Initialize || m.Method == wire.Listen:
			answers[i] = errorResponse(&m, wire.Errorf(wire.CodeInvalidRequest, "%s can't be part of a batch", m.Method))
		case m.IsRequest():
			claim := s.newClaim()
			claim.Retain()
			run.claims = append(run.claims, claim)
			run.start(&m, claim, out, func(answer *wire.Message) { answers[i] = answer })
		default:
			if err := s.backend.deliver(&m); err != nil {
				answers[i] = &wire.Message{Error: wire.AsError(err)}
			}
		}
	}
	return run, nil
}

// A batchRun is the running requests of one batch.
type batchRun struct {
	sequencer
	answers []*wire.Message // one for each message of the batch; nil if that needs none
	claims  []*registry.Claim
}

// wait waits for the requests, and returns the batch of responses, or nil if there are none.
func (b *batchRun) wait() *wire.Message {
	b.running.Wait()
	answers := slices.DeleteFunc(b.answers, func(m *wire.Message) bool { return m == nil })
	if len(answers) == 0 {
		return nil
	}
	return &wire.Message{Batch: answers}
}

// release gives back the bytes of the responses, once they have been written.
func (b *batchRun) release() {
	for _, claim := range b.claims {
		claim.Release()
	}
}
