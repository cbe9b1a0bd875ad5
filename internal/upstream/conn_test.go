package upstream

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A lateDoneContext context is cancelled some time before those who wait on it learn so.
type lateDoneContext struct {
	context.Context
	woken <-chan struct{}
}

func (c lateDoneContext) Done() <-chan struct{} { return c.woken }

func TestAnAnswerThatOvertakesTheCancellationIsNoResult(t *testing.T) {
	inFakeTime(t, behavior{}, nil, func(t *testing.T, r *fixture) {
		ctx, cancel := context.WithCancelCause(t.Context())
		woken := make(chan struct{})
		time.AfterFunc(time.Second, func() { cancel(nil) })
		time.AfterFunc(3*time.Second, func() { close(woken) })
		c, err := r.supervisor.acquire(ctx)
		if err != nil {
			t.Fatal(err)
		}
		defer r.supervisor.release(c)
		_, err = c.ownRequest(lateDoneContext{ctx, woken}, wire.CallTool, wire.Object{}.WithText("name", "2s"))
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v, want the cancellation", err)
		}
	})
}
