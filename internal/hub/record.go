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
// every key press, and the search tools, which reach no server. A call that starts
// a task is reported as started, and again when a later request shows the task's outcome.
func (h *Hub) record(next registry.Handler) registry.Handler {
	if h.options.Record == nil {
		return next
	}
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		if call.Method == wire.Complete || call.IsToSearchTool() {
			return next(ctx, call)
		}
		if wire.IsTaskMethod(call.Method) {
			result, err := next(ctx, call)
			h.recordTaskOutcome(call, call.Params.Text("taskId"), taskOutcome(call.Method, call.Outline.Of(result), err), len(result))
			return result, err
		}
		var endSpan func(*activity.Record)
		if h.options.Trace != nil {
			endSpan = h.options.Trace(call)
		}
		started := time.Now()
		result, err := next(ctx, call)
		r := h.recordCall(ctx, call, started, result, err)
		if endSpan != nil {
			endSpan(new(r))
		}
		return result, err
	}
}

func (h *Hub) recordCall(ctx context.Context, call *registry.Call, started time.Time, result json.RawMessage, err error) activity.Record {
	arguments := call.Params.Get("arguments")
	r := activity.Record{
		Caller: call.Caller.Principal, Method: call.Method, Milliseconds: millisecondsSince(started),
		ArgumentBytes: len(arguments), ResultBytes: len(result), Arguments: arguments,
	}
	if call.Entry != nil {
		r.Server, r.Tool = call.Entry.Server, call.Entry.Item.Name
	} else {
		_, r.Tool = target(call)
	}
	if err != nil {
		r.Outcome = errorOutcome(ctx, call, err)
		h.options.Record(r)
		return r
	}
	fields := call.Outline.Of(result)
	r.Outcome = resultOutcome(fields)
	task := startedTask(call, fields)
	m := h.state.Load().servers[r.Server]
	if task == nil || m == nil {
		h.options.Record(r)
		return r
	}
	r.Outcome = activity.Started
	h.options.Record(r)
	m.tasks.add(task.Text("taskId"), r, started)
	// A quick task may have ended by the time that it is announced.
	h.recordTaskOutcome(call, task.Text("taskId"), taskOutcome(wire.GetTask, task, nil), len(result))
	return r
}

// recordTaskOutcome reports the call that started a task once more, if the task has an outcome that is not yet recorded.
func (h *Hub) recordTaskOutcome(call *registry.Call, id string, outcome activity.Outcome, resultBytes int) {
	if outcome == "" || call.Entry == nil {
		return
	}
	m := h.state.Load().servers[call.Entry.Server]
	if m == nil {
		return
	}
	if task, ok := m.tasks.take(id, call.Caller.Principal); ok {
		r := task.record
		r.Outcome, r.Milliseconds, r.ResultBytes = outcome, millisecondsSince(task.started), resultBytes
		h.options.Record(r)
	}
}

func millisecondsSince(t time.Time) float64 {
	return float64(time.Since(t)) / float64(time.Millisecond)
}

func resultOutcome(result wire.Object) activity.Outcome {
	if result.IsTrue("isError") {
		return activity.Error
	}
	return activity.OK
}

func errorOutcome(ctx context.Context, call *registry.Call, err error) activity.Outcome {
	failure, failed := errors.AsType[*registry.Failure](err)
	switch {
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
