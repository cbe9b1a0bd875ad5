package gateway

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
)

// A sessionTable holds the HTTP sessions, and closes each one that it removes. It is safe for
// concurrent use.
type sessionTable struct {
	mu    sync.Mutex // guards the fields below, and each session's use
	byID  map[string]*session
	order evictionOrder
}

// add adds a session. If the table has reached limit, add first evicts an idle one, because many
// clients leave without a DELETE, and one that does come back can initialize again. It reports
// false if every session is in use.
func (t *sessionTable) add(s *session, limit int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byID) >= limit {
		idlest := t.order.next()
		if idlest == nil {
			return false
		}
		t.removeLocked(idlest)
	}
	t.byID[s.id] = s
	t.order.add(s)
	return true
}

// removeLocked takes a session out of the table, which must hold it, and closes it.
func (t *sessionTable) removeLocked(s *session) {
	delete(t.byID, s.id)
	t.order.remove(s)
	s.close()
}

// acquire returns the caller's session with that id, or nil. The session counts as in use, and so
// is not evicted, until [session.release] is called.
func (t *sessionTable) acquire(id string, caller registry.Caller) *session {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.byID[id]
	// The scope must match too: one principal's tokens can differ in scope, and a session's
	// stream carries what the scope that opened the session may see. A batch runs with that caller's rights.
	if s == nil || s.caller.Principal != caller.Principal || !s.caller.Scope.Equal(caller.Scope) || s.caller.Admin != caller.Admin || s.caller.Ended() != nil {
		return nil
	}
	s.use.requests++
	t.order.update(s)
	return s
}

// acquireSession returns the caller's session with that handle, or nil if there is none.
// The session must be released.
func (g *Gateway) acquireSession(handle string, caller registry.Caller, view registry.View) *session {
	s := g.sessions.acquire(handle, caller)
	if s == nil {
		s = g.deployment.restoreSession(handle, caller, view)
	}
	if s != nil && !s.backend.refresh() {
		s.release()
		return nil
	}
	return s
}

// find returns the session with that id, or nil. It does not check who asks, and does not acquire
// the session.
func (t *sessionTable) find(id string) *session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

func (t *sessionTable) all() []*session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.byID))
}

// release undoes [sessionTable.acquire].
func (s *session) release() {
	t := &s.gateway.sessions
	t.mu.Lock()
	defer t.mu.Unlock()
	s.use.requests--
	s.use.lastUsed = time.Now()
	t.order.update(s)
}

// isInUse reports whether an HTTP request has acquired the session.
func (s *session) isInUse() bool {
	t := &s.gateway.sessions
	t.mu.Lock()
	defer t.mu.Unlock()
	return s.use.requests > 0
}

// closeIf closes the sessions that match. It calls matches with the table's mutex held.
func (t *sessionTable) closeIf(matches func(*session) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.byID {
		if matches(s) {
			t.removeLocked(s)
		}
	}
}

// remove closes a session, and takes it out of the table if it is there.
func (t *sessionTable) remove(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[s.id] == s { // A replica may have restored a newer session from the same handle.
		t.removeLocked(s)
	} else {
		s.close()
	}
}

func (t *sessionTable) closeAll() { t.closeIf(func(*session) bool { return true }) }

// expireSessions closes, at intervals, the sessions that have been idle for
// talaria.limits.session_idle_seconds or whose handles have expired. It returns when ctx ends.
func (g *Gateway) expireSessions(ctx context.Context) {
	for {
		limit := g.hub.Config().Limits.SessionIdle
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(limit/4, time.Minute)):
		}
		g.sessions.closeIf(func(s *session) bool {
			_, valid := g.handles.open(forSession, s.caller.Principal, s.id)
			return !valid || s.use.idleFor() >= limit
		})
	}
}
