package platform

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrOff is what [Kind.New] returns when the variables turn the platform off.
var ErrOff = errors.New("it is turned off")

// A Fault says what became of a request that failed.
type Fault int

// The faults. All but Unknown promise that nothing was posted.
const (
	// Unknown may have taken effect: a timeout, a cut connection, a 5xx, an unreadable answer.
	Unknown Fault = iota
	// NotSent did not reach the platform, and may work if tried again.
	NotSent
	// RateLimited may be tried again after [Error.RetryAfter].
	RateLimited
	// Refused would fail again: a bad token, an unknown chat, a missing right.
	Refused
)

// An Error is a failure whose effect is known.
type Error struct {
	Fault Fault
	// RetryAfter is the wait that the platform asked for. Zero leaves it to the caller.
	RetryAfter time.Duration
	Err        error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an [*Error]. Its text should say what to try, where that is known.
func Errorf(fault Fault, format string, args ...any) error {
	return &Error{Fault: fault, Err: fmt.Errorf(format, args...)}
}

// RateLimitError returns a [RateLimited] error.
func RateLimitError(retryAfter time.Duration) error {
	return &Error{Fault: RateLimited, RetryAfter: retryAfter, Err: errors.New("the platform's rate limit was reached")}
}

// FaultOf returns what an error says of its request, and the wait that it asks for.
func FaultOf(err error) (Fault, time.Duration) {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Fault, e.RetryAfter
	}
	return Unknown, 0
}

// MarkNotSent marks the failure of a step before the post: [Unknown] becomes [NotSent].
func MarkNotSent(err error) error {
	if fault, _ := FaultOf(err); err == nil || fault != Unknown {
		return err
	}
	return &Error{Fault: NotSent, Err: err}
}

// Seconds turns a platform's count of seconds into a wait of at most a day.
func Seconds(n float64) time.Duration {
	if n > 0 { // not NaN
		return time.Duration(min(n, 24*60*60) * float64(time.Second))
	}
	return 0
}

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// RetryRateLimits runs a request that only reads, up to 4 times while it meets rate limits
// of at most 30 seconds.
func RetryRateLimits(ctx context.Context, request func() error) error {
	for attempt := 1; ; attempt++ {
		err := request()
		fault, wait := FaultOf(err)
		if fault != RateLimited || attempt == 4 || wait > 30*time.Second {
			return err
		}
		if wait == 0 {
			wait = time.Second
		}
		if Sleep(ctx, wait) != nil {
			return err
		}
	}
}
