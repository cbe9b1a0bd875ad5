package scan

import "unicode/utf8"

// passageMargin is how many bytes on each side of a decoded part of a result are scanned with it.
const passageMargin = 256

// appendEdited appends d, which is a copy of a scanned text that differs from it only at the edits.
// For a result it appends only the passages around the edits, because scanning a long text again
// for each escape or oddly spaced word would take several times as long.
func (m *matcher) appendEdited(found []decoding, d decoding, edits []span) []decoding {
	if !m.ruleSet.forResults {
		return append(found, d)
	}
	for _, passage := range passagesAround(d.text, edits) {
		found = append(found, decoding{passage, d.signal})
	}
	return found
}

// passagesAround returns the parts of text that are within passageMargin of the spans, which must
// be in order. Parts that overlap are joined.
func passagesAround(text string, spans []span) []string {
	var passages []string
	for i := 0; i < len(spans); i++ {
		start := spans[i].start
		for i+1 < len(spans) && spans[i+1].start-spans[i].end <= 2*passageMargin {
			i++
		}
		from := characterStart(text, max(start-passageMargin, 0))
		passages = append(passages, text[from:characterStart(text, spans[i].end+passageMargin)])
	}
	return passages
}

// characterStart returns the offset of the character that has the byte s[i], or the length of s if
// i is past its end. Unlike [truncate], it moves back by at most three bytes in invalid UTF-8.
func characterStart(s string, i int) int {
	if i >= len(s) {
		return len(s)
	}
	for start := i; start >= 0 && start > i-utf8.UTFMax; start-- {
		if utf8.RuneStart(s[start]) {
			return start
		}
	}
	return i
}
