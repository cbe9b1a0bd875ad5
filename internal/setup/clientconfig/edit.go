package clientconfig

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/talaria-mcp/talaria/internal/safefile"
	"github.com/talaria-mcp/talaria/internal/textenc"
)

// A syntax edits the text of a JSON, TOML or YAML file. In each method, keys is the path to the list of
// servers, and name is the name of an entry in that list.
type syntax interface {
	// decode parses a whole file.
	decode(text string) (object, error)
	// render returns the text of an entry.
	render(keys []string, name string, entry object) (string, error)
	// value parses the text of an entry.
	value(keys []string, name, entry string) (any, error)
	// add returns text with an entry added.
	add(text string, keys []string, name, entry string) (string, error)
	// remove returns text without an entry, and the text of that entry.
	remove(text string, keys []string, name string) (rest, entry string, err error)
	// update returns text with the entry old changed into entry. The keys that are the same in both
	// keep their text.
	update(text string, keys []string, name string, old, entry object) (string, error)
}

func syntaxOf(path string) syntax {
	switch {
	case isTOML(path):
		return tomlSyntax{}
	case isYAML(path):
		return yamlSyntax{}
	}
	return jsonSyntax{}
}

// changedKeys returns the keys that are new or different in entry, and then those that only old has.
func changedKeys(old, entry object) []string {
	set := slices.DeleteFunc(sortedKeys(entry), func(key string) bool { return equalValues(old[key], entry[key]) })
	removed := slices.DeleteFunc(sortedKeys(old), func(key string) bool {
		_, stays := entry[key]
		return stays
	})
	return append(set, removed...)
}

// newlineOf returns the line ending that text uses.
func newlineOf(text string) string {
	if strings.Contains(text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// nest wraps inner in one object for each key.
func nest(keys []string, inner object) object {
	for _, key := range slices.Backward(keys) {
		inner = object{key: inner}
	}
	return inner
}

// A File is a client's file that is being edited. Edits stay in memory until [File.Save], and each
// is checked by parsing the result. A File is not safe for concurrent use.
type File struct {
	path     string
	original []byte // nil if there was no file
	data     []byte // the content with the edits so far
	text     string // data, decoded
	root     object // text, parsed
	undo     Undo
}

// Open reads a file for editing. The file need not exist, but must be UTF-8.
func Open(path string) (*File, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(data) {
		return nil, fmt.Errorf("%s is not UTF-8; save it as UTF-8", path)
	}
	f := &File{path: path, original: data, data: data, text: string(textenc.Decode(data))}
	f.root, err = syntaxOf(path).decode(f.text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (f *File) entry(keys []string, name string) (value any, ok bool) {
	value, ok = objectAt(f.root, keys...)[name]
	return value, ok
}

// equalValues compares decoded values. Unlike reflect.DeepEqual, it also works for TOML's NaN and
// times.
func equalValues(a, b any) bool { return fmt.Sprintf("%#v", a) == fmt.Sprintf("%#v", b) }

// withValue returns a copy of root with value at path. If value is nil, it removes the key, and any
// objects on the path that become empty.
func withValue(root object, path []string, value any) object {
	changed := object{}
	maps.Copy(changed, root)
	if len(path) > 1 {
		value = withValue(objectAt(root, path[0]), path[1:], value)
		if isEmpty(value) {
			value = nil
		}
	}
	changed[path[0]] = value
	if value == nil {
		delete(changed, path[0])
	}
	return changed
}

// accept makes text the file's content, if the only difference from the current content is that the
// entry name has value. A nil value means that the entry is absent.
func (f *File) accept(text string, keys []string, name string, value any) error {
	path := append(slices.Clip(keys), name)
	root, err := syntaxOf(f.path).decode(text)
	if err != nil || !equalValues(valueAt(root, path...), value) || !equalValues(withValue(root, path, nil), withValue(f.root, path, nil)) {
		return fmt.Errorf("%s is laid out so that %q can't be edited safely; edit it by hand", f.path, name)
	}
	data, err := textenc.Encode([]byte(text), f.original)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	f.data, f.text, f.root = data, text, root
	return nil
}

// removeEntry removes an entry and returns its text.
func (f *File) removeEntry(keys []string, name string) (string, error) {
	text, entry, err := syntaxOf(f.path).remove(f.text, keys, name)
	if err != nil {
		return "", fmt.Errorf("%s: %w", f.path, err)
	}
	return entry, f.accept(text, keys, name, nil)
}

// addEntry adds an entry, given as text.
func (f *File) addEntry(keys []string, name, entry string) error {
	value, err := syntaxOf(f.path).value(keys, name, entry)
	if err != nil {
		return fmt.Errorf("%s: the entry %q: %w", f.path, name, err)
	}
	text, err := syntaxOf(f.path).add(f.text, keys, name, entry)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return f.accept(text, keys, name, value)
}

// Remove removes a server's entry. It fails if the entry has changed since s was read.
func (f *File) Remove(s *Server) error {
	if now, _ := f.entry(s.Place.Keys, s.Name); !equalValues(now, s.raw) {
		return fmt.Errorf("%q in %s changed meanwhile; run the command again", s.Name, f.path)
	}
	entry, err := f.removeEntry(s.Place.Keys, s.Name)
	f.undo.Removed = append(f.undo.Removed, SavedEntry{Keys: s.Place.Keys, Name: s.Name, Text: entry})
	return err
}

// Set adds an entry that starts launch, or updates the existing entry of that name.
func (f *File) Set(place Place, name string, launch Launch) error {
	earlier, _ := f.entry(place.Keys, name)
	return f.put(place.Keys, name, launch.entry(place.Client, name, objectAt(earlier)))
}

// put adds an entry, or changes the one of that name where it stands.
func (f *File) put(keys []string, name string, entry object) error {
	syntax := syntaxOf(f.path)
	text, err := syntax.render(keys, name, entry)
	if err != nil {
		return err
	}
	// Parsing the text gives the values the same types as those from the file.
	value, err := syntax.value(keys, name, text)
	earlier, present := f.entry(keys, name)
	if err != nil || equalValues(value, earlier) {
		return err
	}
	f.undo.Written = append(f.undo.Written, SavedEntry{Keys: keys, Name: name, Text: text})
	if !present {
		return f.addEntry(keys, name, text)
	}
	_, earlierText, err := syntax.remove(f.text, keys, name)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	f.undo.Removed = append(f.undo.Removed, SavedEntry{Keys: keys, Name: name, Text: earlierText})
	return f.updateEntry(keys, name, objectAt(value))
}

// updateEntry changes the keys of an existing entry that differ from those of entry.
func (f *File) updateEntry(keys []string, name string, entry object) error {
	earlier, _ := f.entry(keys, name)
	text, err := syntaxOf(f.path).update(f.text, keys, name, objectAt(earlier), entry)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return f.accept(text, keys, name, entry)
}

// Changed reports whether there is anything to save.
func (f *File) Changed() bool { return !bytes.Equal(f.data, f.original) }

// Save writes the file. It fails if another program has changed the file since it was opened.
func (f *File) Save() error {
	if !f.Changed() {
		return nil
	}
	now, err := readFile(f.path)
	if err != nil {
		return err
	}
	if !bytes.Equal(now, f.original) {
		return errors.New(f.path + " changed meanwhile; run the command again")
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	return safefile.Write(f.path, f.data, 0o600)
}
