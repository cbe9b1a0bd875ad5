package replica

import (
	"slices"
	"sync"

	"github.com/talaria-mcp/talaria/internal/store"
)

// An outbox holds messages, in order, until they are written to the store. Any goroutine may add to
// it, but only one may call nextBatch and remove.
type outbox struct {
	added chan struct{} // signalled when a message is added

	mu       sync.Mutex // guards the fields below
	messages []store.ReplicaMessage
	bytes    int // the total size of their bodies
}

func (o *outbox) size() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bytes
}

// tryAdd adds a message unless the outbox holds [backlogBytes] already, and reports whether it did.
func (o *outbox) tryAdd(message store.ReplicaMessage) bool {
	room := o.size() < backlogBytes
	if room {
		o.add(message)
	}
	return room
}

// add adds a message, however full the outbox is.
func (o *outbox) add(message store.ReplicaMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.messages = append(o.messages, message)
	o.bytes += len(message.Body)
	select {
	case o.added <- struct{}{}:
	default:
	}
}

// nextBatch returns the oldest messages, or nil if there are none. They stay in the outbox until
// they are removed.
func (o *outbox) nextBatch() (batch []store.ReplicaMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for size := 0; len(batch) < min(len(o.messages), batchMessages) && size < batchBytes; {
		next := o.messages[len(batch)]
		batch = append(batch, next)
		size += len(next.Body)
	}
	return batch
}

// remove removes the batch that nextBatch last returned.
func (o *outbox) remove(batch []store.ReplicaMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, message := range batch {
		o.bytes -= len(message.Body)
	}
	o.messages = slices.Delete(o.messages, 0, len(batch))
}
