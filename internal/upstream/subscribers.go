package upstream

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// A subscriberTable holds the clients' subscriptions to a server's resources. It outlives
// connections. The zero value is ready, and is safe for concurrent use.
type subscriberTable struct {
	mu    sync.Mutex               // guards byURI
	byURI map[string][]*subscriber // has no empty slices
}

// A subscriber is one call of [Server.Subscribe]. Its address identifies it.
type subscriber struct{ updated func(params wire.Object) }

func (t *subscriberTable) add(uri string, sub *subscriber) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byURI == nil {
		t.byURI = map[string][]*subscriber{}
	}
	t.byURI[uri] = append(t.byURI[uri], sub)
}

func (t *subscriberTable) remove(uri string, sub *subscriber) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byURI[uri] = slices.DeleteFunc(t.byURI[uri], func(other *subscriber) bool { return other == sub })
	if len(t.byURI[uri]) == 0 {
		delete(t.byURI, uri)
	}
}

func (t *subscriberTable) has(uri string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byURI[uri] != nil
}

func (t *subscriberTable) empty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byURI) == 0
}

func (t *subscriberTable) uris() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.byURI))
}

// notify passes an update to the subscribers of that resource, and of any resource that contains
// it.
func (t *subscriberTable) notify(params wire.Object) {
	updated := params.Text("uri")
	var matching []*subscriber
	t.mu.Lock()
	for uri, subscribers := range t.byURI {
		if containsResource(uri, updated) {
			matching = append(matching, subscribers...)
		}
	}
	t.mu.Unlock()
	for _, sub := range matching {
		sub.updated(params)
	}
}

// containsResource reports whether uri is parent itself, or a path, query or fragment under it.
func containsResource(parent, uri string) bool {
	rest, ok := strings.CutPrefix(uri, parent)
	return ok && (rest == "" || strings.HasSuffix(parent, "/") || strings.ContainsAny(rest[:1], "/?#"))
}
