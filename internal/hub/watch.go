package hub

import (
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Watcher hears of what concerns every client. Its methods must not block.
type Watcher interface {
	// Changed is called for each new snapshot, once the first list can be served.
	Changed(before, after *registry.Snapshot)
	// Logged is called for a server's log message that belongs to no call.
	Logged(toolset string, params wire.Object)
}

// Watch tells w of changes until stop is called.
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

func (h *Hub) notifyWatchers(news func(Watcher)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.watchers {
		news(w)
	}
}
