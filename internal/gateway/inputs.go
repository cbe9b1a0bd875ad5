package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// inputQueue are a server's requests that wait for a stateless client's next retry.
type inputQueue struct {
	added chan struct{}

	mu      sync.Mutex // guards what follows
	count   int
	waiting []*pendingInput
}

type pendingInput struct {
	key      string
	request  json.RawMessage
	deadline time.Time
	answer   chan json.RawMessage
}

func newInputQueue() *inputQueue { return &inputQueue{added: make(chan struct{}, 1)} }

func (qs *inputQueue) ask(ctx context.Context, method string, params wire.Object) (json.RawMessage, error) {
	if qs == nil {
		return nil, errors.New("the client can't be asked during this kind of request")
	}
	q := &pendingInput{request: encodeInputRequest(method, params), deadline: time.Now().Add(stateLifetime), answer: make(chan json.RawMessage, 1)}
	if deadline, ok := ctx.Deadline(); ok {
		q.deadline = deadline
	}
	qs.mu.Lock()
	qs.count++
	q.key = fmt.Sprintf("%s_%d", wire.CapabilityFor(method), qs.count)
	qs.waiting = append(qs.waiting, q)
	qs.mu.Unlock()
	select {
	case qs.added <- struct{}{}:
	default:
	}
	select {
	case answer := <-q.answer:
		return answer, nil
	case <-ctx.Done():
		qs.removeIf(func(other *pendingInput) bool { return other == q })
		return nil, context.Cause(ctx)
	}
}

func (qs *inputQueue) removeIf(settled func(*pendingInput) bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.waiting = slices.DeleteFunc(qs.waiting, settled)
}

// answer delivers a retry's responses. A question that has none is asked again.
func (qs *inputQueue) answer(responses wire.Object) {
	qs.removeIf(func(q *pendingInput) bool {
		response := responses.Get(q.key)
		if wire.IsObject(response) {
			q.answer <- response
		}
		return wire.IsObject(response)
	})
}

// unanswered returns the unanswered questions as inputRequests, and when the last one lapses.
func (qs *inputQueue) unanswered() (requests wire.Object, deadline time.Time) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, q := range qs.waiting {
		if requests = append(requests, wire.Member{Name: q.key, Value: q.request}); q.deadline.After(deadline) {
			deadline = q.deadline
		}
	}
	return requests, deadline
}
