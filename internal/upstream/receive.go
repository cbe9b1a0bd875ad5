package upstream

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// receiveFrame takes what a framing reader returned, and reports whether to read
// on. via is the request on whose own stream it came, if any. It never blocks.
func (c *conn) receiveFrame(data []byte, err error, via *request) bool {
	if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
		c.server.Logger.Warn("skipped a message", "error", err)
		c.rejectMessage(&tooLarge.Message, err)
		return true
	}
	if err == nil {
		c.receive(data, via)
	}
	return err == nil
}

func (c *conn) receiveEvent(event wire.Event, err error, via *request) bool {
	if err == nil && event.Name != "" && event.Name != "message" {
		return true
	}
	return c.receiveFrame(event.Data, err, via)
}

func (c *conn) receive(data []byte, via *request) {
	if batch, ok := wire.Batch(data); ok {
		for _, element := range batch {
			c.receiveOne(element, via)
		}
		return
	}
	c.receiveOne(data, via)
}

func (c *conn) receiveOne(data []byte, via *request) {
	m, invalid := wire.Parse(data, wire.AnyKeys)
	if invalid != nil {
		// A JSON log line with an id is no attempt at an answer.
		if m.ID != nil && bytes.Contains(data, []byte(`"jsonrpc"`)) {
			c.rejectMessage(&m, errors.New(invalid.Message))
		}
		c.server.stderr.add("not a protocol message: " + string(data[:min(len(data), lineBytes+lineSlack)]))
		return
	}
	c.heard.Add(1)
	switch {
	case m.IsRequest():
		c.handleRequest(new(m), via) // a copy, so that answers can stay on the stack
	case m.Method != "":
		c.handleNotification(m.Method, wire.Fields(m.Params), via)
	case m.Error != nil && m.ID == nil && via != nil:
		via.resolve(nil, m.Error)
	case m.Error != nil && m.ID == nil:
		c.server.stderr.add("an error for no request: " + m.Error.Message)
	default:
		c.handleResponse(&m)
	}
}

func (c *conn) handleResponse(m *wire.Message) {
	switch r := c.pendingRequest(m.ID); {
	case r == nil:
	case m.Error != nil:
		r.resolve(nil, m.Error)
	case string(m.Result) == "null":
		r.resolve(wire.Empty(), nil)
	case !wire.IsObject(m.Result):
		r.resolve(nil, unreadableError{errors.New("its result is not a JSON object")})
	default:
		r.deliver(reply{result: m.Result, outline: m.Outline})
	}
}

// rejectMessage ends the wait of whoever a message that we can't take was for.
func (c *conn) rejectMessage(m *wire.Message, reason error) {
	if m.IsRequest() {
		c.respond(m.ID, nil, wire.Errorf(wire.CodeInvalidRequest, "%v", reason))
	} else if r := c.pendingRequest(m.ID); r != nil {
		r.resolve(nil, unreadableError{reason})
	}
}

func (c *conn) respond(id, result json.RawMessage, err error) {
	response := wire.Response(id, result, err)
	c.postAsync(&response)
}

// requestID reads one of our ids, which some servers give back as a string, or as 7.0.
func requestID(raw json.RawMessage) int64 {
	id, _ := strconv.ParseInt(string(bytes.TrimSuffix(bytes.Trim(raw, `"`), []byte(".0"))), 10, 64)
	return id
}

func (c *conn) pendingRequest(id json.RawMessage) *request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pending[requestID(id)]
}

func (c *conn) handleNotification(method string, params wire.Object, via *request) {
	switch method {
	case wire.Progress:
		if call := c.progressOwner(params.Get("progressToken")); call != nil && call.progressToken != nil {
			call.peer.Notify(method, params.With("progressToken", call.progressToken))
		}
	case wire.Log:
		c.handleLog(params, via)
	case wire.ToolsChanged:
		c.markStale(registry.Tool)
	case wire.PromptsChanged:
		c.markStale(registry.Prompt)
	case wire.ResourcesChanged:
		c.markStale(registry.Resource, registry.Template)
	case wire.ResourceUpdated:
		c.server.topics.notify(params.WithoutMeta(wire.MetaSubscription))
	case wire.Acknowledged:
		if r := c.pendingRequest(params.Meta().Get(wire.MetaSubscription)); r != nil && r.acknowledged != nil {
			r.acknowledged(params.Object("notifications"))
		}
	case wire.TaskStatus:
		if owner := c.server.tasks.observe(params.Text("taskId"), params.Text("status")); owner != nil {
			owner.peer.Notify(method, params)
		}
	case wire.Cancelled:
		c.cancelAsk(params.Get("requestId"))
		if r := c.pendingRequest(params.Get("requestId")); r != nil && r.method == wire.Listen {
			r.resolve(nil, errors.New("the server ended the subscription"))
		}
	case wire.ElicitationDone:
		if peer := c.takeElicitation(params.Text("elicitationId")); peer != nil {
			peer.Notify(method, params)
		}
	}
}

func (c *conn) progressOwner(token json.RawMessage) *inflightCall {
	if r := c.pendingRequest(token); r != nil {
		return r.call
	}
	// A task reports under the token of the request that made it.
	id := requestID(token)
	for _, call := range c.unfinishedCalls() {
		if id != 0 && call.firstRequestID.Load() == id {
			return call
		}
	}
	return nil
}

func (c *conn) handleLog(params wire.Object, via *request) {
	params = wire.Fields(c.server.Redactor.JSON(params.JSON()))
	text, isText := wire.Text(params.Get("data"))
	if !isText {
		text = string(params.Get("data"))
	}
	c.server.stderr.add(params.Text("level") + ": " + text)
	if params.Get("logger") == nil {
		params = params.WithText("logger", c.server.name)
	}
	if suspects, err := c.attribute(params, via); err == nil {
		suspects.best(func(call *inflightCall) bool { return call.capabilities.LogLevel != 0 }).peer.Notify(wire.Log, params)
	} else if errors.Is(err, errNoCall) && c.server.Log != nil {
		c.server.Log(params)
	}
}
