package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// An Error is a JSON-RPC error.
type Error struct {
	Code    int64
	Message string
	Data    json.RawMessage
}

// Error codes of JSON-RPC and MCP.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeResourceNotFound   = -32002 // handshake era only
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
	CodeURLElicitation     = -32042 // 2025-11-25 only
)

// Errorf returns an [Error] with a formatted message.
func Errorf(code int64, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// WithData returns a copy that carries data.
func (e *Error) WithData(data Object) *Error { return &Error{e.Code, e.Message, data.JSON()} }

// AsError returns the [Error] in err's chain, or else err as an internal error.
func AsError(err error) *Error {
	if rpc, ok := errors.AsType[*Error](err); ok {
		return rpc
	}
	return &Error{Code: CodeInternal, Message: err.Error()}
}

// ErrShuttingDown returns the error for a request that arrived after shutdown had begun.
func ErrShuttingDown() *Error {
	return Errorf(CodeInternal, "the request did not run: Talaria is shutting down")
}

// HasCode reports whether err is an [Error] with that code.
func HasCode(err error, code int64) bool {
	rpc, ok := errors.AsType[*Error](err)
	return ok && rpc.Code == code
}

// DecodeError decodes the error member of a response, and accepts a malformed one. A value
// that is not an object becomes the message, and a missing or unusable code becomes [CodeInternal].
func DecodeError(raw json.RawMessage) *Error {
	if !IsObject(raw) {
		text, isText := Text(raw)
		if !isText {
			text = string(raw)
		}
		return &Error{Code: CodeInternal, Message: text}
	}
	fields := Pick(raw, "code", "message", "data")
	code := int64(CodeInternal)
	if IsSafeInteger(fields.Get("code")) {
		code, _ = strconv.ParseInt(string(fields.Get("code")), 10, 64)
	}
	return &Error{code, fields.Text("message"), fields.Get("data")}
}
