package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Call is the server's [registry.Handler]. It connects if need be, and repeats
// a call only if it provably did not run.
func (s *Server) Call(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	if err := s.tasks.checkOwner(call); err != nil {
		return nil, err
	}
	ticket, err := s.breaker.admit(s.name)
	if err != nil {
		return nil, err
	}
	result, err := s.deliverSignedIn(ctx, call)
	if settings := s.config().Breaker; s.breaker.record(ticket, outcomeOf(ctx, err), settings) {
		s.Logger.Warn("calls are paused after repeated failures", "for", settings.Cooldown)
	}
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	if reportsError(call.Outline.Of(result)) {
		return s.Redactor.JSON(result), nil
	}
	return result, nil
}

func reportsError(fields wire.Object) bool {
	return fields.IsTrue("isError") || fields.Text("status") == "failed" || fields.Object("result").IsTrue("isError")
}

func (s *Server) deliver(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
	for resent := false; ; resent = true {
		c, err := s.acquire(ctx)
		if err != nil {
			return nil, err
		}
		listing, _ := s.Listing()
		if err := call.CheckCurrent(s.config(), listing); err != nil {
			s.release(c)
			return nil, err
		}
		result, err := c.call(ctx, call)
		s.release(c)
		if need, ok := errors.AsType[*oauth.NeededError](err); ok {
			if !need.MoreScopes {
				c.retire(need)
			}
			return nil, err
		}
		switch outcomeOf(ctx, err) {
		case answered:
			c.proven.Store(true)
		case transportFailed, timedOut:
			c.suspect.raise()
		default:
		}
		if resent || !is[notRunError](err) || c.inService.Err() == nil {
			return result, err
		}
	}
}

// A inflightCall is one call's stay on one connection. It may take several requests.
type inflightCall struct {
	ctx context.Context
	*registry.Call
	peer          registry.Peer
	client        string
	capabilities  wire.Capabilities
	progressToken json.RawMessage
	timer         callTimer
	began         time.Time

	firstRequestID atomic.Int64
	awaitedTask    atomic.Pointer[string] // the one whose end it waits for
	startsTask     atomic.Bool            // it asked for a task
	returnedTask   atomic.Bool            // it returned, leaving a task at work
}

func (c *conn) call(ctx context.Context, routed *registry.Call) (json.RawMessage, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	call := &inflightCall{
		Call: routed, ctx: ctx, peer: routed.Peer, client: routed.Peer.Client(), capabilities: routed.Peer.Capabilities(),
		progressToken: routed.Params.Meta().Get("progressToken"), began: time.Now(),
	}
	call.timer.start(c.server.config().Timeout, cancel)
	defer call.timer.stop()

	c.mu.Lock()
	c.visits[call] = struct{}{}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		delete(c.visits, call)
		c.mu.Unlock()
	}()

	if call.Method == wire.Complete && !c.declared.Has("completions") && c.declared.Version >= wire.VersionBatches {
		return json.RawMessage(`{"completion":{"values":[]}}`), nil
	}
	if c.stateless {
		return c.callStatelessEra(call)
	}
	result, err := c.callHandshakeEra(call)
	if call.capabilities.Stateless {
		// resultType means nothing in the server's era, and could get a question past the config in the client's.
		isResultType := func(m wire.Member) bool { return strings.EqualFold(m.Name, "resultType") }
		if fields := call.Outline.Of(result); slices.ContainsFunc(fields, isResultType) {
			result = slices.DeleteFunc(slices.Clone(fields), isResultType).JSON()
		}
	}
	return result, err
}

// requestFor makes one of a visit's requests.
func (c *conn) requestFor(call *inflightCall, method string, params wire.Object) (json.RawMessage, error) {
	r := &request{method: method, params: params, stateless: c.stateless, call: call}
	if method == wire.CallTool && c.kind == config.HTTPStream && call.Entry != nil {
		r.headers = call.Entry.Item.Headers
	}
	result, err := c.roundTrip(call.ctx, r)
	if method == call.Method {
		call.Outline = r.outline
	}
	if err != nil && c.forgotHandshake(call.ctx, method, err) {
		c.retire(errSessionExpired)
		err = notRunError{errSessionExpired}
	}
	if first := call.firstRequestID.CompareAndSwap(0, r.id); !first && is[notRunError](err) && !is[*wire.Error](err) {
		// An earlier request of this call did run.
		if is[*oauth.NeededError](err) {
			return nil, c.failuref("needs signing in again, halfway through a call whose outcome is unknown. Ask the user to %v", err)
		}
		err = errors.New(err.Error())
	}
	return result, err
}

func (c *conn) callHandshakeEra(call *inflightCall) (json.RawMessage, error) {
	c.syncRoots(call.ctx, call)
	c.lowerLogLevel(call)
	method, params := call.Method, call.Params.Without("inputResponses", "requestState")
	switch {
	case method == wire.CallTool && params.Get("task") != nil:
		return c.startTask(call, params)
	case method == wire.CallTool && call.Entry != nil && call.Entry.Item.NeedsTask:
		return c.runAsTask(call, params)
	case isAboutTask(method):
		return c.relayTaskRequest(call)
	}
	result, err := c.requestFor(call, method, params)
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Code == wire.CodeURLElicitation {
		elicitations, _ := wire.Elements(wire.Fields(refusal.Data).Get("elicitations"))
		for _, elicitation := range elicitations {
			c.expectElicitation(wire.Fields(elicitation).Text("elicitationId"), call.peer)
		}
		if refused := c.checkAllowed(wire.Elicit); refused != nil {
			return nil, wire.Errorf(wire.CodeInternal, "%s (%v)", refusal.Message, refused)
		}
	}
	return result, err
}

// lowerLogLevel has the server log as much as its most curious caller wants.
// Each client is sent only what it asked for.
func (c *conn) lowerLogLevel(call *inflightCall) {
	level := call.capabilities.LogLevel
	if level == 0 || !c.declared.Has("logging") {
		return
	}
	c.mu.Lock()
	due := c.logLevel == 0 || level < c.logLevel
	if due {
		c.logLevel = level
	}
	c.mu.Unlock()
	if due {
		ctx, cancel := context.WithTimeout(call.ctx, auxiliaryTimeout)
		defer cancel()
		_, _ = c.ownRequest(ctx, wire.SetLevel, wire.Object{}.WithText("level", level.String())) // the call matters more than its logs
	}
}

func (c *conn) failuref(format string, args ...any) error {
	return &registry.Failure{Text: fmt.Sprintf("MCP server '%s' ", c.server.name) + fmt.Sprintf(format, args...)}
}
