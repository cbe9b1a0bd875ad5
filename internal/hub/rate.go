package hub

import (
	"cmp"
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

// CountCall counts a call against its caller's rate. If the call is over the rate, it sets
// call.RetryAfter and returns a protocol error. [Hub.Call] does this itself, so other packages need it
// only for a call that another replica will run.
func (h *Hub) CountCall(call *registry.Call) error {
	if call.Caller.Quota == nil || !countsAgainstRate(call.Method) {
		return nil
	}
	if exceeded := call.Caller.Quota.CountCall(h.rateOf(&call.Caller)); exceeded != nil {
		call.RetryAfter, call.OverRate = exceeded.RetryAfter, true
		return exceeded.ProtocolError()
	}
	return nil
}

// CheckBatch returns an error if the caller's rate does not allow all the requests of a batch, which
// have the given methods. It does not count them, because [Hub.Call] counts each one.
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
	return caller.Quota.CheckCalls(calls, h.rateOf(&caller))
}

// rateOf returns how many calls a minute a caller may make, or 0 if there is no limit.
func (h *Hub) rateOf(caller *registry.Caller) int {
	return cmp.Or(caller.Rate, h.Config().Limits.CallsPerMinute)
}

// countsAgainstRate reports whether a request is a tool call, a prompt or a resource read. Completions
// are not counted, and neither are requests about a task, whose call has been counted already.
func countsAgainstRate(method string) bool {
	return method == wire.CallTool || method == wire.GetPrompt || method == wire.Read
}
