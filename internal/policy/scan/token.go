package scan

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxWordBytes limits a lookup key. No word in the vocabulary is longer.
const maxWordBytes = 32

// A token is a word, a part of an identifier, an ideograph or a punctuation mark.
type token struct {
	start, end int32 // byte offsets in the text
	word       word
	sentence   int32 // the number of its sentence
	firstHit   int32 // the index in matcher.hits of the first phrase that begins here
	flags      flags
}

// flags describe a token and its position in its sentence.
type flags uint8

const (
	isLabel       flags = 1 << iota // A verb here only names an action: it begins the text or an identifier, or is quoted alone.
	startsLine                      // The token begins a line or a sentence.
	imperative                      // A verb here would be an order.
	negated                         // A negation comes within the three tokens before it.
	afterNegation                   // A negation comes earlier in its sentence.
	noSpaceBefore                   // No space separates it from the previous token.
	ideograph                       // It is an ideograph, which counts as half a word in a pattern's gap.
	punctuation                     // It is an ASCII punctuation mark or symbol.
)

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLower(c byte) bool  { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool { return isLower(c | 0x20) }
func isAlnum(c byte) bool  { return isLetter(c) || isDigit(c) }
func isSpace(c byte) bool  { return c == ' ' || '\t' <= c && c <= '\r' }

// isIdeograph reports whether r is kana or Han, which are written without spaces between words.
func isIdeograph(r rune) bool { return 0x3040 <= r && r <= 0x9fff }

// tokenise appends the tokens of s. Quotes, dashes, underscores and Markdown's
// emphasis only separate words, so that they can't break up a phrase.
func tokenise(tokens []token, s string) []token {
	const opening = startsLine | imperative
	next := isLabel | opening // the flags of the next token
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
			next &^= noSpaceBefore
			// A line that begins in lower case or with a space continues a wrapped sentence.
			if i+1 < len(s) && !isLower(s[i+1]) && s[i+1] != ' ' {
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
		case c == '.' && i > 0 && i+1 < len(s) && (s[i+1] == ' ' || s[i+1] == ','): // the last dot of "e.g."
		// These characters only separate words.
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
			r, size = utf8.DecodeRuneInString(s[i:])
			switch {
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

// endsSentence reports whether the full stop, ! or ? at s[i] ends a sentence, rather than being
// part of a file name, an address or an abbreviation.
func endsSentence(s string, i int) bool {
	if i+1 < len(s) && !isSpace(s[i+1]) && s[i+1] < utf8.RuneSelf && s[i+1] != '"' && s[i+1] != '*' {
		return false
	}
	return i > 0 && (i < 2 || s[i-2] != '.') // The last dot of "e.g." does not.
}

// wordLength returns the length in bytes of the word that begins s. In camelCase, a capital letter
// begins a new word only next to two lower-case letters in a row, so that "iGnOrE" stays one word.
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

// foldWord appends to key the form under which a token is looked up: in lower case, without
// accents, and with look-alike letters replaced by Latin ones.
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
