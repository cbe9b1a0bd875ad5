package wire

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
)

// A Message is a JSON-RPC request, notification or response. Its params or result are called
// its payload. The raw fields must hold valid JSON. They may share memory with the input of
// [Parse], so their bytes must not be modified.
type Message struct {
	ID     json.RawMessage // nil in a notification
	Method string          // empty in a response
	Params json.RawMessage
	Result json.RawMessage
	Error  *Error

	// Outline holds the members of the payload, if [Parse] already split it. It may be empty.
	Outline Outline
	// Unreadable is set by [Parse] if some clients could not parse the payload as it is.
	Unreadable error
	// Batch, if it is not nil, makes [Message.Append] encode an array of these messages and
	// ignore the other fields. [Parse] never sets it.
	Batch []*Message
}

// IsRequest reports whether the message expects a response.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// Response returns the response to the request with the given id. It carries err if that is
// not nil, and otherwise result.
func Response(id, result json.RawMessage, err error) Message {
	if err != nil {
		return Message{ID: id, Error: AsError(err)}
	}
	return Message{ID: id, Result: result}
}

// Append appends the encoded message to b. The encoding contains no line break.
func (m *Message) Append(b []byte) []byte {
	if m.Batch != nil {
		parts, tail := m.AppendParts(nil, b)
		return slices.Concat(append(parts, tail)...)
	}
	start := len(b)
	b, payload := m.Head(b)
	b = append(append(b, payload...), '}')
	// In valid JSON a line break can only be white space between tokens, so a space can
	// replace it.
	for _, lineBreak := range []byte("\n\r") {
		for rest := b[start:]; ; {
			i := bytes.IndexByte(rest, lineBreak)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
	return b
}

// AppendParts is like [Message.Append] for a text that consists of parts followed by tail. It does not copy
// a large payload, which becomes a part of its own.
func (m *Message) AppendParts(parts [][]byte, tail []byte) ([][]byte, []byte) {
	switch {
	case m.Batch != nil:
		tail = append(tail, '[')
		for i, element := range m.Batch {
			if i > 0 {
				tail = append(tail, ',')
			}
			parts, tail = element.AppendParts(parts, tail)
		}
		return parts, append(tail, ']')
	case m.hasLargePayload():
		head, payload := m.Head(tail)
		return append(parts, head, payload), []byte("}")
	}
	return parts, m.Append(tail)
}

// hasLargePayload reports whether m has a payload that should be written without a copy. A
// payload with a line break must be copied, because the line break has to be replaced.
func (m *Message) hasLargePayload() bool {
	payload := m.Result
	if m.Method != "" {
		payload = m.Params
	}
	return m.Error == nil && len(payload) > maxCopiedBytes && lineEnd(payload) < 0
}

// Head appends the part of the encoded message that precedes its payload to b. It returns the
// payload separately, so that a large one need not be copied. The caller must write a closing
// brace after the payload.
func (m *Message) Head(b []byte) (head, payload []byte) {
	b = append(b, `{"jsonrpc":"2.0"`...)
	if m.ID != nil {
		b = append(append(b, `,"id":`...), m.ID...)
	} else if m.Method == "" {
		b = append(b, `,"id":null`...)
	}
	switch {
	case m.Method != "":
		b = AppendQuote(append(b, `,"method":`...), m.Method)
		if m.Params == nil {
			return b, nil
		}
		return append(b, `,"params":`...), m.Params
	case m.Error != nil:
		fields := Object{{"code", strconv.AppendInt(nil, m.Error.Code, 10)}, {"message", Quote(m.Error.Message)}}
		if m.Error.Data != nil {
			fields = fields.With("data", m.Error.Data)
		}
		return append(b, `,"error":`...), fields.JSON()
	case len(m.Result) == 0:
		return append(b, `,"result":`...), Empty()
	}
	return append(b, `,"result":`...), m.Result
}
