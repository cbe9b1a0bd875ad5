package script

import (
	"sync"

	"github.com/talaria-mcp/talaria/internal/awake"
)

// A clock counts a script's time. It is paused while the script is idle and one of its calls waits for a
// person. A script that computes meanwhile is therefore still stopped in time. It is safe for concurrent use.
type clock struct {
	timer awake.Timer

	mu      sync.Mutex // guards the fields below
	idle    bool
	waiting int // how many calls wait for a person
	paused  bool
}

func (c *clock) setIdle(idle bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = idle
	c.updateLocked()
}

func (c *clock) addWaiting(calls int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting += calls
	c.updateLocked()
}

func (c *clock) updateLocked() {
	paused := c.idle && c.waiting > 0
	switch {
	case paused && !c.paused:
		c.timer.Hold()
	case !paused && c.paused:
		c.timer.Release()
	}
	c.paused = paused
}
