package gateway

import (
	"bytes"
	"context"
	"crypto/sha256"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// stateLifetime is how long a client may take to retry after an input_required result. A
// [parkedCall] has its own lifetime, from the deadlines of its server requests.
const stateLifetime = 30 * time.Minute

func errBadState() *wire.Error {
	return wire.Errorf(wire.CodeInvalidParams, "requestState has expired, was used already, or belongs to another request; start the call again without it")
}

// requestDigest returns a hash that is the same for a request and its retries, in whatever order
// the client writes object keys, unless the arguments are too wide or deep to sort. It ties a
// requestState to its request.
func (x *exchange) requestDigest() []byte {
	params := x.call.Params
	identity := jsontext.Value(wire.Array(wire.Quote(x.call.Method), wire.Quote(params.Text("name")), wire.Quote(params.Text("uri")), x.call.Arguments()))
	// The error is ignored because the JSON was validated on arrival.
	_ = identity.Format(jsontext.ReorderRawObjects(wire.IsSortable(x.call.Arguments())), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	sum := sha256.Sum256(identity)
	return sum[:]
}

// sealState returns a requestState that only this request's principal can use.
func (x *exchange) sealState(lifetime time.Duration, c claims) string {
	return x.gateway.handles.seal(forState, x.call.Caller.Principal, lifetime, c)
}

// runRound runs one round of a stateless call. The first round is the client's request. If a
// round ends with an input_required result, the client retries with the input and with the
// result's requestState, and that retry is the next round.
func (x *exchange) runRound(ctx context.Context) (wire.Object, error) {
	call := &x.call
	call.Unwrap() // A requestState belongs to the call inside a tool_call.
	if call.Params.Get("requestState") != nil {
		handle := call.Params.Text("requestState")
		state, ok := x.gateway.handles.open(forState, call.Caller.Principal, handle)
		if !ok || !bytes.Equal(state.Request, x.requestDigest()) {
			return nil, errBadState()
		}
		// One principal's tokens can differ in scope, and a parked call is not routed again.
		if state.Parked && !bytes.Equal(state.Scope, scopeDigest(call.Caller.Scope)) {
			return nil, errBadState()
		}
		if result, forwarded, err := x.gateway.deployment.forwardRetry(ctx, x, state); forwarded {
			return result, err
		}
		switch {
		case state.Parked:
			return x.resume(ctx, handle)
		case state.Server == "":
			// The state is from requestURLElicitations. The server just expects the same call again.
			if refusal := checkURLsAccepted(call.Params.Object("inputResponses")); refusal != nil {
				return x.failedResult(refusal)
			}
			call.Params = call.Params.Without("requestState", "inputResponses")
		default:
			// The state wraps that of a stateless server. No other server may get the state
			// or the responses, even if it has the same name or URI.
			call.Server = state.Server
			if len(x.enterHub(ctx).Resolve(ctx, call)) == 0 {
				return nil, errBadState()
			}
			call.Params = call.Params.Without("requestState")
			if state.State != nil {
				call.Params = call.Params.With("requestState", state.State)
			}
		}
	}
	if x.acceptsServerRequests() {
		return x.runParkable(ctx)
	}
	raw, err := x.gateway.hub.Call(ctx, call)
	return x.toStatelessResult(raw, err)
}

// acceptsServerRequests reports whether the client can answer any kind of server request. Only such
// a client's call can become a [parkedCall].
func (x *exchange) acceptsServerRequests() bool {
	return len(wire.Pick(x.capabilities.Declared, "elicitation", "sampling", "roots")) > 0
}

// encodeInputRequest encodes a server request as a value of inputRequests.
func encodeInputRequest(method string, params wire.Object) []byte {
	return wire.Object{}.WithText("method", method).With("params", params.JSON()).JSON()
}

// inputRequired returns a result that asks the client to answer requests, and to retry with state.
func inputRequired(requests wire.Object, state string) wire.Object {
	return wire.Object{}.WithText("resultType", wire.ResultInputRequired).With("inputRequests", requests.JSON()).WithText("requestState", state)
}

// failedResult reports a failure as a result with isError for a tool call, so that the model can
// read it, and as a protocol error for any other request.
func (x *exchange) failedResult(reason *wire.Error) (wire.Object, error) {
	if x.call.Method == wire.CallTool {
		return wire.Fields(wire.ErrorResult(reason.Message)), nil
	}
	return nil, reason
}
