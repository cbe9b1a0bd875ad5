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

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxParallelCalls bounds the calls in flight on a server that takes them in parallel.
const maxParallelCalls = 512

var (
	errQueueFull    = errors.New("too many calls are waiting for it (talaria.limits.queued_calls)")
	errQueueTimeout = errors.New("it was busy with other calls for the whole of its timeout")
)

// A queue gives out one server's slots: to principals in turn, to each one's
// clients in turn, and in order for each client.
type queue struct {
	paused func() error // says why a call is not to wait; may be nil

	mu         sync.Mutex // guards what follows
	slots      int
	maxWaiting int // of one lane
	timeout    time.Duration
	running    int
	waiting    map[clientKey][]chan struct{}
	turns      []clientKey
}

type clientKey struct{ principal, client string }

func newQueue() *queue { return &queue{waiting: map[clientKey][]chan struct{}{}} }

func (q *queue) configure(server *config.Server, limits config.Limits) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.slots, q.maxWaiting, q.timeout = 1, limits.QueuedCalls, server.Timeout; server.Parallel {
		q.slots = maxParallelCalls
	}
	q.grantLocked()
}

// acquire waits for a slot, which leave gives back. It calls queued once it has its place.
func (q *queue) acquire(ctx context.Context, key clientKey, queued func()) error {
	granted, patience, err := q.takeSlotOrEnqueue(key)
	if queued != nil {
		queued()
	}
	if granted == nil {
		return err
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-granted:
		return nil
	case <-timer.C:
		err = errQueueTimeout
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if !q.withdraw(key, granted) {
		q.release()
	}
	return err
}

// takeSlotOrEnqueue takes a free slot, or else returns what to wait on.
func (q *queue) takeSlotOrEnqueue(key clientKey) (granted chan struct{}, patience time.Duration, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.running < q.slots {
		q.running++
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
	granted = make(chan struct{})
	q.waiting[key] = append(q.waiting[key], granted)
	return granted, q.timeout, nil
}

// withdraw reports false if the slot was granted meanwhile.
func (q *queue) withdraw(key clientKey, granted chan struct{}) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting[key], granted)
	if i < 0 {
		return false
	}
	if q.waiting[key] = slices.Delete(q.waiting[key], i, i+1); len(q.waiting[key]) == 0 {
		delete(q.waiting, key)
		q.turns = slices.DeleteFunc(q.turns, func(other clientKey) bool { return other == key })
	}
	return true
}

func (q *queue) release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running--
	q.grantLocked()
}

func (q *queue) grantLocked() {
	for ; q.running < q.slots && len(q.turns) > 0; q.running++ {
		key := q.turns[0]
		lane := q.waiting[key]
		close(lane[0])
		if q.turns = q.turns[1:]; len(lane) > 1 {
			q.waiting[key], q.turns = lane[1:], append(q.turns, key)
		} else {
			delete(q.waiting, key)
		}
		// Opening more sessions must not earn a principal more turns.
		if isOther := func(lane clientKey) bool { return lane.principal != key.principal }; slices.ContainsFunc(q.turns, isOther) {
			own := slices.DeleteFunc(slices.Clone(q.turns), isOther)
			q.turns = append(slices.DeleteFunc(q.turns, func(lane clientKey) bool { return !isOther(lane) }), own...)
		}
	}
}

func (q *queue) waitingCalls() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	total := 0
	for _, lane := range q.waiting {
		total += len(lane)
	}
	return total
}

// enqueue holds a call until its server has room for it.
func (h *Hub) enqueue(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		m := h.state.Load().servers[call.Entry.Server]
		isList := call.Method == wire.Complete || call.Entry.Wrapper && strings.HasPrefix(call.Entry.Item.Name, "list_")
		// The call that started a task has had its turn, and tasks/result may block for hours.
		if m == nil || isList || wire.IsTaskMethod(call.Method) {
			registry.NotifyQueued(call.Peer)
			return next(ctx, call)
		}
		err := m.queue.acquire(ctx, clientKey{call.Caller.Principal, call.Peer.Client()}, func() { registry.NotifyQueued(call.Peer) })
		if errors.Is(err, errQueueFull) {
			call.RetryAfter = time.Second
		}
		if errors.Is(err, errQueueFull) || errors.Is(err, errQueueTimeout) {
			return nil, &registry.Failure{Text: fmt.Sprintf("The call did not run, and is safe to repeat later. MCP server '%s' had no room for it: %v.", call.Entry.Server, err)}
		} else if err != nil {
			return nil, err
		}
		defer m.queue.release()
		return next(ctx, call)
	}
}
