package store

import (
	"context"
	"sync"
	"time"
)

// A Topic is a part of the store whose changes can be watched.
type Topic string

// These are the topics of pins, of approval requests and grants, and of events.
const (
	TopicPins      Topic = "pins"
	TopicApprovals Topic = "approvals"
	TopicEvents    Topic = "events"
)

// A watchSet is the active watches of a store. While there are any, one goroutine polls the
// revisions for all of them, and another schedules the polls.
type watchSet struct {
	mu      sync.Mutex // guards the fields below
	watches map[*watch]struct{}
	pollNow chan struct{}
	cancel  context.CancelFunc
	closed  bool
	polling sync.WaitGroup
}

// A watch is the state of one call of [Store.Watch].
type watch struct {
	topic   Topic
	seen    int64 // the revision at the last notification
	changed chan struct{}
}

// These values of watch.seen differ from every real revision.
const (
	neverSeen   = -1
	unreachable = -2 // the last poll failed
)

// Watch returns a channel that receives a value when any process may have changed a topic: once at
// the start, after each change, and when the store fails or recovers. Notifications that have not
// been received yet are merged into one. The caller must call stop when it is done. If the store is
// closed, the channel is nil.
func (s *Store) Watch(topic Topic) (changed <-chan struct{}, stop func()) {
	c := &s.watches
	w := &watch{topic: topic, seen: neverSeen, changed: make(chan struct{}, 1)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, func() {}
	}
	if len(c.watches) == 0 {
		ctx, cancel := context.WithCancel(context.Background())
		pollNow := make(chan struct{}, 1)
		c.watches, c.pollNow, c.cancel = map[*watch]struct{}{}, pollNow, cancel
		c.polling.Go(func() { s.poll(ctx, pollNow) })
		c.polling.Go(func() { s.backend.schedulePolls(ctx, pollNow) })
	}
	c.watches[w] = struct{}{}
	trySend(c.pollNow)
	return w.changed, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watches, w)
		if len(c.watches) == 0 {
			c.cancel()
		}
	}
}

// poll reads the revisions of all topics each time that pollNow receives, until ctx ends.
func (s *Store) poll(ctx context.Context, pollNow <-chan struct{}) {
	type row struct {
		topic    Topic
		revision int64
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-pollNow:
		}
		rows, err := selectAll(ctx, s, func(r *row) []any { return []any{&r.topic, &r.revision} }, `SELECT topic, revision FROM revisions`)
		revisions := map[Topic]int64{}
		for _, r := range rows {
			revisions[r.topic] = r.revision
		}
		if ctx.Err() == nil {
			s.watches.notifyChanged(revisions, err)
		}
	}
}

// tick triggers a poll at each interval, until ctx ends.
func tick(ctx context.Context, pollNow chan<- struct{}, interval time.Duration) {
	ticks := time.NewTicker(interval)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
			trySend(pollNow)
		}
	}
}

// notifyChanged notifies each watch whose topic has another revision than it last saw. err is the
// error of the poll.
func (c *watchSet) notifyChanged(revisions map[Topic]int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for w := range c.watches {
		revision := revisions[w.topic]
		if err != nil {
			revision = unreachable
		}
		if revision != w.seen {
			w.seen = revision
			trySend(w.changed)
		}
	}
}

// requestPoll triggers a poll, so that watches in this process see its writes without delay.
func (c *watchSet) requestPoll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	trySend(c.pollNow)
}

func (c *watchSet) close() {
	c.mu.Lock()
	c.closed = true
	if c.cancel != nil {
		c.cancel()
	}
	c.mu.Unlock()
	c.polling.Wait()
}

// trySend sends on c unless that would block.
func trySend(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
