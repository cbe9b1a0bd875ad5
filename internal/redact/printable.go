package redact

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable makes s safe to write to a terminal. Control characters (and so
// escape sequences), invisible and direction-changing characters, and invalid
// bytes become Go escapes such as \x1b and \u202e. Line feeds and tabs stay,
// and a CRLF becomes a line feed.
func Printable(s string) string {
	var b strings.Builder
	b.Grow(len(s))
	for s != "" {
		piece, size := printableRune(s)
		b.WriteString(piece)
		s = s[size:]
	}
	return b.String()
}

// OneLine is [Printable] with each run of white space turned into one space and
// the ends trimmed. A result of over maxRunes runes is cut to that many, the
// last being "…". Zero or less means no limit.
func OneLine(s string, maxRunes int) string {
	var line []rune
	for s = strings.TrimSpace(s); s != ""; {
		if rest := strings.TrimLeftFunc(s, unicode.IsSpace); len(rest) < len(s) {
			line, s = append(line, ' '), rest
		} else {
			piece, size := printableRune(s)
			line, s = append(line, []rune(piece)...), s[size:]
		}
		if maxRunes > 0 && len(line) > maxRunes {
			return strings.TrimRight(string(line[:maxRunes-1]), " ") + "…"
		}
	}
	return string(line)
}

// printableRune returns the text to show for the first character of s, and how many bytes of s that
// character takes.
func printableRune(s string) (piece string, size int) {
	r, size := utf8.DecodeRuneInString(s)
	switch {
	case ' ' <= r && r <= '~', r == '\n', r == '\t':
		return s[:size], size
	case strings.HasPrefix(s, "\r\n"):
		return "\n", 2
	case size == 1:
		return fmt.Sprintf(`\x%02x`, s[0]), size
	case r == '\u200c', r == '\u200d': // Persian and emoji need the zero-width joiners.
		return s[:size], size
	case !unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp):
		return s[:size], size
	case r > 0xffff:
		return fmt.Sprintf(`\U%08x`, r), size
	}
	return fmt.Sprintf(`\u%04x`, r), size
}

// PrintableJSON is like [Printable] for JSON. It uses JSON's escapes, so the result has the same
// meaning as raw.
func PrintableJSON(raw []byte) string {
	jsonText := string(raw)
	if Printable(jsonText) == jsonText {
		return jsonText
	}
	var out strings.Builder
	for _, r := range jsonText {
		switch {
		case Printable(string(r)) == string(r):
			out.WriteRune(r)
		case r > 0xffff: // JSON writes this as a surrogate pair.
			fmt.Fprintf(&out, `\u%04x\u%04x`, 0xd800+(r-0x10000)>>10, 0xdc00+r&0x3ff)
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return out.String()
}
