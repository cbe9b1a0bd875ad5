package messaging

import (
	"context"
	"maps"
	"sync"
	"time"
)

// sendLocks lets one message at a time go to each chat, so that the parts of two never mix.
type sendLocks struct {
	mu     sync.Mutex // guards all, and each lane's users
	byChat map[string]*sendLock
}

type sendLock struct {
	semaphore chan struct{}
	users     int
	// limitedUntil is when the platform takes messages again. It belongs to whoever has the turn.
	limitedUntil time.Time
}

func (ls *sendLocks) acquire(ctx context.Context, chat string) (_ *sendLock, leave func(), err error) {
	ls.mu.Lock()
	maps.DeleteFunc(ls.byChat, func(_ string, l *sendLock) bool { return l.users == 0 && time.Until(l.limitedUntil) <= 0 })
	l := ls.byChat[chat]
	if l == nil {
		l = &sendLock{semaphore: make(chan struct{}, 1)}
		if ls.byChat == nil {
			ls.byChat = map[string]*sendLock{}
		}
		ls.byChat[chat] = l
	}
	l.users++
	ls.mu.Unlock()
	done := func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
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
