package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// Keys says whether the objects in a message may repeat a key.
type Keys bool

// A message that Talaria routes or checks is parsed with UniqueKeys. Otherwise the next parser
// might choose another of the repeated values than the one that was checked. AnyKeys is for
// messages that are only passed on, such as results.
const (
	UniqueKeys Keys = true
	AnyKeys    Keys = false
)

// Validate checks that data is one JSON value, nested at most 10,000 deep. It accepts an
// unpaired surrogate, because servers send those when they truncate a string.
func Validate(data []byte, keys Keys) error {
	if !jsontext.Value(data).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) {
		return syntaxError(data)
	}
	if keys == UniqueKeys {
		if name, found := repeatedName(data); found {
			return fmt.Errorf("%w %.80q", jsontext.ErrDuplicateName, name)
		}
	}
	return nil
}

// syntaxError decodes invalid JSON to find out what is wrong with it.
func syntaxError(data []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	_, err := decoder.ReadValue()
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case isSyntax:
		return fmt.Errorf("%w at byte %d", syntax.Err, syntax.ByteOffset)
	case err != nil:
		return io.ErrUnexpectedEOF
	}
	return errors.New("text after the JSON value")
}

// Parse validates and decodes one message. The result shares data's memory. If there is an
// error, the returned message still has the id and method if they could be found. A message
// that exceeds [MaxMembers] is an error.
//
// The result is valid UTF-8. With [AnyKeys], which is for a server's messages, it is also one
// that every official SDK can parse, unless [Message.Unreadable] is set: see readable.go.
func Parse(data []byte, keys Keys) (Message, *Error) {
	if keys == AnyKeys {
		data = ValidUnicode(data)
	} else {
		data = ValidUTF8(data)
	}
	var unreadable error
	fields, outline, ok := skim(data, keys, make(Object, 0, 4))
	// If the fast path did not accept the message, the JSON library decides.
	if !ok {
		if err := Validate(data, keys); errors.Is(err, jsontext.ErrDuplicateName) {
			return Salvage(data), Errorf(CodeInvalidRequest, "invalid message: %v", err)
		} else if err != nil {
			return Salvage(data), Errorf(CodeParse, "invalid JSON: %v", err)
		}
		if _, isObject := cutOpening(data, '{'); !isObject {
			return Message{}, Errorf(CodeInvalidRequest, "a message must be a JSON object")
		}
		if err := checkWidth(data); err != nil {
			return identify(data), Errorf(CodeInvalidRequest, "%v", err)
		}
		if keys == AnyKeys {
			unreadable = checkReadable(data)
		}
		fields = Fields(data)
	}
	m := Message{ID: fields.Get("id"), Method: fields.Text("method"), Params: fields.Get("params"), Outline: outline, Unreadable: unreadable}
	if m.ID != nil && !isID(m.ID) {
		return Message{}, Errorf(CodeInvalidRequest, "id must be a string or a number of at most %d bytes", maxIDBytes)
	}
	if raw := fields.Get("error"); raw != nil {
		m.Error = DecodeError(raw)
	} else if i := fields.index("result"); i >= 0 {
		m.Result = fields[i].Value
	}
	if problem := envelopeProblem(fields, &m, keys); problem != "" {
		return m, Errorf(CodeInvalidRequest, "%s", problem)
	}
	if keys == AnyKeys {
		m.dropMalformedMeta()
		m.repairNotification()
	}
	return m, nil
}

// identify returns a message with only the id and method of a valid JSON object.
func identify(data []byte) Message {
	fields := Pick(data, "id", "method")
	m := Message{Method: fields.Text("method")}
	if isID(fields.Get("id")) {
		m.ID = fields.Get("id")
	}
	return m
}

// envelopeProblem returns what is wrong with the top level of a message, or "" if nothing is.
func envelopeProblem(fields Object, m *Message, keys Keys) string {
	for i := range fields {
		switch name := fields[i].Name; name {
		case "id", "method", "params", "result", "error":
			if fields[i+1:].index(name) >= 0 {
				return fmt.Sprintf("the key %q is repeated", name)
			}
		}
	}
	switch {
	case m.Method == "" && m.Result == nil && m.Error == nil:
		return "a message needs a method, a result or an error"
	case keys == AnyKeys: // servers may omit jsonrpc or send a null id
		return ""
	case string(fields.Get("jsonrpc")) != `"2.0"`:
		return `jsonrpc must be "2.0"`
	case m.Method != "" && m.ID == nil && fields.index("id") >= 0:
		return "id must not be null"
	}
	return ""
}

const maxIDBytes = 1024

// isID reports whether raw is a string or a number that is short enough to be an id.
func isID(raw []byte) bool {
	return len(raw) > 0 && len(raw) <= maxIDBytes && (raw[0] == '"' || raw[0] == '-' || '0' <= raw[0] && raw[0] <= '9')
}

// MaxBatch limits the number of messages in a client's batch.
const MaxBatch = 256

// IsBatch reports whether data is a valid array.
func IsBatch(data []byte) bool { return IsArray(data) && Validate(data, AnyKeys) == nil }

// Batch returns the messages of a batch, and false if data is not a valid array. It returns no
// messages for a batch of more than [MaxBatch], which is refused as an empty one is.
func Batch(data []byte) ([]json.RawMessage, bool) {
	if !IsBatch(data) {
		return nil, false
	}
	messages, more := FirstElements(data, MaxBatch)
	if more {
		return nil, true
	}
	return messages, true
}
