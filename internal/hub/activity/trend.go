package activity

import (
	"sync"
	"time"
)

// TrendMinutes is how far back a [Trend] goes.
const TrendMinutes = 30

// A Minute sums up the calls to one server that ended in it.
type Minute struct {
	Calls        int
	Errors       int     // those among them whose outcome is error or failed
	Milliseconds float64 // of all together

	number int64 // since the epoch
}

// A Trend counts each server's recent calls in memory. The zero value is ready.
type Trend struct {
	mu      sync.Mutex // guards servers
	servers map[string]*[TrendMinutes]Minute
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
	if m.Milliseconds += r.Milliseconds; r.Outcome == Error || r.Outcome == Failed {
		m.Errors++
	}
}

// Of returns a server's minutes, of which the last is the present one.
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
