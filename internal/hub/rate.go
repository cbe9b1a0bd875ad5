package hub

import (
	"context"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// limitRate refuses a call that is over its caller's rate.
func (h *Hub) limitRate(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if err := h.CountCall(call); err != nil {
			return nil, err
		}
		return next(ctx, call)
	}
}

// CountCall counts a call against its caller's rate, or sets its RetryAfter and returns the
// refusal. [Hub.Call] does this itself, so it is only for a call that another replica will run.
func (h *Hub) CountCall(call *registry.Call) error {
	if call.Caller.Quota == nil || !countsAgainstRate(call.Method) {
		return nil
	}
	if excess := call.Caller.Quota.CountCall(&h.Config().Limits); excess != nil {
		call.RetryAfter = excess.RetryAfter
		return excess.ProtocolError()
	}
	return nil
}

// CheckBatch says why the caller's rate has no room for all the requests of a batch,
// which have the given methods. It counts none of them: [Hub.Call] counts each.
func (h *Hub) CheckBatch(caller registry.Caller, methods []string) *registry.LimitError {
	if caller.Quota == nil {
		return nil
	}
	calls := 0
	for _, method := range methods {
		if countsAgainstRate(method) {
			calls++
		}
	}
	return caller.Quota.CheckCalls(calls, &h.Config().Limits)
}

// countsAgainstRate is false for completions and for requests about a task that has already been counted.
func countsAgainstRate(method string) bool {
	return method == wire.CallTool || method == wire.GetPrompt || method == wire.Read
}
