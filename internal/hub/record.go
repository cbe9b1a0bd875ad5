package hub

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// record reports each call as it ends. It leaves out completions, which come with
// every key press, and the search tools, which reach no server.
func (h *Hub) record(next registry.Handler) registry.Handler {
	if h.options.Record == nil {
		return next
	}
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if call.Method == wire.Complete || call.IsToSearchTool() {
			return next(ctx, call)
		}
		var endSpan func(*activity.Record)
		if h.options.Trace != nil {
			endSpan = h.options.Trace(call)
		}
		started := time.Now()
		result, err := next(ctx, call)
		arguments := call.Params.Get("arguments")
		r := activity.Record{
			Caller: call.Caller.Principal, Method: call.Method, Outcome: outcomeOf(ctx, call, result, err),
			Milliseconds:  float64(time.Since(started)) / float64(time.Millisecond),
			ArgumentBytes: len(arguments), ResultBytes: len(result), Arguments: arguments,
		}
		if call.Entry != nil {
			r.Server, r.Tool = call.Entry.Server, call.Entry.Item.Name
		} else {
			_, r.Tool = target(call)
		}
		if h.options.Record(r); endSpan != nil {
			endSpan(new(r))
		}
		return result, err
	}
}

func outcomeOf(ctx context.Context, call *registry.Call, result json.RawMessage, err error) activity.Outcome {
	if err == nil {
		if call.Outline.Of(result).IsTrue("isError") {
			return activity.Error
		}
		return activity.OK
	}
	switch failure, failed := errors.AsType[*registry.Failure](err); {
	case failed && failure.Unapproved:
		return activity.Denied
	case failed:
		return activity.Failed
	case ctx.Err() != nil:
		return activity.Cancelled
	case call.Entry == nil:
		return activity.Refused
	}
	return activity.Error
}
