package upstream

import (
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// A State is the stage of its life cycle that a server is in.
type State string

// The states of a server.
const (
	Starting State = "starting" // connecting and listing
	Ready    State = "ready"    // connected
	Idle     State = "idle"     // lazy or recycled; the next call starts it
	Down     State = "down"     // the last attempt or connection failed, and it is being retried
	// NeedsSignIn lasts until a token appears in the store, whichever process signed in.
	NeedsSignIn State = "needs-sign-in"
)

// Status describes a server at one moment.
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
	LastErrorAt  time.Time        `json:"last_error_at,omitzero"`
	Cause        string           `json:"cause,omitempty"`  // if the last error is an exit, the line of stderr that most likely says why
	Stderr       []string         `json:"stderr,omitempty"` // the last lines as of the last error, with those of its cause
	RetryAt      time.Time        `json:"retry_at,omitzero"`
	Sandbox      *SandboxStatus   `json:"sandbox,omitempty"` // nil unless it has been started in a sandbox
}

// ErrorWithCause returns the last error together with its cause. The cause is from the server's
// stderr, so the text is meant for the owner of the gateway.
func (s Status) ErrorWithCause() string {
	if s.Cause == "" {
		return s.LastError
	}
	return s.LastError + "; its stderr says: " + s.Cause
}

// ErrorIsPast reports whether the server has had an error, and has connected since.
func (s Status) ErrorIsPast() bool {
	return !s.LastErrorAt.IsZero() && (s.State == Ready || s.State == Idle)
}

// A statusTracker records a supervisor's state and its last failure. Only the supervisor's
// goroutine changes it, and any goroutine may read it.
type statusTracker struct {
	mu     sync.Mutex         // guards the fields below
	status Status             // without Protocol and Breaker, which other parts know
	need   *oauth.NeededError // the sign-in that was found to be needed since the last connection
}

// report returns the status, without the fields that do not apply to its state.
func (t *statusTracker) report() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := t.status
	if status.State != Down {
		status.RetryAt = time.Time{}
	}
	if status.State != Ready {
		status.Transport, status.PID = "", 0
	}
	return status
}

// neededSignIn returns the sign-in that the server waits for, or nil in any other state.
func (t *statusTracker) neededSignIn() *oauth.NeededError {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.status.State != NeedsSignIn {
		return nil
	}
	return t.need
}

// setState enters the state Starting or Idle.
func (t *statusTracker) setState(state State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.State, t.status.Since = state, time.Now()
}

// setReady records a new connection. The last error stays visible, unless it only asked for the
// sign-in that has now happened.
func (t *statusTracker) setReady(transport config.Transport, pid int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.State, t.status.Since = Ready, time.Now()
	t.status.Transport, t.status.PID = transport, pid
	t.status.Starts++
	if t.need != nil {
		t.need = nil
		t.status.LastError, t.status.LastErrorAt = "", time.Time{}
	}
}

// setDown records a failure, and reports whether the server was already down with the same text.
func (t *statusTracker) setDown(text string, stderr stderrReport, retryAfter time.Duration) (repeated bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	repeated = t.status.State == Down && t.status.LastError == text
	if t.status.State != Down {
		t.status.State, t.status.Since = Down, time.Now()
	}
	t.setErrorLocked(text, stderr)
	t.status.RetryAt = time.Now().Add(retryAfter)
	return repeated
}

// setNeedsSignIn records a needed sign-in, and reports whether the server was already in that state.
func (t *statusTracker) setNeedsSignIn(need *oauth.NeededError, text string) (repeated bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	repeated = t.status.State == NeedsSignIn
	if !repeated {
		t.status.State, t.status.Since = NeedsSignIn, time.Now()
	}
	t.need = need
	t.setErrorLocked(text, stderrReport{})
	return repeated
}

func (t *statusTracker) setErrorLocked(text string, stderr stderrReport) {
	t.status.LastError, t.status.LastErrorAt = text, time.Now()
	t.status.Cause, t.status.Stderr = stderr.cause, stderr.lines
}

// countFailedStart counts an attempt that ended without a connection.
func (t *statusTracker) countFailedStart() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.FailedStarts++
}
