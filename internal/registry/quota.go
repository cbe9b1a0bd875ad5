package registry

import (
	"cmp"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Bounds on one caller that have no setting.
const (
	maxStreams = 1024
	// maxOpenMessages is how many messages of the largest size one caller's open requests may add up to.
	maxOpenMessages = 4
)

// A Quota is what one principal has in use. Each method takes the limits in
// force, so that a reload changes them for callers who are already there.
type Quota struct {
	// Rate, if set, replaces talaria.limits.calls_per_minute.
	Rate int

	mu     sync.Mutex // guards what follows
	open   Usage
	fullAt time.Time // when the rate bucket is full again
}

// A Usage is what one HTTP request takes from a quota.
type Usage struct {
	Requests int // that wait for an answer
	Streams  int
	Bytes    int
}

// Plus adds two demands.
func (d Usage) Plus(more Usage) Usage {
	return Usage{d.Requests + more.Requests, d.Streams + more.Streams, d.Bytes + more.Bytes}
}

// An LimitError is a demand that a quota has no room for just now.
type LimitError struct {
	Reason     string
	RetryAfter time.Duration
}

func (e *LimitError) Error() string { return e.Reason }

// ProtocolError returns the protocol error that tells a client of the excess.
func (e *LimitError) ProtocolError() *wire.Error {
	return wire.Errorf(wire.CodeInvalidRequest, "the request did not run, because %s; try again in %.0f s", e.Reason, math.Ceil(e.RetryAfter.Seconds()))
}

// Take admits all of a demand, which must then be released, or none of it.
func (q *Quota) Take(d Usage, limits *config.Limits) *LimitError {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case d.Requests > 0 && q.open.Requests+d.Requests > limits.OpenCalls:
		return &LimitError{fmt.Sprintf("a caller may have %d requests open (talaria.limits.open_calls)", limits.OpenCalls), time.Second}
	case d.Streams > 0 && q.open.Streams+d.Streams > maxStreams:
		return &LimitError{fmt.Sprintf("a caller may have %d streams open", maxStreams), 10 * time.Second}
	case d.Bytes > 0 && (q.open.Bytes+d.Bytes-1)/maxOpenMessages >= limits.MessageBytes:
		return &LimitError{fmt.Sprintf("a caller's open requests may add up to %d times talaria.limits.message_bytes", maxOpenMessages), time.Second}
	}
	q.open = q.open.Plus(d)
	return nil
}

// CountCall counts one call against the caller's rate, or says why it must not run.
func (q *Quota) CountCall(limits *config.Limits) *LimitError {
	q.mu.Lock()
	defer q.mu.Unlock()
	refilled, excess := q.afterCallsLocked(1, limits)
	if excess == nil {
		q.fullAt = refilled
	}
	return excess
}

// CheckCalls says why so many calls would not all be admitted now. It counts none of them.
func (q *Quota) CheckCalls(calls int, limits *config.Limits) *LimitError {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, excess := q.afterCallsLocked(calls, limits)
	return excess
}

// afterCallsLocked returns when the rate bucket would be full again after more calls.
// The bucket holds a minute's calls, so that many may come at once.
func (q *Quota) afterCallsLocked(calls int, limits *config.Limits) (refilled time.Time, _ *LimitError) {
	rate := cmp.Or(q.Rate, limits.CallsPerMinute)
	if rate <= 0 || calls == 0 {
		return q.fullAt, nil
	}
	now := time.Now()
	debt := max(q.fullAt.Sub(now), 0) + time.Duration(calls)*(time.Minute/time.Duration(rate))
	if debt > time.Minute {
		return q.fullAt, &LimitError{fmt.Sprintf("this caller may make %d calls a minute", rate), min(debt-time.Minute, time.Minute)}
	}
	return now.Add(debt), nil
}

// Release gives back what Take admitted.
func (q *Quota) Release(d Usage) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.open = Usage{Requests: q.open.Requests - d.Requests, Streams: q.open.Streams - d.Streams, Bytes: q.open.Bytes - d.Bytes}
}

// Idle reports whether a new quota would be no different.
func (q *Quota) Idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.open == Usage{} && !q.fullAt.After(time.Now())
}
