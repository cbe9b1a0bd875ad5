package platform

import (
	"sync"
	"time"
)

const (
	maxCacheEntries = 4096
	cacheLifetime   = 10 * time.Minute
)

// A Cache keeps the results of look-ups, such as users' names, for ten minutes. It is emptied when
// it is full. Its zero value is ready to use, and it is safe for concurrent use.
type Cache[T any] struct {
	mu      sync.Mutex // guards entries, and is not held during a look-up
	entries map[string]cacheEntry[T]
}

type cacheEntry[T any] struct {
	value T
	at    time.Time
}

// Get returns the cached value for key, or else calls lookUp and caches its result. Errors are not
// cached.
func (c *Cache[T]) Get(key string, lookUp func() (T, error)) (T, error) {
	c.mu.Lock()
	entry, ok := c.entries[key]
	c.mu.Unlock()
	if ok && time.Since(entry.at) < cacheLifetime {
		return entry.value, nil
	}
	value, err := lookUp()
	if err != nil {
		return value, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || len(c.entries) >= maxCacheEntries {
		c.entries = map[string]cacheEntry[T]{}
	}
	c.entries[key] = cacheEntry[T]{value, time.Now()}
	return value, nil
}

// Forget removes a key whose value is known to have changed.
func (c *Cache[T]) Forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, key)
}
