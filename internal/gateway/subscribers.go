package gateway

import (
	"slices"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// The subscribers is everyone who wants to hear of what happens outside calls.
type subscribers struct {
	mu  sync.Mutex // guards listeners
	all map[*subscriber]struct{}
}

// A subscriber is a session or a subscriptions/listen. Its functions never block.
type subscriber struct {
	scope   registry.Scope
	view    registry.View
	changed func(notification string)
	logged  func(params wire.Object) // may be nil
}

func (a *subscribers) add(l *subscriber) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.all[l] = struct{}{}
}

func (a *subscribers) remove(l *subscriber) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.all, l)
}

// Changed tells each listener of the lists that differ within its scope and view.
func (a *subscribers) Changed(before, after *registry.Snapshot) {
	a.mu.Lock()
	defer a.mu.Unlock()
	type viewKey struct {
		scope string
		view  registry.View
	}
	byView := map[viewKey][]string{}
	for l := range a.all {
		key := viewKey{l.scope.Key(), l.view}
		notifications, known := byView[key]
		if !known {
			for _, kind := range registry.Kinds() {
				if l.view.Differs(before, after, kind, l.scope) {
					notifications = append(notifications, kind.Notification())
				}
			}
			notifications = slices.Compact(notifications)
			byView[key] = notifications
		}
		for _, method := range notifications {
			l.changed(method)
		}
	}
}

// Logged passes on a log message that belongs to no call.
func (a *subscribers) Logged(toolset string, params wire.Object) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for l := range a.all {
		if l.logged != nil && l.scope.CoversWhole(toolset) {
			l.logged(params)
		}
	}
}
