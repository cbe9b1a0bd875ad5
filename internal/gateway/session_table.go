package gateway

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
)

// A sessionTable holds the HTTP sessions.
type sessionTable struct {
	mu   sync.RWMutex // guards byID
	byID map[string]*session
}

// add makes room, if it must, by ending the idlest session of the principal who has
// most: many clients leave without a word, and one that comes back just starts anew.
func (t *sessionTable) add(s *session, limit int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byID) >= limit {
		var idlest *session
		var longest time.Duration
		held, most := map[string]int{}, 0
		for _, other := range t.byID {
			held[other.caller.Principal]++
		}
		for _, other := range t.byID {
			if idle, n := other.idleFor(), held[other.caller.Principal]; idle > 0 && (n > most || n == most && idle > longest) {
				idlest, longest, most = other, idle, n
			}
		}
		if idlest == nil {
			return false
		}
		delete(t.byID, idlest.id)
		idlest.close()
	}
	t.byID[s.id] = s
	return true
}

// acquire returns the caller's session with that id, or nil. It must be released.
func (t *sessionTable) acquire(id string, caller registry.Caller) *session {
	t.mu.RLock()
	defer t.mu.RUnlock()
	s := t.byID[id]
	// One person's tokens can differ in scope, and a session's streams follow its own.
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

// find returns the session with that id, whoever's it is, or nil.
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

func (s *session) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inUse, s.lastUsed = s.inUse-1, time.Now()
}

func (s *session) idleFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inUse > 0 {
		return 0
	}
	return time.Since(s.lastUsed)
}

func (t *sessionTable) closeIf(ends func(*session) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, s := range t.byID {
		if ends(s) {
			delete(t.byID, id)
			s.close()
		}
	}
}

func (t *sessionTable) remove(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[s.id] == s { // a replica can make a second session from one handle
		delete(t.byID, s.id)
	}
	s.close()
}

func (t *sessionTable) closeAll() { t.closeIf(func(*session) bool { return true }) }

// expireSessions ends idle and outlived sessions, until ctx ends.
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
