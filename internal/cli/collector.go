package cli

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// busyHeadroom is how much garbage a busy gateway may accumulate before a collection, at
	// least. Its live heap is so small that Go's default would collect hundreds of times a second.
	busyHeadroom = 24 << 20
	// largeHeadroom is how much it may accumulate at most, unless that is less than a quarter of its
	// live heap. Go's default would double the memory that large messages take.
	largeHeadroom = 40 << 20
	// busyGarbage is how many bytes must be allocated in one paceInterval for the gateway to count
	// as busy.
	busyGarbage  = 4 << 20
	paceInterval = 250 * time.Millisecond
	// restAfter is how long after it was last busy the gateway returns to Go's default.
	restAfter = 10 * time.Second
	// minHeap is Go's minimum heap size, which it uses in place of a smaller live heap.
	minHeap = 4 << 20
)

// paceCollector makes the garbage collector run less often during startup and under load, and
// returns the memory to the system afterwards. It does nothing if the user has set GOGC.
func (c *cli) paceCollector() (stop func()) {
	if c.getenv("GOGC") != "" {
		return func() {}
	}
	// allowHeadroom sets GOGC so that a live heap of that size may grow by the headroom that it is allowed.
	// Go applies that percentage to the live heap and the goroutines' stacks together.
	allowHeadroom := func(live, stacks uint64) {
		headroom := max(busyHeadroom, min(live, largeHeadroom), live/4)
		debug.SetGCPercent(int(100 * headroom / max(live+stacks, minHeap)))
	}
	allowHeadroom(busyHeadroom/3, 0)
	ctx, cancel := context.WithCancel(context.Background())
	var pacing sync.WaitGroup
	pacing.Go(func() {
		samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
		var allocated uint64
		restAt := time.Now() // when to restore the default; zero while it is in effect
		for ticks := time.Tick(paceInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			metrics.Read(samples)
			garbage := samples[0].Value.Uint64() - allocated
			if garbage >= busyGarbage && allocated > 0 {
				restAt = time.Now().Add(restAfter)
				allowHeadroom(samples[1].Value.Uint64(), samples[2].Value.Uint64())
			} else if !restAt.IsZero() && time.Now().After(restAt) {
				restAt = time.Time{}
				debug.SetGCPercent(100)
				debug.FreeOSMemory()
			}
			allocated += garbage
		}
	})
	return func() {
		cancel()
		pacing.Wait()
	}
}
