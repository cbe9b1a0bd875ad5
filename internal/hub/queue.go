package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/awake"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxParallelCalls limits the calls in flight on a server that is configured to take parallel calls.
const maxParallelCalls = 512

var (
	errQueueFull    = errors.New("too many calls are waiting for it (talaria.limits.queued_calls)")
	errQueueTimeout = errors.New("it was busy with other calls for the whole of its timeout")
)

// A queue limits how many calls run on one server at a time, and shares the slots fairly.
// Principals take turns, each principal's clients take turns, and each client's calls run in the
// order in which they arrived. It is safe for concurrent use.
type queue struct {
	// paused, if set, returns an error while the server's circuit breaker is open. A call that
	// finds no free slot then fails with that error instead of waiting.
	paused func() error

	mu         sync.Mutex    // guards the fields below
	slots      int           // how many calls may run at a time
	maxWaiting int           // how many calls of one client may wait
	timeout    time.Duration // how long a call may wait
	running    int           // how many slots are taken
	serialized int           // how many calls have had to wait behind another client's because there is only one slot
	lastServed clientKey     // who was last given a slot
	// waiting has a channel for each waiting call, oldest first. Closing it grants the call a slot.
	waiting map[clientKey][]chan struct{}
	// turns has each key of waiting once, in the order in which the clients will be served.
	turns []clientKey
}

// newQueue returns a queue that has no slots until it is configured.
func newQueue() *queue { return &queue{waiting: map[clientKey][]chan struct{}{}} }

// configure applies a server's settings. If that adds slots, waiting calls get them at once.
func (q *queue) configure(server *config.Server, limits config.Limits) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.slots = 1
	if server.Parallel {
		q.slots, q.serialized = maxParallelCalls, 0
	}
	q.maxWaiting = limits.QueuedCalls
	q.timeout = server.Timeout
	q.grantLocked()
}

// acquire waits for a slot. If it returns nil, the slot must be given back with release. Before it
// waits, it calls queued, if that is set: by then the call has a slot, has its place in the queue, or
// has been refused.
func (q *queue) acquire(ctx context.Context, key clientKey, queued func()) error {
	granted, timeout, err := q.takeSlotOrEnqueue(key)
	if queued != nil {
		queued()
	}
	if granted == nil {
		return err
	}
	expired, timer := awake.After(timeout)
	defer timer.Stop()
	select {
	case <-granted:
		return nil
	case <-expired:
		err = errQueueTimeout
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if !q.withdraw(key, granted) {
		q.release() // The slot was granted just as the call gave up.
	}
	return err
}

// takeSlotOrEnqueue takes a free slot and returns a nil channel. If there is none, it adds the call to
// the queue and returns the channel that will be closed when the call has a slot, or it returns the
// reason why the call may not wait.
func (q *queue) takeSlotOrEnqueue(key clientKey) (granted chan struct{}, timeout time.Duration, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.running < q.slots {
		q.running++
		q.lastServed = key
		return nil, 0, nil
	}
	if q.paused != nil {
		if err := q.paused(); err != nil {
			return nil, 0, err
		}
	}
	switch waiting := len(q.waiting[key]); {
	case waiting >= q.maxWaiting:
		return nil, 0, errQueueFull
	case waiting == 0:
		q.turns = append(q.turns, key)
	}
	if q.slots == 1 && key != q.lastServed {
		q.serialized++
	}
	granted = make(chan struct{})
	q.waiting[key] = append(q.waiting[key], granted)
	return granted, q.timeout, nil
}

// withdraw removes a waiting call. It reports false if the call has already been granted a slot.
func (q *queue) withdraw(key clientKey, granted chan struct{}) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting[key], granted)
	if i < 0 {
		return false
	}
	q.waiting[key] = slices.Delete(q.waiting[key], i, i+1)
	if len(q.waiting[key]) == 0 {
		delete(q.waiting, key)
		q.turns = slices.DeleteFunc(q.turns, func(other clientKey) bool { return other == key })
	}
	return true
}

