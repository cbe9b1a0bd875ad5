package registry

import (
	"context"
	"encoding/json"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Handler answers a call with its raw result. Its error is a [*wire.Error], which is sent as a
// protocol error, or a [*Failure], which is meant for the model, or the cause of the context's end.
type Handler func(context.Context, *Call) (json.RawMessage, error)

// A Call is one request on its way from a caller to the server or built-in tool that answers it.
// Whoever makes the call sets the first group of fields. The hub modifies the call while it runs,
// so a Call is used for one request only.
type Call struct {
	Method string
	Params wire.Object // without the _meta keys that apply only to the client's connection
	Caller Caller
	View   View // the view of the client that made the call
	Peer   Peer
	// ClientName is what the client calls itself, as one short printable line, or "". It is only for
	// people to read, since a client can give any name.
	ClientName string
	// Session, if set, ends with the client's session, which can own connections to servers.
	Session context.Context
	// Claim is the call's part of the budget for bytes in flight. It may be nil.
	Claim *Claim
	// Server, if set, is the only server to which the call may be routed.
	Server string
	// FromModel means that a model is known to have chosen the tool, which rules out a call by a page.
	FromModel bool
	// FromScript means that a script made the call, and ScriptID is the ID of that script's own call.
	FromScript bool
	ScriptID   string
	// TaskKey tells apart the tasks to which a server gave the same id, as it may after a restart. A
	// request about a task must have the key of the call that started it.
	TaskKey uint64
	// TaskTool is the original name of the tool that started the task which a request is about.
	TaskTool string

	// ID is set by the hub. It is the id of the call's activity record, or "" if it has none.
	ID string
	// Project is set by the hub. It is the folder in which the client works, or "" if it has none.
	Project string
	// Entry is the entry to which the hub has routed the call, or nil if it has not been routed.
	Entry *Entry
	// Ruling is set by the hub once it has routed the call.
	Ruling Ruling
	// Guarded lists what the result guards did.
	Guarded []GuardAction
	// Warning is the scan's warning about the result. A script gets the result without it, so it belongs in
	// the script's own result.
	Warning string
	// Delivered is set by the hub once the call has passed every check, and may therefore have run.
	Delivered bool
	// Approved is the digest of the definition for which a person allowed this call, if one did.
	Approved string
	// ApprovedBy names that person, and Granted is set if their answer was "always".
	ApprovedBy string
	Granted    bool
	// Reason says for the activity log why the call failed, if its caller is told less than that.
	Reason string
	// CurrentConfig is set by the hub. It returns the current entry of a server in the hub's config.
	CurrentConfig func(server string) *config.Server
	// Outline caches the members of the server's result, so that each step need not parse it again.
	Outline wire.Outline
	// RetryAfter is set by the hub when a limit on the caller kept the call from running.
	// It is how long the caller should wait before repeating it.
	RetryAfter time.Duration
	// OverRate is set by the hub when that limit was the caller's rate.
	OverRate bool

	unwrapped bool // whether Unwrap took this call out of a tool_call
}

// Arguments returns the call's arguments, or the empty object if it has none. They are raw, because
// nothing limits how many members they have: see [wire.MaxMembers].
func (c *Call) Arguments() json.RawMessage {
	if arguments := c.Params.Get("arguments"); wire.IsObject(arguments) {
		return arguments
	}
	return wire.Empty()
}

// CheckKeys returns a protocol error if the params have a key such as "Name". Talaria would ignore
// that key, but a server whose JSON decoder ignores case could use it, and so run a different call
// from the one that was checked.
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

// A Failure is a call that went wrong for another reason than the server's own answer. Its text says
// in plain words what happened and what to do next. The caller of a tool receives it as a result with
// isError.
type Failure struct {
	Text         string
	Unapproved   bool // The call lacked an approval that it needed, or a rule denied it.
	Stale        bool // The call did not run, because it was routed by an outdated snapshot.
	QuotesServer bool // The text may hold what the server wrote, so the result guards apply to it.
}

func (f *Failure) Error() string { return f.Text }
