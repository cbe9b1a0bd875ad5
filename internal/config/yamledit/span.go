package yamledit

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The parser reports the line and column at which a node starts. This file converts those to byte
// offsets in the text, and finds where each node ends. A parameter named i is such an offset.

// lineOffsets returns the offset of each line, for all the line breaks that the YAML parser counts.
func lineOffsets(text string) []int {
	offsets := []int{0}
	for i, r := range text {
		if r == '\n' || r == '\r' && !strings.HasPrefix(text[i:], "\r\n") || r == '\u0085' || r == '\u2028' || r == '\u2029' {
			offsets = append(offsets, i+utf8.RuneLen(r))
		}
	}
	return offsets
}

// byteAt returns the byte at an offset, or 0 past the end.
func (d *Doc) byteAt(i int) byte {
	if i >= len(d.text) {
		return 0
	}
	return d.text[i]
}

// start returns the offset of a node, or of its anchor or tag.
func (d *Doc) start(n *yaml.Node) int {
	if n.Line > len(d.lines) {
		return len(d.text)
	}
	return d.advance(d.lines[n.Line-1], n.Column-1)
}

// startAfter is like start, for a node that follows prev, which starts at offset i. It continues
// from i, so that visiting all the nodes on one long line takes linear time.
func (d *Doc) startAfter(n, prev *yaml.Node, i int) int {
	if n.Line != prev.Line {
		return d.start(n)
	}
	return d.advance(i, n.Column-prev.Column)
}

// advance returns the offset that is the given number of characters after i.
func (d *Doc) advance(i, characters int) int {
	for range characters {
		_, size := utf8.DecodeRuneInString(d.text[i:])
		i += size
	}
	return i
}

// properties skips the anchor and tag of the node that starts at i. It returns the offset at which
// they end, and the offset at which the content starts.
func (d *Doc) properties(n *yaml.Node, i int) (end, content int) {
	end = i
	for anchor, tag := n.Anchor != "", n.Style&yaml.TaggedStyle != 0; ; i = d.skipBlank(end) {
		switch {
		case anchor && d.byteAt(i) == '&':
			end, anchor = i+1+len(n.Anchor), false
		case tag && d.byteAt(i) == '!':
			end, tag = d.until(i, " \t\r\n"), false
		default:
			return end, i
		}
	}
}

// contentStart returns the offset of a node's content, after its anchor and tag.
func (d *Doc) contentStart(n *yaml.Node) int {
	_, content := d.properties(n, d.start(n))
	return content
}

// isAbsent reports whether a node has no text at all, as after "key:".
func isAbsent(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0 && n.Anchor == ""
}

// end returns the offset just after a node.
func (d *Doc) end(n *yaml.Node) int { return d.endFrom(n, d.start(n)) }

// endFrom is like end, for a node whose start is already known.
func (d *Doc) endFrom(n *yaml.Node, start int) int {
	afterProperties, i := d.properties(n, start)
	switch {
	case n.Kind == yaml.AliasNode:
		return i + 1 + len(n.Value)
	case n.Kind != yaml.ScalarNode:
		return d.collectionEnd(n, i)
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return d.quotedEnd(i)
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return d.wordsEnd(d.lineEnd(i), n.Value)
	case n.Value == "":
		return afterProperties
	}
	return d.wordsEnd(i, n.Value)
}

// wordsEnd returns the end of a scalar without escapes that starts at i. Line folding changes only
// white space, so the text contains the same words as the value.
func (d *Doc) wordsEnd(i int, value string) int {
	for word := range strings.FieldsSeq(value) {
		i = len(d.text) - len(strings.TrimLeftFunc(d.text[i:], unicode.IsSpace))
		i = min(i+len(word), len(d.text))
	}
	return i
}

// quotedEnd returns the offset after the closing quote of the scalar that starts at i.
func (d *Doc) quotedEnd(i int) int {
	quote := d.byteAt(i)
	for i++; i < len(d.text); i++ {
		if c := d.text[i]; quote == '"' && c == '\\' || quote == '\'' && c == quote && d.byteAt(i+1) == quote {
			i++
		} else if c == quote {
			return i + 1
		}
	}
	return len(d.text)
}

