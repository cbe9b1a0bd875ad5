package clientconfig

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
)

// An Undo is what it takes to reverse the edits to one file. It holds secrets.
type Undo struct {
	Path    string       `json:"file"`
	Before  []byte       `json:"before"`                 // nil if there was no file
	After   []byte       `json:"after_sha256,omitempty"` // nil once Before no longer applies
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

// Undo returns the way back from the edits so far.
func (f *File) Undo() Undo {
	undo := f.undo
	undo.Path, undo.Before, undo.After = f.path, f.original, digest(f.data)
	return undo
}

// Apply reverses the edits: byte for byte if the file is as they left it, and
// otherwise entry by entry, so that what was written since stays. It returns the
// entries whose names other entries have taken, which it leaves out.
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
	// A client may add defaults to an entry, so only what it starts is compared.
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
