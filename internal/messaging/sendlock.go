package messaging

import (
	"context"
	"maps"
	"sync"
	"time"
)

// sendLocks has a lock for each chat, so that the parts of two messages are never interleaved. Its
// zero value is ready to use.
type sendLocks struct {
	mu     sync.Mutex // guards byChat, and the users field of each lock
	byChat map[string]*sendLock
}

// A sendLock is the lock for sending to one chat.
type sendLock struct {
	semaphore chan struct{} // has capacity 1, and is full while the lock is taken
	users     int           // the number of goroutines that have the lock or wait for it
	// limitedUntil is when the platform's rate limit for the chat ends. Only the goroutine that has
	// the lock may change it.
	limitedUntil time.Time
}

// acquire waits for a chat's lock, or for ctx to end. The caller must call release.
func (locks *sendLocks) acquire(ctx context.Context, chat string) (_ *sendLock, release func(), err error) {
	locks.mu.Lock()
	// Forget the locks that nobody uses, unless they record a rate limit that still applies.
	maps.DeleteFunc(locks.byChat, func(_ string, l *sendLock) bool { return l.users == 0 && time.Until(l.limitedUntil) <= 0 })
	l := locks.byChat[chat]
	if l == nil {
		l = &sendLock{semaphore: make(chan struct{}, 1)}
		if locks.byChat == nil {
			locks.byChat = map[string]*sendLock{}
		}
		locks.byChat[chat] = l
	}
	l.users++
	locks.mu.Unlock()
	done := func() {
		locks.mu.Lock()
		defer locks.mu.Unlock()
		l.users--
	}
	select {
	case l.semaphore <- struct{}{}:
		return l, func() {
			<-l.semaphore
			done()
		}, nil
	case <-ctx.Done():
		done()
		return nil, nil, context.Cause(ctx)
	}
}
