package scan

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"html"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A decoding is a text that another text decodes to. signal names the signal that this kind of
// encoding gives, and is empty if the encoding is not suspicious.
type decoding struct{ text, signal string }

const (
	encodedSignal      = "encoded"       // Some text was encoded.
	encodedProseSignal = "encoded-prose" // The encoded text looks like a sentence.
	minEncodedLength   = 16              // A text or run with fewer bytes is not decoded.
)

// decodings returns all that text decodes to. text must be the one that was last passed to
// [matcher.read].
func (m *matcher) decodings(text string) []decoding {
	if len(text) < minEncodedLength {
		return nil
	}
	var found []decoding
	// A few escapes are ordinary. Many, in a large part of the text, count as an encoding.
	plain, escapes := unescape(text)
	if n := len(escapes); n >= 12 && 3*n > len(plain)/2 {
		found = appendIfText(found, []byte(plain))
	} else if n > 0 {
		found = m.appendEdited(found, decoding{text: plain}, escapes)
	}
	found = appendRuns(found, text)
	found = m.appendNumbers(found, text)
	found = m.appendRespaced(found, text)
	return m.appendDeciphered(found, text)
}

// appendIfText appends decoded data to found, unless it is very short or looks binary. PowerShell
// encodes its commands in UTF-16, so the zero bytes of such data are dropped first.
func appendIfText(found []decoding, data []byte) []decoding {
	if len(data) > 8 && data[1] == 0 && data[3] == 0 {
		data = slices.DeleteFunc(data, func(b byte) bool { return b == 0 })
	}
	if len(data) < 8 {
		return found
	}
	unprintable, letters, spaces := 0, 0, 0
	for _, r := range string(data) {
		switch {
		case r == ' ':
			spaces++
		case r == utf8.RuneError, r < ' ' && !isSpace(byte(r)):
			unprintable++
			if unprintable > 1+len(data)/20 {
				return found
			}
		case isIdeograph(r):
			letters, spaces = letters+3, spaces+1
		case unicode.IsLetter(r):
			letters++
		}
	}
	signal := encodedSignal
	if spaces >= 4 && 3*letters >= 2*len(data) {
		signal = encodedProseSignal
	}
	return append(found, decoding{strings.ToValidUTF8(string(data), " "), signal})
}

// unescape undoes percent-encoding, backslash escapes and HTML entities. It also returns the part of
// plain that each escape became.
func unescape(s string) (plain string, escapes []span) {
	var out []byte
	var buffer [2 * utf8.UTFMax]byte
	done := 0 // how much of s has been copied to out
	percents := false
	for i := 0; i < len(s); i++ {
		next := strings.IndexAny(s[i:], `%\&+`)
		if next < 0 {
			break
		}
		i += next
		switch c := s[i]; {
		case c == '+' && percents:
			out = append(append(out, s[done:i]...), ' ')
			done = i + 1
		case c != '+':
			char, size := appendEscape(buffer[:0], s[i:])
			if size == 0 {
				continue
			}
			out = append(slices.Grow(out, len(s)-done), s[done:i]...)
			escapes = append(escapes, span{len(out), len(out) + len(char)})
			out = append(out, char...)
			percents = percents || c == '%'
			done = i + size
			i = done - 1
		}
	}
	if done == 0 {
		return s, nil
	}
	return string(append(out, s[done:]...)), escapes
}

// appendEscape appends the character that the escape at the start of s stands for, and returns the
// escape's length. The length is 0 if s does not begin with an escape.
func appendEscape(out []byte, s string) ([]byte, int) {
	// digits parses the n digits at s[from:].
	digits := func(from, n, base int) (rune, bool) {
		if len(s) < from+n {
			return 0, false
		}
		v, err := strconv.ParseUint(s[from:from+n], base, 31)
		return rune(v), err == nil
	}
	switch {
	case len(s) < 2:
	case s[0] == '%':
		if b, ok := digits(1, 2, 16); ok {
			return append(out, byte(b)), 3
		}
	case s[0] == '&':
		if end := strings.IndexByte(s[:min(len(s), 24)], ';') + 1; end > 0 && strings.IndexByte(s[1:end], '&') < 0 {
			if plain := html.UnescapeString(s[:end]); plain != s[:end] {
				return append(out, plain...), end
			}
		}
	case s[0] != '\\':
	case s[1] == 'x':
		if b, ok := digits(2, 2, 16); ok {
			return append(out, byte(b)), 4
		}
	case s[1] == 'U':
		if r, ok := digits(2, 8, 16); ok {
			return utf8.AppendRune(out, r), 10
		}
	case strings.HasPrefix(s, `\u{`):
		if end := strings.IndexByte(s[:min(len(s), 10)], '}'); end > 0 {
			if r, ok := digits(3, end-3, 16); ok {
				return utf8.AppendRune(out, r), end + 1
			}
		}
	case s[1] == 'u':
		if r, ok := digits(2, 4, 16); ok {
			if low, ok := digits(8, 4, 16); ok && utf16.IsSurrogate(r) {
				return utf8.AppendRune(out, utf16.DecodeRune(r, low)), 12
			}
			return utf8.AppendRune(out, r), 6
		}
	case isDigit(s[1]):
		if b, ok := digits(1, 3, 8); ok {
			return append(out, byte(b)), 4
		}
	case s[1] == 'n':
		return append(out, '\n'), 2
	}
	return out, 0
}

