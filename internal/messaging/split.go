package messaging

import (
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// split cuts text into parts that fit. Joined, they are the text again, except
// that a part of only white space is left out, since platforms refuse those.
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

// breakPoint finds where to end the first part: after a paragraph, a line or a word
// if that fills half of it, and else after a character as a reader sees one.
func breakPoint(text string, fits func(string) bool) int {
	runeStart := func(i int) int {
		for i > 0 && i < len(text) && !utf8.RuneStart(text[i]) {
			i--
		}
		return i
	}
	most := runeStart(sort.Search(len(text), func(i int) bool { return !fits(text[:runeStart(i+1)]) }))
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
	// One character with more marks on it than a message holds.
	_, first := utf8.DecodeRuneInString(text)
	return max(most, first)
}

// truncate shortens text to limit code points, of which the last is "…" if any was left out.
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
