package upstream

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

type outcome int

const (
	answered     outcome = iota // even with an error
	inconclusive                // says nothing of the server's health
	timedOut
	transportFailed // the transport failed under the call
	unreachable     // there was no connection
)

// A breaker pauses calls to a server that keeps failing.
type breaker struct {
	mu        sync.Mutex // guards what follows
	failures  int        // in a row
	last      outcome
	epoch     int // grows with each counted failure
	resets    int
	openUntil time.Time
	probing   bool
}

// A ticket admits one call, whose outcome must be recorded.
type ticket struct {
	epoch, resets int
	probe         bool
}

func (b *breaker) admit(server string) (ticket, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.openUntil.IsZero() {
		return ticket{epoch: b.epoch, resets: b.resets}, nil
	}
	if time.Until(b.openUntil) <= 0 && !b.probing {
		b.probing = true
		return ticket{b.epoch, b.resets, true}, nil
	}
	return ticket{}, b.refusalLocked(server)
}

// Paused returns why no call should wait for the server, or nil while its breaker is closed.
func (s *Server) Paused() error {
	s.breaker.mu.Lock()
	defer s.breaker.mu.Unlock()
	if s.breaker.openUntil.IsZero() {
		return nil
	}
	return s.breaker.refusalLocked(s.name)
}

func (b *breaker) refusalLocked(server string) error {
	return &registry.Failure{Text: fmt.Sprintf(
		"MCP server '%s' is unreachable after %d consecutive failures. Retry in ~%ds. Do NOT retry this tool yet: use another approach, or ask the user to check the server.",
		server, b.failures, max(1, int(math.Ceil(time.Until(b.openUntil).Seconds()))))}
}

// record reports whether the outcome opened the breaker.
func (b *breaker) record(t ticket, result outcome, settings config.Breaker) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.resets != b.resets { // the call was to the server as it used to be configured
		return false
	}
	if t.probe {
		b.probing = false
	}
	switch {
	case result == answered:
		b.failures, b.openUntil = 0, time.Time{}
	case result == inconclusive:
	case result != timedOut && t.epoch != b.epoch && !t.probe:
		// Calls that were under way together fell to the same fault.
	default:
		b.failures, b.epoch, b.last = b.failures+1, b.epoch+1, result
		if settings.Failures > 0 && b.failures >= settings.Failures {
			b.openUntil = time.Now().Add(settings.Cooldown)
			return true
		}
	}
	return false
}

// reconnected ends a cooldown that was only waiting for the server to come back.
func (b *breaker) reconnected() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.last == unreachable && !b.openUntil.IsZero() {
		b.openUntil = time.Now()
	}
}

func (b *breaker) reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures, b.resets, b.openUntil, b.probing = 0, b.resets+1, time.Time{}, false
}

// BreakerStatus is the state of a server's breaker.
type BreakerStatus struct {
	State     string    `json:"state"` // closed, open or half-open
	Failures  int       `json:"failures"`
	OpenUntil time.Time `json:"open_until,omitzero"`
}

func (b *breaker) status() BreakerStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.openUntil.IsZero():
		return BreakerStatus{State: "closed", Failures: b.failures}
	case time.Until(b.openUntil) > 0:
		return BreakerStatus{"open", b.failures, b.openUntil}
	}
	return BreakerStatus{State: "half-open", Failures: b.failures}
}
