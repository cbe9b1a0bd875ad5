package hub

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Call passes a request through the chain and returns its raw result. The request is a tools/call,
// prompts/get, resources/read or completion/complete that uses a name which the registry offers,
// or it is a request about a task of the server call.Server.
//
// Call modifies call: it sets Entry, among other fields. A tool call that fails with a
// [*registry.Failure] returns a result with isError. For other errors, see [registry.Handler].
func (h *Hub) Call(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	h, release := h.hubFor(ctx, call)
	defer release()
	call.Project = h.Config().Folder
	return h.handler(ctx, call)
}

// A step is one stage of the chain. It returns a handler that does its own work before or after
// calling next, or that ends the call without calling next.
type step func(next registry.Handler) registry.Handler

// chain returns the handler through which every call passes. A call goes down the list of steps,
// is delivered, and its result comes back up through the same steps.
func (h *Hub) chain() registry.Handler {
	steps := []step{
		// Turn a failed tool call into a result that the model can read.
		failureToResult,
		// Replace a tool_call with the call inside it, so that the later steps see the real tool.
		unwrapToolCall,
		// Trace the call and record its outcome, even if a later step refuses it.
		h.record,
		// Refuse the call if it is over its caller's rate.
		h.limitRate,
		// Refuse the call if its params are malformed or ambiguous.
		validate,
		// Answer tool_search and tool_describe, which do not go to any server.
		h.answerSearchTools,
		// Run a tool_script. Each call that the script makes begins at the top of this list.
		h.runScript,
		// Find the entry that the call names within its caller's scope, and set call.Entry.
		h.route,
		// Set the fixed arguments, and apply the argument rules and the flow guard.
		h.applyRules,
		// Wait for a person's approval, if the tool, a rule or the flow guard asks for one.
		h.approve,
		// Wait for a slot in the server's queue.
		h.enqueue,
		// Route and check the call again, because things may have changed while it waited.
		h.recheck,
		// Refuse the call if the connection is another's, or would be one too many.
		h.checkConnection,
		// Pass the result through the result guards, and note its labels.
		h.guardResult,
		// Rewrite the resource URIs in the result, so that they lead back to the same server.
		h.rewriteLinks,
	}
	handler := deliver
	for _, wrap := range slices.Backward(steps) {
		handler = wrap(handler)
	}
	return handler
}

// failureToResult turns a tool call's [*registry.Failure] into a result with isError. Clients show
// such a result to the model, while they may hide a protocol error from it.
func failureToResult(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		result, err := next(ctx, call)
		if failure, ok := errors.AsType[*registry.Failure](err); ok && call.Method == wire.CallTool {
			return wire.ErrorResult(failure.Text), nil
		}
		return result, err
	}
}

// runScript answers a call of tool_script, and passes all other calls on.
func (h *Hub) runScript(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if !call.IsToScriptTool() {
			return next(ctx, call)
		}
		registry.NotifyQueued(call.Peer)
		// Only the first hub can derive another, which a call to an isolated server may need.
		return h.options.Scripts.Run(ctx, call, h.Config().Limits, h.first().Call)
	}
}

// approve makes a call that needs an approval wait for one. It comes before the queue, so the waiting
// call does not occupy a slot. If [Options.Approve] is not set, it refuses the call.
func (h *Hub) approve(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if !call.NeedsApproval() {
			return next(ctx, call)
		}
		if h.options.Approve == nil {
			return nil, registry.ErrApprovalOutdated()
		}
		resume := registry.PauseForPerson(call.Peer)
		err := h.options.Approve(ctx, call)
		resume()
		if err != nil {
			return nil, err
		}
		call.Approved = call.Entry.Item.Digest
		return next(ctx, call)
	}
}

// deliver is the end of the chain. It passes a copy of the call to its entry's handler, with the
// server's own name in place of the offered one. That name always comes from the entry, and never from
// the request.
func deliver(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	key := "name"
	if call.Entry.Kind == registry.Resource || call.Entry.Kind == registry.Template {
		key = "uri"
	}
	forwarded := *call
	switch {
	case wire.IsTaskMethod(call.Method):
		// The params already have the server's own id for the task.
	case call.Method == wire.Complete:
		ref := call.Params.Object("ref").WithText(key, call.Entry.Item.Name)
		forwarded.Params = call.Params.With("ref", ref.JSON())
	default:
		forwarded.Params = call.Params.WithText(key, call.Entry.Item.Name)
	}
	if call.Ruling.Arguments != nil {
		forwarded.Params = forwarded.Params.With("arguments", call.Ruling.Arguments)
	}
	result, err := call.Entry.Handler(ctx, &forwarded)
	call.Outline, call.Warning, call.Delivered = forwarded.Outline, forwarded.Warning, true
	return result, err
}

// handlerFor returns the handler of the entries that are offered from a connection.
func (h *Hub) handlerFor(c *connection) registry.Handler {
	currentConfig := func(server string) *config.Server { return h.held.Load().servers[server] }
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		call.CurrentConfig = currentConfig
		return c.upstream.Call(ctx, call)
	}
}

// checkConnection applies [Hub.admit] to a call that goes to a server.
func (h *Hub) checkConnection(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if c := h.state.Load().connections[call.Entry.Server]; c != nil {
			if err := h.admit(c, call); err != nil {
				return nil, err
			}
		}
		return next(ctx, call)
	}
}

// admit returns an error if a call or a subscription may not use a connection.
func (h *Hub) admit(c *connection, call *registry.Call) error {
	if err := h.checkOwner(c, call); err != nil {
		return err
	}
	if err := c.upstream.CheckCaller(call.Caller.Principal); err != nil {
		return err
	}
	return h.reconciler.countUse(c, h.Config().Limits.Connections)
}
