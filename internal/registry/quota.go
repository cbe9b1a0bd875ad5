package registry

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxStreams limits the streams of one caller.
const maxStreams = 1024

// A Quota enforces the limits on one principal: the rate of its calls, and how much it may have open
// at a time. Each method takes the current limits, so that a reload applies to existing callers too. A
// Quota is safe for concurrent use, and the zero value has nothing in use.
type Quota struct {
	// Notifications counts those that wait to be written to the principal's streams.
	Notifications wire.SharedBacklog

	mu             sync.Mutex // guards the fields below
	open           Usage      // taken and not yet released
	fullAt         time.Time  // when the rate bucket is full again
	refusalNotedAt time.Time  // when NoteRefusal last returned true
}

// Usage is an amount of the resources that an HTTP request holds while it is open.
type Usage struct {
	Requests int // requests that wait for an answer
	Streams  int // long-lived streams of notifications
}

// Plus returns the sum of two usages.
func (u Usage) Plus(more Usage) Usage {
	return Usage{u.Requests + more.Requests, u.Streams + more.Streams}
}

// A LimitError says that a request would exceed its caller's quota, and how long to wait before
// retrying it.
type LimitError struct {
	Reason     string
	RetryAfter time.Duration
}

func (e *LimitError) Error() string { return e.Reason }

// ProtocolError returns the error to send to the client.
func (e *LimitError) ProtocolError() *wire.Error {
	return wire.Errorf(wire.CodeInvalidRequest, "the request did not run, because %s; try again in %.0f s", e.Reason, math.Ceil(e.RetryAfter.Seconds()))
}

// ResultDiscarded returns the failure for a call that ran, but whose result exceeded the limit.
func (e *LimitError) ResultDiscarded() error {
	return &Failure{Text: fmt.Sprintf("The call ran, but its result was discarded, because %s. Check its effect before repeating it.", e.Reason)}
}

// Take reserves all of u, or nothing if that would exceed a limit. What it reserves must be given back
// with [Quota.Release].
func (q *Quota) Take(u Usage, limits *config.Limits) *LimitError {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case u.Requests > 0 && q.open.Requests+u.Requests > limits.OpenCalls:
		return &LimitError{fmt.Sprintf("a caller may have %d requests open (talaria.limits.open_calls)", limits.OpenCalls), time.Second}
	case u.Streams > 0 && q.open.Streams+u.Streams > maxStreams:
		return &LimitError{fmt.Sprintf("a caller may have %d streams open", maxStreams), 10 * time.Second}
	}
	q.open = q.open.Plus(u)
	return nil
}

// CountCall counts one call against a rate in calls a minute, or 0 for no limit. If the call is over
// the rate, it returns an error and does not count it.
func (q *Quota) CountCall(rate int) *LimitError {
	q.mu.Lock()
	defer q.mu.Unlock()
	fullAt, exceeded := q.afterCallsLocked(1, rate)
	if exceeded == nil {
		q.fullAt = fullAt
	}
	return exceeded
}

// CheckCalls returns an error if the rate would not allow that many calls now. It does not count them.
func (q *Quota) CheckCalls(calls, rate int) *LimitError {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, exceeded := q.afterCallsLocked(calls, rate)
	return exceeded
}

// afterCallsLocked returns the value that fullAt would have after more calls.
//
// The rate is a token bucket that holds one minute's calls, so that many may come at once. Only the
// time at which the bucket is full again is stored. Each call moves that time forward, and it may
// never be more than a minute away.
func (q *Quota) afterCallsLocked(calls, rate int) (fullAt time.Time, _ *LimitError) {
	if rate <= 0 || calls == 0 {
		return q.fullAt, nil
	}
	now := time.Now()
	refillTime := max(q.fullAt.Sub(now), 0) + time.Duration(calls)*(time.Minute/time.Duration(rate))
	if refillTime > time.Minute {
		return q.fullAt, &LimitError{fmt.Sprintf("this caller may make %d calls a minute", rate), min(refillTime-time.Minute, time.Minute)}
	}
	return now.Add(refillTime), nil
}

// Release gives back what [Quota.Take] reserved.
func (q *Quota) Release(u Usage) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.open = Usage{Requests: q.open.Requests - u.Requests, Streams: q.open.Streams - u.Streams}
}

// Idle reports whether nothing is open and the rate bucket is full, so that the quota can be
// discarded.
func (q *Quota) Idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.open == Usage{} && !q.fullAt.After(time.Now())
}

// NoteRefusal reports whether a call that was over the rate is the first such call in a minute.
func (q *Quota) NoteRefusal() (first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.refusalNotedAt) < time.Minute {
		return false
	}
	q.refusalNotedAt = time.Now()
	return true
}
