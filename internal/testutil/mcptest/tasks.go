package mcptest

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// A task is a tool call that runs in the background. The instance's mutex guards its fields.
type task struct {
	id, status string
	created    time.Time
	cancel     context.CancelFunc
	done       chan struct{}
	outcome    reply

	requestCount   int // the number of server requests made so far
	pendingRequest serverRequest
	answers        chan json.RawMessage
}

// requestKey returns the key of the pending server request in inputRequests.
func (t *task) requestKey() string { return fmt.Sprint("answer-", t.requestCount) }

// describe returns the task's state in the format of the given era.
func (t *task) describe(stateless bool) object {
	stamp := t.created.UTC().Format(time.RFC3339)
	state := object{"taskId": t.id, "status": t.status, "createdAt": stamp, "lastUpdatedAt": stamp}
	if !stateless {
		state["ttl"], state["pollInterval"] = 600000, 20
		return state
	}
	state["ttlMs"], state["pollIntervalMs"] = 600000, 20
	switch t.status {
	case "input_required":
		state["inputRequests"] = object{t.requestKey(): t.pendingRequest}
	case "completed", "failed":
		member, value, _ := strings.Cut(string(t.outcome), ":")
		state[strings.Trim(member, `"`)] = json.RawMessage(value)
	}
	return state
}

// startTask runs a tool in the background, and returns the reply that announces the task.
func (r *request) startTask(name string, args arguments) reply {
	ctx, cancel := context.WithCancel(r.instance.ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	t := &task{
		id: fmt.Sprint("task-", len(r.tasks)+1), status: "working", created: time.Now(),
		cancel: cancel, done: make(chan struct{}), answers: make(chan json.RawMessage, 1),
	}
	r.tasks[t.id] = t
	background := *r
	background.ctx, background.task, background.send = ctx, t, r.push
	go func() { background.finishTask(background.run(name, args)) }()
	if r.stateless {
		return success(t.describe(true)).with(`"resultType":"task"`)
	}
	return success(object{"task": t.describe(false)})
}

func (r *request) finishTask(outcome reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.task
	t.outcome = outcome
	switch {
	case r.ctx.Err() != nil:
		t.status, t.outcome = "cancelled", failure(-32603, "the task was cancelled")
	case strings.HasPrefix(string(outcome), `"error"`):
		t.status = "failed"
	default:
		t.status = "completed"
	}
	close(t.done)
	if !r.stateless {
		r.notify("notifications/tasks/status", t.describe(false))
	}
}

// askInTask makes a server request from within a task, which has the status input_required
// until the answer arrives.
func (r *request) askInTask(pending serverRequest) (json.RawMessage, bool) {
	t := r.task
	setStatus := func(status string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		t.status, t.pendingRequest = status, pending
		if status == "input_required" {
			t.requestCount++
		}
	}
	setStatus("input_required")
	defer setStatus("working")
	if !r.stateless {
		related := decode[map[string]json.RawMessage](pending.Params)
		related["_meta"] = json.RawMessage(t.related())
		return r.askByRequest(serverRequest{pending.Method, json.RawMessage(encode(related))})
	}
	select {
	case answer := <-t.answers:
		return answer, true
	case <-r.ctx.Done():
		return nil, false
	}
}

// related returns the _meta that links a message to the task.
func (t *task) related() string {
	return encode(object{reservedPrefix + "related-task": object{"taskId": t.id}})
}

// taskMethod answers tasks/list, tasks/get, tasks/result, tasks/update and tasks/cancel.
func (r *request) taskMethod() reply {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Method == "tasks/list" {
		all := []object{}
		for _, t := range r.tasks {
			all = append(all, t.describe(r.stateless))
		}
		return success(object{"tasks": all})
	}
	t := r.tasks[r.params.TaskID]
	if t == nil {
		return failure(-32602, "task not found")
	}
	if r.Method == "tasks/cancel" {
		t.cancel()
	}
	if r.Method == "tasks/cancel" || r.Method == "tasks/result" {
		r.mu.Unlock()
		select {
		case <-t.done:
		case <-r.ctx.Done():
		}
		r.mu.Lock()
	}
	if answer := r.params.InputResponses[t.requestKey()]; answer != nil && t.status == "input_required" {
		t.status = "working"
		t.answers <- answer
	}
	switch {
	case r.Method == "tasks/result":
		return t.outcome.with(`"_meta":` + t.related())
	case r.stateless && r.Method != "tasks/get":
		return success(object{})
	}
	return success(t.describe(r.stateless))
}
