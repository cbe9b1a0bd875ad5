package mcptest

import (
	"encoding/json"
	"fmt"
	"strings"
)

// reservedPrefix begins the keys that the protocol reserves in _meta.
const reservedPrefix = "io.modelcontextprotocol/"

type object = map[string]any

type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
}

// params is the union of the params of all methods.
type params struct {
	Name, URI, Cursor, ProtocolVersion, TaskID, RequestState string

	Arguments, Task, RequestID, Notifications, Ref, Argument json.RawMessage

	InputResponses map[string]json.RawMessage
	Meta           map[string]json.RawMessage `json:"_meta"`
}

// decode decodes as much of raw as fits T, and ignores errors.
func decode[T any](raw []byte) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}

func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// A reply is the raw result or error member of a response, including its key. An empty reply
// means that no response is sent.
type reply string

func success(result any) reply { return reply(`"result":` + encode(result)) }

func failure(code int, text string) reply {
	return reply(`"error":` + encode(object{"code": code, "message": text}))
}

func textContent(text string) object { return object{"type": "text", "text": text} }

func textResult(text string) reply { return success(object{"content": []object{textContent(text)}}) }

// with inserts raw members at the start of a result. It changes nothing if r is an error, or
// already has the first of those members.
func (r reply) with(members string) reply {
	rest, ok := strings.CutPrefix(string(r), `"result":{`)
	name, _, _ := strings.Cut(members, ":")
	switch {
	case !ok || decode[map[string]json.RawMessage]([]byte("{" + rest))[strings.Trim(name, `"`)] != nil:
		return r
	case rest != "}":
		members += ","
	}
	return reply(`"result":{` + members + rest)
}

// frame returns the whole JSON-RPC response to the request with the given id.
func (r reply) frame(id json.RawMessage) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, id, r)
}

func notification(method string, params any) string {
	return encode(object{"jsonrpc": "2.0", "method": method, "params": params})
}
