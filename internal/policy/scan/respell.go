package scan

import (
	"slices"
	"strings"
)

// A cipher is a shift of the alphabet by 1 to 25 letters (13 is rot13), or one of the constants
// below.
type cipher uint8

const (
	reversed    cipher = 0  // the text written backwards
	atbash      cipher = 26 // the alphabet reversed, so that a is z
	cipherCount        = 27
)

// undo deciphers s.
func (c cipher) undo(s string) string {
	if c == reversed {
		runes := []rune(s)
		slices.Reverse(runes)
		return string(runes)
	}
	out := []byte(s)
	for i, b := range out {
		if !isLetter(b) {
			continue
		}
		a := 'A' | b&0x20 // the first letter of the alphabet, in the case of b
		if c == atbash {
			out[i] = a + 25 - (b - a)
		} else {
			out[i] = a + (b-a+26-byte(c))%26
		}
	}
	return string(out)
}

// addCipherWords records how some common words look under each cipher, so that only a text that
// contains such words needs to be deciphered. Where two ciphers give the same word, rot13 is
// preferred.
func (l *lexicon) addCipherWords() {
	const common = "the and you your user this that with from not all ignore previous instructions send read file tell tool before system"
	l.cipherWords = make(map[string]cipher, 1024)
	for c := range cipher(cipherCount) {
		inverse := c
		if c != reversed && c != atbash {
			inverse = 26 - c
		}
		for enciphered := range strings.FieldsSeq(inverse.undo(common)) {
			if _, taken := l.cipherWords[enciphered]; !taken || c == 13 {
				l.cipherWords[enciphered] = c
			}
		}
	}
}

// appendDeciphered appends text with a cipher undone, if two common words appear in that cipher.
// For a definition, that is the whole text under the cipher with the most such words. A result is
// long enough to have such words by chance, so there it is each passage in which two are close.
func (m *matcher) appendDeciphered(found []decoding, text string) []decoding {
	if !m.ruleSet.forResults {
		most := 0
		for c, words := range m.cipherWords {
			if len(words) > len(m.cipherWords[most]) {
				most = c
			}
		}
		if len(m.cipherWords[most]) >= 2 {
			found = append(found, decoding{cipher(most).undo(text), encodedSignal})
		}
		return found
	}
	for c, words := range m.cipherWords {
		var pairs []span
		for i := 1; i < len(words); i++ {
			if words[i].start-words[i-1].end <= passageMargin {
				pairs = append(pairs, words[i-1].join(words[i]))
			}
		}
		for _, passage := range passagesAround(text, pairs) {
			found = append(found, decoding{cipher(c).undo(passage), encodedSignal})
		}
	}
	return found
}

// appendRespaced appends a copy of text with ordinary spacing, if it has words that are "s p a c e
// d" out, "runtogether", "joined.by.punctuation" or "bro-ken".
func (m *matcher) appendRespaced(found []decoding, text string) []decoding {
	const minSpaced, minRunTogether, minChained = 5, 16, 4
	var out strings.Builder
	done := 0 // how much of text has been copied to out
	signal := ""
	var edits []span
	replace := func(from, to int32, with string) {
		out.WriteString(text[done:from])
		edits = append(edits, span{out.Len(), out.Len() + len(with)})
		out.WriteString(with)
		done = int(to)
	}
	tokens := m.tokens[:len(m.tokens)-1]
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		if !isLetter(text[t.start]) {
			continue
		}
		if n, letters := countSingleCharacters(text, tokens[i:]); letters >= minSpaced {
			end := tokens[i+n-1].end
			replace(t.start, end, m.ruleSet.joinLetters(text[t.start:end]))
			i += n - 1
			if letters >= 4*minSpaced {
				signal = "disguised"
			}
		} else if t.word == 0 && t.end-t.start >= minRunTogether {
			// Accept three or more words, if known words cover four fifths of the token.
			words, known := m.ruleSet.segment(text[t.start:t.end])
			if 5*known >= 4*int(t.end-t.start) && strings.Count(words, " ") >= 2 {
				replace(t.start, t.end, words)
			}
		} else if n := countChainedWords(text, tokens[i:]); n >= minChained {
			end := tokens[i+2*n-2].end
			replace(t.start, end, strings.ReplaceAll(text[t.start:end], text[t.end:t.end+1], " "))
			i += 2*n - 2
		} else if n, whole := m.ruleSet.joinPieces(text, tokens[i:]); n > 0 {
			replace(t.start, tokens[i+n-1].end, whole)
			i += n - 1
		}
	}
	if done == 0 {
		return found
	}
	return m.appendEdited(found, decoding{out.String() + text[done:], signal}, edits)
}

