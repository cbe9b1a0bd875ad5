package gateway

import (
	"context"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// standalone is the [deployment] of a gateway on its own. Its sessions exist only in
// memory, so none can be restored, and there is no replica to forward a request to.
type standalone struct{ gateway *Gateway }

func (d standalone) openSession(initialize *registry.Call) *session {
	return d.gateway.newLocalSession(initialize.Caller, initialize.View)
}

func (standalone) restoreSession(string, registry.Caller, registry.View) *session { return nil }

func (standalone) forwardRetry(context.Context, *exchange, claims) (wire.Object, bool, error) {
	return nil, false, nil
}

func (standalone) forwardTaskRequest(context.Context, *exchange, claims) (json.RawMessage, bool, error) {
	return nil, false, nil
}

// newLocalSession returns a session with a new id that only this process knows.
func (g *Gateway) newLocalSession(caller registry.Caller, view registry.View) *session {
	id := g.handles.seal(forSession, caller.Principal, sessionLifetime, claims{})
	return g.newSession(id, caller, view, newLocalBackend)
}

// A localBackend is the [sessionBackend] of a session that only this process knows. The
// session's own fields are its whole state, so there is nothing to load or save.
type localBackend struct{ session *session }

func newLocalBackend(s *session) sessionBackend { return localBackend{s} }

func (localBackend) refresh() bool                 { return true }
func (localBackend) reload()                       {}
func (localBackend) claimStream()                  {}
func (localBackend) postRemote(*wire.Message) bool { return false }

func (b localBackend) subscribe(ctx context.Context, call *registry.Call) error {
	return b.session.subscribe(ctx, call)
}

func (b localBackend) unsubscribe(uri string) error {
	b.session.unsubscribe(uri)
	return nil
}

func (localBackend) saveTask(string) {}

func (b localBackend) deliver(m *wire.Message) error {
	b.session.receive(m)
	return nil
}

func (b localBackend) setLogLevel(level wire.Level) error {
	b.session.mu.Lock()
	defer b.session.mu.Unlock()
	b.session.capabilities.LogLevel = level
	return nil
}

func (b localBackend) end() error {
	b.session.gateway.sessions.remove(b.session)
	return nil
}
