package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// An ending is how a call or a task ended, and why if that was not ok. The zero value means that it has
// not ended.
type ending struct {
	outcome activity.Outcome
	reason  string
}

// maxReasonBlocks limits the content blocks of a result from which its reason is taken.
const maxReasonBlocks = 8

// resultEnd returns the ending of a call that has a final result.
func resultEnd(result wire.Object) ending {
	if !result.IsTrue("isError") {
		return ending{outcome: activity.OK}
	}
	var texts []string
	blocks, _ := wire.FirstElements(result.Get("content"), maxReasonBlocks)
	for _, block := range blocks {
		if text, _ := wire.Text(wire.Lookup(block, "text")); text != "" {
			texts = append(texts, text)
		}
	}
	return ending{activity.Error, cmp.Or(strings.Join(texts, "\n"), string(result.Get("structuredContent")), "The result is marked as an error, and has no text.")}
}

// orWithheld returns the ending of a call whose result a guard has withheld, or else e.
func (e ending) orWithheld(call *registry.Call) ending {
	if slices.Contains(call.Guarded, registry.ResultWithheld) {
		return ending{activity.Withheld, call.Reason}
	}
	return e
}

// errorOutcome returns the outcome of a call that ended with an error.
func errorOutcome(ctx context.Context, call *registry.Call, err error) activity.Outcome {
	failure, failed := errors.AsType[*registry.Failure](err)
	switch {
	case slices.Contains(call.Guarded, registry.ResultWithheld):
		return activity.Withheld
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

// errorReason returns the reason for a call that ended with an error and has that outcome.
func errorReason(outcome activity.Outcome, err error) string {
	rpcErr, isProtocolError := errors.AsType[*wire.Error](err)
	switch {
	case isProtocolError && outcome == activity.Error:
		return strings.TrimSpace(fmt.Sprintf("Protocol error %d: %s %s", rpcErr.Code, rpcErr.Message, rpcErr.Data))
	case isProtocolError:
		return rpcErr.Message
	case errors.Is(err, context.Canceled):
		return "The caller cancelled the call, or left."
	}
	return err.Error()
}

// taskEnd returns how a task ended, as far as the answer to a request about it shows. It returns the zero
// value while the task is running, or if the request itself failed.
func taskEnd(method string, answer wire.Object, err error) ending {
	_, isProtocolError := errors.AsType[*wire.Error](err)
	switch {
	case isProtocolError && method == wire.TaskResult:
		return ending{activity.Error, errorReason(activity.Error, err)} // tasks/result answers with the error of the call itself.
	case method == wire.GetTask && wire.HasCode(err, wire.CodeInvalidParams):
		return ending{activity.Failed, "The task has expired, or was lost with its server."}
	case err != nil:
		return ending{}
	case method == wire.TaskResult:
		return resultEnd(answer)
	}
	cancelled := ending{activity.Cancelled, cmp.Or(answer.Text("statusMessage"), "The task was cancelled.")}
	switch answer.Text("status") {
	case "failed":
		message, _ := wire.Text(wire.Lookup(answer.Get("error"), "message"))
		return ending{activity.Error, cmp.Or(message, answer.Text("statusMessage"), "The task failed, and its server did not say why.")}
	case "cancelled":
		return cancelled
	case "completed":
		// In the handshake era the result, which may be an error, only comes with tasks/result.
		if result := answer.Object("result"); result != nil {
			return resultEnd(result)
		}
	default:
		// In the stateless era a cancellation is only acknowledged, and its client need not ask again.
		if method == wire.CancelTask {
			return cancelled
		}
	}
	return ending{}
}
