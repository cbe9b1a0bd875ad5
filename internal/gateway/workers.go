package gateway

import (
	"context"
	"sync/atomic"
)

// maxIdleWorkers limits the goroutines that wait for one stdio client's next request.
const maxIdleWorkers = 32

// A workerPool runs functions concurrently, and reuses its goroutines. A call needs a deep stack, and growing a
// new goroutine's stack to that depth would take a third of the gateway's time. It is safe for concurrent use.
type workerPool struct {
	ctx  context.Context // the idle goroutines end with it
	work chan func()
	idle atomic.Int32
}

func newWorkerPool(ctx context.Context) *workerPool {
	return &workerPool{ctx: ctx, work: make(chan func())}
}

// run starts f in an idle goroutine, or in a new one if there is none. It never blocks.
func (p *workerPool) run(f func()) {
	select {
	case p.work <- f:
	default:
		go p.serve(f)
	}
}

func (p *workerPool) serve(f func()) {
	for ; f != nil; f = p.next() {
		f()
	}
}

// next waits for another function. It returns nil if the goroutine should end.
func (p *workerPool) next() func() {
	defer p.idle.Add(-1)
	if p.idle.Add(1) > maxIdleWorkers {
		return nil
	}
	select {
	case f := <-p.work:
		return f
	case <-p.ctx.Done():
		return nil
	}
}
