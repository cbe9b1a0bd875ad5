package authserver

import (
	"maps"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
)

// The rates of one process. A minute's worth may come at once.
const (
	wrongTokensPerMinute = 10 // from one network address
	consentsPerMinute    = 10 // with one token
	refreshesPerMinute   = 30 // of one authorization
)

// maxLimiterKeys limits the keys that a limiter remembers.
const maxLimiterKeys = 10_000

// A limiter limits the rate of events separately for each key. It is safe for concurrent use.
type limiter struct {
	perMinute int

	mu    sync.Mutex // guards byKey
	byKey map[string]*registry.Quota
}

func newLimiter(perMinute int) *limiter {
	return &limiter{perMinute: perMinute, byKey: map[string]*registry.Quota{}}
}

// allow counts an event, and reports whether it is within its key's rate.
func (l *limiter) allow(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byKey[key] == nil {
		if len(l.byKey) >= maxLimiterKeys {
			l.makeRoomLocked()
		}
		l.byKey[key] = new(registry.Quota)
	}
	return l.byKey[key].CountCall(l.perMinute) == nil
}

// makeRoomLocked forgets the keys without recent events, or all keys if most have some. Refusing new
// keys instead would let a flood keep others out.
func (l *limiter) makeRoomLocked() {
	maps.DeleteFunc(l.byKey, func(_ string, q *registry.Quota) bool { return q.Idle() })
	if len(l.byKey) > maxLimiterKeys/2 {
		clear(l.byKey)
	}
}
