package upstream

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// stableAfter is how long a connection must last for its loss to be retried without a delay.
const stableAfter = 30 * time.Second

// health is the evidence on whether one connection's server is alive. It is safe for concurrent
// use, and a call that is answered touches only its atomic fields.
//
// A server that sends nothing may be hung or just busy, so health tracks which calls can explain
// a silence. A call that began after a keepalive went unanswered can't. Otherwise callers who keep
// retrying would hide a hung server forever.
type health struct {
	started         time.Time
	probeNow        signal // asks the keepalive goroutine for a probe
	intervalChanged signal // asks it to read keepalive_interval again

	received     atomic.Int64 // the number of messages received
	answeredCall atomic.Bool
	// lostHandshake is the text with which the server refuses every request, once it is known to
	// have lost the handshake. See [conn.forgotHandshake].
	lostHandshake atomic.Pointer[string]

	mu             sync.Mutex // guards the fields below
	unansweredAt   time.Time  // when the first probe of the current silence timed out
	receivedBefore int64      // the value of received when that probe was sent
	abandonedAt    time.Time  // when a call was last abandoned
	workingUntil   time.Time  // until when an abandoned call explains a silence
}

func newHealth() *health {
	return &health{started: time.Now(), probeNow: newSignal(), intervalChanged: newSignal()}
}

// noteCall records how a call ended, and asks for a probe if the server may be at fault.
func (h *health) noteCall(result outcome) {
	switch result {
	case answered:
		h.answeredCall.Store(true)
	case transportFailed, timedOut:
		h.probeNow.raise()
	default:
	}
}

// wasStable reports whether the connection answered a call or lasted for stableAfter.
func (h *health) wasStable() bool {
	return h.answeredCall.Load() || time.Since(h.started) > stableAfter
}

// noteUnansweredProbe records that a probe timed out. received is the count from when it was sent.
func (h *health) noteUnansweredProbe(received int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.stillSilentLocked(received) {
		h.unansweredAt = time.Now()
		h.receivedBefore = received
	}
}

// noteAbandoned records that nobody waits for call any more, though the server may still work on it.
func (h *health) noteAbandoned(call *inflightCall) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.abandonedAt = time.Now()
	if h.explainsSilenceLocked(call) {
		h.workingUntil = h.abandonedAt.Add(abandonedCallGrace)
	}
}

// abandonedSince reports whether a call was abandoned after t.
func (h *health) abandonedSince(t time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.abandonedAt.After(t)
}

// mayBeBusy reports whether one of the unfinished calls, or an abandoned one, explains a silence.
func (h *health) mayBeBusy(unfinished []*inflightCall) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Now().Before(h.workingUntil) || slices.ContainsFunc(unfinished, h.explainsSilenceLocked)
}

// stillSilentLocked reports whether a probe went unanswered and nothing has arrived since.
func (h *health) stillSilentLocked(received int64) bool {
	return !h.unansweredAt.IsZero() && h.receivedBefore == received
}

func (h *health) explainsSilenceLocked(call *inflightCall) bool {
	return !h.stillSilentLocked(h.received.Load()) || !call.began.After(h.unansweredAt)
}