// release gives a slot back, and grants it to the next waiting call.
func (q *queue) release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running--
	q.grantLocked()
}

// grantLocked gives the free slots to waiting calls. A client that has been served goes to the
// back of the turns, if it has more calls waiting.
func (q *queue) grantLocked() {
	for q.running < q.slots && len(q.turns) > 0 {
		key := q.turns[0]
		q.turns = q.turns[1:]
		calls := q.waiting[key]
		close(calls[0])
		q.running++
		q.lastServed = key
		if len(calls) > 1 {
			q.waiting[key] = calls[1:]
			q.turns = append(q.turns, key)
		} else {
			delete(q.waiting, key)
		}
		q.moveToBackLocked(key.principal)
	}
}

// moveToBackLocked moves all of a principal's clients behind those of other principals, so that
// opening more sessions does not earn a principal more turns.
func (q *queue) moveToBackLocked(principal string) {
	isOwn := func(key clientKey) bool { return key.principal == principal }
	isOther := func(key clientKey) bool { return !isOwn(key) }
	if slices.ContainsFunc(q.turns, isOther) {
		own := slices.DeleteFunc(slices.Clone(q.turns), isOther)
		q.turns = append(slices.DeleteFunc(q.turns, isOwn), own...)
	}
}

// hasOthersWaiting reports whether another client than key waits for a slot.
func (q *queue) hasOthersWaiting(key clientKey) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(q.turns, func(other clientKey) bool { return other != key })
}

func (q *queue) waitingCalls() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	total := 0
	for _, calls := range q.waiting {
		total += len(calls)
	}
	return total
}

func (q *queue) serializedCalls() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.serialized
}

// enqueue makes a call wait until its server has a free slot, and keeps the slot until the call ends.
func (h *Hub) enqueue(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		c := h.state.Load().connections[call.Entry.Server] // nil for a built-in tool
		if c == nil || skipsQueue(call) {
			registry.NotifyQueued(call.Peer)
			if err := awaitResultRoom(ctx, call, nil); err != nil {
				return nil, err
			}
			return next(ctx, call)
		}
		key := clientKey{principal: call.Caller.Principal, client: call.Peer.Client()}
		err := c.queue.acquire(ctx, key, func() { registry.NotifyQueued(call.Peer) })
		if errors.Is(err, errQueueFull) {
			call.RetryAfter = time.Second
		}
		if errors.Is(err, errQueueFull) || errors.Is(err, errQueueTimeout) {
			return nil, &registry.Failure{Text: fmt.Sprintf("The call did not run, and is safe to repeat later. MCP server '%s' had no room for it: %v.", call.Entry.Server, err)}
		}
		if err != nil {
			return nil, err
		}
		defer c.queue.release()
		if err := awaitResultRoom(ctx, call, func() bool { return !c.queue.hasOthersWaiting(key) }); err != nil {
			return nil, err
		}
		return next(ctx, call)
	}
}

// awaitResultRoom keeps a call from running while its caller has too many unread results. It gives up
// when mayWait, which may be nil, reports false.
func awaitResultRoom(ctx context.Context, call *registry.Call, mayWait func() bool) error {
	if call.Method == wire.CancelTask {
		return nil
	}
	exceeded := call.Claim.AwaitRoom(ctx, mayWait)
	if exceeded == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	call.RetryAfter = exceeded.RetryAfter
	return &registry.Failure{Text: fmt.Sprintf("The call did not run, and is safe to repeat later, because %v.", exceeded)}
}

// skipsQueue reports whether a call runs without a slot. Completions and the wrappers that only
// list should not wait behind slow calls. A request about a task needs no slot either: the call
// that started the task has had one, and tasks/result may block for hours.
func skipsQueue(call *registry.Call) bool {
	isListWrapper := call.Entry.Wrapper && strings.HasPrefix(call.Entry.Item.Name, "list_")
	return call.Method == wire.Complete || isListWrapper || wire.IsTaskMethod(call.Method)
}
