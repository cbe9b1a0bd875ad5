package hub

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// rewriteLinks makes the URIs in a result lead back to the server that gave them,
// where another server has the same ones.
func (h *Hub) rewriteLinks(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		result, err := next(ctx, call)
		snapshot, e := h.Snapshot(), call.Entry
		switch {
		case err != nil:
			return nil, err
		case call.Method == wire.Read && e.Name != e.Item.Name:
			return editEach(result, "contents", editURI(func(uri string) string { return aliasOf(e, uri) })), nil
		case call.Method != wire.Read && snapshot.SharesResources() && bytes.Contains(result, []byte(`"resource_link"`)):
			offered := editURI(func(uri string) string { return snapshot.OfferedURI(e.Server, uri, call.Caller.Scope) })
			if call.Method == wire.GetPrompt {
				return editEach(result, "messages", editContent(offered)), nil
			}
			if fields := wire.Fields(result); call.Method == wire.GetTask && fields.Get("result") != nil {
				return fields.With("result", editEach(fields.Get("result"), "content", offered)).JSON(), nil
			}
			return editEach(result, "content", offered), nil
		}
		return result, nil
	}
}

// aliasOf gives uri the prefix, if any, under which e is offered.
func aliasOf(e *registry.Entry, uri string) string {
	return strings.TrimSuffix(e.Name, e.Item.Name) + uri
}

// A editFunc returns an object's new form, or nil if it keeps the old one.
type editFunc func(wire.Object) wire.Object

func editURI(offered func(string) string) editFunc {
	return func(block wire.Object) wire.Object {
		if uri := block.Text("uri"); uri != "" && offered(uri) != uri {
			return block.WithText("uri", offered(uri))
		}
		return nil
	}
}

func editContent(edit editFunc) editFunc {
	return func(message wire.Object) wire.Object {
		if content := edit(message.Object("content")); content != nil {
			return message.With("content", content.JSON())
		}
		return nil
	}
}

func editEach(result json.RawMessage, list string, edit editFunc) json.RawMessage {
	fields := wire.Fields(result)
	blocks, _ := wire.Elements(fields.Get(list))
	changed := false
	for i, raw := range blocks {
		if block := edit(wire.Fields(raw)); block != nil {
			blocks[i], changed = block.JSON(), true
		}
	}
	if !changed {
		return result
	}
	return fields.With(list, wire.Array(blocks...)).JSON()
}
