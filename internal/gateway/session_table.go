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
	mu   sync.RWMutex // guards byID
	byID map[string]*session
}

// add adds a session. If the table has reached limit, add first evicts an idle one, because many
// clients leave without a DELETE, and one that does come back can initialize again. It reports
// false if every session is in use.
func (t *sessionTable) add(s *session, limit int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byID) >= limit {
		idlest := t.evictionCandidateLocked()
		if idlest == nil {
			return false
		}
		delete(t.byID, idlest.id)
		idlest.close()
	}
	t.byID[s.id] = s
	return true
}

// evictionCandidateLocked returns the longest idle session of the principal with the most
// sessions, among the principals that have an idle one. It returns nil if none is idle.
func (t *sessionTable) evictionCandidateLocked() *session {
	counts := map[string]int{}
	for _, s := range t.byID {
		counts[s.caller.Principal]++
	}
	var (
		candidate *session
		longest   time.Duration
		most      int
	)
	for _, s := range t.byID {
		idle := s.idleFor()
		if idle <= 0 {
			continue
		}
		count := counts[s.caller.Principal]
		if count > most || (count == most && idle > longest) {
			candidate, longest, most = s, idle, count
		}
	}
	return candidate
}

// acquire returns the caller's session with that id, or nil. The session counts as in use, and so
// is not evicted, until [session.release] is called.
func (t *sessionTable) acquire(id string, caller registry.Caller) *session {
	t.mu.RLock()
	defer t.mu.RUnlock()
	s := t.byID[id]
	// The scope must match too: one principal's tokens can differ in scope, and a session's
	// stream carries what the scope that opened the session may see.
	if s == nil || s.caller.Principal != caller.Principal || !s.caller.Scope.Equal(caller.Scope) || s.caller.Ended() != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inUse++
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
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byID[id]
}

func (t *sessionTable) all() []*session {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.byID))
}

// release undoes [sessionTable.acquire].
func (s *session) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inUse--
	s.lastUsed = time.Now()
}

// idleFor returns how long the session has been unused, or 0 if it is in use.
func (s *session) idleFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inUse > 0 {
		return 0
	}
	return time.Since(s.lastUsed)
}

func (t *sessionTable) closeIf(matches func(*session) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, s := range t.byID {
		if matches(s) {
			delete(t.byID, id)
			s.close()
		}
	}
}

// remove closes a session, and takes it out of the table if it is there.
func (t *sessionTable) remove(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[s.id] == s { // A replica may have restored a newer session from the same handle.
		delete(t.byID, s.id)
	}
	s.close()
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
			return !valid || s.idleFor() >= limit
		})
	}
}
