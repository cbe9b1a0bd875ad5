package hub

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Call dispatches tools/call, prompts/get, resources/read and completion/complete by the
// names that the registry offers, and a request about a task to call.Server. It may change call.
func (h *Hub) Call(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	return h.handler(ctx, call)
}

func (h *Hub) chain() registry.Handler {
	handler := deliver
	for _, step := range slices.Backward([]func(registry.Handler) registry.Handler{
		failureToResult, unwrapToolCall, h.record, h.limitRate, validate, h.answerSearchTools, h.route, h.approve, h.enqueue, h.recheck, h.rewriteLinks,
	}) {
		handler = step(handler)
	}
	return handler
}

// failureToResult makes a failed tool call a result, which the model gets to read.
func failureToResult(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		result, err := next(ctx, call)
		if failure, ok := errors.AsType[*registry.Failure](err); ok && call.Method == wire.CallTool {
			return wire.ErrorResult(failure.Text), nil
		}
		return result, err
	}
}

// approve holds a call that needs a person's yes. It takes no place in the queue meanwhile.
func (h *Hub) approve(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if call.Entry.NeedsApproval && h.options.Approve != nil {
			if err := h.options.Approve(ctx, call); err != nil {
				return nil, err
			}
			call.Approved = call.Entry.Item.Digest
		}
		return next(ctx, call)
	}
}

// deliver writes the original name from the routing table, never from the request.
func deliver(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	key := "name"
	if call.Entry.Kind == registry.Resource || call.Entry.Kind == registry.Template {
		key = "uri"
	}
	onward := *call
	switch {
	case wire.IsTaskMethod(call.Method): // It names a task, by the server's own id.
	case call.Method == wire.Complete:
		onward.Params = call.Params.With("ref", call.Params.Object("ref").WithText(key, call.Entry.Item.Name).JSON())
	default:
		onward.Params = call.Params.WithText(key, call.Entry.Item.Name)
	}
	result, err := call.Entry.Handler(ctx, &onward)
	call.Outline = onward.Outline
	return result, err
}
