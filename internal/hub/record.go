package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// record passes a record of each call to [Options.Record] when the call ends. It leaves out
// completions, which come with every key press, and the search tools, which reach no server.
//
// A call that starts a task is recorded twice: first as started, and then with the task's outcome when
// a later request about the task shows it. Such requests get no record of their own.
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
			h.recordTaskOutcome(call, call.Params.Text("taskId"), taskEnd(call.Method, call.Outline.Of(result), err), len(result))
			return result, err
		}
		var endSpan func(*activity.Record)
		if h.options.Trace != nil {
			endSpan = h.options.Trace(call)
		}
		started := time.Now()
		call.ID = activity.NewID()
		result, err := next(ctx, call)
		r := h.recordCall(ctx, call, started, result, err)
		if endSpan != nil {
			endSpan(new(r)) // Passing &r would move r to the heap for untraced calls too.
		}
		return result, err
	}
}

// recordCall records a call that has ended, and returns the record. If the call started a task, it
// also remembers the task, so that its outcome can be recorded later.
func (h *Hub) recordCall(ctx context.Context, call *registry.Call, started time.Time, result json.RawMessage, err error) activity.Record {
	arguments := call.Params.Get("arguments")
	r := activity.Record{
		ID: call.ID, ScriptID: call.ScriptID, Caller: call.Caller.Principal, CallerName: call.Caller.Name, Client: call.ClientName, Project: call.Project,
		Method: call.Method, Milliseconds: millisecondsSince(started), ApprovedBy: call.ApprovedBy, Granted: call.Granted,
		ArgumentBytes: len(arguments), ResultBytes: len(result), Arguments: arguments, Guards: call.Guarded,
	}
	if call.Ruling.Arguments != nil {
		r.Arguments = call.Ruling.Arguments
	}
	e := call.Entry
	if call.IsToScriptTool() {
		r.Tool = registry.ToolScript
	} else if e == nil { // The call was refused, so there is only the name that it asked for.
		var kind registry.Kind
		kind, r.Tool = target(call)
		e = h.Snapshot().Named(kind, r.Tool)
	}
	if e != nil {
		r.Server, r.ServerProject, r.Tool = e.Server, e.Project(), e.Item.Name
		if e.Kind == registry.Tool || e.Kind == registry.Prompt {
			r.OfferedName = e.Name
		}
	}
	if err != nil {
		r.Outcome = errorOutcome(ctx, call, err)
		r.Reason = cmp.Or(call.Reason, errorReason(r.Outcome, err))
		if rpcErr, ok := errors.AsType[*wire.Error](err); ok {
			r.ErrorCode = rpcErr.Code
		}
		// A caller that keeps exceeding its rate must not push other records out of the log.
		if call.OverRate {
			r.Repeated = !call.Caller.Quota.NoteRefusal()
		}
		h.options.Record(r)
		return r
	}
	fields := call.Outline.Of(result)
	end := resultEnd(fields).orWithheld(call)
	r.Outcome, r.Reason = end.outcome, cmp.Or(call.Reason, end.reason)
	task := startedTask(call, fields)
	c := h.state.Load().connections[r.Server]
	if task == nil || c == nil {
		h.options.Record(r)
		return r
	}
	r.Outcome, r.Reason = activity.Started, ""
	h.options.Record(r)
	c.tasks.add(taskID{task.Text("taskId"), call.TaskKey}, r, started)
	// A quick task may already have ended in the result that announces it.
	h.recordTaskOutcome(call, task.Text("taskId"), taskEnd(wire.GetTask, task, nil), len(result))
	return r
}

// recordTaskOutcome writes the second record of the call that started a task. It does nothing if
// the task has not ended, or if the task's outcome has been recorded before.
func (h *Hub) recordTaskOutcome(call *registry.Call, id string, end ending, resultBytes int) {
	if end.outcome == "" || call.Entry == nil {
		return
	}
	c := h.state.Load().connections[call.Entry.Server]
	if c == nil {
		return
	}
	if task, ok := c.tasks.take(taskID{id, call.TaskKey}, call.Caller.Principal); ok {
		r := task.record
		end = end.orWithheld(call)
		r.Outcome, r.Reason, r.Guards = end.outcome, end.reason, call.Guarded
		r.Milliseconds = millisecondsSince(task.started)
		r.ResultBytes = resultBytes
		h.options.Record(r)
	}
}

func millisecondsSince(t time.Time) float64 {
	return float64(time.Since(t)) / float64(time.Millisecond)
}
