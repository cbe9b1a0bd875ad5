package store

import (
	"context"
	"sync"
	"time"
)

// A Topic is a part of the store whose changes can be watched.
type Topic string

// The topics.
const (
	TopicPins      Topic = "pins"
	TopicApprovals Topic = "approvals"
	TopicEvents    Topic = "events"
)

// watchSet has one goroutine that polls for all watches, while there are any.
type watchSet struct {
	mu      sync.Mutex // guards what follows
	watches map[*watch]struct{}
	pollNow chan struct{}
	cancel  context.CancelFunc
	closed  bool
	polling sync.WaitGroup
}

type watch struct {
	topic   Topic
	seen    int64
	changed chan struct{}
}

// Revisions that no topic has.
const (
	neverSeen   = -1
	unreachable = -2
)

// Watch signals, until stop is called, when any process may have changed a topic:
// once at the start, after each change, and when the store fails or recovers.
// Signals that are not taken merge into one.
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
		look := make(chan struct{}, 1)
		c.watches, c.pollNow, c.cancel = map[*watch]struct{}{}, look, cancel
		c.polling.Go(func() { s.poll(ctx, look) })
		c.polling.Go(func() { s.backend.schedulePolls(ctx, look) })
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

func (s *Store) poll(ctx context.Context, look <-chan struct{}) {
	type row struct {
		topic    Topic
		revision int64
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-look:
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

func tick(ctx context.Context, look chan<- struct{}, interval time.Duration) {
	ticks := time.NewTicker(interval)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
			trySend(look)
		}
	}
}

func (c *watchSet) notifyChanged(revisions map[Topic]int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for w := range c.watches {
		now := revisions[w.topic]
		if err != nil {
			now = unreachable
		}
		if now != w.seen {
			w.seen = now
			trySend(w.changed)
		}
	}
}

// requestPoll spares this process's own watchers the wait for the next poll.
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

func trySend(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
