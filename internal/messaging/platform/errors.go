package platform

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrOff is what [Kind.New] returns when the variables turn the platform off.
var ErrOff = errors.New("it is turned off")

// A Fault classifies a failed request by whether it may have taken effect and whether it can be
// retried.
type Fault int

// Every fault except Unknown guarantees that nothing was posted.
const (
	// Unknown means that the request may have taken effect, as after a timeout, a broken
	// connection, a 5xx status or an unreadable response.
	Unknown Fault = iota
	// NotSent means that the request did not reach the platform, and may succeed if retried.
	NotSent
	// RateLimited means that the request may be retried after [Error.RetryAfter].
	RateLimited
	// Refused means that the request would fail again, as with a bad token, an unknown chat or a
	// missing permission.
	Refused
)

// An Error is a failure together with its [Fault].
type Error struct {
	Fault Fault
	// RetryAfter is the wait that the platform asked for. If it is zero, the caller chooses one.
	RetryAfter time.Duration
	Err        error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an [*Error]. Its text should say what to try, where that is known.
func Errorf(fault Fault, format string, args ...any) error {
	return &Error{Fault: fault, Err: fmt.Errorf(format, args...)}
}

// RateLimitError returns an error with the fault [RateLimited].
func RateLimitError(retryAfter time.Duration) error {
	return &Error{Fault: RateLimited, RetryAfter: retryAfter, Err: errors.New("the platform's rate limit was reached")}
}

// FaultOf returns an error's fault and its [Error.RetryAfter]. For any error that does not wrap an
// [*Error], including nil, the fault is [Unknown].
func FaultOf(err error) (Fault, time.Duration) {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Fault, e.RetryAfter
	}
	return Unknown, 0
}

// MarkNotSent changes the fault [Unknown] to [NotSent], and returns other errors as they are. Use
// it for the failure of a step that comes before the post itself.
func MarkNotSent(err error) error {
	if fault, _ := FaultOf(err); err == nil || fault != Unknown {
		return err
	}
	return &Error{Fault: NotSent, Err: err}
}

// Seconds converts a number of seconds from a platform to a duration between zero and one day.
func Seconds(n float64) time.Duration {
	if n > 0 { // false for NaN too
		return time.Duration(min(n, 24*60*60) * float64(time.Second))
	}
	return 0
}

// Sleep waits for d. If ctx ends first, it returns the cause.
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

// RetryRateLimits calls request, and calls it again after a rate limit of at most 30 seconds, for
// up to 4 attempts in all. The request must be safe to repeat.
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
