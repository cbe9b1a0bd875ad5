// Package registry turns what servers list into the one set of tools, prompts
// and resources that Talaria offers: it filters, names and checks them, and
// freezes the result in a [Snapshot]. It also defines the shape of a [Call].
package registry

import (
	"context"
	"encoding/json"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Handler answers a call with its raw result. An error is a [*wire.Error] for
// the protocol to carry, a [*Failure] for the model to read, or the context's.
type Handler func(context.Context, *Call) (json.RawMessage, error)

// A Call is one request on its way from a caller to whatever answers it.
type Call struct {
	Method string
	Params wire.Object // without the _meta keys that belong to one connection
	Caller Caller
	View   View // of the connection that the call came from
	Peer   Peer

	// Server, if set, is the only one that the call may be routed to.
	Server string
	// Entry is what the call was routed to. The hub sets it.
	Entry *Entry
	// Approved is the digest of the definition for which a person allowed this call.
	Approved string
	// Outline is that of the server's result, for the steps on its way back.
	Outline wire.Outline
	// RetryAfter is set by the hub when a limit on the caller kept the call from running.
	// It is how long the caller should wait before repeating it.
	RetryAfter time.Duration

	unwrapped bool // The call came inside a tool_call.
}

// CheckKeys refuses params that a server could read differently than Talaria does.
func (c *Call) CheckKeys() error {
	key, found := c.Params.Lookalike("name", "arguments", "uri", "ref", "task", "taskId", "requestState", "inputResponses", "_meta")
	if !found && c.Method == wire.Complete {
		key, found = c.Params.Object("ref").Lookalike("type", "name", "uri")
	}
	if found {
		return wire.Errorf(wire.CodeInvalidParams, "the key %q is ambiguous: keys are case-sensitive", key)
	}
	return nil
}

// A Failure is a call that went wrong on the way, in plain words that say what
// to do next. A tool's caller gets it as a result with isError.
type Failure struct {
	Text       string
	Unapproved bool // The call lacked an approval that it needed.
	Stale      bool // The call did not run, because it was routed by an outdated snapshot.
}

func (f *Failure) Error() string { return f.Text }
