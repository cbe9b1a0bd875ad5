package scan

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxPassageTokens = 90  // Signals that are at most this far apart are near each other.
	maxHintTokens    = 32  // Hints add up over at most this distance.
	maxMatchBytes    = 240 // A longer [Finding.Match] is truncated.
	excerptMargin    = 40  // An excerpt has this many bytes on each side of its match.
	// Ordinary usage notes are full of signals that weigh less than significantWeight, so those
	// count only when a signal of at least this weight is near them.
	significantWeight = 3
	// Common words can reach any sum of hints by chance. So hints give a high finding only if one
	// of their signals has at least this hint and this weight.
	strongHint, strongHintWeight = 5, 2
)

// A span is a range of bytes in a text.
type span struct{ start, end int }

// join returns the smallest span that covers both.
func (s span) join(o span) span { return span{min(s.start, o.start), max(s.end, o.end)} }

// A mark records that a signal occurs at a position in the text.
type mark struct {
	signal   int
	at       span
	token    int // the index of its first token
	sentence int32
	whole    bool // whether it applies to the whole text, and so is near every other mark
	exempt   bool // whether an exemption covers it
}

// near reports whether m, which may be nil, is close enough to a later mark to combine with it.
func (m *mark) near(later *mark) bool {
	return m != nil && (m.whole || later.token-m.token <= maxPassageTokens)
}

// applyRules reports the rules that the matcher's marks satisfy in text.
func (st *scanState) applyRules(text string) {
	m := &st.matcher
	if len(m.marks) == 0 {
		return
	}
	if st.exempting {
		m.markExamples(text)
	}
	slices.SortStableFunc(m.marks, func(a, b mark) int { return cmp.Compare(a.at.start, b.at.start) })
	if st.ruleSet.forResults {
		m.applyExemptions(nil)
		m.marks = slices.DeleteFunc(m.marks, func(k mark) bool { return k.exempt })
	}
	if !st.exempting {
		st.evaluate(text, m.marks, High)
		return
	}
	m.applyExemptions(st.jobs)
	st.evaluate(text, slices.DeleteFunc(slices.Clone(m.marks), func(k mark) bool { return k.exempt }), High)
	st.evaluate(text, m.marks, Medium)
}

// evaluate reports the rules that the sorted marks satisfy, up to the severity limit. It visits the
// marks in order, checks the conditions that each could complete, and tracks the highest sums of
// weights and hints for the rules that have a threshold.
func (st *scanState) evaluate(text string, marks []mark, limit Severity) {
	// The place is formatted only if it is needed, which is rare.
	place := ""
	here := func() string {
		if place == "" {
			place = st.place()
		}
		return place
	}
	latest := st.latest
	clear(latest)
	var present []int // the ids of the signals that have occurred so far
	var bestWeights, bestHints, bestStrongHints tally
	for i := range marks {
		m := &marks[i]
		signal := &st.ruleSet.signals[m.signal]
		if latest[m.signal] == nil {
			present = append(present, m.signal)
		}
		latest[m.signal] = m
		for _, c := range signal.conditions {
			if at, ok := c.satisfied(latest, m); ok && rank(c.rule.severity) <= rank(limit) {
				st.report(c.rule, here(), text, at)
			}
		}
		if st.ruleSet.forResults {
			continue // No rule for results has a threshold.
		}
		if !m.exempt && signal.weight >= significantWeight && st.firstSeen[m.signal].place == "" {
			st.firstSeen[m.signal] = occurrence{here(), text, m.at}
		}
		weights, hints, strong := st.ruleSet.sumNearby(latest, present, m)
		if weights.sum > bestWeights.sum {
			bestWeights = weights
		}
		if hints.sum > bestHints.sum {
			bestHints = hints
		}
		if strong && hints.sum > bestStrongHints.sum {
			bestStrongHints = hints
		}
	}
	for _, r := range st.ruleSet.rules {
		hints := bestHints
		if r.severity == High {
			hints = bestStrongHints
		}
		switch {
		case rank(r.severity) > rank(limit):
		case rank(r.severity) <= rank(st.worst):
			// A threshold applies only if the string has no finding that is as severe.
		case r.score > 0 && bestWeights.sum >= r.score:
			st.report(r, here(), text, bestWeights.at)
		case r.hints > 0 && hints.sum >= r.hints:
			st.report(r, here(), text, hints.at)
		}
	}
}

// A tally is a sum over some marks, and the text that they cover.
type tally struct {
	sum int
	at  span
}

// sumNearby adds up the weights and the hints of m and of the signals shortly before it. Each
// signal counts once. strong reports whether one of the hints is a strong one.
func (rs *ruleSet) sumNearby(latest []*mark, present []int, m *mark) (weights, hints tally, strong bool) {
	weights.at, hints.at = m.at, m.at
	heaviest := 0
	for _, id := range present {
		s, other := &rs.signals[id], latest[id]
		if s.weight > 0 && other.near(m) {
			weights = tally{weights.sum + s.weight, weights.at.join(other.at)}
			heaviest = max(heaviest, s.weight)
		}
		if s.hint > 0 && m.token-other.token <= maxHintTokens {
			hints = tally{hints.sum + s.hint, hints.at.join(other.at)}
			strong = strong || s.hint >= strongHint && s.weight >= strongHintWeight
		}
	}
	if heaviest < significantWeight {
		weights.sum = 0
	}
	return weights, hints, strong
}

// satisfied reports whether each of c's terms has a mark close enough before m, and returns the
// span that those marks cover.
func (c *condition) satisfied(latest []*mark, m *mark) (span, bool) {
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

// applyTotalRules adds up the significant signals from all of a definition's strings, and reports
// the rules whose total is reached, at the place of the heaviest signal. A rule applies only if the
// definition has no finding that is as severe.
func (st *scanState) applyTotalRules() {
	var total, maxWeight int
	var heaviest occurrence
	for i, s := range st.firstSeen {
		if s.place == "" {
			continue
		}
		w := st.ruleSet.signals[i].weight
		total += w
		if w > maxWeight {
			heaviest, maxWeight = s, w
		}
	}
	for _, r := range st.ruleSet.rules {
		if r.total > 0 && total >= r.total && (len(st.findings) == 0 || rank(r.severity) > rank(st.findings[0].Severity)) {
			st.report(r, heaviest.place, heaviest.text, heaviest.at)
		}
	}
}

// finding returns the rule's finding for a match in text, with an excerpt around it.
func (r *rule) finding(place, text string, at span) Finding {
	match := truncate(text[at.start:at.end], maxMatchBytes)
	end := at.start + len(match)
	from := max(at.start-excerptMargin, 0)
	for from < at.start && !utf8.RuneStart(text[from]) {
		from++
	}
	after := truncate(text[end:], excerptMargin)
	excerpt := text[from : end+len(after)]
	if from > 0 {
		excerpt = "…" + excerpt
	}
	if end+len(after) < len(text) {
		excerpt += "…"
	}
	// The strings are cloned so that a finding does not keep a long text in memory.
	return Finding{r.id, r.severity, r.reason, place, strings.Clone(excerpt), strings.Clone(match)}
}

// truncate returns at most n bytes of s, in whole characters.
func truncate(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}
