package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Peer is the party that waits for a call's result, such as an MCP client or the agent. It receives
// the notifications and server requests that belong to the call.
type Peer interface {
	// Client returns an id for the client. It returns "" if the transport can't tell whether two
	// calls come from the same client.
	Client() string
	// Capabilities returns what the client has declared that it supports.
	Capabilities() wire.Capabilities
	// Notify passes on a notification about the call. It never blocks.
	Notify(method string, params wire.Object)
	// Ask passes on a server request that the peer's capabilities cover, and waits for the answer.
	Ask(ctx context.Context, method string, params wire.Object) (json.RawMessage, error)
}

// ErrCallOver is the error of [Peer.Ask] if the client can only be asked during the call, and that has
// ended. The client may still be asked through another of its calls.
var ErrCallOver = errors.New("the call during which the client could be asked has ended")

// An OrderedPeer is a [Peer] that starts each call only when the one before it has
// its place in a queue, so that a server gets its calls in the order in which they were made.
type OrderedPeer interface {
	// Queued lets the peer start its next call. It may be called more than once.
	Queued()
}

// NotifyQueued calls [OrderedPeer.Queued] if peer has that method.
func NotifyQueued(peer Peer) {
	if ordered, ok := peer.(OrderedPeer); ok {
		ordered.Queued()
	}
}

// A TimedPeer is a [Peer] with a time limit that leaves out the time spent waiting for a person.
type TimedPeer interface {
	// PauseForPerson is called when such a wait begins, and resume when it ends.
	PauseForPerson() (resume func())
}

// PauseForPerson calls [TimedPeer.PauseForPerson] if peer has that method.
func PauseForPerson(peer Peer) (resume func()) {
	if timed, ok := peer.(TimedPeer); ok {
		return timed.PauseForPerson()
	}
	return func() {}
}

// A DetachablePeer is a [Peer] that holds its call's request, which may be large.
type DetachablePeer interface {
	// Detach returns a peer that reaches the same client in the same way, and does not hold the request.
	Detach() Peer
}

// Detach returns the peer to keep after a call has returned, as for the messages of its task.
func Detach(peer Peer) Peer {
	if detachable, ok := peer.(DetachablePeer); ok {
		return detachable.Detach()
	}
	return peer
}

// maxKeptTokenBytes limits a progress token that is kept after its call has returned.
const maxKeptTokenBytes = 1024

// KeepProgressToken returns a copy of a progress token that does not hold the rest of its request. It returns
// nil for one that is too long to keep, so that its task reports no progress.
func KeepProgressToken(token json.RawMessage) json.RawMessage {
	if len(token) > maxKeptTokenBytes {
		return nil
	}
	return bytes.Clone(token)
}

// A TracedPeer is a [Peer] whose transport can carry a trace context outside a call's params, as HTTP
// does in its headers.
type TracedPeer interface {
	TraceContext() TraceContext
}

// A TraceContext holds the W3C headers traceparent and tracestate.
type TraceContext struct{ Parent, State string }
