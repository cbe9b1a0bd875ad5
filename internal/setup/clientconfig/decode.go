package clientconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/talaria-mcp/talaria/internal/config/yamledit"
	"github.com/talaria-mcp/talaria/internal/textenc"
)

const (
	// MaxFileBytes is the size limit of a client's file. It is large because Claude Code keeps
	// history in its config.
	MaxFileBytes = 64 << 20
	// maxNesting limits the depth of JSON, because the parser is recursive.
	maxNesting = 100_000
)

// An object is a JSON object, a TOML table or a YAML mapping.
type object = map[string]any

// valueAt returns the value at a path of keys, or nil.
func valueAt(value any, keys ...string) any {
	for _, key := range keys {
		parent, _ := value.(object)
		value = parent[key]
	}
	return value
}

// objectAt returns the object at a path of keys, or nil if the value there is not an object.
func objectAt(value any, keys ...string) object {
	found, _ := valueAt(value, keys...).(object)
	return found
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// scalarText returns a string, number or boolean as text.
func scalarText(value any) (string, bool) {
	switch value.(type) {
	case string, json.Number, bool, int64, float64:
		return fmt.Sprint(value), true
	}
	return "", false
}

// textList converts a list of scalars, or a single scalar, to strings. The result is nil only if
// value is nil or ok is false.
func textList(value any) (texts []string, ok bool) {
	if value == nil {
		return nil, true
	}
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	texts = make([]string, len(items))
	for i, item := range items {
		texts[i], ok = scalarText(item)
		if !ok {
			return nil, false
		}
	}
	return texts, true
}

func isTOML(path string) bool { return strings.EqualFold(filepath.Ext(path), ".toml") }

func isYAML(path string) bool { return inWordList(strings.ToLower(filepath.Ext(path)), ".yaml .yml") }

// readFile returns a file's content, or nil if it does not exist.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxFileBytes+1))
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, MaxFileBytes>>20)
	}
	return data, err
}

// toText returns the text of a file that is only read. Bytes that are not valid UTF-8 become
// U+FFFD, which makes the entry that contains them unusable.
func toText(data []byte) string {
	return strings.ToValidUTF8(string(textenc.Decode(data)), "\uFFFD")
}

// decodeFile parses the text of a file in the syntax that its path implies.
func decodeFile(path, text string) (object, error) {
	if isYAML(path) {
		return decodeYAML(text)
	}
	return decode(text, isTOML(path))
}

var errNUL = errors.New("it has NUL bytes, so it may be UTF-16 without a byte order mark; save it as UTF-8")

// decodeYAML parses YAML into the same types as JSON.
func decodeYAML(text string) (object, error) {
	if strings.Contains(text, "\x00") {
		return nil, errNUL
	}
	doc, err := yamledit.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	root, _ := doc.Get()
	return objectAt(fromYAML(root)), nil
}

func fromYAML(value yamledit.Value) any {
	switch value := value.(type) {
	case yamledit.Map:
		table := object{}
		for _, entry := range value {
			table[entry.Key] = fromYAML(entry.Value)
		}
		return table
	case []yamledit.Value:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = fromYAML(item)
		}
		return items
	case yamledit.Literal:
		var number json.Number
		if json.Unmarshal([]byte(value), &number) != nil {
			return string(value)
		}
		return number
	}
	return value
}

// keysInOrder returns the keys of the object at a path in a JSON text, in the order of the text.
func keysInOrder(text string, path ...string) []string {
	tree, err := parseJSON(text)
	if err != nil {
		return nil
	}
	var pointer strings.Builder
	for _, key := range path {
		pointer.WriteString("/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(key))
	}
	var keys []string
	if found := tree.Find(pointer.String()); found != nil && found.Value.Kind() == '{' {
		for _, member := range found.Value.(*hujson.Object).Members {
			keys = append(keys, member.Name.Value.(hujson.Literal).String())
		}
	}
	return keys
}

// decode parses TOML, or JSON with comments and trailing commas. Its errors never quote a value,
// which may be a secret.
func decode(text string, asTOML bool) (object, error) {
	if strings.Contains(text, "\x00") {
		return nil, errNUL
	}
	root := object{}
	if asTOML {
		err := toml.Unmarshal([]byte(text), &root)
		if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, column := bad.Position()
			reason := strings.TrimPrefix(bad.Error(), "toml: ")
			// The parser describes the first byte of a character as if it were a character.
			if r := characterAt(text, line, column); r >= utf8.RuneSelf && strings.Contains(reason, "U+") {
				reason = cmp.Or(explainPasted(r), fmt.Sprintf("the character %U is not allowed here", r))
			}
			err = fmt.Errorf("line %d, column %d: %s", line, column, reason)
		}
		if err != nil {
			return nil, fmt.Errorf("not valid TOML: %w", err)
		}
		return root, nil
	}
	if holdsNoJSON(text) {
		return root, nil
	}
	tree, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	tree.Standardize()
	decoder := json.NewDecoder(bytes.NewReader(tree.Pack()))
	decoder.UseNumber()
	if err := decoder.Decode(&root); err != nil || root == nil {
		return nil, errors.New("it is not a JSON object, or is nested too deeply")
	}
	return root, nil
}

// holdsNoJSON reports whether text is only comments and white space.
func holdsNoJSON(text string) bool { return hujson.Extra(text + "\n").IsValid() }

// parseJSON parses JSON with comments into a tree that records the offset of each value.
func parseJSON(text string) (hujson.Value, error) {
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case '[', '{':
			depth++
			if depth > maxNesting {
				return hujson.Value{}, errors.New("it is nested too deeply")
			}
		case ']', '}':
			depth = max(0, depth-1)
		}
	}
	tree, err := hujson.Parse([]byte(text + "\n")) // The newline ends a comment on the last line.
	if err == nil {
		return tree, nil
	}
	message := strings.TrimPrefix(err.Error(), "hujson: ")
	var line, column int
	_, _ = fmt.Sscanf(message, "line %d, column %d", &line, &column) // They stay 0 if it names no place.
	if reason := explainPasted(characterAt(text, line, column)); reason != "" {
		message = fmt.Sprintf("line %d, column %d: %s", line, column, reason)
	} else if place, _, quotesValue := strings.Cut(message, "invalid literal"); quotesValue {
		message = place + `a value is malformed; put text in straight double quotes, and write each \ as \\`
	}
	return tree, errors.New("not valid JSON: " + message)
}

// characterAt returns the character at a line and a column in bytes, both counted from 1, or 0 if there
// is none.
func characterAt(text string, line, column int) rune {
	for content := range strings.Lines(text) {
		line--
		if line == 0 && 0 < column && column <= len(content) {
			r, _ := utf8.DecodeRuneInString(content[column-1:])
			return r
		}
	}
	return 0
}

// explainPasted describes a character that looks like syntax but is not, and that is common in text
// copied from a web page. It returns "" for any other.
func explainPasted(r rune) string {
	switch {
	case r >= utf8.RuneSelf && unicode.In(r, unicode.Zs, unicode.Cf):
		return fmt.Sprintf("this is a no-break or invisible space (%U); retype it", r)
	case strings.ContainsRune("‘’“”„", r):
		return "this is a curly quote; put text in straight double quotes"
	}
	return ""
}
