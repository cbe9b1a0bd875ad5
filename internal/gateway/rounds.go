package gateway

import (
	"bytes"
	"context"
	"crypto/sha256"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// stateLifetime is how long a client may take to retry with a server's own requestState.
const stateLifetime = 30 * time.Minute

func errBadState() *wire.Error {
	return wire.Errorf(wire.CodeInvalidParams, "requestState has expired, was used already, or belongs to another request; start the call again without it")
}

// requestDigest identifies a request across its retries, whatever order a client writes keys in.
func (x *exchange) requestDigest() []byte {
	params := x.call.Params
	identity := jsontext.Value(wire.Array(wire.Quote(x.call.Method), wire.Quote(params.Text("name")), wire.Quote(params.Text("uri")), params.Object("arguments").JSON()))
	_ = identity.Format(jsontext.ReorderRawObjects(true), jsontext.AllowInvalidUTF8(true)) // it was validated on arrival
	sum := sha256.Sum256(identity)
	return sum[:]
}

func (x *exchange) sealState(life time.Duration, c claims) string {
	return x.gateway.handles.seal(forState, x.call.Caller.Principal, life, c)
}

// runRound runs one round of a stateless call: the first, or a retry with input.
func (x *exchange) runRound(ctx context.Context) (wire.Object, error) {
	call := &x.call
	call.Unwrap() // a requestState belongs to the real call
	if call.Params.Get("requestState") != nil {
		handle := call.Params.Text("requestState")
		state, ok := x.gateway.handles.open(forState, call.Caller.Principal, handle)
		// A parked call is not routed again, and one person's tokens can differ in scope.
		if !ok || !bytes.Equal(state.Request, x.requestDigest()) || state.Parked && !bytes.Equal(state.Scope, scopeDigest(call.Caller.Scope)) {
			return nil, errBadState()
		}
		if result, forwarded, err := x.gateway.deployment.forwardRetry(ctx, x, state); forwarded {
			return result, err
		}
		switch {
		case state.Parked:
			return x.resume(ctx, handle)
		case state.Server == "": // we asked for visits
			if refused := checkURLsAccepted(call.Params.Object("inputResponses")); refused != nil {
				return x.failedResult(refused)
			}
			call.Params = call.Params.Without("requestState", "inputResponses")
		default:
			// No other server may see the state or the answers, though it has the name or URI too.
			if call.Server = state.Server; len(x.gateway.hub.Resolve(ctx, call)) == 0 {
				return nil, errBadState()
			}
			if call.Params = call.Params.Without("requestState"); state.State != nil {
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

func (x *exchange) acceptsServerRequests() bool {
	declared := x.capabilities.Declared
	return declared.Get("elicitation") != nil || declared.Get("sampling") != nil || declared.Get("roots") != nil
}

func encodeInputRequest(method string, params wire.Object) []byte {
	return wire.Object{}.WithText("method", method).With("params", params.JSON()).JSON()
}

func inputRequired(requests wire.Object, state string) wire.Object {
	return wire.Object{}.WithText("resultType", wire.ResultInputRequired).With("inputRequests", requests.JSON()).WithText("requestState", state)
}

func (x *exchange) failedResult(reason *wire.Error) (wire.Object, error) {
	if x.call.Method == wire.CallTool {
		return wire.Fields(wire.ErrorResult(reason.Message)), nil
	}
	return nil, reason
}
