package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// An execution is one script while it runs. One goroutine talks to the child, and each of the script's calls
// has another.
type execution struct {
	call     *registry.Call // the call of tool_script
	limits   config.Limits
	callTool registry.Handler

	clock    clock
	progress progress
	slots    chan struct{}  // has an element for each call that runs, or whose answer the child has not taken
	answered chan *toolCall // the calls whose answers wait for the child
	calling  sync.WaitGroup // waits for the goroutines of the calls

	// Only the goroutine that talks to the child uses the fields below.
	calls     []*toolCall // all so far, in the order in which the script made them
	open      int         // how many of them the child has no answer to
	openBytes int         // the size of their arguments
	output    output
}

func newExecution(call *registry.Call, limits config.Limits, callTool registry.Handler) *execution {
	return &execution{
		call: call, limits: limits, callTool: callTool,
		progress: progress{peer: call.Peer, token: call.Params.Meta().Get("progressToken")},
		slots:    make(chan struct{}, maxParallelCalls), answered: make(chan *toolCall),
		output: output{limits: limits.Script},
	}
}

// run runs the code to its end, and returns the result of the call.
func (x *execution) run(callCtx context.Context, confiner *Confiner, code string) (json.RawMessage, error) {
	ctx, cancel := context.WithCancelCause(callCtx)
	defer cancel(nil)
	c, err := startChild(ctx, confiner, x.limits.MessageBytes)
	if err != nil && callCtx.Err() != nil {
		return nil, context.Cause(callCtx)
	} else if err != nil {
		return nil, notRun("Its process could not be started: %v.", err)
	}
	limit := x.limits.Script.Time
	x.clock.timer.Start(limit, func() {
		cancel(fmt.Errorf("it ran for longer than %v (talaria.limits.script_seconds)", limit))
	})
	defer x.clock.timer.Stop()

	err = x.serveChild(ctx, c, code)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel(errScriptEnded)
	exit := c.stop()
	x.calling.Wait()
	switch {
	case callCtx.Err() != nil:
		return nil, context.Cause(callCtx)
	case errors.Is(err, errChildEnded) && isOutOfMemory(exit):
		err = x.outOfMemory()
	case errors.Is(err, errChildEnded):
		err = fmt.Errorf("its process ended: %s", exit)
	}
	if err != nil {
		// The rest of the result quotes arguments and data, which the activity log must not get as a reason.
		x.call.Reason = describeFailure(err)
	}
	return x.output.result(x.call.Reason, x.calls), nil
}

// errScriptEnded cancels the calls that are still open when their script fails.
var errScriptEnded = errors.New("the script that made the call has ended")

// serveChild acts on the child's messages until the script has returned and all its calls are answered. Its
// error says why the script failed, as a clause whose subject is the script.
func (x *execution) serveChild(ctx context.Context, c *child, code string) error {
	line, _ := json.Marshal(setup{code, x.limits.Script.MemoryBytes, x.limits.Script.OutputBytes}) // It always encodes.
	if err := c.send(line); err != nil {
		return err
	}
	for {
		m, err := c.receive()
		switch {
		case err != nil:
		case m.Kind != kindIdle:
			err = x.handle(ctx, m)
		case x.open > 0:
			err = x.answerOneCall(ctx, c)
		case x.output.returned:
			return nil
		default:
			err = errors.New("it waits for a promise that nothing can resolve")
		}
		if err != nil {
			return err
		}
	}
}

// handle acts on a message of a script that is still running.
func (x *execution) handle(ctx context.Context, m message) error {
	switch m.Kind {
	case kindCall:
		return x.startCall(ctx, m)
	case kindLog:
		x.output.log(m.Text)
	case kindMedia:
		return x.output.addMedia(m)
	case kindReturn:
		x.output.value, x.output.returned = m.Text, true
	case kindThrow:
		return &lineError{m.Line, errors.New(m.Text)}
	case kindOutOfMemory:
		return &lineError{m.Line, x.outOfMemory()}
	}
	return nil
}

// answerOneCall waits until a call has ended, and gives its answer to the idle child.
func (x *execution) answerOneCall(ctx context.Context, c *child) error {
	x.clock.setIdle(true)
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case t := <-x.answered:
		x.clock.setIdle(false)
		x.open--
		x.openBytes -= t.argumentBytes
		if x.output.returned && t.failure != "" {
			x.output.log(fmt.Sprintf("A call of %s failed after the script had returned: %s", t.name, t.failure))
		}
		answer := t.answer
		t.answer = nil
		return c.send(answer)
	}
}

func (x *execution) outOfMemory() error {
	return fmt.Errorf("it needed more than %d bytes of memory (talaria.limits.script_memory_bytes)", x.limits.Script.MemoryBytes)
}

// A lineError is a failure at a line of the script, which is 0 if it is unknown.
type lineError struct {
	line int
	error
}

// maxFailureBytes limits the reason why a script failed, which the script may have written itself.
const maxFailureBytes = 4 << 10

// describeFailure returns the sentence that says why a script failed.
func describeFailure(err error) string {
	place := ""
	if failure, ok := errors.AsType[*lineError](err); ok && failure.line > 0 {
		place = fmt.Sprintf(" at line %d", failure.line)
	}
	return fmt.Sprintf("The script failed%s: %s", place, firstBytes(err.Error(), maxFailureBytes))
}
