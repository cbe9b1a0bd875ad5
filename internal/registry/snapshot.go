package registry

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
)

// A Snapshot is the registry at one moment. It never changes.
type Snapshot struct {
	// Notices are what Build found worth telling the user.
	Notices []Notice

	entries [numKinds][]*Entry // hidden ones too
	offered [numKinds]map[string]*Entry
	sources []*source

	resourceServers int
}

// Lookup returns the entry that scope can see under that name, or nil.
func (s *Snapshot) Lookup(kind Kind, name string, scope Scope) *Entry {
	if e := s.offered[kind][name]; e != nil && e.visibleTo(scope) {
		return e
	}
	return nil
}

// Visible yields the entries that scope can see, in the config's order of
// servers and then each server's own.
func (s *Snapshot) Visible(kind Kind, scope Scope) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, e := range s.entries[kind] {
			if e.visibleTo(scope) && !yield(e) {
				return
			}
		}
	}
}

// All returns hidden entries too. It is for showing the owner what is hidden and why.
func (s *Snapshot) All(kind Kind) []*Entry { return s.entries[kind] }

// List encodes the definitions that scope can see as an array.
func (s *Snapshot) List(kind Kind, scope Scope, stateless bool) json.RawMessage {
	list := []byte{'['}
	for e := range s.Visible(kind, scope) {
		if len(list) > 1 {
			list = append(list, ',')
		}
		list = e.Definition(stateless).Append(list)
	}
	return append(list, ']')
}

// Differs reports whether scope sees another list than it did in before.
func (s *Snapshot) Differs(before *Snapshot, kind Kind, scope Scope) bool {
	return !slices.EqualFunc(slices.Collect(s.Visible(kind, scope)), slices.Collect(before.Visible(kind, scope)), func(a, b *Entry) bool {
		return a.Name == b.Name && a.Server == b.Server && a.unwrappedOutput == b.unwrappedOutput &&
			(a.Item == b.Item || bytes.Equal(a.Item.Raw, b.Item.Raw))
	})
}

// ServerEntry returns a stand-in that routes calls to a server as a whole, such
// as those about its tasks, or nil if scope does not cover it.
func (s *Snapshot) ServerEntry(server string, scope Scope) *Entry {
	for _, src := range s.sources {
		if src.Config.Name == server && src.Listing != nil && scope.CoversServer(src.toolset) {
			return src.newEntry(Tool, &Item{})
		}
	}
	return nil
}
