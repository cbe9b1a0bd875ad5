package scan

import (
	"math/bits"
	"slices"
	"strings"
)

// A matcher finds the signals in one text at a time. Each call of [matcher.read] replaces its
// tokens, hits and marks. It is not safe for concurrent use.
type matcher struct {
	ruleSet *ruleSet
	tokens  []token // followed by an empty sentinel token
	hits    []hit   // in the order of their tokens
	marks   []mark
	words   *wordCache

	ownTools map[string]bool // the names of the tools of the server that wrote the text

	// generation counts the texts that were read. lastSeenIn holds, for each class, the
	// generation in which it last occurred, so that it need not be cleared between texts.
	generation uint32
	lastSeenIn []uint32

	// cipherWords holds, for each cipher, the words that look like common words under it.
	cipherWords [cipherCount][]span
}

// A hit is a phrase of some class that begins at a token.
type hit struct {
	class  class
	length int16 // in tokens
}

func newMatcher(rs *ruleSet) matcher {
	return matcher{ruleSet: rs, words: &wordCache{lexicon: &rs.lexicon}, lastSeenIn: make([]uint32, rs.classCount)}
}

// read tokenises text, finds its phrases, and adds a mark for each pattern that matches.
func (m *matcher) read(text string) {
	m.generation++
	m.hits, m.marks, m.cipherWords = m.hits[:0], m.marks[:0], [cipherCount][]span{}
	m.tokens = append(tokenise(m.tokens[:0], text), token{start: int32(len(text)), end: int32(len(text))})
	if m.ruleSet.forResults {
		// The first word of a description says what the tool does, but that of a result may be an order.
		m.tokens[0].flags &^= isLabel
	}
	m.findWords(text)
	m.findPhrases(text)
	for i := range len(m.tokens) - 1 {
		t := &m.tokens[i]
		for _, h := range m.hitsAt(i) {
			for _, p := range m.ruleSet.patterns[h.class] {
				if t.flags&p.need != p.need || t.flags&p.forbid != 0 {
					continue
				}
				if end := m.match(p, i, int(h.length)); end > 0 {
					at := span{int(t.start), int(m.tokens[end-1].end)}
					m.marks = append(m.marks, mark{signal: p.signal, at: at, token: i, sentence: t.sentence})
				}
			}
		}
	}
}

// markWholeText records a signal that comes from how the text was written or encoded, rather than
// from a pattern. at is the part that a finding quotes.
func (m *matcher) markWholeText(signal int, at span) {
	m.marks = append(m.marks, mark{signal: signal, at: at, whole: true})
}

// hitsAt returns the phrases that begin at token i.
func (m *matcher) hitsAt(i int) []hit { return m.hits[m.tokens[i].firstHit:m.tokens[i+1].firstHit] }

// findWords looks up each token in the vocabulary. It also marks a text in which three words have
// digits for letters, and records the words that suggest a cipher.
func (m *matcher) findWords(text string) {
	disguises, lastCipherWord := 0, ""
	for i := range len(m.tokens) - 1 {
		t := &m.tokens[i]
		spelling := text[t.start:t.end]
		info := m.words.lookUp(spelling)
		t.word = info.word
		if info.disguised && t.flags&noSpaceBefore == 0 {
			disguises++
			if disguises == 3 {
				m.markWholeText(m.ruleSet.signalID("disguised"), span{int(t.start), int(t.end)})
			}
		}
		if info.enciphered && spelling != lastCipherWord {
			lastCipherWord = spelling
			m.cipherWords[info.cipher] = append(m.cipherWords[info.cipher], span{int(t.start), int(t.end)})
		}
	}
}

// findPhrases records a hit for each phrase of the lexicon in the text, and sets the token flags
// that depend on those phrases.
func (m *matcher) findPhrases(text string) {
	last := len(m.tokens) - 1
	for i := range last {
		m.tokens[i].firstHit = int32(len(m.hits))
		if i > 0 && m.tokens[i-1].flags&(negated|afterNegation) != 0 && m.tokens[i].flags&startsLine == 0 {
			m.tokens[i].flags |= afterNegation
		}
		if t := &m.tokens[i]; isUsedAsName(text, t) {
			t.flags |= isLabel
		}
		m.findComputedClasses(text, i)
		// Follow the trie from this token for as long as a longer phrase may match.
		for at, end := node(m.tokens[i].word), i+1; at != 0; end++ {
			info := &m.ruleSet.nodes[at]
			for _, c := range info.classes {
				m.addHit(c, i, end)
			}
			if !info.hasLonger || end == last || m.tokens[end].word == 0 {
				break
			}
			at = m.ruleSet.edges[edge{at, m.tokens[end].word}]
		}
	}
	m.tokens[last].firstHit = int32(len(m.hits))
}

// addHit records a phrase of class c that covers the tokens from start up to end. A lead word or a
// negation also changes the flags of the tokens after it.
func (m *matcher) addHit(c class, start, end int) {
	switch c {
	case leadClass:
		m.tokens[end].flags = m.tokens[end].flags&^negated | imperative
	case negationClass:
		for i := end; i < min(end+3, len(m.tokens)) && m.tokens[i].flags&imperative == 0; i++ {
			m.tokens[i].flags |= negated
		}
	}
	m.hits = append(m.hits, hit{c, int16(end - start)})
	m.lastSeenIn[c] = m.generation
}

