package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Bounds on the tasks that callers hold on one server.
const (
	maxTasks    = 4096
	maxTaskID   = 1024
	MaxTaskLife = 24 * time.Hour
)

// A taskTable knows whose each task is.
type taskTable struct {
	mu   sync.Mutex // guards byID and its tasks
	byID map[string]*task
}

type task struct {
	owner     *inflightCall
	conn      *conn
	expires   time.Time
	finished  bool
	collected bool // its caller needs nothing more of it
}

func isAboutTask(method string) bool {
	return method == wire.GetTask || method == wire.TaskResult || method == wire.UpdateTask || method == wire.CancelTask
}

func isFinal(status string) bool {
	return status == "completed" || status == "failed" || status == "cancelled"
}

func milliseconds(raw json.RawMessage) time.Duration {
	ms, _ := strconv.ParseFloat(string(raw), 64)
	return time.Duration(min(max(ms, 0), float64(MaxTaskLife.Milliseconds()))) * time.Millisecond
}

// add records that call's call left the described task at work.
func (t *taskTable) add(c *conn, call *inflightCall, described wire.Object) error {
	id := described.Text("taskId")
	life := cmp.Or(milliseconds(described.Get("ttlMs")), milliseconds(described.Get("ttl")), MaxTaskLife)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byID) >= maxTasks {
		maps.DeleteFunc(t.byID, func(_ string, old *task) bool { return old.collected || old.expired() })
	}
	if len(t.byID) >= maxTasks || id == "" || len(id) > maxTaskID {
		return c.failuref("started a task that can't be tracked: it has no usable id, or %d others are open. The call may have run.", maxTasks)
	}
	call.returnedTask.Store(true)
	// A server counts the time to live from the task's end, or renews it.
	t.byID[id] = &task{owner: call, conn: c, expires: time.Now().Add(max(life, time.Hour)), finished: isFinal(described.Text("status"))}
	return nil
}

// expired reports whether the server can no longer have the task.
func (t *task) expired() bool {
	outlivesConnection := t.conn.stateless && t.conn.kind != config.Stdio
	return time.Now().After(t.expires) || !outlivesConnection && t.conn.ctx.Err() != nil
}

