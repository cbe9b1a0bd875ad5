package gateway

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// taskIDs are the two ids of a task: the server's own, and the handle that the client gets in its
// place. The handle also names the server, and only the task's principal can use it.
type taskIDs struct{ serverID, handle string }

// taskHandle returns the handle for a server's task id. Sealing gives a different handle each time,
// so the exchange remembers the handle of the one task that it is about.
func (x *exchange) taskHandle(serverID string) string {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.task.serverID != serverID {
		task := claims{Server: x.call.Entry.Server, Task: serverID, TaskKey: x.call.TaskKey, Tool: x.call.Entry.Item.Name}
		x.task = taskIDs{serverID, x.gateway.handles.seal(forTask, x.call.Caller.Principal, upstream.MaxTaskLife, task)}
	}
	return x.task.handle
}

// renameTask replaces the server's taskId in an object with its handle.
func (x *exchange) renameTask(task wire.Object) wire.Object {
	if serverID := task.Text("taskId"); serverID != "" {
		return task.WithText("taskId", x.taskHandle(serverID))
	}
	return task
}

// renameRelatedTask prepares the related task in a message's _meta for the client. If the client's
// request is about a task, the id becomes its handle. Otherwise Talaria started the task by itself,
// and the reference is removed.
func (x *exchange) renameRelatedTask(params wire.Object) wire.Object {
	related := params.Meta().Object(wire.MetaRelatedTask)
	switch {
	case related == nil:
		return params
	case !x.isAboutTask():
		return params.WithoutMeta(wire.MetaRelatedTask)
	}
	return params.WithMeta(wire.MetaRelatedTask, x.renameTask(related).JSON())
}

// isAboutTask reports whether the client's request asks for a task, or names one.
func (x *exchange) isAboutTask() bool {
	return x.call.Params.Get("task") != nil || x.call.Params.Get("taskId") != nil
}

// restoreRelatedTask puts the server's own task id back into the _meta of a client's response.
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

// registerTask takes the result of a handshake-era call that asked for a task. If the server made
// one, it adds the task to the session's list, and returns the result with the task's handle.
func (x *exchange) registerTask(raw json.RawMessage) json.RawMessage {
	result := wire.Fields(raw)
	task := x.renameTask(result.Object("task"))
	if task == nil {
		return raw
	}
	s := x.session
	handle := task.Text("taskId")
	s.mu.Lock()
	s.tasks = appendTask(s.tasks, handle)
	s.mu.Unlock()
	s.backend.saveTask(handle)
	return x.renameRelatedTask(result.With("task", task.JSON())).JSON()
}

// appendTask adds a handle to a session's list of tasks, which keeps only the latest [maxListedTasks].
func appendTask(tasks []string, handle string) []string {
	return append(tasks[max(0, len(tasks)-maxListedTasks+1):], handle)
}

// relayTaskRequest passes a request about a task to the server that the task's handle names.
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
	x.task = taskIDs{task.Task, handle}
	x.call.Params = x.call.Params.WithText("taskId", task.Task)
	x.call.Server, x.call.TaskKey, x.call.TaskTool = task.Server, task.TaskKey, task.Tool
	raw, err := x.gateway.hub.Call(ctx, &x.call)
	if err != nil {
		return nil, err
	}
	return x.renameRelatedTask(x.renameTask(wire.Fields(raw))).JSON(), nil
}

// listTasks serves tasks/list by sending tasks/get for each of the session's tasks, and leaves out
// those that fail. A server's own list can't be used, because it has the tasks of all clients.
func (x *exchange) listTasks(ctx context.Context) (json.RawMessage, error) {
	x.Queued()
	s := x.session
	s.backend.reload()
	s.mu.Lock()
	handles := slices.Clone(s.tasks)
	s.mu.Unlock()
	var tasks []json.RawMessage
	size, limit := 0, x.gateway.hub.Config().Limits.MessageBytes
	for _, handle := range handles {
		request := &wire.Message{Method: wire.GetTask, Params: wire.Object{}.WithText("taskId", handle).JSON()}
		get := x.gateway.newExchange(s, x.call.Caller, x.call.View, request, nil)
		if task, err := get.relayTaskRequest(ctx); err == nil {
			tasks = append(tasks, wire.Fields(task).Without("_meta").JSON())
			size += len(task)
		}
		if size > limit {
			return nil, &wire.TooLargeError{Limit: limit}
		}
	}
	return wire.Object{}.With("tasks", wire.Array(tasks...)).JSON(), nil
}
