package upstream

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// An outcome is what a finished call shows about the server's health.
type outcome int

const (
	answered        outcome = iota // the server responded, even if with an error
	inconclusive                   // the call shows nothing, for example because it was cancelled
	timedOut                       // the server did not respond within the call's timeout
	transportFailed                // the connection failed during the call
	unreachable                    // there was no connection
)

// A breaker is a circuit breaker: it pauses calls to a server that keeps failing. It opens after
// several failures in a row. After the cooldown it is half-open, and admits one call at a time as
// a probe. The zero value is closed, and is safe for concurrent use.
type breaker struct {
	mu        sync.Mutex // guards the fields below
	failures  int        // consecutive failures
	last      outcome    // the kind of the last counted failure
	epoch     int        // increases with each counted failure
	resets    int        // increases with each reset
	openUntil time.Time  // the end of the cooldown; zero while the breaker is closed
	probing   bool       // whether a probe is in flight
}

// A ticket is the breaker's state when it admitted a call. It must be passed to record.
type ticket struct {
	epoch, resets int
	probe         bool
}

// admit returns a ticket for one call, or the error to give the caller while calls are paused.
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

// paused returns nil while the breaker is closed, and otherwise the error to give a caller.
func (b *breaker) paused(server string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.openUntil.IsZero() {
		return nil
	}
	return b.refusalLocked(server)
}

func (b *breaker) refusalLocked(server string) error {
	return &registry.Failure{Text: fmt.Sprintf(
		"MCP server '%s' is unreachable after %d consecutive failures. Retry in ~%ds. Do NOT retry this tool yet: use another approach, or ask the user to check the server.",
		server, b.failures, max(1, int(math.Ceil(time.Until(b.openUntil).Seconds()))))}
}

// record counts the outcome of an admitted call, and reports whether it opened the breaker.
func (b *breaker) record(t ticket, result outcome, settings config.Breaker) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t.resets != b.resets { // The call was made with the server's previous settings.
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
		// A failure was counted while this call was in flight, so both probably had the same cause.
	default:
		b.failures++
		b.epoch++
		b.last = result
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

// reset closes the breaker, and makes it ignore the outcomes of calls that are in flight.
func (b *breaker) reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resets++
	b.failures = 0
	b.openUntil = time.Time{}
	b.probing = false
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
