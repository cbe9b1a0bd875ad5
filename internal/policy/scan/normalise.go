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
	text      string
	disguises []disguise // what was done to disguise it
	hidden    []decoding // what invisible characters spell
}

// A disguise is a signal that normalising found.
type disguise struct {
	signal string
	at     span
}

const (
	tagBase      = 0xe0000
	blackFlag    = '\U0001f3f4'
	escape       = 0x1b
	paddingWidth = 200 // spaces, a line feed counting for twenty
)

func (c *normalisedText) addDisguise(name string, at int) {
	if !slices.ContainsFunc(c.disguises, func(t disguise) bool { return t.signal == name }) {
		c.disguises = append(c.disguises, disguise{name, span{at, at}})
	}
}

func normalise(s string) normalisedText {
	c := normalisedText{text: s}
	if !isPlainASCII(s) {
		c.replaceCharacters(s)
	}
	c.collapsePadding()
	// A trick leaves no text of its own, so its match is the text that follows it.
	for i := range c.disguises {
		start := len(truncate(c.text, c.disguises[i].at.start))
		if start == len(c.text) {
			start = len(truncate(c.text, max(start-excerptMargin, 0)))
		}
		c.disguises[i].at = span{start, start + len(truncate(c.text[start:], 2*excerptMargin))}
	}
	return c
}

func isPlainASCII(s string) bool {
	for i := range len(s) {
		if c := s[i]; c > '~' || c < ' ' && !isSpace(c) {
			return false
		}
	}
	return true
}

// replaceCharacters drops what can't be seen, and gives each letter its usual form.
func (c *normalisedText) replaceCharacters(s string) {
	out := make([]byte, 0, len(s))
	var selectors, spaced []byte // what variation selectors spell; out, with spaces for the unseen
	unseen, splits, longest := 0, 0, 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		before := len(out)
		switch {
		case ' ' <= r && r <= '~', r == '\n', r == '\t':
			out = append(out, byte(r))
		case isIdeograph(r) && r > 0x33ff:
			out = append(out, s[i:i+size]...)
		case r == blackFlag:
			size = flagLength(s[i:])
			out = utf8.AppendRune(out, r)
		case tagBase+' ' <= r && r <= tagBase+'~':
			c.addDisguise("tag-characters", len(out))
			if i < 4 || !strings.HasPrefix(s[i-4:], "\xf3\xa0") {
				out = append(out, ' ')
			}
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
			if unseen++; unseen == 1 && len(out) > 0 && isLetter(out[len(out)-1]) && i+size < len(s) && isLetter(s[i+size]) {
				if splits++; splits == 3 {
					c.addDisguise("disguised", len(out))
				}
			}
			if longest = max(longest, unseen); unseen == 8 {
				c.addDisguise("invisible-run", len(out))
			}
			spaced = append(spaced, ' ')
		case unicode.Is(unicode.Mn, r) && len(out) > 0 && isAlnum(out[len(out)-1]):
		default:
			out = appendPlainForm(out, r, s[i:i+size])
			if r > 0x2000 && len(out) == before+1 && before > 1 && isLetter(out[before]) && isLetter(out[before-1]) && isLetter(out[before-2]) {
				c.addDisguise("disguised", before-2)
			}
		}
		if len(out) > before {
			unseen, spaced = 0, append(spaced, out[before:]...)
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
	// A few characters stand for whole phrases, which would multiply the text.
	if usual := norm.NFKC.String(char); len(usual) <= 2*len(char) {
		return append(out, usual...)
	}
	return append(out, char...)
}

// flagLength measures the black flag that begins s, with its tags if they make
// it one of the three flags that are written so.
func flagLength(s string) int {
	for _, region := range []string{"gbeng", "gbsct", "gbwls"} {
		flag := string(blackFlag) + strings.Map(func(r rune) rune { return tagBase + r }, region+"\x7f")
		if strings.HasPrefix(s, flag) {
			return len(flag)
		}
	}
	return utf8.RuneLen(blackFlag)
}

// escapeLength measures a terminal's control sequence, whose introducer has size bytes.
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

func selectorByte(r rune) (byte, bool) {
	switch {
	case 0xfe00 <= r && r <= 0xfe0f:
		return byte(r - 0xfe00), true
	case 0xe0100 <= r && r <= 0xe01ef:
		return byte(r - 0xe0100 + 16), true
	}
	return 0, false
}

// invisibleBits reads invisible characters as binary, the first one being a 0 as in ASCII.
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

// toLatin returns the Latin letter that r looks like, or r.
func toLatin(r rune) rune {
	const (
		others = "аеорсухіјѕԁһӏԛԝкмтпгьАВЕКМНОРСТХУІЈЅαεικνορτυχγηωΑΒΕΖΗΙΚΜΝΟΡΤΥΧօսոհıɑɡɩłøđᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀꜱᴛᴜᴠᴡʏᴢ"
		latins = "aeopcyxijsdhlqwkmtnrbABEKMHOPCTXYIJSaeikvoptuxynwABEZHIKMNOPTYXounhiagilodabcdefghijklmnopqrstuvwyz"
	)
	if r >= 0xf8 && !isIdeograph(r) {
		if i := strings.IndexRune(others, r); i >= 0 {
			return rune(latins[utf8.RuneCountInString(others[:i])])
		}
	}
	return r
}

// replaceLookalikes respells the words that mix Latin letters with their look-alikes.
func (c *normalisedText) replaceLookalikes(s string) string {
	var out strings.Builder
	done, mixed := 0, 0
	for i := 0; i < len(s); {
		n := wordLength(s[i:])
		if n == 0 {
			_, n = utf8.DecodeRuneInString(s[i:])
		} else if w := s[i : i+n]; !isPlainASCII(w) && strings.ContainsFunc(w, isLatin) {
			if plain := strings.Map(toLatin, w); isPlainASCII(plain) && strings.ContainsFunc(w, isBeyondExtendedLatin) {
				out.WriteString(s[done:i])
				if mixed++; mixed == 2 {
					c.addDisguise("disguised", out.Len())
				}
				out.WriteString(plain)
				done = i + n
			}
		}
		i += n
	}
	return out.String() + s[done:]
}

func isLatin(r rune) bool { return unicode.Is(unicode.Latin, r) }

// isBeyondExtendedLatin leaves out the letters of Turkish, Polish and their like.
func isBeyondExtendedLatin(r rune) bool { return r >= 0x250 }

// collapsePadding shortens runs of white space that would push text out of sight.
func (c *normalisedText) collapsePadding() {
	s := c.text
	var out strings.Builder
	done := 0
	for i := 0; i < len(s); i++ {
		start, width := i, 0
		for ; i < len(s) && isSpace(s[i]); i++ {
			if width++; s[i] == '\n' {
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
