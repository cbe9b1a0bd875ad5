package upstream

import (
	"bytes"
	"encoding/json"
	"slices"
	"sync"

	"github.com/talaria-mcp/talaria/internal/registry"
)

// maxParsedLists limits the lists that a [ParsedLists] keeps.
const maxParsedLists = 16

// ParsedLists keeps the lists that connections have fetched lately, so that those which are sent identical
// definitions hold one copy of them. A connection gets only a list that it has been sent itself. It is safe for
// concurrent use, and the zero value is empty.
type ParsedLists struct {
	mu     sync.Mutex   // guards recent
	recent []parsedList // the one that was used last is last
}

type parsedList struct {
	kind         registry.Kind
	needsHeaders bool
	definitions  []json.RawMessage
	items        []*registry.Item
}

// parse is like [parseItems]. If p is nil, nothing is kept.
func (p *ParsedLists) parse(kind registry.Kind, definitions []json.RawMessage, needsHeaders bool) []*registry.Item {
	if p == nil || len(definitions) == 0 {
		return parseItems(kind, definitions, needsHeaders)
	}
	list := parsedList{kind, needsHeaders, definitions, nil}
	list.items = p.use(list)
	if list.items == nil {
		list.items = parseItems(kind, definitions, needsHeaders)
		list.items = p.use(list)
	}
	return list.items
}

// use returns the items of the kept list that is identical to list. If there is none, it keeps list if that has
// items, and returns those.
func (p *ParsedLists) use(list parsedList) []*registry.Item {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.recent, func(kept parsedList) bool {
		return kept.kind == list.kind && kept.needsHeaders == list.needsHeaders &&
			slices.EqualFunc(kept.definitions, list.definitions, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })
	})
	switch {
	case i >= 0:
		list = p.recent[i]
		p.recent = slices.Delete(p.recent, i, i+1)
	case list.items == nil:
		return nil
	case len(p.recent) == maxParsedLists:
		p.recent = slices.Delete(p.recent, 0, 1)
	}
	p.recent = append(p.recent, list)
	return list.items
}
