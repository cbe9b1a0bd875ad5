package redact

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// These list the bytes that have a short escape in JSON, and at the same index the letter of that
// escape.
const (
	escapedBytes  = "\"\\\b\f\n\r\t"
	escapeLetters = `"\bfnrt`
)

// JSON redacts inside the string values of raw, however they are escaped, and masks the whole value
// of a member with a name like "password". All other bytes stay as they are, so the result is valid
// JSON. Input that isn't JSON is redacted as text. The result may be raw itself.
func (r *Redactor) JSON(raw []byte) []byte {
	s := string(raw)
	if !json.Valid(raw) {
		return []byte(r.String(s))
	}
	var redacted []byte // s[:done] with its secrets masked
	done, masked := 0, 0
	var name string // the name of the member whose value is the next string
	for i := 0; i < len(s); i++ {
		if s[i] != '"' {
			if s[i] != ':' && s[i] > ' ' {
				name = ""
			}
			continue
		}
		start := i + 1
		i = closingQuote(s, start, `"`)
		text := unescape(s[start:i])
		next := skip(s, i+1, func(c byte) bool { return c <= ' ' })
		var spans []span
		switch {
		case strings.HasPrefix(s[next:], ":"):
			name = text
		case isSecretField(name, text):
			spans = []span{{start, i}}
		default:
			spans = toEscaped(s, start, r.find(text))
		}
		if len(spans) > 0 && masked >= maxSpans { // One mask for the whole string keeps the result small.
			spans = []span{{start, i}}
		}
		masked += len(spans)
		for _, secret := range spans {
			// Room for all the rest of s means that the slice grows only when masks add to the length.
			redacted = slices.Grow(redacted, len(s)-done+len(Mask))
			redacted = append(append(redacted, s[done:secret.start]...), Mask...)
			done = secret.end
		}
	}
	if redacted == nil {
		return raw
	}
	return append(redacted, s[done:]...)
}

// toEscaped converts found, which are spans in the decoded text of the JSON string at start, to
// spans in s, in place. A span that covers part of a character is widened to all of it.
func toEscaped(s string, start int, found []span) []span {
	spans := found[:0]
	var buf [utf8.UTFMax]byte
	i, decoded := start, 0 // the same position, in s and in the decoded text
	for _, secret := range found {
		from := i
		for decoded < secret.end {
			char, size := appendChar(buf[:0], s[i:])
			i, decoded = i+size, decoded+len(char)
			if decoded <= secret.start {
				from = i
			}
		}
		spans = append(spans, span{from, i})
	}
	return spans
}

// unescape decodes the content of a valid JSON string.
func unescape(s string) string {
	if !strings.Contains(s, `\`) {
		return s
	}
	var text strings.Builder
	text.Grow(len(s))
	var buf [utf8.UTFMax]byte
	for s != "" {
		char, size := appendChar(buf[:0], s)
		text.Write(char)
		s = s[size:]
	}
	return text.String()
}

// appendChar decodes the first character of s, which is inside a valid JSON
// string, and returns how many bytes of s it takes.
func appendChar(text []byte, s string) ([]byte, int) {
	switch {
	case s[0] != '\\':
		_, size := utf8.DecodeRuneInString(s)
		return append(text, s[:size]...), size
	case s[1] == '/':
		return append(text, '/'), 2
	case s[1] != 'u':
		return append(text, escapedBytes[strings.IndexByte(escapeLetters, s[1])]), 2
	}
	first := codeUnit(s)
	if strings.HasPrefix(s[6:], `\u`) {
		if pair := utf16.DecodeRune(first, codeUnit(s[6:])); pair != utf8.RuneError {
			return utf8.AppendRune(text, pair), 12
		}
	}
	return utf8.AppendRune(text, first), 6
}

// codeUnit reads the \uXXXX that s starts with.
func codeUnit(s string) rune {
	unit, _ := strconv.ParseUint(s[2:6], 16, 16)
	return rune(unit)
}
