package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// startTask forwards a call that asks a handshake-era server for a task, and records the task's
// owner.
func (c *conn) startTask(call *inflightCall, params wire.Object) (json.RawMessage, error) {
	call.startsTask.Store(true)
	raw, err := c.requestFor(call, wire.CallTool, params)
	if described := wire.Fields(raw).Object("task"); described != nil {
		return raw, c.shared.tasks.add(c, call, described)
	}
	return raw, err
}

// relayTaskRequest forwards a client's request about one of its tasks, and records what the
// response shows about the task.
func (c *conn) relayTaskRequest(call *inflightCall) (json.RawMessage, error) {
	if err := c.shared.tasks.checkOwner(call.Call, c); err != nil {
		return nil, err
	}
	method, id := call.Method, call.Params.Text("taskId")
	if method == wire.TaskResult { // This request blocks for as long as the task takes, so it has no timeout.
		call.awaitedTask.Store(&id)
		call.timer.Hold()
	}
	raw, err := c.requestFor(call, method, call.Params)
	result := wire.Fields(raw)
	status := result.Text("status")
	c.shared.tasks.extend(id, result)
	c.shared.tasks.observe(id, status)
	gotResponse := err == nil || is[*wire.Error](err)
	endsTask := method == wire.TaskResult || method == wire.CancelTask
	// In the stateless era, a final status comes with the result.
	if gotResponse && endsTask || c.stateless && isFinal(status) {
		c.shared.tasks.collect(id)
	}
	if refused := c.checkInputRequests(result); refused != nil {
		return nil, refused
	}
	return c.nameAskerInResult(raw, result), err
}

// runAsTask calls a handshake-era tool that only runs as a task, for a client that did not ask
// for one, and waits for the task's result.
func (c *conn) runAsTask(call *inflightCall, params wire.Object) (json.RawMessage, error) {
	call.startsTask.Store(true)
	raw, err := c.requestFor(call, wire.CallTool, params.With("task", wire.Empty()))
	id := wire.Fields(raw).Object("task").Text("taskId")
	if err != nil || id == "" {
		return raw, err
	}
	call.awaitedTask.Store(&id)
	taskParams := wire.Object{}.WithText("taskId", id)
	raw, err = c.requestFor(call, wire.TaskResult, taskParams)
	if err != nil {
		c.cancelTask(call, taskParams)
		return nil, err
	}
	return wire.Fields(raw).WithoutMeta(wire.MetaRelatedTask).JSON(), nil
}

// pollTask polls a stateless server's task until it has a result, for a client that does not
// support tasks. It cancels the task if it gives up sooner.
func (c *conn) pollTask(call *inflightCall, state wire.Object) (result wire.Object, err error) {
	taskParams := wire.Object{}.With("taskId", wire.Quote(state.Text("taskId")))
	defer func() {
		if !isFinal(state.Text("status")) {
			c.cancelTask(call, taskParams)
		}
	}()
	asked := map[string]bool{}
	for {
		raw, err := c.requestFor(call, wire.GetTask, taskParams)
		if err != nil {
			return nil, err
		}
		state = wire.Fields(raw)
		switch state.Text("status") {
		case "completed":
			return state.Object("result"), nil
		case "failed":
			return nil, wire.DecodeError(state.Get("error"))
		case "cancelled":
			return nil, c.failuref("cancelled the task that ran this call. %s", state.Text("statusMessage"))
		}
		if err := c.answerTaskInput(call, taskParams, state, asked); err != nil {
			return nil, err
		}
		interval := cmp.Or(milliseconds(state.Get("pollIntervalMs")), 500*time.Millisecond)
		sleep(call.ctx, min(max(interval, 20*time.Millisecond), 30*time.Second))
	}
}

// maxTaskInputs limits the input requests of one task that Talaria polls.
const maxTaskInputs = maxRounds * maxServerRequests

// answerTaskInput gets the client's answers to a task's new input requests, and sends them to
// the server. asked holds the digests of the names of the requests that were already forwarded.
func (c *conn) answerTaskInput(call *inflightCall, taskParams, state wire.Object, asked map[string]bool) error {
	if err := c.checkInputRequests(state); err != nil {
		return err
	}
	var fresh wire.Object
	for _, request := range state.Object("inputRequests") {
		if name := digest([]byte(request.Name)); !asked[name] {
			asked[name] = true
			fresh = append(fresh, request)
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	if len(asked) > maxTaskInputs {
		return c.failuref("asked for input more than %d times in one task, and was given up on.", maxTaskInputs)
	}
	responses, err := c.gatherInput(call, fresh)
	if err == nil {
		_, err = c.requestFor(call, wire.UpdateTask, taskParams.With("inputResponses", responses.JSON()))
	}
	return err
}

// cancelTask asks the server, in the background, to cancel a task that nobody waits for any
// more.
func (c *conn) cancelTask(call *inflightCall, taskParams wire.Object) {
	owner, params := call.detach(), taskParams.JSON()
	c.notices.add(len(params)+detachedCallBytes, func(ctx context.Context) {
		_, _ = c.roundTrip(ctx, &request{method: wire.CancelTask, params: wire.Fields(params), stateless: c.stateless, call: owner})
	})
}

// maxPollFailures limits how often in a row a poll is repeated after a failure other than HTTP 429.
const maxPollFailures = 5

// taskRetries decides when to repeat one request about a task. The task goes on at the server
// whatever happens to that request, so giving up would lose its result. The zero value is ready.
type taskRetries struct {
	delays   backoff
	failures int
}

// wait reports whether r, which failed with err, is to be sent again, and first waits as long as
// the server asks. If the call ends meanwhile, the next attempt fails with the reason.
func (t *taskRetries) wait(c *conn, r *request, err error) bool {
	if !wire.IsTaskMethod(r.method) || c.settings.Transport == config.Stdio || r.call.ctx.Err() != nil || c.ctx.Err() != nil {
		return false
	}
	refusal, refused := errors.AsType[*statusError](err)
	limited := refused && refusal.status == http.StatusTooManyRequests
	if !limited {
		// A client that polls by itself can decide by itself whether to go on.
		isOwnPoll := r.method != r.call.Method && r.method != wire.UpdateTask
		unavailable := refused && refusal.status == http.StatusServiceUnavailable
		t.failures++
		if !isOwnPoll || !unavailable && outcomeOf(r.call.ctx, err) != transportFailed || c.inService.Err() != nil || t.failures > maxPollFailures {
			return false
		}
	}
	delay := t.delays.next()
	if refused && refusal.retryAfter > 0 {
		delay = refusal.retryAfter
	}
	sleep(r.call.ctx, delay)
	return true
}
