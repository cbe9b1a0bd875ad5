package registry

import (
	"context"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Peer is the party that waits for a call's result.
type Peer interface {
	// Client tells clients apart. It is "" where two calls can't be known to
	// come from the same one.
	Client() string
	Capabilities() wire.Capabilities
	// Notify passes on a notification about the call. It never blocks.
	Notify(method string, params wire.Object)
	// Ask passes on a request that the peer's capabilities cover, and waits for the answer.
	Ask(ctx context.Context, method string, params wire.Object) (json.RawMessage, error)
}

// An OrderedPeer is a [Peer] that starts each call only when the one before it has
// its place in a queue, so that a server gets its calls in the order in which they were made.
type OrderedPeer interface {
	// Queued says that later calls need no longer wait for this one. It may be called more than once.
	Queued()
}

// NotifyQueued calls [OrderedPeer.Queued] if peer has that method.
func NotifyQueued(peer Peer) {
	if ordered, ok := peer.(OrderedPeer); ok {
		ordered.Queued()
	}
}

// A TracedPeer is a [Peer] whose transport can carry a trace context beside a call's params.
type TracedPeer interface {
	TraceContext() TraceContext
}

// A TraceContext holds the W3C headers traceparent and tracestate.
type TraceContext struct{ Parent, State string }
