package messaging

import (
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// split divides text into parts for which fits is true. Joining the parts gives the text again,
// except that a part that is only white space is left out, since platforms refuse those.
func split(text string, fits func(string) bool) (parts []string) {
	for text != "" {
		n := len(text)
		if !fits(text) {
			n = breakPoint(text, fits)
		}
		if strings.TrimSpace(text[:n]) != "" {
			parts = append(parts, text[:n])
		}
		text = text[n:]
	}
	return parts
}

// breakPoint returns the length in bytes of the first part of text. It prefers to break after a
// paragraph, then a line, then a word, provided that the part is more than half as long as it could
// be. Otherwise it breaks between grapheme clusters.
func breakPoint(text string, fits func(string) bool) int {
	runeStart := func(i int) int {
		for i > 0 && i < len(text) && !utf8.RuneStart(text[i]) {
			i--
		}
		return i
	}
	// most is the length of the longest prefix that fits.
	most := runeStart(sort.Search(len(text), func(i int) bool { return !fits(text[:runeStart(i+1)]) }))
	// Find the last position of each kind of break within that prefix.
	var paragraph, line, word, character int
	for g := graphemes.FromString(text); g.Next() && g.End() <= most; {
		character = g.End()
		switch g.Value() {
		case "\n", "\r\n":
			if line == g.Start() {
				paragraph = character
			}
			line = character
		case " ", "\t":
			word = character
		}
	}
	for _, n := range []int{paragraph, line, word} {
		if n > most/2 {
			return n
		}
	}
	if character > 0 {
		return character
	}
	// A single grapheme cluster is too long for a message, so it has to be split. Take at least one
	// rune, so that split makes progress.
	_, first := utf8.DecodeRuneInString(text)
	return max(most, first)
}

// truncate shortens text to at most limit code points, and reports whether it did. A shortened text
// ends in "…".
func truncate(text string, limit int) (string, bool) {
	count, last := 0, 0
	for i := range text {
		count++
		if count > limit {
			return text[:last] + "…", true
		}
		last = i
	}
	return text, false
}
