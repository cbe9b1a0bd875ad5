// Package alarm watches deadlines that are nearly always met. A timer for each
// would be set and stopped on every call; an alarm is set once, for the earliest,
// and its owner looks at what is still open when it rings.
package alarm

import (
	"sync"
	"time"
)

// An Alarm is safe for concurrent use, and must be stopped.
type Alarm struct {
	ring func()

	mu      sync.Mutex // guards what follows
	timer   *time.Timer
	due     time.Time // zero unless it is set
	stopped bool
}

// New returns an alarm that is not set. ring runs in a goroutine of its own, and
// must set the alarm again for each deadline that is still ahead.
func New(ring func()) *Alarm { return &Alarm{ring: ring} }

// RingBy makes the alarm ring at the deadline, unless it is to ring earlier.
func (a *Alarm) RingBy(deadline time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopped || !a.due.IsZero() && !deadline.Before(a.due) {
		return
	}
	if a.due = deadline; a.timer == nil {
		a.timer = time.AfterFunc(time.Until(deadline), a.fire)
	} else {
		a.timer.Reset(time.Until(deadline))
	}
}

func (a *Alarm) fire() {
	a.mu.Lock()
	a.due = time.Time{}
	a.mu.Unlock()
	a.ring()
}

// Stop ends the alarm for good. A ring that has begun goes on.
func (a *Alarm) Stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopped = true; a.timer != nil {
		a.timer.Stop()
	}
}
