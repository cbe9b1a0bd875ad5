package upstream

import (
	"crypto/rand"
	"encoding/json"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxRounds bounds how often a server may answer one call with input_required.
const maxRounds = 32

// A headerMismatchError means that the server refused a call, before any of it ran, because its
// HTTP headers do not fit the tool's definition.
type headerMismatchError struct{ error }

func (e headerMismatchError) Unwrap() error { return e.error }

// callStatelessEra runs a call on a server of the stateless era. A task or an input_required
// result goes to the client if the client can handle it. Otherwise Talaria polls the task, or
// gathers the input and repeats the request.
func (c *conn) callStatelessEra(call *inflightCall) (json.RawMessage, error) {
	method, params := call.Method, call.Params
	switch {
	case wire.IsTaskMethod(method):
		return c.relayTaskRequest(call)
	case method == wire.CallTool && params.Get("task") != nil:
		return nil, wire.Errorf(wire.CodeMethodNotFound, "this tool can't be run as a task; call it without one")
	}
	for round := range maxRounds {
		raw, err := c.requestFor(call, method, params)
		if wire.HasCode(err, wire.CodeHeaderMismatch) {
			c.freshness.markStale() // The tool's x-mcp-header annotations may have changed.
			if round == 0 && is[notRunError](err) {
				err = headerMismatchError{err}
			}
		}
		if err != nil {
			return nil, err
		}
		result := call.Outline.Of(raw)
		if err := c.checkInputRequests(result); err != nil {
			return nil, err
		}
		switch kind := result.Text("resultType"); {
		case kind == wire.ResultTask && call.capabilities.Tasks():
			return c.nameAskerInResult(raw, result), c.shared.tasks.add(c, call, result)
		case kind == wire.ResultTask:
			result, err = c.pollTask(call, result)
			if err != nil {
				return nil, err
			}
			return call.adapt(result), nil
		case kind == "" || kind == wire.ResultComplete || kind != wire.ResultInputRequired && call.capabilities.Stateless:
			return call.adapt(result), nil
		case kind != wire.ResultInputRequired:
			return nil, c.failuref("answered with a result of type %.80q, which this client's protocol version does not have. The call may have run.", kind)
		case call.capabilities.Stateless && call.Approved == "" && !c.needsOwnModel(call, result):
			// The client gathers the input and retries by itself. An approved call does not take this
			// path, because that retry would need another approval.
			return c.nameAskerInResult(raw, result), call.checkCanAnswer(result.Object("inputRequests"))
		}
		params, err = c.nextRound(call, params, result)
		if err != nil {
			return nil, err
		}
	}
	return nil, c.failuref("asked for input %d times in one call, and was given up on.", maxRounds)
}

func countMembers(fields wire.Object, name string) int {
	return len(fields) - len(fields.Without(name))
}

// checkCanAnswer refuses input requests that a stateless caller did not declare itself able to answer.
func (call *inflightCall) checkCanAnswer(requests wire.Object) error {
	for _, request := range requests {
		fields := wire.Fields(request.Value)
		method, params := fields.Text("method"), fields.Object("params")
		if call.capabilities.CanAnswer(method, params) {
			continue
		}
		name, feature := wire.CapabilityFor(method), wire.Object{}
		switch {
		case method == wire.Elicit && params.Text("mode") == "url":
			feature = feature.With("url", wire.Empty())
		case method == wire.Elicit:
			feature = feature.With("form", wire.Empty())
		case params.Get("tools") != nil:
			feature = feature.With("tools", wire.Empty())
		}
		return wire.Errorf(wire.CodeMissingCapability, "the server needs a kind of %s that the request does not declare", name).
			WithData(wire.Object{}.With("requiredCapabilities", wire.Object{}.With(name, feature.JSON()).JSON()))
	}
	return nil
}

// checkInputRequests returns an error for a result with input requests that the config does not
// allow, or one that a client's JSON parser could read differently from ours.
func (c *conn) checkInputRequests(result wire.Object) error {
	_, lookalike := result.Lookalike("resultType", "inputRequests")
	if lookalike || countMembers(result, "resultType") > 1 || countMembers(result, "inputRequests") > 1 {
		return c.failuref("answered in an ambiguous form. The call may have run.")
	}
	requests := result.Object("inputRequests")
	if len(requests) > maxServerRequests {
		return c.failuref("sent more than %d input requests at once.", maxServerRequests)
	}
	for _, request := range requests {
		fields := wire.Fields(request.Value)
		_, ambiguous := fields.Lookalike("method")
		if ambiguous || wire.Validate(request.Value, wire.UniqueKeys) != nil {
			return c.failuref("asked for input in an ambiguous form.")
		}
		if err := c.checkAllowed(fields.Text("method")); err != nil {
			return c.failuref("needs input that it can't have: %v.", err)
		}
	}
	return nil
}

// nextRound gathers the input that an input_required result asks for, and returns the params
// with which to repeat the request.
func (c *conn) nextRound(call *inflightCall, params, result wire.Object) (wire.Object, error) {
	params = params.Without("inputResponses", "requestState")
	if state := result.Get("requestState"); state != nil {
		params = params.With("requestState", state)
	}
	requests := result.Object("inputRequests")
	if len(requests) == 0 { // The server needs no input, only a retry.
		sleep(call.ctx, 100*time.Millisecond)
		return params, nil
	}
	responses, err := c.gatherInput(call, requests)
	return params.With("inputResponses", responses.JSON()), err
}

// gatherInput sends each input request to the client as a server request, and returns the
// answers by name.
func (c *conn) gatherInput(call *inflightCall, requests wire.Object) (wire.Object, error) {
	var responses wire.Object
	for _, request := range requests {
		fields := wire.Fields(request.Value)
		method, params := fields.Text("method"), fields.Object("params")
		if method == wire.Elicit && params.Text("mode") == "url" && params.Get("elicitationId") == nil {
			params = params.WithText("elicitationId", rand.Text()) // The handshake era requires an id.
		}
		answer, err := c.forwardToClient(call.ctx, call, method, params)
		if err != nil {
			return nil, c.failuref("needed input from the client, and did not get it: %s.", err.Error())
		}
		responses = responses.With(request.Name, answer)
	}
	return responses, nil
}

// adapt converts a stateless server's complete result to the client's era.
func (call *inflightCall) adapt(result wire.Object) json.RawMessage {
	result = result.WithoutMeta(wire.MetaServerInfo)
	if call.capabilities.Stateless {
		return result.JSON()
	}
	// In the handshake era, structuredContent must be an object, so other values are wrapped in one.
	wraps := call.Method == wire.CallTool && call.Entry != nil && call.Entry.Item.WrapsOutput
	for _, m := range result {
		if m.Name == "structuredContent" && (wraps || !wire.IsObject(m.Value)) {
			result = result.With(m.Name, wire.Object{}.With("result", m.Value).JSON())
		}
	}
	return result.Without("resultType", "ttlMs", "cacheScope").JSON()
}
