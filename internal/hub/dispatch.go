package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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

// enqueue holds a call until its server has room for it.
func (h *Hub) enqueue(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		m := h.state.Load().servers[call.Entry.Server]
		isList := call.Method == wire.Complete || call.Entry.Wrapper && strings.HasPrefix(call.Entry.Item.Name, "list_")
		// The call that started a task has had its turn, and tasks/result may block for hours.
		if m == nil || isList || wire.IsTaskMethod(call.Method) {
			registry.NotifyQueued(call.Peer)
			return next(ctx, call)
		}
		err := m.queue.acquire(ctx, clientKey{call.Caller.Principal, call.Peer.Client()}, func() { registry.NotifyQueued(call.Peer) })
		if errors.Is(err, errQueueFull) {
			call.RetryAfter = time.Second
		}
		if errors.Is(err, errQueueFull) || errors.Is(err, errQueueTimeout) {
			return nil, &registry.Failure{Text: fmt.Sprintf("The call did not run, and is safe to repeat later. MCP server '%s' had no room for it: %v.", call.Entry.Server, err)}
		} else if err != nil {
			return nil, err
		}
		defer m.queue.release()
		return next(ctx, call)
	}
}

// maxRechecks is how often a call is checked again because its definition changed under it.
const maxRechecks = 4

// recheck routes and checks a call again after it has waited for a person or in
// the queue, and once more whenever its server turns out to have changed since.
// The call keeps its slot in the queue meanwhile, so a client's calls stay in order.
func (h *Hub) recheck(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		for attempt := 0; ; attempt++ {
			if err := reroute(h.Snapshot(), call); err != nil {
				return nil, err
			}
			result, err := next(ctx, call)
			if failure, ok := errors.AsType[*registry.Failure](err); !ok || !failure.Stale || attempt == maxRechecks {
				return result, err
			}
			// The server knows of the change before the snapshot does.
			if _, closed := h.Apply(nil); closed != nil {
				return nil, err
			}
		}
	}
}

// reroute points a call at the snapshot's entry for the same server and original
// name. It fails if the caller may no longer use that, or needs a new approval.
func reroute(snapshot *registry.Snapshot, call *registry.Call) error {
	routed := call.Entry
	if wire.IsTaskMethod(call.Method) {
		return nil // It has not waited for anything.
	}
	if routed.IsOfferedBy(snapshot) && !routed.NeedsApproval && call.Approved == "" { // Nothing has changed.
		return nil
	}
	for _, e := range matchingEntries(snapshot, call) {
		if e.Server != routed.Server || e.Item.Name != routed.Item.Name {
			continue
		}
		if (e.NeedsApproval || call.Approved != "") && call.Approved != e.Item.Digest {
			return registry.ErrApprovalOutdated()
		}
		call.Entry = e
		return nil
	}
	return notFound(call)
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
