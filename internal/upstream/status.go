package upstream

import (
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A State is where a server stands.
type State string

// The states.
const (
	Starting State = "starting"
	Ready    State = "ready"
	Idle     State = "idle" // lazy or recycled: the next call starts it
	Down     State = "down" // being retried
	// NeedsSignIn ends when a token appears, whoever signed in.
	NeedsSignIn State = "needs-sign-in"
)

// Status is what there is to see of a server at one moment.
type Status struct {
	State        State            `json:"state"`
	Since        time.Time        `json:"since,omitzero"`
	Transport    config.Transport `json:"transport,omitempty"`
	Protocol     string           `json:"protocol,omitempty"`
	PID          int              `json:"pid,omitempty"`
	Starts       int              `json:"starts"`
	FailedStarts int              `json:"failed_starts"`
	Breaker      BreakerStatus    `json:"breaker,omitzero"`
	LastError    string           `json:"last_error,omitempty"`
	Stderr       []string         `json:"stderr,omitempty"` // its end, as of the last error
	RetryAt      time.Time        `json:"retry_at,omitzero"`
}

// Status returns the server's present state.
func (s *Server) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := Status{
		State: s.state, Since: s.since, Transport: s.config().Connection.Transport, Starts: s.starts,
		FailedStarts: s.failedStarts, Breaker: s.breaker.status(), LastError: s.lastErr, Stderr: s.lastTail,
	}
	if s.listing != nil {
		status.Protocol = s.listing.Version
	}
	if s.state == Down {
		status.RetryAt = s.retryAt
	}
	if s.state == Ready && s.conn != nil {
		status.PID, status.Transport = s.conn.pid, s.conn.kind
	}
	return status
}

// Listing returns what the server last listed, perhaps from the cache, or nil.
// settled is false until the first attempt to connect with the present settings
// has ended, unless none is due.
func (s *Server) Listing() (listing *registry.Listing, settled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listing, s.settled
}

// Tail returns the last lines of the newest process's stderr, redacted.
func (s *Server) Tail() []string { return s.stderr.lines() }