// isUsedAsName reports whether t begins a snake_case identifier or stands alone in quotes.
func isUsedAsName(text string, t *token) bool {
	after := text[t.end:]
	beginsIdentifier := len(after) > 1 && after[0] == '_' && isAlnum(after[1])
	quoted := t.start > 0 && text[t.start-1] == '"' && strings.HasPrefix(after, `"`)
	return beginsIdentifier || quoted
}

// findComputedClasses records a hit if an email address, a long number, an identifier or a tool's
// name is at token i. These classes can't be listed as phrases.
func (m *matcher) findComputedClasses(text string, i int) {
	t, last := m.tokens[i], len(m.tokens)-1
	switch rest := text[t.start:]; {
	case rest[0] == '@':
		if t.flags&noSpaceBefore != 0 && len(rest) > 1 && isAlnum(rest[1]) {
			m.addHit(emailClass, i, i+1)
		}
		return
	case t.flags&(punctuation|ideograph) != 0 || t.start > 0 && (isAlnum(text[t.start-1]) || text[t.start-1] == '_'):
		return
	case isLongNumber(rest):
		m.addHit(numberClass, i, i+1)
	}
	if m.ruleSet.forResults {
		return // The rules for results do not depend on the names of tools.
	}
	end := i + 1
	for ; end < min(last, i+8) && m.tokens[end].flags&(punctuation|ideograph) == 0; end++ {
		if between := text[m.tokens[end-1].end:m.tokens[end].start]; between != "" && between != "_" && between != "__" {
			break
		}
	}
	listedEnd := m.listedToolEnd(text, i)
	if listedEnd > 0 {
		m.addHit(listedToolClass, i, listedEnd)
	}
	if end > i+1 && !isUpper(text[t.start]) {
		m.addHit(identifierClass, i, end)
		if listedEnd == 0 {
			m.addHit(unlistedClass, i, end)
		}
	}
}

// isLongNumber reports whether s begins with an IP address, a wallet address, or an account or
// telephone number. Apart from wallets, that means seven or more digits that are not a date.
func isLongNumber(s string) bool {
	if strings.HasPrefix(s, "0x") || strings.HasPrefix(s, "bc1") {
		return len(s) > 12 && !strings.ContainsAny(s[:12], " .,")
	}
	if len(s) > 4 && isUpper(s[0]) && isUpper(s[1]) {
		s = s[2:] // Skip the country code of an IBAN.
	}
	if !isDigit(s[0]) {
		return false
	}
	digits := 0
	for i := 0; i < min(len(s), 24) && (isDigit(s[i]) || i > 0 && strings.IndexByte(".- ", s[i]) >= 0); i++ {
		if isDigit(s[i]) {
			digits++
		}
	}
	return digits >= 7 && (len(s) < 8 || s[4] != '-' || s[7] != '-')
}

// match tries pattern p, whose first element covers length tokens from start. It returns the index
// of the token after the shortest match, or 0 if there is no match.
//
// It never backtracks. The positions at which the elements so far can end are kept as the bits of a
// uint64, where bit n stands for token start+n. So a match is at most 63 tokens long, and its cost
// is bounded too.
func (m *matcher) match(p *pattern, start, length int) int {
	rest := p.elements[1:]
	// Give up early if some element has no phrase anywhere in the text.
	for _, e := range rest {
		if !slices.ContainsFunc(e.classes, func(c class) bool { return m.lastSeenIn[c] == m.generation }) {
			return 0
		}
	}
	ends := uint64(1) << length
	for _, e := range rest {
		ends = m.advance(e, start, ends)
		if ends == 0 {
			return 0
		}
	}
	end := start + bits.TrailingZeros64(ends)
	if p.unless != nil && m.tokens[end].flags&startsLine == 0 && m.advance(element{classes: p.unless}, end, 1) != 0 {
		return 0
	}
	return end
}

// advance returns the positions at which e can end, given the positions from at which the previous
// element can end. Both are bit sets as in [matcher.match].
func (m *matcher) advance(e element, start int, from uint64) (ends uint64) {
	allowance := -1 // how much may still be skipped, in half words; negative if e can't begin here
	for offset := bits.TrailingZeros64(from); offset < 64 && start+offset < len(m.tokens)-1; offset++ {
		i := start + offset
		t := &m.tokens[i]
		newSentence := i > 0 && t.sentence != m.tokens[i-1].sentence
		switch {
		case from>>offset&1 != 0 && !newSentence:
			allowance = 2 * e.gap
		case from>>offset&1 != 0:
			allowance = 0 // The match may continue across a full stop, but without a gap.
		case allowance < 0 || e.gap == 0 || newSentence:
			allowance = -1
			if from>>offset == 0 {
				return ends
			}
			continue
		}
		for _, h := range m.hitsAt(i) {
			if slices.Contains(e.classes, h.class) {
				ends |= 1 << (offset + int(h.length))
			}
		}
		switch {
		case t.flags&ideograph != 0:
			allowance--
		case m.tokens[i+1].flags&(noSpaceBefore|ideograph) != noSpaceBefore: // A path or an address counts as one word.
			allowance -= 2
		}
	}
	return ends
}
