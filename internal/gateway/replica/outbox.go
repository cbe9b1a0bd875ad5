package replica

import (
	"slices"
	"sync"

	"github.com/talaria-mcp/talaria/internal/store"
)

// An outbox holds letters, in order, until the store has them.
type outbox struct {
	added chan struct{}

	mu       sync.Mutex // guards what follows
	messages []store.ReplicaMessage
	bytes    int
}

func (o *outbox) size() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bytes
}

func (o *outbox) tryAdd(l store.ReplicaMessage) bool {
	room := o.size() < backlogBytes
	if room {
		o.add(l)
	}
	return room
}

func (o *outbox) add(l store.ReplicaMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.messages, o.bytes = append(o.messages, l), o.bytes+len(l.Body)
	select {
	case o.added <- struct{}{}:
	default:
	}
}

// nextBatch returns a batch, which stays until it is removed.
func (o *outbox) nextBatch() (batch []store.ReplicaMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for size := 0; len(batch) < min(len(o.messages), batchMessages) && size < batchBytes; {
		next := o.messages[len(batch)]
		batch, size = append(batch, next), size+len(next.Body)
	}
	return batch
}

func (o *outbox) remove(batch []store.ReplicaMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, l := range batch {
		o.bytes -= len(l.Body)
	}
	o.messages = slices.Delete(o.messages, 0, len(batch))
}
