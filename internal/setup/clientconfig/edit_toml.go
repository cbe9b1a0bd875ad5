package clientconfig

import (
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// tomlSyntax edits TOML. An entry's text is its tables, with their headers.
type tomlSyntax struct{}

func (tomlSyntax) render(keys []string, name string, entry object) (string, error) {
	data, err := toml.Marshal(nest(append(slices.Clip(keys), name), entry))
	// Leave out the list's own header. The file may already have it, and TOML forbids a second one.
	return strings.TrimPrefix(string(data), "["+strings.Join(keys, ".")+"]\n"), err
}

func (tomlSyntax) decode(text string) (object, error) { return decode(text, true) }

func (tomlSyntax) value(keys []string, name, entry string) (any, error) {
	root, err := decode(entry, true)
	return objectAt(root, keys...)[name], err
}

// A statement is a table header, an assignment or a comment.
type statement struct {
	start    int      // the offset of the start of its line
	path     []string // its full path of keys; nil for a comment
	isHeader bool
	comment  string // the comment at the end of its last line, if any
}

// isUnder reports whether the statement is about path, or about a key below it.
func (s statement) isUnder(path []string) bool {
	return len(s.path) >= len(path) && slices.Equal(s.path[:len(path)], path)
}

func statementsOf(text string) ([]statement, error) {
	var all []statement
	var table []string
	parser := unstable.Parser{KeepComments: true}
	parser.Reset([]byte(text))
	for parser.NextExpression() {
		node := parser.Expression()
		offset := node.Raw.Offset
		s := statement{isHeader: node.Kind == unstable.Table || node.Kind == unstable.ArrayTable}
		if node.Kind != unstable.Comment {
			for keys := node.Key(); keys.Next(); {
				offset = keys.Node().Raw.Offset
				s.path = append(s.path, string(keys.Node().Data))
			}
			if next := node.Next(); next != nil && next.Kind == unstable.Comment {
				s.comment = strings.TrimSpace(string(next.Data))
			}
			if s.isHeader {
				table = s.path
			} else {
				s.path = slices.Concat(table, s.path)
			}
		}
		s.start = lineStart(text, int(offset))
		all = append(all, s)
	}
	return all, parser.Error()
}

func (t tomlSyntax) remove(text string, keys []string, name string) (rest, entry string, err error) {
	statements, err := statementsOf(text)
	if err != nil {
		return "", "", err
	}
	path := append(slices.Clip(keys), name)
	belongs := func(s statement) bool { return s.isUnder(path) }
	var kept, taken strings.Builder
	// Each statement's text runs to the start of the next one, so add a marker for the end.
	statements = append(statements, statement{start: len(text)})
	kept.WriteString(text[:statements[0].start])
	inside := false
	for i, s := range statements[:len(statements)-1] {
		if s.path != nil {
			inside = belongs(s)
		} else if inside {
			// A comment goes with the entry only if more of the entry follows.
			next := slices.IndexFunc(statements[i:], func(s statement) bool { return s.path != nil })
			inside = next >= 0 && belongs(statements[i+next])
		}
		lines := text[s.start:statements[i+1].start]
		if inside {
			taken.WriteString(lines)
		} else {
			kept.WriteString(lines)
		}
	}
	entry = strings.TrimSpace(strings.ReplaceAll(taken.String(), "\r\n", "\n")) + "\n"
	if first := slices.IndexFunc(statements, belongs); first >= 0 && !statements[first].isHeader {
		// Dotted keys and inline tables depend on the table that they are in, so save the entry as
		// a table of its own.
		root, _ := decode(text, true)
		commentedOut := "# " + strings.ReplaceAll(strings.TrimSpace(entry), "\n", "\n# ") + "\n"
		entry, err = t.render(keys, name, objectAt(root, path...))
		if strings.Count(commentedOut, "#") > strings.Count(commentedOut, "\n") {
			entry += commentedOut // The original had comments, so keep it as a comment too.
		}
	}
	return kept.String(), entry, err
}

func (tomlSyntax) add(text string, _ []string, _, entry string) (string, error) {
	newline := newlineOf(text)
	for strings.TrimSpace(text) != "" && !strings.HasSuffix(text, newline+newline) {
		text += newline
	}
	return text + strings.ReplaceAll(entry, "\n", newline), nil
}

func (t tomlSyntax) update(text string, keys []string, name string, old, entry object) (string, error) {
	path := append(slices.Clip(keys), name)
	if _, found := tableBody(text, path); !found {
		// The entry is an inline table or a set of dotted keys, so it becomes a table of its own.
		rendered, err := t.render(keys, name, entry)
		if err != nil {
			return "", err
		}
		text, _, err = t.remove(text, keys, name)
		if err != nil {
			return "", err
		}
		return t.add(text, keys, name, rendered)
	}
	statements, err := statementsOf(text)
	if err != nil {
		return "", err
	}
	var lines strings.Builder
	changed := object{}
	for _, key := range changedKeys(old, entry) {
		for _, s := range statements {
			if s.comment != "" && s.isUnder(append(slices.Clip(path), key)) {
				lines.WriteString(s.comment + "\n") // The comment outlasts its line.
			}
		}
		text, _, err = t.remove(text, path, key)
		if err != nil {
			return "", err
		}
		if value, stays := entry[key]; stays {
			changed[key] = value
		}
	}
	if err := toml.NewEncoder(&lines).SetTablesInline(true).Encode(changed); err != nil {
		return "", err
	}
	newline := newlineOf(text)
	offset, _ := tableBody(text+newline, path)
	if offset > len(text) {
		text += newline
	}
	return text[:offset] + strings.ReplaceAll(lines.String(), "\n", newline) + text[offset:], nil
}

// tableBody returns the offset of the line after the header of the table at path.
func tableBody(text string, path []string) (offset int, found bool) {
	statements, _ := statementsOf(text) // The text has been parsed before.
	i := slices.IndexFunc(statements, func(s statement) bool { return s.isHeader && slices.Equal(s.path, path) })
	if i < 0 {
		return 0, false
	}
	start := statements[i].start
	return start + strings.IndexByte(text[start:], '\n') + 1, true
}