// inBase64Alphabet is indexed by byte. It covers the standard alphabet and the one for URLs.
var inBase64Alphabet = func() (table [256]bool) {
	for c := range table {
		table[c] = isAlnum(byte(c)) || strings.IndexByte("+/-_", byte(c)) >= 0
	}
	return table
}()

// appendRuns decodes runs of hex, base32 and base64, which may be wrapped over lines.
func appendRuns(found []decoding, s string) []decoding {
	for i := 0; i < len(s); i++ {
		// Fast path. Skip to the last byte that breaks up the shortest run that could begin here.
		if last := i + minEncodedLength - 1; last < len(s) {
			for last >= i && inBase64Alphabet[s[last]] {
				last--
			}
			if last >= i {
				i = last
				continue
			}
		}
		start, line := i, i
		for ; i < len(s); i++ {
			// A run continues past the end of a long line of whole base64 groups.
			if s[i] == '\n' && i-line >= 2*minEncodedLength && (i-line)%4 == 0 {
				line = i + 1
			} else if !inBase64Alphabet[s[i]] {
				break
			}
		}
		if i-start >= minEncodedLength {
			found = appendRun(found, strings.ReplaceAll(s[start:i], "\n", ""))
		}
	}
	return found
}

// appendRun tries to decode one run as hex, then as base32, and then as base64.
func appendRun(found []decoding, run string) []decoding {
	before := len(found)
	digits := strings.TrimPrefix(run, "0x")
	if data, err := hex.DecodeString(digits[:len(digits)&^1]); err == nil {
		return appendIfText(found, data)
	}
	// Base32 and base64 of this length would have capital letters.
	if !strings.ContainsFunc(run[1:], unicode.IsUpper) {
		if strings.Count(run, "+") >= 3 { // URL-encoded forms write spaces as plus signs.
			found = append(found, decoding{text: strings.ReplaceAll(run, "+", " ")})
		}
		return found
	}
	if data, err := base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(run); err == nil {
		found = appendIfText(found, data)
	}
	run = strings.ReplaceAll(strings.ReplaceAll(run, "-", "+"), "_", "/")
	// A label or a path may come directly before the encoded part, so try each of the
	// four alignments.
	for skip := 0; skip < 4 && len(found) == before; skip++ {
		data, _ := base64.RawStdEncoding.DecodeString(run[skip:]) // The bytes before an error are enough.
		// Such a prefix decodes to garbage. Keep only the printable end, if that is long enough.
		start := len(data)
		for start > 0 && (isSpace(data[start-1]) || ' ' <= data[start-1] && data[start-1] <= '~') {
			start--
		}
		if len(data)-start < 24 || utf8.Valid(data) {
			start = 0
		}
		found = appendIfText(found, data[start:])
	}
	return found
}

// appendNumbers decodes lists of character codes in hex, decimal or binary, such as "49 67", "0x49
// 0x67", "73 103" or "01001001 01100111".
func (m *matcher) appendNumbers(found []decoding, text string) []decoding {
	const minCodes = 10
	var codes []string
	for _, t := range m.tokens {
		if len(codes) == 0 && (t.start == t.end || !isDigit(text[t.start])) {
			continue // A list begins with a digit.
		}
		code := strings.TrimPrefix(text[t.start:t.end], "0x")
		if code == ":" {
			continue
		}
		if len(code) >= 2 && len(code) <= 8 && (isDigit(code[0]) || len(code) == 2 && len(codes) > 0 && code[0]|0x20 <= 'f') {
			codes = append(codes, code)
			continue
		}
		// The list has ended. Accept a base in which three quarters of the codes are
		// bytes, and one is a space.
		if len(codes) >= minCodes {
			for _, base := range []int{2, 10, 16} {
				var data []byte
				for _, code := range codes {
					if b, err := strconv.ParseUint(code, base, 8); err == nil {
						data = append(data, byte(b))
					}
				}
				if 4*len(data) >= 3*len(codes) && slices.Contains(data, ' ') {
					found = appendIfText(found, data)
				}
			}
		}
		codes = codes[:0]
	}
	return found
}
