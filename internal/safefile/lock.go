package safefile

import (
	"context"
	"fmt"
	"time"

	"github.com/gofrs/flock"
)

const lockRetryInterval = 10 * time.Millisecond

// Lock waits for an exclusive lock on path, which it creates if need be. The
// lock excludes other goroutines as well as other processes, and lasts until
// unlock is called or the process ends. Calling unlock again does nothing.
//
// Lock a file kept for that purpose, such as "config.yaml.lock": [Write]
// replaces a file, and its lock would stay with the old one.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, lockRetryInterval); err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// TryLock is like [Lock], but does not wait. If the lock is taken, ok is false and unlock is nil.
func TryLock(path string) (unlock func(), ok bool, err error) {
	lock := flock.New(path)
	ok, err = lock.TryLock()
	if err != nil {
		return nil, false, fmt.Errorf("lock %s: %w", path, err)
	}
	if !ok {
		return nil, false, nil
	}
	return func() { _ = lock.Unlock() }, true, nil
}
