package gateway

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// taskIDs are the two ids of the task that an exchange is about.
type taskIDs struct{ serverID, handle string }

// taskHandle returns the client's id for a server's task. An exchange is about
// one task, so it remembers one.
func (x *exchange) taskHandle(own string) string {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.task.serverID != own {
		handle := x.gateway.handles.seal(forTask, x.call.Caller.Principal, upstream.MaxTaskLife, claims{Server: x.call.Entry.Server, Task: own})
		x.task = taskIDs{own, handle}
	}
	return x.task.handle
}

func (x *exchange) renameTask(described wire.Object) wire.Object {
	if own := described.Text("taskId"); own != "" {
		return described.WithText("taskId", x.taskHandle(own))
	}
	return described
}

// renameRelatedTask hides a task that we started ourselves, and renames the client's.
func (x *exchange) renameRelatedTask(params wire.Object) wire.Object {
	related := params.Meta().Object(wire.MetaRelatedTask)
	switch {
	case related == nil:
		return params
	case x.call.Params.Get("task") == nil && x.call.Params.Get("taskId") == nil:
		return params.WithoutMeta(wire.MetaRelatedTask)
	}
	return params.WithMeta(wire.MetaRelatedTask, x.renameTask(related).JSON())
}

// restoreRelatedTask gives a client's answer the server's own id for its task.
func (x *exchange) restoreRelatedTask(answer json.RawMessage) json.RawMessage {
	fields := wire.Fields(answer)
	related := fields.Meta().Object(wire.MetaRelatedTask)
	if related == nil {
		return answer
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return fields.WithMeta(wire.MetaRelatedTask, related.WithText("taskId", x.task.serverID).JSON()).JSON()
}

// registerTask renames the task that a handshake-era call made, and lists it for the session.
func (x *exchange) registerTask(raw json.RawMessage) json.RawMessage {
	result := wire.Fields(raw)
	described := x.renameTask(result.Object("task"))
	if described == nil {
		return raw
	}
	s := x.session
	handle := described.Text("taskId")
	s.mu.Lock()
	s.tasks = appendTask(s.tasks, handle)
	s.mu.Unlock()
	s.backend.saveTask(handle)
	return x.renameRelatedTask(result.With("task", described.JSON())).JSON()
}

// appendTask adds a handle to a session's list of tasks, which keeps only the latest [maxListedTasks].
func appendTask(tasks []string, handle string) []string {
	return append(tasks[max(0, len(tasks)-maxListedTasks+1):], handle)
}

func (x *exchange) relayTaskRequest(ctx context.Context) (json.RawMessage, error) {
	x.Queued()
	handle := x.call.Params.Text("taskId")
	task, ok := x.gateway.handles.open(forTask, x.call.Caller.Principal, handle)
	if !ok {
		return nil, wire.Errorf(wire.CodeInvalidParams, "task not found")
	}
	if result, forwarded, err := x.gateway.deployment.forwardTaskRequest(ctx, x, task); forwarded {
		return result, err
	}
	x.task, x.call.Params = taskIDs{task.Task, handle}, x.call.Params.WithText("taskId", task.Task)
	x.call.Server = task.Server
	raw, err := x.gateway.hub.Call(ctx, &x.call)
	if err != nil {
		return nil, err
	}
	return x.renameRelatedTask(x.renameTask(wire.Fields(raw))).JSON(), nil
}

// listTasks asks after the session's own tasks. A server's list would hold everyone's.
func (x *exchange) listTasks(ctx context.Context) json.RawMessage {
	x.Queued()
	s := x.session
	s.backend.reload()
	s.mu.Lock()
	handles := slices.Clone(s.tasks)
	s.mu.Unlock()
	var tasks []json.RawMessage
	for _, handle := range handles {
		get := x.gateway.newExchange(s, x.call.Caller, x.call.View, &wire.Message{Method: wire.GetTask, Params: wire.Object{}.WithText("taskId", handle).JSON()}, nil)
		if task, err := get.relayTaskRequest(ctx); err == nil {
			tasks = append(tasks, wire.Fields(task).Without("_meta").JSON())
		}
	}
	return wire.Object{}.With("tasks", wire.Array(tasks...)).JSON()
}
