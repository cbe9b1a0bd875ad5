package hub

import (
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxOpenTasks limits how many tasks of one server are remembered until their outcome is known.
const maxOpenTasks = 4096

// openTasks remembers the calls that started a task on one server, until a later
// request shows how the task ended. It is safe for concurrent use, and the zero value is empty.
type openTasks struct {
	mu   sync.Mutex // guards byID
	byID map[taskID]openTask
}

// A taskID is a server's id for a task, and the [registry.Call.TaskKey] of the call that started it.
type taskID struct {
	id  string
	key uint64
}

// An openTask is the record of the call that started a task, without its arguments.
type openTask struct {
	record  activity.Record
	started time.Time
}

// add remembers a task. If the limit has been reached, it forgets the oldest task, whose outcome is
// then never recorded.
func (t *openTasks) add(id taskID, record activity.Record, started time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID = map[taskID]openTask{}
	}
	if len(t.byID) >= maxOpenTasks {
		oldestID, oldest := taskID{}, started
		for other, task := range t.byID {
			if oldestID == (taskID{}) || task.started.Before(oldest) {
				oldestID, oldest = other, task.started
			}
		}
		delete(t.byID, oldestID)
	}
	record.Arguments = nil
	t.byID[id] = openTask{record, started}
}

// take removes and returns a task, so that its outcome is recorded only once. It reports false if the
// task is unknown or belongs to another principal.
func (t *openTasks) take(id taskID, principal string) (openTask, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	task, ok := t.byID[id]
	if !ok || task.record.Caller != principal {
		return openTask{}, false
	}
	delete(t.byID, id)
	return task, true
}

// startedTask returns the task object that a call's result contains in place of a final result, or nil
// if the result is final.
func startedTask(call *registry.Call, result wire.Object) wire.Object {
	switch {
	case result.Text("resultType") == wire.ResultTask && call.Peer.Capabilities().Tasks():
		return result // In the stateless era, the result itself is the task.
	case call.Method == wire.CallTool && call.Params.Get("task") != nil:
		return result.Object("task") // In the handshake era, the client asks to run a tool as a task.
	}
	return nil
}