// checkOwner makes another caller's task look like one that doesn't exist.
func (t *taskTable) checkOwner(call *registry.Call) error {
	if !isAboutTask(call.Method) {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.byID[call.Params.Text("taskId")]; known == nil || known.expired() || known.owner.Caller.Principal != call.Caller.Principal {
		return wire.Errorf(wire.CodeInvalidParams, "task not found: it has expired, or its server has restarted")
	}
	return nil
}

// observe notes a task's status, and returns the call that made it.
func (t *taskTable) observe(id, status string) *inflightCall {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.byID[id]
	if known == nil || known.expired() {
		return nil
	}
	known.finished = known.finished || isFinal(status)
	return known.owner
}

func (t *taskTable) collect(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.byID[id]; known != nil {
		known.finished, known.collected = true, true
	}
}

// running returns the calls whose tasks are at work on c.
func (t *taskTable) running(c *conn) []*inflightCall {
	t.mu.Lock()
	defer t.mu.Unlock()
	var owners []*inflightCall
	for _, known := range t.byID {
		if known.conn == c && !known.finished && !known.expired() {
			owners = append(owners, known.owner)
		}
	}
	return owners
}

// needs reports whether stopping c would lose a task or its result.
func (t *taskTable) needs(c *conn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, known := range t.byID {
		if known.conn == c && !known.collected && !known.expired() {
			return true
		}
	}
	return false
}

// startTask passes on a handshake-era call that asks for a task.
func (c *conn) startTask(call *inflightCall, params wire.Object) (json.RawMessage, error) {
	call.startsTask.Store(true)
	raw, err := c.requestFor(call, wire.CallTool, params)
	if described := wire.Fields(raw).Object("task"); described != nil {
		return raw, c.server.tasks.add(c, call, described)
	}
	return raw, err
}

func (c *conn) relayTaskRequest(call *inflightCall) (json.RawMessage, error) {
	method, id := call.Method, call.Params.Text("taskId")
	if method == wire.TaskResult { // it rightly blocks for as long as the task takes
		call.awaitedTask.Store(&id)
		call.timer.pause()
	}
	raw, err := c.requestFor(call, method, call.Params)
	result := wire.Fields(raw)
	status := result.Text("status")
	c.server.tasks.observe(id, status)
	if answered := err == nil || is[*wire.Error](err); answered && (method == wire.TaskResult || method == wire.CancelTask) || c.stateless && isFinal(status) {
		c.server.tasks.collect(id)
	}
	if refused := c.checkInputRequests(result); refused != nil {
		return nil, refused
	}
	return raw, err
}

// runAsTask calls a handshake-era tool that insists on a task, and waits for it.
func (c *conn) runAsTask(call *inflightCall, params wire.Object) (json.RawMessage, error) {
	call.startsTask.Store(true)
	raw, err := c.requestFor(call, wire.CallTool, params.With("task", wire.Empty()))
	id := wire.Fields(raw).Object("task").Text("taskId")
	if err != nil || id == "" {
		return raw, err
	}
	call.awaitedTask.Store(&id)
	about := wire.Object{}.WithText("taskId", id)
	if raw, err = c.requestFor(call, wire.TaskResult, about); err != nil {
		c.cancelTask(call, about)
		return nil, err
	}
	return wire.Fields(raw).WithoutMeta(wire.MetaRelatedTask).JSON(), nil
}

// pollTask follows a stateless server's task to its result, for a client without tasks.
func (c *conn) pollTask(call *inflightCall, state wire.Object) (result wire.Object, err error) {
	about := wire.Object{}.With("taskId", wire.Quote(state.Text("taskId")))
	defer func() {
		if !isFinal(state.Text("status")) {
			c.cancelTask(call, about)
		}
	}()
	asked := map[string]bool{}
	for {
		raw, err := c.requestFor(call, wire.GetTask, about)
		if err != nil {
			return nil, err
		}
		switch state = wire.Fields(raw); state.Text("status") {
		case "completed":
			return state.Object("result"), nil
		case "failed":
			return nil, wire.DecodeError(state.Get("error"))
		case "cancelled":
			return nil, c.failuref("cancelled the task that ran this call. %s", state.Text("statusMessage"))
		}
		if err := c.answerTaskInput(call, about, state, asked); err != nil {
			return nil, err
		}
		interval := cmp.Or(milliseconds(state.Get("pollIntervalMs")), 500*time.Millisecond)
		sleep(call.ctx, min(max(interval, 20*time.Millisecond), 30*time.Second))
	}
}

// answerTaskInput answers the input requests of a task that were not put to the client before.
func (c *conn) answerTaskInput(call *inflightCall, about, state wire.Object, asked map[string]bool) error {
	if err := c.checkInputRequests(state); err != nil {
		return err
	}
	var fresh wire.Object
	for _, request := range state.Object("inputRequests") {
		if !asked[request.Name] {
			asked[request.Name], fresh = true, append(fresh, request)
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	responses, err := c.gatherInput(call, fresh)
	if err == nil {
		_, err = c.requestFor(call, wire.UpdateTask, about.With("inputResponses", responses.JSON()))
	}
	return err
}

// cancelTask stops a task that nobody waits for any more.
func (c *conn) cancelTask(call *inflightCall, about wire.Object) {
	c.spawn(func() {
		ctx, cancel := context.WithTimeout(c.ctx, auxiliaryTimeout)
		defer cancel()
		_, _ = c.roundTrip(ctx, &request{method: wire.CancelTask, params: about, stateless: c.stateless, call: call})
	})
}
