package hub

import (
	"context"
	"encoding/json"
	"slices"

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

// routeTask finds the server of a request about a task. The task's own tool was checked when it
// started, and its caller must still be able to cancel it or fetch its result if that tool is hidden since.
func (h *Hub) routeTask(call *registry.Call) error {
	call.Entry = h.Snapshot().ServerEntry(call.Server, call.Caller.Scope)
	if call.Entry == nil {
		return wire.Errorf(wire.CodeInvalidParams, "task not found")
	}
	return nil
}
