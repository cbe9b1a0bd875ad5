package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// Bounds on parked calls.
const (
	maxParked = 1024 // of one principal
	// parkingMargin is how long a call stays parked after its question has timed out.
	parkingMargin = 30 * time.Second
)

// A parkedCall call is one that a server asked a question in, and whose stateless
// client has gone away to find the answer.
type parkedCall struct {
	*exchange
	cancel context.CancelCauseFunc
	done   chan struct{}
	result json.RawMessage
	err    error
	expiry *time.Timer
}

type parkedCalls struct {
	mu    sync.Mutex // guards calls
	calls map[string]*parkedCall
}

func (p *parkedCalls) add(handle string, call *parkedCall, life time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	own := 0
	for _, other := range p.calls {
		if other.call.Caller.Principal == call.call.Caller.Principal {
			own++
		}
	}
	if own >= maxParked {
		return false
	}
	p.calls[handle] = call
	call.expiry = time.AfterFunc(life, func() {
		if p.take(handle) != nil {
			call.cancel(errCancelled)
		}
	})
	return true
}

// take returns the call parked under handle, to the first who asks.
func (p *parkedCalls) take(handle string) *parkedCall {
	p.mu.Lock()
	defer p.mu.Unlock()
	call := p.calls[handle]
	if call != nil {
		call.expiry.Stop()
		delete(p.calls, handle)
	}
	return call
}

func (p *parkedCalls) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, call := range p.calls {
		call.expiry.Stop()
	}
	clear(p.calls)
}

// runParkable runs the call apart from its request, so that it can outlive it.
func (x *exchange) runParkable(request context.Context) (wire.Object, error) {
	ctx, cancel := context.WithCancelCause(x.gateway.ctx)
	// The copy lives on after this request's own exchange is answered.
	own := &exchange{
		gateway: x.gateway, session: x.session, capabilities: x.capabilities, call: x.call,
		inputs: newInputQueue(), trace: x.trace, onQueued: x.onQueued,
	}
	own.call.Peer = own
	own.attach(x.relay, x.progressToken)
	call := &parkedCall{exchange: own, cancel: cancel, done: make(chan struct{})}
	x.gateway.workers.Go(func() {
		defer close(call.done)
		defer cancel(nil)
		defer own.call.Caller.OnEnd(cancel)()
		call.result, call.err = x.gateway.hub.Call(ctx, &own.call)
	})
	result, err := call.wait(request)
	select {
	case <-call.done:
		x.call.RetryAfter = own.call.RetryAfter
	default: // It is parked, so no limit has refused it.
	}
	return result, err
}

func (x *exchange) resume(request context.Context, handle string) (wire.Object, error) {
	x.Queued()
	call := x.gateway.parked.take(handle)
	if call == nil {
		return nil, errBadState()
	}
	call.attach(x.relay, x.progressToken)
	call.inputs.answer(x.call.Params.Object("inputResponses"))
	return call.wait(request)
}

// relay sends a parkable call's message on this request's stream. Each retry
// says anew which logs it wants.
func (x *exchange) relay(m *wire.Message) bool {
	if m.Method == wire.Log {
		x.Notify(m.Method, wire.Fields(m.Params))
		return true
	}
	return x.post(m)
}

// wait returns the call's result, or parks it and returns its open questions.
func (p *parkedCall) wait(request context.Context) (wire.Object, error) {
	for {
		if requests, deadline := p.inputs.unanswered(); requests != nil && request.Err() == nil {
			life := time.Until(deadline) + parkingMargin
			handle := p.sealState(life, claims{Request: p.requestDigest(), Parked: true, Scope: scopeDigest(p.call.Caller.Scope)})
			p.attach(nil, nil)
			if p.gateway.parked.add(handle, p, life) {
				return inputRequired(requests, handle), nil
			}
			p.cancel(errCancelled)
			return nil, fmt.Errorf("the call was cancelled: %d others already wait for their clients' input", maxParked)
		}
		select {
		case <-p.inputs.added:
		case <-p.done:
			return p.toStatelessResult(p.result, p.err)
		case <-request.Done():
			p.cancel(context.Cause(request))
			<-p.done
			return p.toStatelessResult(p.result, p.err)
		}
	}
}
