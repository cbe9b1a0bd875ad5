// Package approval makes a call wait until a person allows or denies it. The hub calls
// [Broker.Await] for each call that needs approval. The request is kept in the store, so that any
// process on the home can answer it: the command line, the console or a chat. A trusted client is
// also asked directly, through elicitation.
package approval

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const (
	// Lifetime is how long a request can be answered, and how long its approval can be used.
	Lifetime = 10 * time.Minute
	// heartbeatInterval is how often a waiting call sends progress to its client, and how often
	// the store is told which callers are still waiting.
	heartbeatInterval = 5 * time.Second
	// presenceTimeout is how long after the last heartbeat the caller counts as gone.
	presenceTimeout = 3 * heartbeatInterval
	// maxArgumentBytes bounds what one request keeps in the store.
	maxArgumentBytes = 4 << 20
)

// A Broker submits one process's approval requests and waits for their answers. It is safe for
// concurrent use, and its fields must not change once it is in use.
type Broker struct {
	Store    *store.Store
	Logger   *slog.Logger
	Redactor *redact.Redactor // for the fixed arguments, which may hold a secret from the config
	// OnWaiting, if set, is called for each request that begins to wait. It must not block.
	OnWaiting func(store.Request)
	// HomeFlags follow each command that is shown to the local user, so that it reaches this store.
	HomeFlags string

	submits submitQueue
	monitor monitor
}

// Await returns nil once a person has allowed the call, with its current arguments and tool
// definition. Any error means that the call must not run. That includes a failure of the store.
func (b *Broker) Await(ctx context.Context, call *registry.Call) error {
	e := call.Entry
	arguments := call.ShownArguments(b.Redactor)
	r := &store.Request{
		Principal: call.Caller.Principal, Client: call.ClientName, Project: call.Project,
		Server: e.ServerID(), Tool: e.Item.Name, Digest: e.Item.Digest, Arguments: arguments,
		Concern: call.Ruling.Concern(), CallDigest: callDigest(call, arguments),
		Expires: time.Now().Add(Lifetime),
	}
	// A grant, or the approval of an identical earlier request, may cover the call already.
	answer, err := b.Store.ClaimAnswer(ctx, r)
	if err == nil && answer.Decision == "" && call.View.ApprovalWait > 0 {
		answer, err = b.Store.ClaimDenial(ctx, r)
	}
	if err == nil && answer.Decision == "" {
		answer, err = b.wait(ctx, call, r)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, store.ErrTooManyWaiting):
		return refusal("%d of your calls wait for approval already. Ask the user to answer those first.", store.MaxWaiting)
	case errors.Is(err, store.ErrTooMuchWaiting):
		return refusal("The arguments of your calls that wait for approval would add up to more than %d MiB. Ask the user to answer those first.", store.MaxWaitingBytes>>20)
	case errors.Is(err, errTooLarge):
		return refusal("It needs a person's approval, and its arguments are too large to ask about (over %d MiB).", maxArgumentBytes>>20)
	case errors.Is(err, errStillWaiting):
		call.Reason = strings.TrimSpace(fmt.Sprintf("Its request %s had no answer after %v, and stayed open for a retry. %s", r.ID, call.View.ApprovalWait, r.Concern))
		return refusal("%sIt needs a person's approval, and is waiting as request %s. Ask the user to allow it in a terminal, and do not run this yourself:\n\n%s\n\n"+
			"Once they have, repeat the call with exactly the same arguments. The request expires in %v.",
			strings.TrimLeft(r.Concern+" ", " "), r.ID, b.allowCommandFor(r), time.Until(r.Expires).Round(time.Second))
	case err != nil:
		b.Logger.Error("a call that needs approval did not run", "server", e.Server, "tool", e.Item.Name, "error", err)
		return refusal("It needs a person's approval, and Talaria's database failed. Tell the user to run: talaria check")
	case answer.Decision == store.Deny:
		call.Reason = strings.TrimSpace(fmt.Sprintf("Its request %s was denied by %s. %s", r.ID, cmp.Or(answer.By, "a person"), r.Concern))
		return refusal("The user denied it. Do not repeat it, or reach the same end another way, unless the user asks.")
	case answer.Decision == "":
		call.Reason = strings.TrimSpace(fmt.Sprintf("Its request %s expired without an answer. %s", r.ID, r.Concern))
		return refusal("It needs a person's approval, and nobody answered within %d minutes. Ask the user before trying again.", int(Lifetime.Minutes()))
	}
	call.ApprovedBy, call.Granted = answer.By, answer.Decision == store.Always
	return nil
}

// AllowCommand returns the command that allows a request. It names the home only for a local reader.
func (b *Broker) AllowCommand(id string, isLocal bool) string {
	command := "talaria approvals allow " + id
	if isLocal {
		command += b.HomeFlags
	}
	return command
}

// allowCommandFor returns the [Broker.AllowCommand] that a request's own caller is shown.
func (b *Broker) allowCommandFor(r *store.Request) string {
	return b.AllowCommand(r.ID, r.Principal == registry.LocalUser().Principal)
}

