package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// rootsState is whose roots a handshake-era server has. Such a server asks for
// them as it starts, when there is no client to ask, and then only if told to.
type rootsState struct {
	wanted   bool // it has asked at least once
	client   string
	revision int
	answer   json.RawMessage
	given    chan bool // tells offerRoots whether the answer was news
}

// How long a server gets to ask for the roots, and then to apply new ones.
const (
	rootsRequestTimeout = time.Second
	rootsApplyDelay     = 100 * time.Millisecond
)

func (c *conn) rootsWanted() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.roots.wanted = true
}

// syncRoots has the server fetch the caller's roots before the call, unless it has them.
func (c *conn) syncRoots(ctx context.Context, call *inflightCall) {
	if !c.settings.Roots || !call.capabilities.CanAnswer(wire.ListRoots, nil) {
		return
	}
	given := make(chan bool, 1)
	c.mu.Lock()
	current := call.client != "" && call.client == c.roots.client && call.capabilities.RootsRevision == c.roots.revision
	due := c.roots.wanted && !current
	if due {
		c.roots.client, c.roots.revision, c.roots.given = call.client, call.capabilities.RootsRevision, given
	}
	c.mu.Unlock()
	if !due {
		return
	}
	c.postAsync(&wire.Message{Method: wire.RootsChanged})
	select {
	case news := <-given:
		if news {
			sleep(ctx, rootsApplyDelay)
		}
	case <-time.After(rootsRequestTimeout):
	case <-ctx.Done():
	}
}

func (c *conn) rootsGiven(call *inflightCall, answer json.RawMessage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.roots.given != nil {
		c.roots.given <- !bytes.Equal(answer, c.roots.answer)
	}
	c.roots = rootsState{true, call.client, call.capabilities.RootsRevision, answer, nil}
}
