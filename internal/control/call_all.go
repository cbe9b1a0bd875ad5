package control

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
)

// Timeouts for [Method.CallAll].
const (
	QueryTimeout  = 5 * time.Second // for a method that only reads
	ReloadTimeout = 20 * time.Second
)

// A Reply is what one instance returned from a call. Exactly one of Out and Err is set.
type Reply[Out any] struct {
	PID int
	Out *Out
	Err error
}

// CallAll calls the method on all of a home's instances concurrently, and waits
// for them until the timeout. Instances that have exited are left out.
func (m Method[In, Out]) CallAll(ctx context.Context, home config.Home, in In, timeout time.Duration) ([]Reply[Out], error) {
	instances, err := Instances(home)
	if err != nil {
		return nil, err
	}
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	replies := make([]Reply[Out], len(instances))
	var calls sync.WaitGroup
	for i, instance := range instances {
		calls.Go(func() {
			out, err := m.Call(callCtx, instance, in)
			replies[i] = Reply[Out]{PID: instance.PID, Err: err}
			if err == nil {
				replies[i].Out = &out
			}
		})
	}
	calls.Wait()
	return slices.DeleteFunc(replies, func(r Reply[Out]) bool { return errors.Is(r.Err, ErrGone) }), ctx.Err()
}
