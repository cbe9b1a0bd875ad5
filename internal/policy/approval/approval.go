// Package approval holds a call until a person says yes. The request lives in
// the store, so that any process on the home can answer it.
package approval

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const (
	// Lifetime is how long a request can be answered, and a yes can be used.
	Lifetime = 10 * time.Minute
	// heartbeatInterval is how often a waiting call sends progress and shows that its caller is there.
	heartbeatInterval = 5 * time.Second
	presenceTimeout   = 3 * heartbeatInterval
	// maxArgumentBytes bounds what one request keeps in the store.
	maxArgumentBytes = 4 << 20
)

// A Broker takes the requests of one process.
type Broker struct {
	Store  *store.Store
	Logger *slog.Logger
	// OnWaiting, if set, is told of each request that begins to wait. It must not block.
	OnWaiting func(store.Request)
}

// Await returns nil once a person has allowed the call, as it is routed now.
// Anything else, a failure of the store included, means that it must not run.
func (b *Broker) Await(ctx context.Context, call *registry.Call) error {
	e, arguments := call.Entry, call.Params.Object("arguments").JSON()
	r := &store.Request{
		Principal: call.Caller.Principal, Server: e.Server, Tool: e.Item.Name, Digest: e.Item.Digest, Arguments: arguments,
		CallDigest: wire.Digest(wire.Array(wire.Quote(call.Caller.Principal), wire.Quote(e.Server), wire.Quote(e.Item.Digest), arguments)),
		Expires:    time.Now().Add(Lifetime),
	}
	decision, err := b.Store.ClaimDecision(ctx, r)
	if err == nil && decision == "" {
		decision, err = b.wait(ctx, call, r)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, store.ErrTooManyWaiting):
		return refusal("%d of your calls wait for approval already. Ask the user to answer those first.", store.MaxWaiting)
	case errors.Is(err, errTooLarge):
		return refusal("It needs a person's approval, and its arguments are too large to ask about (over %d MiB).", maxArgumentBytes>>20)
	case err != nil:
		b.Logger.Error("a call that needs approval did not run", "server", e.Server, "tool", e.Item.Name, "error", err)
		return refusal("It needs a person's approval, and Talaria's database failed. Tell the user to run: talaria check")
	case decision == store.Deny:
		return refusal("The user denied it. Do not repeat it, or reach the same end another way, unless the user asks.")
	case decision == "":
		return refusal("It needs a person's approval, and nobody answered within %d minutes. Ask the user before trying again.", int(Lifetime.Minutes()))
	}
	return nil
}

var errTooLarge = errors.New("the arguments are too large")

func refusal(format string, args ...any) error {
	return &registry.Failure{Text: "The call did not run. " + fmt.Sprintf(format, args...), Unapproved: true}
}

// wait returns "" if the request expires.
func (b *Broker) wait(ctx context.Context, call *registry.Call, r *store.Request) (decision store.Decision, err error) {
	if len(r.Arguments) > maxArgumentBytes {
		return "", errTooLarge
	}
	if err := b.Store.SubmitRequest(ctx, r, time.Now().Add(presenceTimeout)); err != nil {
		return "", err
	}
	defer func() {
		if decision == "" {
			b.markCallerGone(ctx, r)
		}
	}()
	b.Logger.Info("a call waits for approval", "server", r.Server, "tool", r.Tool, "answer", "talaria approvals allow "+r.ID)
	if b.OnWaiting != nil {
		b.OnWaiting(*r)
	}
	registry.NotifyQueued(call.Peer) // The caller's next calls need not wait for this one.

	var asking sync.WaitGroup
	defer asking.Wait()
	open, end := context.WithDeadline(ctx, r.Expires)
	defer end()
	failed := make(chan error, 1)
	asking.Go(func() {
		if err := b.askClient(open, call, r); err != nil && open.Err() == nil {
			failed <- err
		}
	})
	changed, stop := b.Store.Watch(store.TopicApprovals)
	defer stop()
	beats := time.NewTicker(heartbeatInterval)
	defer beats.Stop()
	reportProgress(call, r, 0)
	for beat := 1; decision == "" && err == nil; {
		select {
		case <-open.Done():
			return "", nil
		case err = <-failed:
		case <-changed:
			decision, err = b.Store.ClaimDecision(ctx, r)
		case <-beats.C:
			reportProgress(call, r, beat)
			beat++
			if err = b.Store.SetCallerWaitingUntil(ctx, r.ID, time.Now().Add(presenceTimeout)); err == nil {
				decision, err = b.Store.ClaimDecision(ctx, r) // the caller of an allowed twin may have died
			}
		}
	}
	return decision, err
}

// markCallerGone lets a later yes cover the caller's retry. If it fails, the heartbeat's end does the same.
func (b *Broker) markCallerGone(ctx context.Context, r *store.Request) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = b.Store.SetCallerWaitingUntil(ctx, r.ID, time.Time{})
}

// reportProgress keeps a client's own timeout from running out. The numbers stay
// tiny, since progress must keep growing once the server reports its own.
func reportProgress(call *registry.Call, r *store.Request, beat int) {
	if token := call.Params.Meta().Get("progressToken"); token != nil {
		call.Peer.Notify(wire.Progress, wire.Object{}.With("progressToken", token).With("progress", fmt.Appendf(nil, "0.%06d", beat)).
			WithText("message", "Waiting for approval: talaria approvals allow "+r.ID))
	}
}
