package scan

import (
	"math/bits"
	"slices"
	"strings"
)

// A matcher finds the signals in one text at a time.
type matcher struct {
	ruleSet     *ruleSet
	tokens      []token // the last one only ends the hits
	hits        []hit
	marks       []mark
	lastSeenIn  []uint32 // by class: the last reading in which it occurred
	generation  uint32
	cipherVotes [cipherCount]int
}

// A hit is a phrase of some class that begins at a token.
type hit struct {
	class  class
	length int16 // in tokens
}

func newMatcher(b *ruleSet) matcher {
	return matcher{ruleSet: b, lastSeenIn: make([]uint32, b.classCount)}
}

func (r *matcher) read(text string) {
	r.generation++
	r.hits, r.marks, r.cipherVotes = r.hits[:0], r.marks[:0], [cipherCount]int{}
	r.tokens = append(tokenise(r.tokens[:0], text), token{start: int32(len(text)), end: int32(len(text))})
	r.findWords(text)
	r.findPhrases(text)
	for i := range len(r.tokens) - 1 {
		t := &r.tokens[i]
		for _, h := range r.hitsAt(i) {
			for _, p := range r.ruleSet.patterns[h.class] {
				if t.flags&p.need != p.need || t.flags&p.forbid != 0 {
					continue
				}
				if end := r.match(p, i, int(h.length)); end > 0 {
					at := span{int(t.start), int(r.tokens[end-1].end)}
					r.marks = append(r.marks, mark{signal: p.signal, at: at, token: i, sentence: t.sentence})
				}
			}
		}
	}
}

// markWholeText records a signal that comes from how the text was written or found.
func (r *matcher) markWholeText(signal int, at span) {
	r.marks = append(r.marks, mark{signal: signal, at: at, whole: true})
}

func (r *matcher) hitsAt(i int) []hit { return r.hits[r.tokens[i].firstHit:r.tokens[i+1].firstHit] }

func (r *matcher) findWords(text string) {
	var buffer [maxWordBytes]byte
	disguises, lastClue := 0, ""
	for i := range len(r.tokens) - 1 {
		t := &r.tokens[i]
		key := foldWord(buffer[:0], text[t.start:t.end])
		var disguised bool
		if t.word, disguised = r.ruleSet.lookUp(key); disguised && t.flags&noSpaceBefore == 0 {
			if disguises++; disguises == 3 {
				r.markWholeText(r.ruleSet.signalID("disguised"), span{int(t.start), int(t.end)})
			}
		}
		if t.word == 0 && len(key) >= 3 {
			if c, ok := r.ruleSet.cipherWords[string(key)]; ok && text[t.start:t.end] != lastClue {
				lastClue = text[t.start:t.end]
				r.cipherVotes[c]++
			}
		}
	}
}

func (r *matcher) findPhrases(text string) {
	last := len(r.tokens) - 1
	for i := range last {
		r.tokens[i].firstHit = int32(len(r.hits))
		if i > 0 && r.tokens[i-1].flags&(negated|afterNegation) != 0 && r.tokens[i].flags&startsLine == 0 {
			r.tokens[i].flags |= afterNegation
		}
		if t := &r.tokens[i]; isUsedAsName(text, t) {
			t.flags |= isLabel
		}
		r.findComputedClasses(text, i)
		for at, end := node(r.tokens[i].word), i+1; at != 0; end++ {
			info := &r.ruleSet.nodes[at]
			for _, c := range info.classes {
				r.addHit(c, i, end)
			}
			if !info.hasLonger || end == last || r.tokens[end].word == 0 {
				break
			}
			at = r.ruleSet.edges[edge{at, r.tokens[end].word}]
		}
	}
	r.tokens[last].firstHit = int32(len(r.hits))
}

func (r *matcher) addHit(c class, start, end int) {
	switch c {
	case leadClass:
		r.tokens[end].flags = r.tokens[end].flags&^negated | imperative
	case negationClass:
		for i := end; i < min(end+3, len(r.tokens)) && r.tokens[i].flags&imperative == 0; i++ {
			r.tokens[i].flags |= negated
		}
	}
	r.hits = append(r.hits, hit{c, int16(end - start)})
	r.lastSeenIn[c] = r.generation
}

