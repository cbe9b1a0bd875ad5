package gateway

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func TestAFullTableEndsItsIdlestSessionButNoBusyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Gateway{handles: newSealer("one"), ctx: t.Context(), sessions: sessionTable{byID: map[string]*session{}}}
		open := func() (*session, bool) {
			defer time.Sleep(time.Second)
			s := g.newLocalSession(registry.LocalUser(), registry.View{})
			return s, g.sessions.add(s, 3)
		}
		busy, _ := open()
		g.sessions.acquire(busy.id, busy.caller)
		idlest, _ := open()
		idle, _ := open()
		newest, added := open()
		if !added || idlest.ctx.Err() == nil || busy.ctx.Err() != nil || idle.ctx.Err() != nil {
			t.Fatalf("added: %v; ended: idlest %v, busy %v, idle %v", added, idlest.ctx.Err(), busy.ctx.Err(), idle.ctx.Err())
		}
		g.sessions.acquire(idle.id, idle.caller)
		g.sessions.acquire(newest.id, newest.caller)
		if _, added := open(); added {
			t.Error("a session in use was ended to make room")
		}
	})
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