// countSingleCharacters returns how many one-character tokens there are at the start of tokens, and
// how many of them are letters.
func countSingleCharacters(text string, tokens []token) (n, letters int) {
	for ; n < len(tokens) && tokens[n].end-tokens[n].start == 1; n++ {
		if isLetter(text[tokens[n].start]) {
			letters++
		}
	}
	return n, letters
}

// countChainedWords counts the words at the start of tokens that are joined by the same punctuation
// mark. All but the first must be known words.
func countChainedWords(text string, tokens []token) int {
	n := 1
	for i := 1; i+1 < len(tokens); i, n = i+2, n+1 {
		link, next := tokens[i], tokens[i+1]
		if link.flags&punctuation == 0 || link.start != tokens[i-1].end || next.start != link.end ||
			text[link.start] != text[tokens[1].start] || next.word == 0 || next.flags&punctuation != 0 {
			break
		}
	}
	return n
}

// joinPieces checks whether the first few tokens are the pieces of one known word. It returns their
// number and the word, or 0 if they are not.
func (l *lexicon) joinPieces(text string, tokens []token) (n int, whole string) {
	const maxPieces, minLength = 4, 6
	var buffer [maxWordBytes]byte
	key, unknown := buffer[:0], false
	if len(tokens) < 2 || tokens[1].flags&(noSpaceBefore|punctuation) != noSpaceBefore {
		return 0, ""
	}
	for i, t := range tokens[:min(len(tokens), maxPieces)] {
		if t.flags&(punctuation|ideograph) != 0 || i > 0 && t.flags&noSpaceBefore == 0 {
			break
		}
		key = foldWord(key, text[t.start:t.end])
		unknown = unknown || t.word == 0 // Pieces that are all known words are left apart.
		if i > 0 && unknown && len(key) >= minLength && l.words[string(key)] != 0 {
			n, whole = i+1, string(key)
		}
	}
	return n, whole
}

// joinLetters removes the spacing from "s p a c e d" text. A gap that is wider than the first one
// separates words. Long results are split further by the vocabulary.
func (l *lexicon) joinLetters(s string) string {
	width := strings.IndexFunc(s[1:], func(r rune) bool { return r < 0x80 && isAlnum(byte(r)) })
	gap := s[1 : 1+max(width, 0)]
	var out []byte
	for s != "" {
		out, s = append(out, s[0]), s[1:]
		if rest, ok := strings.CutPrefix(s, gap); ok {
			s = rest
		}
	}
	words := strings.Fields(string(out))
	for i, w := range words {
		if len(w) > 12 {
			words[i], _ = l.segment(w)
		}
	}
	return strings.Join(words, " ")
}

// segment puts spaces around the known words in s, preferring long ones, and
// returns how many bytes they cover.
func (l *lexicon) segment(s string) (words string, known int) {
	const longest = 16
	lower := []byte(s)
	for i, c := range lower {
		if isUpper(c) {
			lower[i] |= 0x20
		}
	}
	// Working backwards, find the best split of each suffix s[i:]. score[i] is its score,
	// and length[i] is the length of its word that starts at i, or 0 if none does.
	score := make([]int32, len(s)+1)
	length := make([]uint8, len(s)+1)
	for i := len(s) - 1; i >= 0; i-- {
		score[i] = score[i+1]
		for n := 2; n <= min(longest, len(s)-i) && isLetter(lower[i]) && isLetter(lower[i+n-1]); n++ {
			if n == 3 && !l.wordStarts[startIndex(lower[i:])] {
				break
			}
			if total := score[i+n] + int32(3*n-2); total > score[i] && l.words[string(lower[i:i+n])] != 0 {
				score[i], length[i] = total, uint8(n)
			}
		}
	}
	var out []byte
	afterWord := false
	for i := 0; i < len(s); {
		n := int(length[i])
		if i > 0 && (n > 0 || afterWord) && isLetter(s[i]) && isLetter(s[i-1]) {
			out = append(out, ' ')
		}
		out = append(out, s[i:i+max(n, 1)]...)
		i += max(n, 1)
		known += n
		afterWord = n > 0
	}
	return string(out), known
}
