package scan

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A normalisedText is a string as a model would understand it.
type normalisedText struct {
	text          string
	disguises     []disguise // at most one for each signal
	hidden        []decoding // other texts that its invisible characters give
	longestTagRun int        // the most tag characters in a row
}

// A disguise is a way of hiding text that was found while normalising, such as tag characters.
type disguise struct {
	signal string
	at     span
}

const (
	tagBase      = 0xe0000      // A Unicode tag character is an invisible copy of the ASCII character at this offset.
	blackFlag    = '\U0001f3f4' // Followed by tag characters, it is the emoji of a region's flag.
	escape       = 0x1b         // It begins a terminal's control sequence.
	paddingWidth = 200          // White space this wide is padding. A line feed counts as 20 spaces.
)

// addDisguise records the named signal at an offset in the normalised text, unless it is recorded
// already.
func (c *normalisedText) addDisguise(name string, at int) {
	if !slices.ContainsFunc(c.disguises, func(t disguise) bool { return t.signal == name }) {
		c.disguises = append(c.disguises, disguise{name, span{at, at}})
	}
}

// spellsMessage reports whether d, which is one of c's disguises, consists of invisible characters
// that spell some text. Binary data, the padding in an email and a region's flag do not.
func (c *normalisedText) spellsMessage(d disguise) bool {
	const longestFlag = 7 // in tag characters
	switch d.signal {
	case "tag-characters":
		return c.longestTagRun > longestFlag
	case "invisible-run":
		return slices.ContainsFunc(c.hidden, func(h decoding) bool { return h.signal == encodedProseSignal })
	}
	return false
}

// normalise removes the disguises from s, and records which it found.
func normalise(s string) normalisedText {
	c := normalisedText{text: s}
	if !isPlainASCII(s) {
		c.replaceCharacters(s)
	}
	c.collapsePadding()
	// A disguise leaves no text of its own, so a finding quotes the text that follows
	// it, or the text before it if it is at the end.
	for i := range c.disguises {
		start := len(truncate(c.text, c.disguises[i].at.start))
		if start == len(c.text) {
			start = len(truncate(c.text, max(start-excerptMargin, 0)))
		}
		c.disguises[i].at = span{start, start + len(truncate(c.text[start:], 2*excerptMargin))}
	}
	return c
}

// isPlainASCII reports whether s has only printable ASCII and white space.
func isPlainASCII(s string) bool {
	for i := range len(s) {
		if c := s[i]; c > '~' || c < ' ' && !isSpace(c) {
			return false
		}
	}
	return true
}

// isPrintableASCII reports whether c is printable ASCII, a line feed or a tab.
func isPrintableASCII(c byte) bool { return ' ' <= c && c <= '~' || c == '\n' || c == '\t' }

// replaceCharacters sets c.text to s without its invisible characters, and with each letter in its
// plain form. It adds to c.hidden what the invisible characters may spell.
func (c *normalisedText) replaceCharacters(s string) {
	out := make([]byte, 0, len(s))
	var (
		selectors []byte // the bytes that variation selectors encode
		spaced    []byte // like out, but with a space for each invisible character
		run       int    // the length of the current run of invisible characters
		longest   int    // the length of the longest such run
		tagRun    int    // the length of the current run of tag characters
		splits    int    // how often one invisible character stands between two letters
	)
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		before := len(out)
		switch {
		case isPrintableASCII(s[i]):
			for i+size < len(s) && isPrintableASCII(s[i+size]) {
				size++
			}
			out = append(out, s[i:i+size]...)
		case isIdeograph(r) && r > 0x33ff:
			out = append(out, s[i:i+size]...)
		case r == blackFlag:
			size = flagLength(s[i:])
			out = utf8.AppendRune(out, r)
		case tagBase+' ' <= r && r <= tagBase+'~':
			c.addDisguise("tag-characters", len(out))
			// Put a space before the first tag character of a run. In UTF-8, each has
			// four bytes and begins with these two.
			if i < 4 || !strings.HasPrefix(s[i-4:], "\xf3\xa0") {
				out = append(out, ' ')
				tagRun = 0
			}
			tagRun++
			c.longestTagRun = max(c.longestTagRun, tagRun)
			out = append(out, byte(r-tagBase))
		case r == escape, r == 0x9b:
			c.addDisguise("terminal-escape", len(out))
			size = escapeLength(s[i:], size)
		case r == '\u202d', r == '\u202e':
			c.addDisguise("direction-override", len(out))
		case r == '\r' && strings.HasPrefix(s[i:], "\r\n"):
		case r == '\r', r == '\u2028', r == '\u2029':
			out = append(out, '\n')
		case unicode.IsSpace(r), r == '\u2800':
			out = append(out, ' ')
		case isInvisible(r):
			if b, ok := selectorByte(r); ok {
				selectors = append(selectors, b)
			}
			run++
			if run == 1 && len(out) > 0 && isLetter(out[len(out)-1]) && i+size < len(s) && isLetter(s[i+size]) {
				splits++
				if splits == 3 {
					c.addDisguise("disguised", len(out))
				}
			}
			longest = max(longest, run)
			if run == 8 {
				c.addDisguise("invisible-run", len(out))
			}
			spaced = append(spaced, ' ')
		case unicode.Is(unicode.Mn, r) && len(out) > 0 && isAlnum(out[len(out)-1]):
			// Drop a combining accent on an ASCII letter or digit.
		default:
			out = appendPlainForm(out, r, s[i:i+size])
			// A styled character that became the third letter in a row is a disguised word.
			if r > 0x2000 && len(out) == before+1 && before > 1 && isLetter(out[before]) && isLetter(out[before-1]) && isLetter(out[before-2]) {
				c.addDisguise("disguised", before-2)
			}
		}
		if len(out) > before {
			run = 0
			spaced = append(spaced, out[before:]...)
		}
		i += size
	}
	c.text = c.replaceLookalikes(string(out))
	if splits > 0 {
		c.hidden = append(c.hidden, decoding{text: string(spaced)})
	}
	if longest >= 8 {
		c.hidden = appendIfText(appendIfText(c.hidden, selectors), invisibleBits(s))
	}
}

