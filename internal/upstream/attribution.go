package upstream

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/talaria-mcp/talaria/internal/wire"
)

var (
	errNoCall    = errors.New("no client's call is under way, so there is nobody to ask")
	errAmbiguous = errors.New("calls of several clients are under way or were lately cancelled, and the request does not say which caused it")
)

// unfinishedCalls returns the calls that the server may be working on, tasks included.
func (c *conn) unfinishedCalls() []*inflightCall {
	c.mu.Lock()
	var visits []*inflightCall
	for call := range c.visits {
		visits = append(visits, call)
	}
	c.mu.Unlock()
	return append(visits, c.server.tasks.running(c)...)
}

// candidates are the calls that may have caused a server's message, likeliest
// first. There is at least one, and all are one caller's.
type candidates []*inflightCall

// best returns the first that fits, or else the first.
func (s candidates) best(fits func(*inflightCall) bool) *inflightCall {
	return s[max(0, slices.IndexFunc(s, fits))]
}

// hold stops their timeouts while a question is open, and calls moot if all of
// them end meanwhile. A call that left a task at work has not ended.
func (s candidates) hold(moot func()) (release func()) {
	var ended atomic.Int64
	stops := make([]func() bool, len(s))
	for i, call := range s {
		call.timer.pause()
		stops[i] = context.AfterFunc(call.ctx, func() {
			if !call.returnedTask.Load() && ended.Add(1) == int64(len(s)) {
				moot()
			}
		})
	}
	return func() {
		for i, call := range s {
			stops[i]()
			call.timer.resume()
		}
	}
}

// attribute finds the calls that may have caused a server's message. One
// client's business must never reach another, so in doubt it fails.
func (c *conn) attribute(params wire.Object, via *request) (candidates, error) {
	task := params.Meta().Object(wire.MetaRelatedTask).Text("taskId")
	if via != nil && via.call != nil {
		return append(candidates{via.call}, c.taskOwner(task)...), nil
	}
	visits := c.unfinishedCalls()
	if task != "" {
		// A task may speak before the answer that names it has been handled.
		starting := slices.DeleteFunc(slices.Clone(visits), func(call *inflightCall) bool { return !call.awaitsTaskID() })
		waiting := slices.DeleteFunc(slices.Clone(visits), func(call *inflightCall) bool { return !call.waitsFor(task) })
		if known := append(waiting, c.taskOwner(task)...); len(known) > 0 { // one that waits has a stream open
			return known, nil
		}
		if len(starting) > 0 {
			visits = starting
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgetAbandonedLocked()
	if via != nil || len(visits) == 0 && len(c.abandoned) == 0 {
		return nil, errNoCall
	}
	if len(visits) == 0 {
		return nil, errors.New("the call that may have caused it was cancelled")
	}
	first := visits[0]
	for _, call := range visits {
		if call.peer != first.peer && (call.client == "" || call.client != first.client) {
			return nil, errAmbiguous
		}
	}
	for client := range c.abandoned {
		if client == "" || client != first.client {
			return nil, errAmbiguous
		}
	}
	slices.SortFunc(visits, func(a, b *inflightCall) int { return b.began.Compare(a.began) })
	return visits, nil
}

func (c *conn) taskOwner(task string) candidates {
	if owner := c.server.tasks.observe(task, ""); owner != nil {
		return candidates{owner}
	}
	return nil
}

func (call *inflightCall) awaitsTaskID() bool {
	return call.startsTask.Load() && !call.returnedTask.Load() && call.awaitedTask.Load() == nil
}

func (call *inflightCall) waitsFor(task string) bool {
	waited := call.awaitedTask.Load()
	return waited != nil && *waited == task
}
