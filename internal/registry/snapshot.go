package registry

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
)

// A Snapshot is the registry at one moment. It never changes after [Build] has returned it, so it
// is safe for concurrent use.
type Snapshot struct {
	// Notices are the messages that Build has for the user.
	Notices []Notice

	entries [numKinds][]*Entry // all entries in listing order, including hidden ones
	// offered maps each offered name to its entry. A held entry keeps its name here although it is
	// hidden, so a lookup must also check visibility.
	offered     [numKinds]map[string]*Entry
	sources     []*source // in the order of the config
	appTools    []*Entry  // the tools of the servers that have pages, in listing order
	forEveryone []*Entry  // the tools that are [Entry.ForEveryone]

	maxName         int // the limit on the length of offered names
	resourceServers int // how many of the sources serve resources
}

// Lookup returns the entry with an offered name, or nil if there is none that scope can see.
func (s *Snapshot) Lookup(kind Kind, name string, scope Scope) *Entry {
	if e := s.offered[kind][name]; e != nil && e.visibleTo(scope) {
		return e
	}
	return nil
}

// Visible yields the entries that scope can see. Built-in tools come first, and then the servers in
// the order of the config, each with its entries in the order in which it listed them.
// It leaves out the tools that are [Item.AppOnly].
func (s *Snapshot) Visible(kind Kind, scope Scope) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, e := range s.entries[kind] {
			if e.visibleTo(scope) && !e.Item.AppOnly && !yield(e) {
				return
			}
		}
	}
}

// All returns every entry of a kind, including hidden ones, so that the user can be shown what is
// hidden and why. The slice must not be modified.
func (s *Snapshot) All(kind Kind) []*Entry { return s.entries[kind] }

// List returns the definitions of the entries that [Snapshot.Visible] yields, as a JSON array.
func (s *Snapshot) List(kind Kind, scope Scope, stateless bool) json.RawMessage {
	list := []byte{'['}
	for e := range s.Visible(kind, scope) {
		if len(list) > 1 {
			list = append(list, ',')
		}
		list = e.definitionFor(scope, stateless).Append(list)
	}
	return append(list, ']')
}

// Differs reports whether the entries that scope sees in s differ from those that it saw in before.
func (s *Snapshot) Differs(before *Snapshot, kind Kind, scope Scope) bool {
	return differ(s.entries[kind], before.entries[kind], scope)
}

// differ reports whether two lists of entries look different to scope.
func differ(one, other []*Entry, scope Scope) bool {
	visible := func(entries []*Entry) []*Entry {
		return slices.DeleteFunc(slices.Clone(entries), func(e *Entry) bool { return !e.visibleTo(scope) })
	}
	return !slices.EqualFunc(visible(one), visible(other), func(a, b *Entry) bool {
		return a.Name == b.Name && a.Server == b.Server && a.unwrappedOutput == b.unwrappedOutput && a.page == b.page &&
			a.Policy.reshapesLike(b.Policy) && (a.Item == b.Item || bytes.Equal(a.Item.Raw, b.Item.Raw))
	})
}

// ServerEntry returns a placeholder entry for requests that go to a server as a whole. It returns nil if the
// server has not listed, or if scope does not cover it.
func (s *Snapshot) ServerEntry(server string, scope Scope) *Entry {
	for _, src := range s.sources {
		if src.Config.Name == server && src.Listing != nil && scope.CoversServer(src.toolset) {
			return src.newEntry(Tool, &Item{})
		}
	}
	return nil
}

// TaskEntry is like [Snapshot.ServerEntry], for the requests about a task that the tool with that original name
// started. It has what applies to the task's result: that tool's definition and labels, and the result guards.
func (s *Snapshot) TaskEntry(server, tool string, scope Scope) *Entry {
	e := s.ServerEntry(server, scope)
	if e == nil {
		return nil
	}
	e.Item.Name = tool
	if e.Policy == nil && len(e.config.Overrides) == 0 {
		return e
	}
	e.Policy = &Policy{Labels: e.config.Labels, Results: e.config.Results}
	i := slices.IndexFunc(s.entries[Tool], func(other *Entry) bool { return other.Server == server && other.Item.Name == tool })
	if i < 0 { // The tool is no longer listed, so any override might have applied to it.
		for _, o := range e.config.Overrides {
			e.Policy.Labels |= o.Labels
		}
		return e
	}
	started := s.entries[Tool][i]
	e.Item, e.unwrappedOutput = started.Item, started.unwrappedOutput
	if started.Policy != nil {
		e.Policy.Labels = started.Policy.Labels
	}
	return e
}
