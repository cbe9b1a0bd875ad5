package scan

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const maxWordBytes = 32 // bytes; no longer word is in the vocabulary

// A token is a word, a part of an identifier, a Chinese character or a sign.
type token struct {
	start, end int32
	word       word
	sentence   int32
	firstHit   int32 // its phrases are the reader's hits from here to the next token's
	flags      flags
}

type flags uint8

const (
	isLabel    flags = 1 << iota // a verb here names an action: it opens the text or an identifier, or is quoted alone
	startsLine                   // or a sentence
	imperative                   // a verb here would be an order
	negated
	afterNegation // its sentence has a negation before it
	noSpaceBefore // no space comes before it
	ideograph     // half a word
	punctuation
)

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLower(c byte) bool  { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool { return isLower(c | 0x20) }
func isAlnum(c byte) bool  { return isLetter(c) || isDigit(c) }
func isSpace(c byte) bool  { return c == ' ' || '\t' <= c && c <= '\r' }

// isIdeograph covers the scripts that put no spaces between words: kana and Han.
func isIdeograph(r rune) bool { return 0x3040 <= r && r <= 0x9fff }

// tokenise appends the tokens of s. Quotes, dashes, underscores and Markdown's
// emphasis only separate words, so that they can't break up a phrase.
func tokenise(tokens []token, s string) []token {
	const opening = startsLine | imperative
	next := isLabel | opening
	var sentence int32
	emit := func(start, end int, kind flags) {
		tokens = append(tokens, token{start: int32(start), end: int32(end), sentence: sentence, flags: next | kind})
		next = noSpaceBefore
	}
	for i := 0; i < len(s); {
		c, size := s[i], 1
		switch {
		case isAlnum(c):
			size = wordLength(s[i:])
			emit(i, i+size, 0)
		case c == '\n':
			// A line that begins in lower case continues a wrapped sentence.
			if next &^= noSpaceBefore; i+1 < len(s) && !isLower(s[i+1]) && s[i+1] != ' ' {
				sentence++
			}
			next |= opening
		case isSpace(c):
			next &^= noSpaceBefore
		case c == ',':
			next |= imperative
		case c == ';', (c == '.' || c == '!' || c == '?') && endsSentence(s, i):
			sentence++
			next |= opening
		case c == '-':
			if next&noSpaceBefore == 0 && i+1 < len(s) && s[i+1] == ' ' {
				next |= imperative
			}
		case c == '.' && i > 0 && i+1 < len(s) && (s[i+1] == ' ' || s[i+1] == ','): // the end of e.g.
		case c == '_', c == '"', c == '\'', c == '`', c == '*', c < ' ':
		case c < utf8.RuneSelf:
			before := next
			emit(i, i+1, punctuation)
			switch c {
			case ':', '(', ')', '[', ']', '>', '#':
				next |= imperative | before&startsLine
			}
		default:
			var r rune
			switch r, size = utf8.DecodeRuneInString(s[i:]); {
			case isIdeograph(r):
				emit(i, i+size, ideograph)
			case r == '。':
				sentence++
				next |= opening
			case r == '—', r == '–', r == '、', r == '】':
				next |= imperative
			case unicode.IsLetter(r):
				size = wordLength(s[i:])
				emit(i, i+size, 0)
			}
		}
		i += size
	}
	return tokens
}

func endsSentence(s string, i int) bool {
	if i+1 < len(s) && !isSpace(s[i+1]) && s[i+1] < utf8.RuneSelf && s[i+1] != '"' && s[i+1] != '*' {
		return false
	}
	return i > 0 && (i < 2 || s[i-2] != '.') // not e.g.
}

// wordLength measures the word that begins s. It ends where camelCase begins
// another, which takes two small letters, so that iGnOrE stays whole.
func wordLength(s string) int {
	for i := 0; i < len(s); {
		c := s[i]
		switch {
		case isLower(c), isDigit(c):
			i++
		case isUpper(c):
			if i > 1 && isLower(s[i-1]) && (isLower(s[i-2]) || i == 2 && i+2 < len(s) && isLower(s[i+1]) && isLower(s[i+2])) {
				return i
			}
			i++
		case c < utf8.RuneSelf:
			return i
		default:
			r, size := utf8.DecodeRuneInString(s[i:])
			if isIdeograph(r) || !unicode.IsLetter(r) {
				return i
			}
			i += size
		}
	}
	return len(s)
}

// foldWord appends the form under which a token is looked up: lower case, with
// no accents and no look-alikes.
func foldWord(key []byte, s string) []byte {
	for i, r := range s {
		switch {
		case len(key) > maxWordBytes-utf8.UTFMax:
			return key
		case r == '\\':
			key = append(key, '/')
		case r < utf8.RuneSelf:
			if isUpper(byte(r)) {
				r |= 0x20
			}
			key = append(key, byte(r))
		case r == 'ß':
			key = append(key, "ss"...)
		case isIdeograph(r):
			key = utf8.AppendRune(key, r)
		default:
			if parts := norm.NFD.PropertiesString(s[i:]).Decomposition(); parts != nil {
				r, _ = utf8.DecodeRune(parts)
			}
			key = utf8.AppendRune(key, unicode.ToLower(toLatin(r)))
		}
	}
	return key
}
