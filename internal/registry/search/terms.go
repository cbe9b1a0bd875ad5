package search

import (
	"iter"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxWordBytes keeps hashes and encoded data out of the index.
const maxWordBytes = 64

// A runeClass is the category of a character that decides where words are split.
type runeClass int

const (
	separator runeClass = iota
	lower               // a lower-case letter, or one without case
	upper
	digit
	unspaced // a character of a script such as Chinese, which is indexed without finding its words
)

func classOf(r rune) runeClass {
	switch {
	case unicode.IsDigit(r):
		return digit
	case unicode.IsUpper(r):
		return upper
	case !unicode.IsLetter(r) && !unicode.IsMark(r):
		return separator
	case r == 'ー' || r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai):
		return unspaced
	}
	return lower
}

// fold replaces full-width and accented Latin letters with plain ones.
func fold(text string) string {
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if '\u0300' <= r && r <= '\u036f' {
			return -1
		}
		return r
	}, norm.NFKD.String(text)))
}

// words yields the words of text in lower case. An identifier yields its parts and then itself, so
// that "GitHub" matches both "git hub" and "github". Text in a script without spaces yields each
// character and each pair of adjacent characters.
func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		runes := []rune(fold(text))
		for start, end := 0, 0; start < len(runes); start = end {
			first := classOf(runes[start])
			for end = start + 1; end < len(runes) && sameRun(first, classOf(runes[end])); {
				end++
			}
			var found []string
			if first == unspaced {
				found = charactersAndPairs(runes[start:end])
			} else if first != separator {
				found = identifierParts(runes[start:end])
			}
			for _, word := range found {
				if len(word) <= maxWordBytes && !yield(strings.ToLower(word)) {
					return
				}
			}
		}
	}
}

// sameRun reports whether characters of two classes belong to one run: of separators, of unspaced
// characters, or of letters and digits.
func sameRun(a, b runeClass) bool {
	return (a == separator) == (b == separator) && (a == unspaced) == (b == unspaced)
}

// charactersAndPairs returns each character of run, and each pair of adjacent characters.
func charactersAndPairs(run []rune) []string {
	var found []string
	for i := range run {
		found = append(found, string(run[i]))
		if i > 0 {
			found = append(found, string(run[i-1:i+1]))
		}
	}
	return found
}

// identifierParts splits run at changes of case and between letters and digits. It returns the
// parts, if there are several, followed by the whole run.
func identifierParts(run []rune) []string {
	var found []string
	start := 0
	for i := 1; i < len(run); i++ {
		before, here := classOf(run[i-1]), classOf(run[i])
		// "HTTPServer" splits before "Server". "URLs" does not split, because only one
		// lower-case letter follows the capitals.
		endsAcronym := before == upper && here == upper && i+2 < len(run) && classOf(run[i+1]) == lower && classOf(run[i+2]) == lower
		if endsAcronym || before == lower && here == upper || (before == digit) != (here == digit) {
			found = append(found, string(run[start:i]))
			start = i
		}
	}
	if start > 0 {
		found = append(found, string(run[start:]))
	}
	return append(found, string(run))
}
