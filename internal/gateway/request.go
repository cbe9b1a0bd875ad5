package gateway

import (
	"context"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// parse parses a client's message. If the message is invalid, it also returns the error response to
// send.
func parse(data []byte) (wire.Message, *wire.Message) {
	m, invalid := wire.Parse(data, wire.UniqueKeys)
	if invalid == nil {
		correctEmptyMaps(&m)
	}
	if invalid == nil && m.Params != nil && !wire.IsObject(m.Params) {
		invalid = wire.Errorf(wire.CodeInvalidParams, "params must be an object")
	}
	if invalid == nil {
		return m, nil
	}
	return m, errorResponse(&m, invalid)
}

func errorResponse(m *wire.Message, reason *wire.Error) *wire.Message {
	return &wire.Message{ID: m.ID, Error: reason}
}

// failServerRequest is called for an invalid message. If the message is a response, it fails the
// server request that waits for it, which would otherwise wait until its timeout.
func (s *session) failServerRequest(m *wire.Message, reason *wire.Error) {
	if m.Method == "" && m.ID != nil {
		_ = s.backend.deliver(&wire.Message{ID: m.ID, Error: reason}) // The client gets an error in any case.
	}
}

// answer runs a session's request of either era. ctx must come from [session.beginRequest]. It
// returns the response, or nil if the client cancelled the request.
func (x *exchange) answer(ctx context.Context) *wire.Message {
	var result json.RawMessage
	var err error
	x.session.mu.Lock()
	x.call.Session, x.call.ClientName = x.session.ctx, x.session.clientName
	x.session.mu.Unlock()
	if !wire.IsStateless(x.call.Method, x.meta) {
		result, err = x.answerHandshake(ctx)
	} else if refusal := x.validateStateless(ctx); refusal != nil {
		err = refusal
	} else {
		result, err = x.answerStateless(ctx)
	}
	// Later messages, such as those of a task that the request started, go to the session's stream.
	x.mu.Lock()
	x.out = nil
	x.mu.Unlock()
	if !x.session.endRequest(ctx, x.id) {
		return nil
	}
	response := wire.Response(x.id, result, err)
	return &response
}
