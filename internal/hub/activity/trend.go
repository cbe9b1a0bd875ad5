package activity

import (
	"sync"
	"time"
)

// TrendMinutes is the number of minutes that a [Trend] covers.
const TrendMinutes = 30

// A Minute has the totals of the calls to one server that ended within one minute.
type Minute struct {
	Calls        int
	Errors       int     // the calls whose outcome is Error or Failed
	Milliseconds float64 // the sum of the calls' durations

	number int64 // which minute this is, counted from the Unix epoch
}

// A Trend counts each server's recent calls in memory. It is safe for concurrent use, and the zero
// value is empty.
type Trend struct {
	mu      sync.Mutex                       // guards servers
	servers map[string]*[TrendMinutes]Minute // a ring buffer for each server, indexed by the minute's number
}

// Add counts a call that has just ended.
func (t *Trend) Add(r *Record) {
	now := time.Now().Unix() / 60
	t.mu.Lock()
	defer t.mu.Unlock()
	ring := t.servers[r.Server]
	if ring == nil {
		if t.servers == nil {
			t.servers = map[string]*[TrendMinutes]Minute{}
		}
		ring = new([TrendMinutes]Minute)
		t.servers[r.Server] = ring
	}
	m := &ring[now%TrendMinutes]
	if m.number != now {
		*m = Minute{number: now}
	}
	m.Calls++
	m.Milliseconds += r.Milliseconds
	if r.Outcome == Error || r.Outcome == Failed {
		m.Errors++
	}
}

// Of returns a server's totals for each minute, oldest first. The last is the current minute.
func (t *Trend) Of(server string) (minutes [TrendMinutes]Minute) {
	now := time.Now().Unix() / 60
	t.mu.Lock()
	defer t.mu.Unlock()
	if ring := t.servers[server]; ring != nil {
		for _, m := range ring {
			if age := now - m.number; age >= 0 && age < TrendMinutes {
				minutes[TrendMinutes-1-age] = m
			}
		}
	}
	return minutes
}
