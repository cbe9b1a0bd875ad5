package wire

import (
	"bytes"
	"encoding/json"
)

// Salvage finds the id and method of a message that can't be parsed, so that
// whoever waits for it hears at once. Text that is not plainly a JSON-RPC
// message gives the zero Message.
func Salvage(data []byte) Message {
	var s salvager
	s.write(data)
	return s.message()
}

// A salvager keeps the outline of a message that streams by: its top level,
// with nested values and long strings left out.
type salvager struct {
	topLevel          []byte
	depth             int
	inString, escaped bool
	stringStart       int
}

const maxTopLevelBytes = 8 * maxIDBytes

func (s *salvager) write(data []byte) {
	for _, c := range data {
		keep := s.depth <= 1
		switch {
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.escaped, s.inString = c == '\\', c != '"'
		case c == '"':
			s.inString, s.stringStart = true, len(s.topLevel)
		case c == '{' || c == '[':
			s.depth++
		case c == '}' || c == ']':
			s.depth--
			keep = s.depth <= 1
		}
		switch {
		case !keep || len(s.topLevel) >= maxTopLevelBytes:
		case s.inString && len(s.topLevel)-s.stringStart > maxIDBytes:
			s.topLevel[len(s.topLevel)-1] = ' ' // a backslash here would escape the closing quote
		default:
			s.topLevel = append(s.topLevel, c)
		}
	}
}

func (s *salvager) message() Message {
	fields := Fields(bytes.TrimPrefix(s.topLevel, []byte(byteOrderMark)))
	m := Message{ID: fields.Get("id"), Method: fields.Text("method")}
	isResponse := fields.index("result") >= 0 || fields.index("error") >= 0
	if fields.Get("jsonrpc") == nil || m.Method == "" && !isResponse {
		return Message{}
	}
	if !isID(m.ID) || !json.Valid(m.ID) {
		m.ID = nil
	}
	return m
}
