package gateway

import (
	"context"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// parse reads one of a client's messages, and what to answer if it is invalid.
func parse(data []byte) (wire.Message, *wire.Message) {
	m, invalid := wire.Parse(data, wire.UniqueKeys)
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

// failServerRequest ends the wait for an answer that turned out to be unreadable.
func (s *session) failServerRequest(m *wire.Message, reason *wire.Error) {
	if m.Method == "" && m.ID != nil {
		_ = s.backend.deliver(&wire.Message{ID: m.ID, Error: reason}) // the client gets an error in any case
	}
}

// answer runs one of the session's requests, which begin has given ctx. It
// returns nil if the client cancelled it.
func (x *exchange) answer(ctx context.Context) *wire.Message {
	var result json.RawMessage
	var err error
	if !wire.IsStateless(x.call.Method, x.meta) {
		result, err = x.answerHandshake(ctx)
	} else if refusal := x.validateStateless(ctx); refusal != nil {
		err = refusal
	} else {
		result, err = x.answerStateless(ctx)
	}
	x.mu.Lock()
	x.out = nil
	x.mu.Unlock()
	if !x.session.endRequest(ctx, x.id) {
		return nil
	}
	response := wire.Response(x.id, result, err)
	return &response
}