// collectionEnd returns the end of a list or mapping whose content starts at open.
func (d *Doc) collectionEnd(n *yaml.Node, open int) int {
	end := open + 1
	if last := len(n.Content) - 1; last >= 0 && n.Kind == yaml.MappingNode {
		end = d.entryEnd(n.Content[last-1], n.Content[last])
	} else if last >= 0 {
		end = d.end(n.Content[last])
	}
	// A pair in a list, as in [a: b], has no brackets of its own.
	if !isFlow(n) || n.Kind == yaml.MappingNode && d.byteAt(open) != '{' {
		return end
	}
	if comma, ok := d.nextIs(end, ','); ok {
		end = comma + 1
	}
	return min(d.skipBlank(end)+1, len(d.text))
}

// entryEnd returns the end of one entry of a mapping.
func (d *Doc) entryEnd(key, value *yaml.Node) int {
	if isAbsent(value) {
		end, _ := d.afterColon(key)
		return end
	}
	return d.end(value)
}

// afterColon returns the end of a key's colon, or of the key if it has none.
func (d *Doc) afterColon(key *yaml.Node) (end int, ok bool) {
	end = d.end(key)
	if colon, ok := d.nextIs(end, ':'); ok {
		return colon + 1, true
	}
	return end, false
}

// A span is the text from start up to end.
type span struct{ start, end int }

// members returns the spans of a mapping's entries, or of a list's items with their dashes.
func (d *Doc) members(n *yaml.Node) (spans []span) {
	if n.Kind == yaml.MappingNode {
		for i := 0; i < len(n.Content); i += 2 {
			spans = append(spans, span{d.start(n.Content[i]), d.entryEnd(n.Content[i], n.Content[i+1])})
		}
		return spans
	}
	prev, start, end := n, d.start(n), d.contentStart(n)
	for _, item := range n.Content {
		prev, start = item, d.startAfter(item, prev, start)
		from := start
		if !isFlow(n) {
			from = d.skipBlank(end)
		}
		end = d.endFrom(item, start)
		spans = append(spans, span{from, end})
	}
	return spans
}

// nextIs returns the offset of the first byte from i on that is not white space or part of a
// comment, and reports whether that byte is c.
func (d *Doc) nextIs(i int, c byte) (int, bool) {
	i = d.skipBlank(i)
	return i, d.byteAt(i) == c
}

// skipBlank skips white space, line breaks and comments.
func (d *Doc) skipBlank(i int) int {
	for {
		i = d.skip(i, " \t\r\n")
		if d.byteAt(i) != '#' {
			return i
		}
		i = d.lineEnd(i)
	}
}

// skip returns the offset of the first byte from i on that is not in set.
func (d *Doc) skip(i int, set string) int {
	return len(d.text) - len(strings.TrimLeft(d.text[i:], set))
}

// until returns the offset of the first byte from i on that is in set, or the end of the text.
func (d *Doc) until(i int, set string) int {
	if n := strings.IndexAny(d.text[i:], set); n >= 0 {
		return i + n
	}
	return len(d.text)
}

func (d *Doc) lineStart(i int) int { return strings.LastIndexAny(d.text[:i], "\r\n") + 1 }

// lineEnd returns the offset of the line's break.
func (d *Doc) lineEnd(i int) int { return d.until(i, "\r\n") }

// nextLine returns the start of the line after the one that contains i.
func (d *Doc) nextLine(i int) int {
	i = d.lineEnd(i)
	if strings.HasPrefix(d.text[i:], "\r\n") {
		return i + 2
	}
	return min(i+1, len(d.text))
}

// indentation returns the white space that starts the line of i.
func (d *Doc) indentation(i int) string {
	start := d.lineStart(i)
	return d.text[start:d.skip(start, " \t")]
}

// startsLine reports whether only white space precedes i on its line.
func (d *Doc) startsLine(i int) bool {
	before := strings.TrimRight(d.text[:i], " \t")
	return before == "" || strings.ContainsAny(before[len(before)-1:], "\r\n")
}

// endsLine reports whether at most a comment follows on the line.
func (d *Doc) endsLine(i int) bool {
	return strings.IndexByte("\x00\r\n#", d.byteAt(d.skip(i, " \t"))) >= 0
}

// trailingCommentsEnd returns the end of the line that contains i, or of the last comment line
// directly below it that is indented deeper than indent. If blanks is true, empty lines are
// included too.
func (d *Doc) trailingCommentsEnd(i int, indent string, blanks bool) int {
	for {
		next := d.nextLine(i)
		first := d.skip(next, " \t")
		comment := d.byteAt(first) == '#' && first-next > len(indent)
		if next == len(d.text) || !comment && (!blanks || first != d.lineEnd(next)) {
			return d.lineEnd(i)
		}
		i = next
	}
}
