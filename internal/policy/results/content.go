package results

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A contentList is the name of the member in which a result lists its texts.
type contentList string

const (
	toolContent      contentList = "content"
	promptMessages   contentList = "messages"
	resourceContents contentList = "contents"
)

// textPath returns the keys that lead to the text of one of the list's items, or nil if it has none that may
// be cut.
func (l contentList) textPath(item json.RawMessage) []string {
	var prefix []string
	if l == promptMessages {
		prefix = []string{"content"}
	}
	for _, holder := range [][]string{prefix, append(prefix, "resource")} {
		object := wire.Lookup(item, holder...)
		// A page of MCP Apps is shown to the user, and half of one would not work.
		uri, _ := wire.Text(wire.Lookup(object, "uri"))
		isPage := l == resourceContents && strings.HasPrefix(uri, "ui://")
		if wire.TypeOf(wire.Lookup(object, "text")) == "string" && !isPage {
			return append(slices.Clip(holder), "text")
		}
	}
	return nil
}

// withValueAt returns a copy of an object with another value at the end of a path.
func withValueAt(object json.RawMessage, path []string, value json.RawMessage) json.RawMessage {
	if len(path) == 0 {
		return value
	}
	fields := wire.Fields(object)
	return fields.With(path[0], withValueAt(fields.Get(path[0]), path[1:], value)).JSON()
}

// notice returns an item of the list that holds a text from Talaria.
func (l contentList) notice(call *registry.Call, text string) json.RawMessage {
	switch l {
	case promptMessages:
		return wire.Object{}.WithText("role", "user").With("content", wire.TextContent(text)).JSON()
	case resourceContents:
		return wire.Object{}.WithText("uri", call.Params.Text("uri")).WithText("mimeType", "text/plain").WithText("text", text).JSON()
	default:
		return wire.TextContent(text)
	}
}

// prepend returns the result with a notice as the first item of the list.
func (l contentList) prepend(call *registry.Call, result wire.Object, text string) wire.Object {
	return result.With(string(l), joinLists(wire.Array(l.notice(call, text)), result.Get(string(l))))
}

// append returns the result with a notice as the last item of the list.
func (l contentList) append(call *registry.Call, result wire.Object, text string) wire.Object {
	return result.With(string(l), joinLists(result.Get(string(l)), wire.Array(l.notice(call, text))))
}

// joinLists returns the elements of two arrays as one. Any other value counts as an empty array.
func joinLists(first, second json.RawMessage) json.RawMessage {
	switch {
	case !wire.IsArray(first) || wire.IsEmptyArray(first):
		return second
	case !wire.IsArray(second) || wire.IsEmptyArray(second):
		return first
	}
	return slices.Concat(first[:len(first)-1], []byte(","), second[1:])
}
