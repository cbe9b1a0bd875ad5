package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Resolve returns the entries to which a call could be routed, best first. Only a resource's URI and
// a page's call can match more than one. While servers are starting, Resolve waits for the name to appear, for at most
// as long as [Hub.Ready] would.
func (h *Hub) Resolve(ctx context.Context, call *registry.Call) []*registry.Entry {
	if call.IsToSearchTool() || call.IsToScriptTool() {
		return nil
	}
	var found []*registry.Entry
	h.waitForState(ctx, func(current *state) bool {
		found = matchingEntries(current.snapshot, call)
		if current.ready || len(found) == 0 {
			return current.ready
		}
		// An entry without a definition is only a guess at who has a URI. A server that is still
		// starting may yet list that URI.
		isListed := found[0].Item.Raw != nil
		return isListed || !current.awaitsListing
	})
	// The name may belong to a built-in tool that has become available since the last check.
	if len(found) == 0 && call.Method == wire.CallTool && h.checkAvailability() {
		return matchingEntries(h.Snapshot(), call)
	}
	return found
}

// target returns the kind and the offered name or URI of the item that a call is for.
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

// matchingEntries returns the entries in the caller's scope that could answer a call, best first. If
// call.Server is set, it returns only that server's.
func matchingEntries(snapshot *registry.Snapshot, call *registry.Call) []*registry.Entry {
	kind, name := target(call)
	var found []*registry.Entry
	if kind == registry.Tool {
		found = snapshot.ToolsFor(call)
	} else if e := snapshot.Lookup(kind, name, call.Caller.Scope); e != nil {
		found = []*registry.Entry{e}
	} else if kind == registry.Resource || kind == registry.Template {
		found = snapshot.Locate(name, call.Caller.Scope)
	}
	return slices.DeleteFunc(found, func(e *registry.Entry) bool { return call.Server != "" && e.Server != call.Server })
}

// notFound returns the error for a name that can't be routed. It is the same whether the item is
// hidden, out of scope or absent, so that a caller can't tell which.
func notFound(call *registry.Call) error {
	kind, name := target(call)
	if kind == registry.Resource {
		return wire.Errorf(wire.CodeResourceNotFound, "Resource not found: %.200s", name).WithData(wire.Object{}.WithText("uri", name))
	}
	return wire.Errorf(wire.CodeInvalidParams, "Unknown %s: %.200s", kind, name)
}

// whyNotFound returns the [registry.Call.Reason] for a name that can't be routed, or "" if it is unknown.
func (h *Hub) whyNotFound(snapshot *registry.Snapshot, call *registry.Call) string {
	kind, name := target(call)
	if why := snapshot.WhyUnavailable(kind, name, call.Caller.Scope); why != "" || kind != registry.Tool {
		return why
	}
	for _, server := range h.Config().Servers {
		if server.Off != nil && h.Selects(server) && (h.options.Verbatim || registry.CouldOwn(server, name, h.options.MaxName)) {
			return fmt.Sprintf("The server %s is off: %s", server.Name, server.Off.Reason)
		}
	}
	return ""
}

// route sets call.Entry to the entry that the call names. If several servers might have a resource, it
// tries each in turn until one succeeds, and otherwise returns the first one's error.
func (h *Hub) route(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if wire.IsTaskMethod(call.Method) {
			if err := h.routeTask(call); err != nil {
				return nil, err
			}
			return next(ctx, call)
		}
		found := h.Resolve(ctx, call)
		if call.Method == wire.CallTool && len(found) > 1 {
			return nil, wire.Errorf(wire.CodeInvalidParams,
				"The call did not run. The MCP servers '%s' and '%s' both have a tool %.200s, and a page's call does not say which one it means. Give each an entry of its own in the client, with talaria serve --server NAME.",
				found[0].Server, found[1].Server, found[0].Item.Name)
		}
		var firstErr error
		for _, e := range found {
			call.Entry, call.Reason, call.Guarded = e, "", nil
			result, err := next(ctx, call)
			if err == nil {
				call.RetryAfter = 0 // It is set if an earlier server's queue was full.
				return result, nil
			}
			if ctx.Err() != nil {
				return nil, err
			}
			if firstErr == nil {
				firstErr = err
			}
		}
		if firstErr == nil {
			call.Reason = h.whyNotFound(h.Snapshot(), call)
			return nil, h.notFoundWithHint(call)
		}
		return nil, firstErr
	}
}

// notFoundWithHint is like [notFound]. But if an unknown tool may belong to a server in the
// caller's scope that has not listed its tools yet, the error says so.
func (h *Hub) notFoundWithHint(call *registry.Call) error {
	kind, name := target(call)
	if kind != registry.Tool {
		return notFound(call)
	}
	current := h.state.Load()
	for _, server := range current.config.Servers {
		c := current.connections[server.Name]
		if c == nil || !call.Caller.Scope.CoversServer(server.Toolset()) || !registry.CouldOwn(server, name, h.options.MaxName) {
			continue
		}
		if listing, _ := c.upstream.Listing(); listing == nil {
			return wire.Errorf(wire.CodeInvalidParams, "Unknown tool: %.200s. MCP server '%s' may have it, but has not connected yet. Try again later; talaria status shows its state.", name, server.Name)
		}
	}
	return notFound(call)
}

// routeTask routes a request about a task to the server call.Server. It does not check the tool that
// started the task. That tool was checked at the time, and the caller must still be able to cancel the
// task or fetch its result if the tool has been hidden since.
func (h *Hub) routeTask(call *registry.Call) error {
	call.Entry = h.Snapshot().TaskEntry(call.Server, call.TaskTool, call.Caller.Scope)
	if call.Entry == nil {
		return wire.Errorf(wire.CodeInvalidParams, "task not found")
	}
	return nil
}
