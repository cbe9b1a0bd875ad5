package gateway

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAHandleOpensOnlyForItsPurposePrincipalAndProcess(t *testing.T) {
	s := newSealer("one")
	handle := s.seal(forTask, "ada", time.Hour, claims{Server: "files", Task: "t1"})
	if c, ok := s.open(forTask, "ada", handle); !ok || c.Server != "files" || c.Task != "t1" || c.Instance != "one" {
		t.Fatalf("opened as %+v, %v", c, ok)
	}
	refused := func(what string, by *sealer, use purpose, principal, handle string) {
		t.Helper()
		if _, ok := by.open(use, principal, handle); ok {
			t.Errorf("it opened %s", what)
		}
	}
	refused("for another purpose", s, forState, "ada", handle)
	refused("for another principal", s, forTask, "bob", handle)
	refused("in another process", newSealer("one"), forTask, "ada", handle)
	for i := range handle {
		other := "A"
		if strings.HasPrefix(handle[i:], other) {
			other = "B"
		}
		refused("when changed", s, forTask, "ada", handle[:i]+other+handle[i+1:])
		refused("when cut", s, forTask, "ada", handle[:i])
	}
}

func TestAHandleExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSealer("one")
		handle := s.seal(forState, "ada", stateLifetime, claims{})
		time.Sleep(stateLifetime)
		if _, ok := s.open(forState, "ada", handle); !ok {
			t.Error("it expired early")
		}
		time.Sleep(time.Second)
		if _, ok := s.open(forState, "ada", handle); ok {
			t.Error("it outlived its time")
		}
	})
}
