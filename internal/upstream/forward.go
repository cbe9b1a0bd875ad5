package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Bounds on a server's requests to clients.
const (
	maxServerRequests    = 64
	maxElicitations      = 1024 // that await notifications/elicitation/complete
	serverRequestTimeout = 5 * time.Minute
)

func (c *conn) handleRequest(m *wire.Message, via *request) {
	if m.Method == wire.Ping {
		c.respond(m.ID, wire.Empty(), nil)
		return
	}
	params := wire.Fields(m.Params)
	if err := c.checkAllowed(m.Method); err != nil {
		c.respond(m.ID, nil, err)
		return
	}
	if m.Method == wire.ListRoots {
		c.rootsWanted()
	}
	suspects, err := c.attribute(params, via)
	unclaimed := c.hasOwnModel(m.Method) && (errors.Is(err, errNoCall) || errors.Is(err, errAmbiguous))
	if err != nil && !unclaimed {
		c.server.Logger.Debug("refused a request", "method", m.Method, "reason", err)
		c.respond(m.ID, nil, wire.Errorf(wire.CodeInvalidRequest, "Talaria can't pass on %s: %v", m.Method, err))
		return
	}
	ctx, cancel := context.WithCancel(c.ctx)
	if !c.openAsk(m.ID, cancel) {
		cancel()
		c.respond(m.ID, nil, wire.Errorf(wire.CodeInvalidRequest, "more than %d requests are open, or this id is in use", maxServerRequests))
		return
	}
	if unclaimed {
		c.spawn(func() {
			defer c.cancelAsk(m.ID)
			if result, err := c.sampleWithOwnModel(ctx, params); c.askIsOpen(m.ID) {
				c.respond(m.ID, result, err)
			}
		})
		return
	}
	call := suspects.best(func(call *inflightCall) bool {
		return call.Method != wire.Complete && call.capabilities.CanAnswer(m.Method, params)
	})
	if id := params.Text("elicitationId"); id != "" {
		c.expectElicitation(id, call.peer)
	}
	c.spawn(func() {
		defer c.cancelAsk(m.ID)
		defer suspects.hold(cancel)()
		result, err := c.forwardToClient(ctx, call, m.Method, params)
		if c.askIsOpen(m.ID) {
			c.respond(m.ID, result, err)
		}
		if m.Method == wire.ListRoots {
			c.rootsGiven(call, result)
		}
	})
}

// checkAllowed refuses a kind of request that the config does not let this server make.
func (c *conn) checkAllowed(method string) error {
	capability := wire.CapabilityFor(method)
	switch {
	case capability == "":
		return wire.Errorf(wire.CodeMethodNotFound, "method not found: %.80s", method)
	case c.allowedCapabilities().Get(capability) == nil:
		return wire.Errorf(wire.CodeMethodNotFound, "%s is switched off for this server in Talaria's config", capability)
	}
	return nil
}

// forwardToClient puts a server's request to a call's client. The call's timeout stands still meanwhile.
func (c *conn) forwardToClient(ctx context.Context, call *inflightCall, method string, params wire.Object) (json.RawMessage, error) {
	takes := call.capabilities.CanAnswer(method, params)
	if !takes && !c.hasOwnModel(method) {
		advice := ""
		if method == wire.Sample {
			advice = "; with sampling: true for this server in Talaria's config, the user's own model would answer"
		}
		return nil, wire.Errorf(wire.CodeMethodNotFound, "the client that made this call does not support this kind of %s%s", wire.CapabilityFor(method), advice)
	}
	call.timer.pause()
	defer call.timer.resume()
	if !takes {
		return c.sampleWithOwnModel(ctx, params)
	}
	limit := serverRequestTimeout
	if method == wire.Elicit {
		limit = c.server.config().ElicitationTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	result, err := call.peer.Ask(ctx, method, params)
	if err != nil && ctx.Err() != nil && method == wire.Elicit {
		return json.RawMessage(`{"action":"cancel"}`), nil
	}
	return result, err
}

func (c *conn) openAsk(id json.RawMessage, cancel context.CancelFunc) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.asks) >= maxServerRequests || c.asks[string(id)] != nil {
		return false
	}
	c.asks[string(id)] = cancel
	return true
}

func (c *conn) askIsOpen(id json.RawMessage) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.asks[string(id)] != nil
}

func (c *conn) cancelAsk(id json.RawMessage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.asks[string(id)]; cancel != nil {
		cancel()
		delete(c.asks, string(id))
	}
}

func (c *conn) expectElicitation(id string, peer registry.Peer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.elicitations) >= maxElicitations {
		clear(c.elicitations) // the notice is optional, and many servers never send it
	}
	c.elicitations[id[:min(len(id), 256)]] = peer
}

func (c *conn) takeElicitation(id string) registry.Peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	peer := c.elicitations[id]
	delete(c.elicitations, id)
	return peer
}