// callDigest returns a hash that calls share if they have the same principal, project, arguments and
// kinds of concern. The order of keys does not affect it, unless the arguments are too large, wide or deep to
// sort.
func callDigest(call *registry.Call, arguments json.RawMessage) string {
	parts := []json.RawMessage{wire.Quote(call.Caller.Principal), wire.Quote(call.Entry.ServerID()), wire.Quote(call.Entry.Item.Digest), arguments}
	if call.Project != "" {
		// The same relative path, for example, means another file in another project.
		parts = append(parts, wire.Quote(call.Project))
	}
	if ruling := call.Ruling; ruling.Concern() != "" {
		// The flow guard's text is left out, because it grows with the client's later calls.
		parts = append(parts, wire.Quote(fmt.Sprint(call.Method, ruling.Broken, ruling.Flow != "")))
	}
	identity := wire.Array(parts...)
	if len(arguments) <= maxArgumentBytes && wire.IsSortable(identity) {
		return wire.Digest(identity)
	}
	return fmt.Sprintf("%x", sha256.Sum256(identity))
}

var (
	errTooLarge     = errors.New("the arguments are too large")
	errStillWaiting = errors.New("the request was not answered within the view's ApprovalWait")
)

// refusal returns the error for a call that was not approved. A model reads its text.
func refusal(format string, args ...any) error {
	return &registry.Failure{Text: "The call did not run. " + fmt.Sprintf(format, args...), Unapproved: true}
}

// wait submits the request and waits for its answer, which is empty if the request expires or ctx ends
// first.
func (b *Broker) wait(ctx context.Context, call *registry.Call, r *store.Request) (answer store.Answer, err error) {
	if len(r.Arguments) > maxArgumentBytes {
		return answer, errTooLarge
	}
	err = b.submits.do(ctx, r.Principal, func() error {
		// The store checks this too, but in a transaction for which other callers' requests would wait.
		if b.monitor.count(r.Principal) >= store.MaxWaiting {
			return store.ErrTooManyWaiting
		}
		return b.Store.SubmitRequest(ctx, r, time.Now().Add(presenceTimeout))
	})
	if err != nil {
		return answer, err
	}
	defer func() {
		if answer.Decision == "" {
			b.leave(ctx, call, r)
		}
	}()
	b.Logger.Info("a call waits for approval", "server", r.Server, "tool", r.Tool, "answer", b.AllowCommand(r.ID, true))
	if b.OnWaiting != nil {
		b.OnWaiting(*r)
	}
	registry.NotifyQueued(call.Peer) // The caller's next calls need not wait for this one.

	var asking sync.WaitGroup
	defer asking.Wait()
	waitCtx, cancel := context.WithDeadline(ctx, r.Expires)
	defer cancel()
	asked := make(chan error, 1)
	asking.Go(func() { asked <- b.askClient(waitCtx, call, r) })
	wake, stop := b.monitor.watch(b.Store, r)
	defer stop()
	var beats, giveUp <-chan time.Time
	if call.Params.Meta().Get("progressToken") != nil {
		beats = time.Tick(heartbeatInterval)
		b.reportProgress(call, r, 0)
	}
	for beat := 1; answer.Decision == "" && err == nil; {
		select {
		case <-waitCtx.Done():
			return answer, nil
		case askErr := <-asked:
			if !errors.Is(askErr, errNotAsked) && waitCtx.Err() == nil {
				err = askErr
			} else if call.View.ApprovalWait > 0 {
				giveUp = time.After(call.View.ApprovalWait)
			}
		case <-giveUp:
			err = errStillWaiting
		case err = <-wake:
			if err == nil {
				answer, err = b.Store.ClaimAnswer(ctx, r)
			}
		case <-beats:
			b.reportProgress(call, r, beat)
			beat++
		}
	}
	return answer, err
}

// leave records that nobody waits for the request any longer, so that a later approval covers the
// caller's retry. If the caller's access has ended, there can be no retry, and it withdraws the request. An
// error is ignored, because the caller also counts as gone when presenceTimeout has passed.
func (b *Broker) leave(ctx context.Context, call *registry.Call, r *store.Request) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if call.Caller.Ended() != nil {
		_ = b.Store.WithdrawRequest(ctx, r.ID)
	} else {
		_ = b.Store.MarkCallerGone(ctx, r.ID)
	}
}

// reportProgress sends a progress notification, which keeps the client from timing out. The values
// are tiny because progress must increase, and the server may report its own later.
func (b *Broker) reportProgress(call *registry.Call, r *store.Request, beat int) {
	call.Peer.Notify(wire.Progress, wire.Object{}.With("progressToken", call.Params.Meta().Get("progressToken")).
		With("progress", fmt.Appendf(nil, "0.%06d", beat)).WithText("message", "Waiting for approval: "+b.allowCommandFor(r)))
}
