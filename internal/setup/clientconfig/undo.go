package clientconfig

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
)

// An Undo records how to reverse the edits to one file. It is stored as JSON, and may contain
// secrets.
type Undo struct {
	Path    string       `json:"file"`
	Before  []byte       `json:"before"`                 // the content before the edits; nil if there was no file
	After   []byte       `json:"after_sha256,omitempty"` // the hash of the content after the edits; nil if Before must not be restored
	Added   *SavedEntry  `json:"added,omitempty"`
	Removed []SavedEntry `json:"removed,omitempty"`
}

// A SavedEntry is a server's entry as it was written.
type SavedEntry struct {
	Keys []string `json:"keys"`
	Name string   `json:"name"`
	Text string   `json:"text"`
}

func digest(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}

// Undo returns the record that reverses the edits so far.
func (f *File) Undo() Undo {
	undo := f.undo
	undo.Path, undo.Before, undo.After = f.path, f.original, digest(f.data)
	return undo
}

// Apply reverses the edits. If the file has not changed since, its old bytes are restored.
// Otherwise each entry is restored separately, so that later changes are kept. An entry whose name
// is now used by a different entry is not restored, and is returned in blocked.
func (u Undo) Apply() (blocked []SavedEntry, err error) {
	f, err := Open(u.Path)
	if err != nil {
		return nil, err
	}
	if f.original != nil && bytes.Equal(digest(f.original), u.After) {
		if u.Before == nil {
			return nil, os.Remove(u.Path)
		}
		f.data = u.Before
		return nil, f.Save()
	}
	// A client may add defaults to an entry, so Talaria's entry is recognized by its command and
	// arguments alone.
	if added := u.Added; added != nil {
		ours, err := syntaxOf(u.Path).value(added.Keys, added.Name, added.Text)
		if err != nil {
			return nil, fmt.Errorf("the saved entry %q: %w", added.Name, err)
		}
		if now, _ := f.entry(added.Keys, added.Name); sameCommand(now, ours) {
			if _, err := f.removeEntry(added.Keys, added.Name); err != nil {
				return nil, err
			}
		}
	}
	for _, saved := range u.Removed {
		now, taken := f.entry(saved.Keys, saved.Name)
		if !taken {
			if err := f.addEntry(saved.Keys, saved.Name, saved.Text); err != nil {
				return nil, err
			}
		} else if was, _ := syntaxOf(u.Path).value(saved.Keys, saved.Name, saved.Text); !equalValues(now, was) {
			blocked = append(blocked, saved)
		}
	}
	return blocked, f.Save()
}

func sameCommand(a, b any) bool {
	return equalValues(valueAt(a, "command"), valueAt(b, "command")) && equalValues(valueAt(a, "args"), valueAt(b, "args"))
}

// Is reports whether two entries of a file have the same place and name.
func (e SavedEntry) Is(other SavedEntry) bool {
	return e.Name == other.Name && slices.Equal(e.Keys, other.Keys)
}
