package hub

import (
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Watcher is notified of the events that concern every client. Its methods are called with a lock
// held, so they must not block, call [Hub.Watch] or stop watching.
type Watcher interface {
	// Changed is called for each new snapshot that is published after the hub has become ready.
	Changed(before, after *registry.Snapshot)
	// Logged is called for each log message of a server that does not belong to a call.
	Logged(toolset string, params wire.Object)
}

// Watch notifies w of events until stop is called.
func (h *Hub) Watch(w Watcher) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers[w] = struct{}{}
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.watchers, w)
	}
}

func (h *Hub) notifyWatchers(notify func(Watcher)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.watchers {
		notify(w)
	}
}
