package yamledit

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// A style says how new text is written, so that it looks like the text around it.
type style struct {
	newline    string
	step       string     // the indentation of nested keys, relative to their parent key
	dashIndent string     // the indentation of a list's dashes, relative to its key
	quote      yaml.Style // the quotes for strings; 0 means only where needed
}

// detectStyle takes the line ending and each indentation from its first occurrence in the file.
func (d *Doc) detectStyle() style {
	s := style{newline: "\n", step: "  "}
	if end := d.lineEnd(0); end < len(d.text) {
		s.newline = d.text[end:d.nextLine(0)]
	}
	if step, ok := d.firstIndent(d.root, yaml.MappingNode); ok && step != "" {
		s.step = step
	}
	var ok bool
	s.dashIndent, ok = d.firstIndent(d.root, yaml.SequenceNode)
	if !ok {
		s.dashIndent = s.step
	}
	return s
}

// firstIndent returns the indentation, relative to its key, of the first block collection of that
// kind below m.
func (d *Doc) firstIndent(m *yaml.Node, kind yaml.Kind) (string, bool) {
	if m == nil || m.Kind != yaml.MappingNode || isFlow(m) {
		return "", false
	}
	for i := 0; i < len(m.Content); i += 2 {
		key, value := m.Content[i], m.Content[i+1]
		if value.Kind == kind && !isFlow(value) {
			return strings.TrimPrefix(d.indentation(d.contentStart(value)), d.indentation(d.start(key))), true
		}
		if indent, ok := d.firstIndent(value, kind); ok {
			return indent, true
		}
	}
	return "", false
}

// withQuotesOf returns s with the kind of quotes that n has.
func (s style) withQuotesOf(n *yaml.Node) style {
	s.quote = n.Style & (yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle)
	return s
}

// isKeyword reports whether a word is a boolean or null in YAML 1.1.
func isKeyword(word string) bool {
	switch strings.ToLower(word) {
	case "y", "n", "yes", "no", "on", "off", "true", "false", "null":
		return true
	}
	return false
}

// These match the strings that are written without quotes. They are much stricter than YAML, so
// that every parser reads such a string the same way.
var (
	plainWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z/][\w./@*+-]*$`) })
	plainURL  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^https?://[\w./@:%=&~+-]*[\w/]$`) })
)

// text renders a string, with quotes if the style or the content needs them. inFlow says whether it
// is inside [] or {}, or is a key.
func (s style) text(text string, inFlow bool) string {
	switch {
	case s.quote == yaml.SingleQuotedStyle && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }):
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	case s.quote == 0 && !isKeyword(text) && (plainWord().MatchString(text) || !inFlow && plainURL().MatchString(text)):
		return text
	}
	return strconv.Quote(text) // Every Go escape is also valid in YAML.
}

// inline writes a value on one line.
func (s style) inline(v Value, inFlow bool) string {
	var parts []string
	switch v := v.(type) {
	case nil:
		return "null"
	case string:
		return s.text(v, inFlow)
	case []Value:
		for _, item := range v {
			parts = append(parts, s.inline(item, true))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case Map:
		for _, e := range v {
			parts = append(parts, s.pair(e))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return Text(v)
}

// pair renders one entry of a flow mapping.
func (s style) pair(e Entry) string { return s.text(e.Key, true) + ": " + s.inline(e.Value, true) }

// needsLines reports whether a value is written below its key in block style.
func needsLines(v Value) bool {
	m, _ := v.(Map)
	list, _ := v.([]Value)
	return len(m)+len(list) > 0
}

// block writes the members of a mapping or list, each line after a line break.
func (s style) block(v Value, indent string) string {
	var b strings.Builder
	switch v := v.(type) {
	case []Value:
		for _, item := range v {
			b.WriteString(s.newline + indent + "- " + s.inline(item, false))
		}
	case Map:
		for _, e := range v {
			b.WriteString(s.newline + indent + s.text(e.Key, true) + ":")
			if needsLines(e.Value) {
				b.WriteString(s.below(e.Value, indent))
			} else {
				b.WriteString(" " + s.inline(e.Value, false))
			}
		}
	}
	return b.String()
}

// below writes a mapping or list under a key that has that indentation.
func (s style) below(v Value, indent string) string {
	if _, ok := v.(Map); ok {
		return s.block(v, indent+s.step)
	}
	return s.block(v, indent+s.dashIndent)
}
