package gateway

import (
	"context"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A deployment does all that differs between a gateway on its own, which is
// [standalone], and one of several replicas on a shared store, which is [cluster].
// The rest of the package does not know which it has. Its methods may be called concurrently.
type deployment interface {
	// openSession returns a new HTTP session for an initialize request. The
	// session is not in the session table yet.
	openSession(initialize *registry.Call) *session
	// restoreSession is called for a session handle that the session table does not have for
	// this caller. If the handle is enough to make the session again, it adds the session to
	// the table and acquires it. Otherwise it returns nil.
	restoreSession(handle string, caller registry.Caller, view registry.View) *session

	// forwardRetry has another replica answer a stateless retry, if the retry's state lives
	// there. It reports false if the retry is to run here.
	forwardRetry(ctx context.Context, x *exchange, state claims) (result wire.Object, forwarded bool, err error)
	// forwardTaskRequest has another replica answer a request about a task, if that
	// replica started the task. It reports false if the request is to run here.
	forwardTaskRequest(ctx context.Context, x *exchange, task claims) (result json.RawMessage, forwarded bool, err error)
}

// A sessionBackend is a [deployment]'s part of one session. It makes the changes that must
// hold wherever the client's next request arrives, and holds any state that this needs.
// Its methods may be called concurrently, but not with the session's mutex held. Their
// errors are fit to be shown to the client.
type sessionBackend interface {
	// refresh applies the changes that other replicas are known to have made, and reports
	// false if one of them ended the session. It runs for every HTTP request of the
	// session, so it takes no lock when nothing has changed.
	refresh() (alive bool)
	// reload applies the changes that other replicas have made, known here or not.
	reload()

	// deliver takes a client's response or notification to the request that it concerns.
	deliver(m *wire.Message) error
	// claimStream records that the session's GET stream is now on this gateway.
	claimStream()
	// postRemote queues a message for the session's GET stream if another replica has
	// that stream, and reports whether it did. It never blocks.
	postRemote(m *wire.Message) bool

	// setLogLevel sets the lowest level of the log messages that the client gets.
	setLogLevel(level wire.Level) error
	// subscribe subscribes the session to the resource that a resources/subscribe names.
	subscribe(ctx context.Context, call *registry.Call) error
	// unsubscribe ends the session's subscription to a resource, if it has one.
	unsubscribe(uri string) error
	// saveTask records that a task was added to the session's list.
	saveTask(handle string)
	// end ends the session at its client's request.
	end() error
}
