package script

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const (
	// maxParallelCalls limits the calls of one script that run at a time. It is below the limits on a
	// server's queue and on the calls that wait for approval, so a long Promise.all exceeds neither.
	maxParallelCalls = 64
	// maxTraceBytes limits the trace context that each call inherits from its script.
	maxTraceBytes = 16 << 10
	// These limit what is kept of a call for the script's result.
	maxNameRunes, maxArgumentRunes, maxFailureRunes = 200, 100, 300
)

// An outcome is how a call of a script ended.
type outcome string

const (
	notSent   outcome = "" // It never reached its tool.
	succeeded outcome = "ok"
	failed    outcome = "failed"
	cancelled outcome = "cancelled, and may have run"
)

// A toolCall is one call that a script has made.
type toolCall struct {
	id              int
	name, arguments string // both shortened, for people and models to read
	argumentBytes   int
	queued          chan struct{} // closed when the next call may start

	// The call's goroutine sets these before it sends the call to [execution.answered] or ends.
	outcome outcome
	warning string // that of the result guards, or ""
	failure string // the start of the reason why it threw, or ""
	answer  []byte // the line for the child, until that has been sent
}

// startCall starts the call that a message asks for, or returns an error if it exceeds a limit.
func (x *execution) startCall(ctx context.Context, m message) error {
	limits := x.limits.Script
	switch {
	case len(x.calls) == limits.Calls:
		return fmt.Errorf("it made more than %d calls (talaria.limits.script_calls)", limits.Calls)
	case x.openBytes+len(m.Name)+len(m.Text) > limits.MemoryBytes:
		return x.outOfMemory()
	}
	t := &toolCall{
		id: len(x.calls) + 1, name: excerpt(m.Name, maxNameRunes), arguments: excerpt(m.Text, maxArgumentRunes),
		argumentBytes: len(m.Name) + len(m.Text), queued: make(chan struct{}),
	}
	var previous *toolCall
	if len(x.calls) > 0 {
		previous = x.calls[len(x.calls)-1]
	}
	x.calls = append(x.calls, t)
	x.open++
	x.openBytes += t.argumentBytes
	x.calling.Go(func() { x.runCall(ctx, t, previous, m) })
	return nil
}

// excerpt returns the start of a text as one line that does not hold the rest in memory.
func excerpt(text string, runes int) string {
	return redact.OneLine(fmt.Sprintf("%.*s", runes+1, text), runes)
}

// runCall makes a call, and waits until the child takes its answer. It starts once the previous call has its
// place in a queue, so that a server gets a script's calls in order.
func (x *execution) runCall(ctx context.Context, t, previous *toolCall, m message) {
	peer := &callPeer{Peer: x.call.Peer, name: t.name, clock: &x.clock, progress: &x.progress, queued: sync.OnceFunc(func() { close(t.queued) })}
	defer peer.Queued()
	if previous != nil {
		<-previous.queued
	}
	select {
	case x.slots <- struct{}{}:
		defer func() { <-x.slots }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return
	}

	call := x.newCall(m, peer)
	defer call.Claim.Release()
	result, err := x.send(ctx, call)
	peer.Queued()
	t.warning = call.Warning
	switch {
	case !call.Delivered:
	case err == nil && !call.Outline.Of(result).IsTrue("isError"):
		t.outcome = succeeded
	case err != nil && ctx.Err() != nil:
		t.outcome = cancelled
	default:
		t.outcome = failed
	}
	if ctx.Err() != nil {
		return
	}
	x.progress.report(t.name + " has ended")

	answer := wire.Object{}.With("id", json.RawMessage(strconv.Itoa(t.id)))
	if value, err := x.valueOf(result, err, m.Raw); err != nil {
		t.failure = excerpt(err.Error(), maxFailureRunes)
		t.answer = answer.WithText("error", t.name+": "+err.Error()).JSON()
	} else {
		t.answer = answer.With("value", value).JSON()
	}
	select {
	case x.answered <- t:
	case <-ctx.Done():
	}
}

// newCall returns the call that a message asks for, as one by the script's own caller. Its claim must be released.
func (x *execution) newCall(m message, peer registry.Peer) *registry.Call {
	script := x.call
	params := wire.Object{}.WithText("name", m.Name).With("arguments", json.RawMessage(m.Text))
	for _, key := range []string{"traceparent", "tracestate"} {
		if value := script.Params.Meta().Get(key); value != nil && len(value) <= maxTraceBytes {
			params = params.WithMeta(key, value)
		}
	}
	if x.progress.token != nil {
		params = params.WithMeta("progressToken", wire.Quote("script"))
	}
	return &registry.Call{
		Method: wire.CallTool, Params: params, Caller: script.Caller, View: script.View, Peer: peer,
		ClientName: script.ClientName, Session: script.Session, Claim: script.Claim.NewSibling(),
		FromModel: true, FromScript: true, ScriptID: script.ID,
	}
}

// send applies the checks that the gateway applies to a client's request, and then passes the call on.
func (x *execution) send(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	arguments := call.Params.Get("arguments")
	if err := wire.Validate(arguments, wire.UniqueKeys); err != nil {
		return nil, fmt.Errorf("the call did not run, because its arguments are not valid JSON: %w", err)
	}
	if exceeded := call.Claim.HoldRequest(ctx, len(arguments)); exceeded != nil {
		return nil, exceeded.ProtocolError()
	}
	return x.callTool(ctx, call)
}
