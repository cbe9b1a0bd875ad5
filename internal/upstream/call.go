package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// call runs one call on this connection, under the server's timeout. It translates between the
// client's era and the server's where they differ.
func (c *conn) call(ctx context.Context, routed *registry.Call) (json.RawMessage, error) {
	call := &inflightCall{
		Call: routed, peer: routed.Peer, client: routed.Peer.Client(), capabilities: routed.Peer.Capabilities(),
		progressToken: routed.Params.Meta().Get("progressToken"), began: time.Now(),
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	call.ctx = ctx
	limit := c.server.config().Timeout
	call.timer.Start(limit, func() { cancel(timeoutError(limit)) })
	defer call.timer.Stop()
	c.calls.add(call)
	defer c.calls.remove(call)

	// The first protocol version had no completions capability, so only a later server that does not
	// declare it is known to have no completions.
	if call.Method == wire.Complete && !c.declared.Has("completions") && c.declared.Version >= wire.VersionBatches {
		return json.RawMessage(`{"completion":{"values":[]}}`), nil
	}
	if c.stateless {
		return c.callStatelessEra(call)
	}
	result, err := c.callHandshakeEra(call)
	if call.capabilities.Stateless {
		// resultType has no meaning in the server's era. A stateless client would act on it, so the
		// server could use it to send input requests that the config forbids.
		isResultType := func(m wire.Member) bool { return strings.EqualFold(m.Name, "resultType") }
		if fields := call.Outline.Of(result); slices.ContainsFunc(fields, isResultType) {
			result = slices.DeleteFunc(slices.Clone(fields), isResultType).JSON()
		}
	}
	return result, err
}

// requestFor makes one request on behalf of a call, which may already have made others.
func (c *conn) requestFor(call *inflightCall, method string, params wire.Object) (json.RawMessage, error) {
	var r *request
	var result json.RawMessage
	var err error
	for retries := (taskRetries{}); ; {
		r = &request{method: method, params: params, stateless: c.stateless, call: call}
		if method == wire.CallTool && c.settings.Transport == config.HTTPStream && call.Entry != nil {
			r.headers = call.Entry.Item.Headers
		}
		result, err = c.roundTrip(call.ctx, r)
		if err == nil || !retries.wait(c, r, err) {
			break
		}
	}
	if method == call.Method {
		call.Outline = r.outline
	}
	if err != nil && c.forgotHandshake(call.ctx, method, err) {
		c.retire(errSessionExpired)
		err = notRunError{errSessionExpired}
	}
	first := call.firstRequestID.CompareAndSwap(0, r.id)
	if !first && is[notRunError](err) && !is[*wire.Error](err) {
		// An earlier request of this call did run, so the error must not let the call be sent again.
		if is[*oauth.NeededError](err) {
			return nil, c.failuref("needs signing in again, halfway through a call whose outcome is unknown. Ask the user to %v", err)
		}
		err = errors.New(err.Error())
	}
	return result, err
}

// callHandshakeEra runs a call on a server of the handshake era.
func (c *conn) callHandshakeEra(call *inflightCall) (json.RawMessage, error) {
	c.syncRoots(call)
	if !wire.IsTaskMethod(call.Method) && c.roots.areForeignTo(call) {
		c.retire(errForeignRoots)
		return nil, notRunError{errForeignRoots}
	}
	c.lowerLogLevel(call)
	method, params := call.Method, call.Params.Without("inputResponses", "requestState")
	switch {
	case method == wire.CallTool && params.Get("task") != nil:
		return c.startTask(call, params)
	case method == wire.CallTool && call.Entry != nil && call.Entry.Item.NeedsTask:
		return c.runAsTask(call, params)
	case wire.IsTaskMethod(method):
		return c.relayTaskRequest(call)
	}
	result, err := c.requestFor(call, method, params)
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Code == wire.CodeURLElicitation {
		return nil, c.handleURLElicitations(call, refusal)
	}
	return result, err
}

// failuref returns a [registry.Failure] whose text is a sentence with the server as its subject.
func (c *conn) failuref(format string, args ...any) error {
	return &registry.Failure{Text: fmt.Sprintf("MCP server '%s' ", c.server.name) + fmt.Sprintf(format, args...), QuotesServer: true}
}
