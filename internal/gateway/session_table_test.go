package gateway

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func TestAFullTableEvictsTheIdlestSessionOfThePrincipalWithTheMost(t *testing.T) {
	for _, tt := range []struct {
		name     string
		sessions []string // their principals, least recently used first; "*" marks one in use
		evicted  int      // -1 if the new session is refused
	}{
		{"the idlest", []string{"ada", "ada", "ada"}, 0},
		{"not one in use", []string{"ada*", "ada", "ada"}, 1},
		{"of the principal with the most", []string{"bob", "ada", "ada"}, 1},
		{"counting those in use", []string{"bob", "ada*", "ada"}, 2},
		{"of another principal if it must", []string{"ada*", "ada*", "bob"}, 2},
		{"none if all are in use", []string{"ada*", "ada*", "bob*"}, -1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := &Gateway{handles: newSealer("one"), ctx: t.Context(), sessions: sessionTable{byID: map[string]*session{}}}
				var sessions []*session
				for _, name := range tt.sessions {
					principal, inUse := strings.CutSuffix(name, "*")
					s := g.newLocalSession(registry.Caller{Principal: principal}, registry.View{})
					g.sessions.add(s, len(tt.sessions))
					if inUse {
						g.sessions.acquire(s.id, s.caller)
					}
					sessions = append(sessions, s)
					time.Sleep(time.Second)
				}
				added := g.sessions.add(g.newLocalSession(registry.LocalUser(), registry.View{}), len(tt.sessions))
				if added != (tt.evicted >= 0) {
					t.Errorf("added: %v", added)
				}
				for i, s := range sessions {
					closed, removed := s.ctx.Err() != nil, g.sessions.find(s.id) == nil
					if want := i == tt.evicted; closed != want || removed != want {
						t.Errorf("session %d: closed %v, removed %v, want %v", i, closed, removed, want)
					}
				}
			})
		})
	}
}

func TestASessionsOpenRequestsAreUniqueAndBounded(t *testing.T) {
	s := (&Gateway{handles: newSealer("one"), ctx: t.Context()}).newLocalSession(registry.LocalUser(), registry.View{})
	var last context.Context
	for i := range maxOpenRequests {
		last, _ = s.beginRequest(fmt.Append(nil, i))
		if _, err := s.beginRequest([]byte("0")); !wire.HasCode(err, wire.CodeInvalidRequest) {
			t.Fatalf("a repeated id got %v", err)
		}
	}
	if _, err := s.beginRequest([]byte(`"more"`)); err == nil {
		t.Error("one request too many began")
	}
	s.endRequest(last, fmt.Append(nil, maxOpenRequests-1))
	if _, err := s.beginRequest([]byte(`"more"`)); err != nil {
		t.Errorf("an ended request left no room: %v", err)
	}
}