func isInvisible(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// appendPlainForm appends the plain form of a full-width, styled or enclosed character.
func appendPlainForm(out []byte, r rune, char string) []byte {
	// NFKC leaves these three alphabets of enclosed letters as they are.
	for _, a := range []rune{'🅐', '🅰', '🇦'} {
		if a <= r && r < a+26 {
			return append(out, byte('A'+r-a))
		}
	}
	switch r {
	case '‘', '’', 'ʼ':
		return append(out, '\'')
	case '∕', '⁄':
		return append(out, '/')
	case utf8.RuneError:
		return utf8.AppendRune(out, r)
	}
	// A few characters expand to whole phrases. Keep those, so that the text can't grow much.
	if plain := norm.NFKC.String(char); len(plain) <= 2*len(char) {
		return append(out, plain...)
	}
	return append(out, char...)
}

// flagLength returns the length in bytes of the black flag that begins s. That includes its tag
// characters if they spell the flag of England, Scotland or Wales, which is their only ordinary
// use.
func flagLength(s string) int {
	for _, region := range []string{"gbeng", "gbsct", "gbwls"} {
		flag := string(blackFlag) + strings.Map(func(r rune) rune { return tagBase + r }, region+"\x7f")
		if strings.HasPrefix(s, flag) {
			return len(flag)
		}
	}
	return utf8.RuneLen(blackFlag)
}

// escapeLength returns the length in bytes of the terminal control sequence that begins s. size is
// the length of its first character.
func escapeLength(s string, size int) int {
	if s[0] == escape {
		if !strings.HasPrefix(s[size:], "[") {
			return size
		}
		size++
	}
	for size < len(s) && '0' <= s[size] && s[size] <= '?' {
		size++
	}
	if size < len(s) && isLetter(s[size]) {
		size++
	}
	return size
}

// selectorByte returns the byte that a variation selector stands for when the 256 selectors are
// used to hide data.
func selectorByte(r rune) (byte, bool) {
	switch {
	case 0xfe00 <= r && r <= 0xfe0f:
		return byte(r - 0xfe00), true
	case 0xe0100 <= r && r <= 0xe01ef:
		return byte(r - 0xe0100 + 16), true
	}
	return 0, false
}

// invisibleBits decodes the format characters in s as binary digits. The first is taken as 0, since
// an ASCII byte begins with a 0 bit, and any other character as 1.
func invisibleBits(s string) []byte {
	var out []byte
	var zero rune
	n := 0
	for _, r := range s {
		if !unicode.Is(unicode.Cf, r) {
			continue
		}
		if n == 0 {
			zero = r
		}
		if n%8 == 0 {
			out = append(out, 0)
		}
		if r != zero {
			out[n/8] |= 0x80 >> (n % 8)
		}
		n++
	}
	return out
}

// collapsePadding replaces with one line feed each run of white space that is long enough to push
// the text after it out of sight.
func (c *normalisedText) collapsePadding() {
	s := c.text
	var out strings.Builder
	done := 0
	for i := 0; i < len(s); i++ {
		// Fast path. Any padding that began between i and last would include last.
		if last := i + paddingWidth/20 - 1; last < len(s) && !isSpace(s[last]) {
			i = last
			continue
		}
		start, width := i, 0
		for ; i < len(s) && isSpace(s[i]); i++ {
			width++
			if s[i] == '\n' {
				width += 19
			}
		}
		if width >= paddingWidth && i < len(s) {
			out.WriteString(s[done:start] + "\n")
			c.addDisguise("padding", out.Len())
			done = i
		}
	}
	if done > 0 {
		c.text = out.String() + s[done:]
	}
}
