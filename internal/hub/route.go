package hub

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Resolve returns what a call could be routed to, best first. While servers are
// starting it waits for the name to appear, as long as the first list would.
func (h *Hub) Resolve(ctx context.Context, call *registry.Call) []*registry.Entry {
	if call.IsToSearchTool() {
		return nil
	}
	var found []*registry.Entry
	h.waitForState(ctx, func(v *state) bool {
		found = matchingEntries(v.snapshot, call)
		// A URI that is not listed may yet be, by a server that is still starting.
		return v.ready || len(found) > 0 && (found[0].Item.Raw != nil || !v.awaitsListing)
	})
	if len(found) == 0 && call.Method == wire.CallTool && h.checkAvailability() {
		return matchingEntries(h.Snapshot(), call)
	}
	return found
}

// target returns what a call names.
func target(call *registry.Call) (registry.Kind, string) {
	switch call.Method {
	case wire.CallTool:
		return registry.Tool, call.Params.Text("name")
	case wire.GetPrompt:
		return registry.Prompt, call.Params.Text("name")
	case wire.Complete:
		ref := call.Params.Object("ref")
		if ref.Text("type") == "ref/prompt" {
			return registry.Prompt, ref.Text("name")
		}
		return registry.Template, ref.Text("uri")
	}
	return registry.Resource, call.Params.Text("uri")
}

func matchingEntries(snapshot *registry.Snapshot, call *registry.Call) []*registry.Entry {
	kind, name := target(call)
	var found []*registry.Entry
	if e := snapshot.Lookup(kind, name, call.Caller.Scope); e != nil {
		found = []*registry.Entry{e}
	} else if kind == registry.Resource || kind == registry.Template {
		found = snapshot.Locate(name, call.Caller.Scope)
	}
	return slices.DeleteFunc(found, func(e *registry.Entry) bool { return call.Server != "" && e.Server != call.Server })
}

// notFound is the same for what is hidden, out of scope or absent.
func notFound(call *registry.Call) error {
	kind, name := target(call)
	if kind == registry.Resource {
		return wire.Errorf(wire.CodeResourceNotFound, "Resource not found: %.200s", name).WithData(wire.Object{}.WithText("uri", name))
	}
	return wire.Errorf(wire.CodeInvalidParams, "Unknown %s: %.200s", kind, name)
}

func checkParams(call *registry.Call) error {
	if err := call.CheckKeys(); err != nil || wire.IsTaskMethod(call.Method) {
		return err
	}
	if kind, name := target(call); name == "" {
		return wire.Errorf(wire.CodeInvalidParams, "%s must name a %s", call.Method, kind)
	}
	if arguments := call.Params.Get("arguments"); arguments != nil && !wire.IsObject(arguments) {
		return wire.Errorf(wire.CodeInvalidParams, "arguments must be an object")
	}
	return nil
}

// validate refuses a call whose params are malformed or ambiguous.
func validate(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if err := checkParams(call); err != nil {
			return nil, err
		}
		return next(ctx, call)
	}
}

// route finds a call's entry within the caller's scope. Where several servers
// might have a resource, it asks each until one does.
func (h *Hub) route(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if wire.IsTaskMethod(call.Method) {
			if err := h.routeTask(call); err != nil {
				return nil, err
			}
			return next(ctx, call)
		}
		var firstErr error
		for _, e := range h.Resolve(ctx, call) {
			call.Entry = e
			result, err := next(ctx, call)
			if err == nil || ctx.Err() != nil {
				return result, err
			}
			if firstErr == nil {
				firstErr = err
			}
		}
		if firstErr == nil {
			return nil, h.notFoundWithHint(call)
		}
		return nil, firstErr
	}
}

// notFoundWithHint is notFound, with a word on a server that may have the tool but has not listed yet.
func (h *Hub) notFoundWithHint(call *registry.Call) error {
	v := h.state.Load()
	kind, name := target(call)
	for _, server := range v.config.Servers {
		m := v.servers[server.Name]
		if kind != registry.Tool || m == nil || !call.Caller.Scope.CoversServer(server.Toolset()) || !registry.CouldOwn(server, name, h.options.MaxName) {
			continue
		}
		if listing, _ := m.upstream.Listing(); listing == nil {
			return wire.Errorf(wire.CodeInvalidParams, "Unknown tool: %.200s. MCP server '%s' may have it, but has not connected yet. Try again later; talaria status shows its state.", name, server.Name)
		}
	}
	return notFound(call)
}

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

// Subscribe follows the resource that a resources/subscribe names, until stop is
// called. Updates go to updated, which must not block, for as long as the caller may see it.
func (h *Hub) Subscribe(ctx context.Context, call *registry.Call, updated func(wire.Object)) (stop func(), err error) {
	if err := checkParams(call); err != nil {
		return nil, err
	}
	err = notFound(call)
	for _, e := range h.Resolve(ctx, call) {
		m := h.state.Load().servers[e.Server]
		if m == nil {
			continue
		}
		stop, err = m.upstream.Subscribe(ctx, e.Item.Name, func(params wire.Object) {
			for _, now := range matchingEntries(h.Snapshot(), call) {
				if now.Server == e.Server {
					updated(params.WithText("uri", aliasOf(e, params.Text("uri"))))
				}
			}
		})
		if err == nil {
			break
		}
	}
	return stop, err
}
