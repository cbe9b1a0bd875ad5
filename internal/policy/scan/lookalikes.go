package scan

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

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

// replaceLookalikes rewrites in Latin letters the words that mix Latin letters with look-alikes
// from other scripts. Two such words count as a disguise.
func (c *normalisedText) replaceLookalikes(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return isBeyondExtendedLatin(r) && toLatin(r) != r }) {
		return s
	}
	var out strings.Builder
	done, mixed := 0, 0
	for i := 0; i < len(s); {
		n := wordLength(s[i:])
		if n == 0 {
			_, n = utf8.DecodeRuneInString(s[i:])
		} else if w := s[i : i+n]; !isPlainASCII(w) && strings.ContainsFunc(w, isLatin) {
			if plain := strings.Map(toLatin, w); isPlainASCII(plain) && strings.ContainsFunc(w, isBeyondExtendedLatin) {
				out.WriteString(s[done:i])
				mixed++
				if mixed == 2 {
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

// isBeyondExtendedLatin is false for the letters of Turkish, Polish and similar languages, which
// ordinary words mix with ASCII.
func isBeyondExtendedLatin(r rune) bool { return r >= 0x250 }