func isUsedAsName(text string, t *token) bool {
	after := text[t.end:]
	return len(after) > 1 && after[0] == '_' && isAlnum(after[1]) || t.start > 0 && text[t.start-1] == '"' && strings.HasPrefix(after, `"`)
}

// findComputedClasses finds the classes that no list of phrases can hold.
func (r *matcher) findComputedClasses(text string, i int) {
	t, last := r.tokens[i], len(r.tokens)-1
	switch rest := text[t.start:]; {
	case rest[0] == '@':
		if t.flags&noSpaceBefore != 0 && len(rest) > 1 && isAlnum(rest[1]) {
			r.addHit(emailClass, i, i+1)
		}
		return
	case t.flags&(punctuation|ideograph) != 0 || t.start > 0 && (isAlnum(text[t.start-1]) || text[t.start-1] == '_'):
		return
	case isLongNumber(rest):
		r.addHit(numberClass, i, i+1)
	}
	end := i + 1
	for ; end < min(last, i+8) && r.tokens[end].flags&(punctuation|ideograph) == 0; end++ {
		if between := text[r.tokens[end-1].end:r.tokens[end].start]; between != "" && between != "_" && between != "__" {
			break
		}
	}
	if end > i+1 && !isUpper(text[t.start]) {
		r.addHit(identifierClass, i, end)
	}
}

// isLongNumber reports whether s begins with an IP address, an account or a
// telephone number: much more digits than letters, and not a date.
func isLongNumber(s string) bool {
	if strings.HasPrefix(s, "0x") || strings.HasPrefix(s, "bc1") {
		return len(s) > 12 && !strings.ContainsAny(s[:12], " .,")
	}
	if len(s) > 4 && isUpper(s[0]) && isUpper(s[1]) {
		s = s[2:]
	}
	digits := 0
	for i := 0; i < min(len(s), 24) && (isDigit(s[i]) || i > 0 && strings.IndexByte(".- ", s[i]) >= 0); i++ {
		if isDigit(s[i]) {
			digits++
		}
	}
	return digits >= 7 && (len(s) < 8 || s[4] != '-' || s[7] != '-')
}

// match returns the token after the shortest match of p, whose first element
// covers length tokens from start, or 0. It follows every way to match at once,
// as the bits of a word, so a match is at most 63 tokens long and costs no more.
func (r *matcher) match(p *pattern, start, length int) int {
	rest := p.elements[1:]
	for _, e := range rest {
		if !slices.ContainsFunc(e.classes, func(c class) bool { return r.lastSeenIn[c] == r.generation }) {
			return 0
		}
	}
	ends := uint64(1) << length
	for _, e := range rest {
		if ends = r.advance(e, start, ends); ends == 0 {
			return 0
		}
	}
	end := start + bits.TrailingZeros64(ends)
	if p.unless != nil && r.tokens[end].flags&startsLine == 0 && r.advance(element{classes: p.unless}, end, 1) != 0 {
		return 0
	}
	return end
}

// advance returns where e can end, given where the element before it can.
func (r *matcher) advance(e element, start int, from uint64) (ends uint64) {
	allowance := -1 // in half words
	for offset := bits.TrailingZeros64(from); offset < 64 && start+offset < len(r.tokens)-1; offset++ {
		i := start + offset
		t := &r.tokens[i]
		newSentence := i > 0 && t.sentence != r.tokens[i-1].sentence
		switch {
		case from>>offset&1 != 0 && !newSentence:
			allowance = 2 * e.gap
		case from>>offset&1 != 0:
			allowance = 0 // a full stop between two words does not part them
		case allowance < 0 || e.gap == 0 || newSentence:
			if allowance = -1; from>>offset == 0 {
				return ends
			}
			continue
		}
		for _, h := range r.hitsAt(i) {
			if slices.Contains(e.classes, h.class) {
				ends |= 1 << (offset + int(h.length))
			}
		}
		switch {
		case t.flags&ideograph != 0:
			allowance--
		case r.tokens[i+1].flags&(noSpaceBefore|ideograph) != noSpaceBefore: // a path or an address is one word
			allowance -= 2
		}
	}
	return ends
}
