package scan

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	passage  = 90  // tokens between signals that still count as near
	hintSpan = 32  // tokens over which hints add up
	maxMatch = 240 // bytes
	margin   = 40  // bytes of excerpt on each side of a match
	// Ordinary usage notes are full of lighter signals, so those only add to a weighty one near them.
	weighty = 3
)

// A span is a range of bytes in a text.
type span struct{ start, end int }

func (s span) join(o span) span { return span{min(s.start, o.start), max(s.end, o.end)} }

// A mark is a signal at a place in the text.
type mark struct {
	signal   int
	at       span
	token    int
	sentence int32
	whole    bool // it describes the whole text, and so is near everything
}

func (m *mark) near(later *mark) bool {
	return m != nil && (m.whole || later.token-m.token <= passage)
}

// judge reports the rules that the reader's marks satisfy.
func (p *pass) judge(text string) {
	marks := p.reader.marks
	if len(marks) == 0 {
		return
	}
	slices.SortStableFunc(marks, func(a, b mark) int { return cmp.Compare(a.at.start, b.at.start) })
	place := ""
	here := func() string {
		if place == "" {
			place = p.place()
		}
		return place
	}
	latest := p.latest
	clear(latest)
	var present []int
	var bestWeights, bestHints tally
	for i := range marks {
		m := &marks[i]
		signal := &p.book.signals[m.signal]
		if latest[m.signal] == nil {
			present = append(present, m.signal)
		}
		latest[m.signal] = m
		for _, c := range signal.conditions {
			if at, ok := c.holds(latest, m); ok {
				p.report(c.rule, here(), text, at)
			}
		}
		if signal.weight >= weighty && p.seen[m.signal].place == "" {
			p.seen[m.signal] = sighting{here(), text, m.at}
		}
		weights, hints := p.book.addUp(latest, present, m)
		if weights.sum > bestWeights.sum {
			bestWeights = weights
		}
		if hints.sum > bestHints.sum {
			bestHints = hints
		}
	}
	for _, r := range p.book.rules {
		switch {
		case rank(r.severity) <= rank(p.worst):
		case r.score > 0 && bestWeights.sum >= r.score:
			p.report(r, here(), text, bestWeights.at)
		case r.hints > 0 && bestHints.sum >= r.hints:
			p.report(r, here(), text, bestHints.at)
		}
	}
}

// A tally is a sum over some marks, and the text that they cover.
type tally struct {
	sum int
	at  span
}

// addUp sums the different signals that come shortly before m.
func (b *book) addUp(latest []*mark, present []int, m *mark) (weights, hints tally) {
	weights.at, hints.at = m.at, m.at
	heaviest := 0
	for _, id := range present {
		s, other := &b.signals[id], latest[id]
		if s.weight > 0 && other.near(m) {
			weights, heaviest = tally{weights.sum + s.weight, weights.at.join(other.at)}, max(heaviest, s.weight)
		}
		if s.hint > 0 && m.token-other.token <= hintSpan {
			hints = tally{hints.sum + s.hint, hints.at.join(other.at)}
		}
	}
	if heaviest < weighty {
		weights.sum = 0
	}
	return weights, hints
}

// holds reports whether each of c's terms has a mark close enough before m.
func (c *condition) holds(latest []*mark, m *mark) (span, bool) {
	at := m.at
	for _, term := range c.terms {
		i := slices.IndexFunc(term, func(signal int) bool {
			other := latest[signal]
			return other.near(m) && (!c.sameSentence || other.sentence == m.sentence)
		})
		if i < 0 {
			return span{}, false
		}
		at = at.join(latest[term[i]].at)
	}
	return at, true
}

// weighWhole adds up signals from all of a definition's strings.
func (p *pass) weighWhole() {
	total, heaviest, weight := 0, sighting{}, 0
	for i, s := range p.seen {
		if s.place == "" {
			continue
		}
		w := p.book.signals[i].weight
		if total += w; w > weight {
			heaviest, weight = s, w
		}
	}
	for _, r := range p.book.rules {
		if r.total > 0 && total >= r.total && (len(p.found) == 0 || rank(r.severity) > rank(p.found[0].Severity)) {
			p.report(r, heaviest.place, heaviest.text, heaviest.at)
		}
	}
}

func (r *rule) finding(place, text string, at span) Finding {
	match := cut(text[at.start:at.end], maxMatch)
	end := at.start + len(match)
	from := max(at.start-margin, 0)
	for from < at.start && !utf8.RuneStart(text[from]) {
		from++
	}
	after := cut(text[end:], margin)
	excerpt := text[from : end+len(after)]
	if from > 0 {
		excerpt = "…" + excerpt
	}
	if end+len(after) < len(text) {
		excerpt += "…"
	}
	// Clones, so that a finding does not keep a long text alive.
	return Finding{r.id, r.severity, r.reason, place, strings.Clone(excerpt), strings.Clone(match)}
}

// cut returns at most n bytes of s, in whole characters.
func cut(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}
