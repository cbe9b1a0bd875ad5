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

// A syntax edits the text of a JSON or TOML file. In each method, keys is the path to the list of
// servers, and name is the name of an entry in that list.
type syntax interface {
	// render returns the text of an entry.
	render(keys []string, name string, entry object) (string, error)
	// value parses the text of an entry.
	value(keys []string, name, entry string) (any, error)
	// add returns text with an entry added.
	add(text string, keys []string, name, entry string) (string, error)
	// remove returns text without an entry, and the text of that entry.
	remove(text string, keys []string, name string) (rest, entry string, err error)
}

func syntaxOf(path string) syntax {
	if isTOML(path) {
		return tomlSyntax{}
	}
	return jsonSyntax{}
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

// A Launch is how a client starts a program.
type Launch struct {
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env,omitempty"`
}

// entry returns an entry for the client c that starts l. Other settings of the earlier entry, which
// may be nil, are kept.
func (l Launch) entry(c Client, earlier object) object {
	entry := object{}
	switch c {
	case VSCode, ClaudeCode:
		entry["type"] = "stdio"
	case Codex:
		// Codex's default of 10 seconds can expire just before Talaria's first list is ready.
		entry["startup_timeout_sec"] = 30
	}
	maps.Copy(entry, earlier)
	entry["command"], entry["args"] = l.Command, l.Args
	env := object{}
	maps.Copy(env, objectAt(earlier, "env"))
	for name, value := range l.Env {
		env[name] = value
	}
	if len(env) > 0 {
		entry["env"] = env
	}
	return entry
}

// Snippet returns the text that a user would add to the file by hand.
func Snippet(place Place, name string, launch Launch) (string, error) {
	entry := launch.entry(place.Client, nil)
	if isTOML(place.Path) {
		return tomlSyntax{}.render(place.Keys, name, entry)
	}
	return toJSON(nest(place.Keys, object{name: entry})) + "\n", nil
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
	if f.root, err = decode(f.text, isTOML(path)); err != nil {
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
	root, err := decode(text, isTOML(f.path))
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
	earlier, present := f.entry(place.Keys, name)
	entry, err := syntaxOf(f.path).render(place.Keys, name, launch.entry(place.Client, objectAt(earlier)))
	if err != nil {
		return err
	}
	if value, err := syntaxOf(f.path).value(place.Keys, name, entry); err != nil || equalValues(value, earlier) {
		return err
	}
	if present {
		if err := f.Remove(&Server{Name: name, Place: place, raw: earlier}); err != nil {
			return err
		}
	}
	f.undo.Added = &SavedEntry{Keys: place.Keys, Name: name, Text: entry}
	return f.addEntry(place.Keys, name, entry)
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
