package scan

import (
	"embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Each file explains its own notation.
//
//go:embed rules/*.txt
var ruleFiles embed.FS

// A ruleSet is the rule files, compiled. Nothing changes it once it is read.
type ruleSet struct {
	lexicon
	patterns  [][]*pattern // by the class that can begin them
	signals   []signal
	signalIDs map[string]int
	rules     []*rule
}

// A signal is something that a text does, such as addressing the model.
type signal struct {
	name       string
	weight     int
	hint       int
	conditions []*condition // those that mention it
}

type rule struct {
	id       string
	severity Severity
	reason   string
	score    int // if set, the weight of nearby signals that satisfies it
	hints    int // the same, for the hints of a shorter span
	total    int // the same, for a whole definition
}

// A condition needs one signal from each of its terms.
type condition struct {
	rule         *rule
	terms        [][]int
	sameSentence bool
}

// A pattern is a sequence of phrases that gives a signal.
type pattern struct {
	signal   int
	need     flags // of the first token
	forbid   flags
	elements []element
	unless   []class // what must not come next
}

type element struct {
	gap     int // words that may come before it
	classes []class
}

// A block is a heading and the indented lines below it.
type block struct {
	heading []string // the words before the colon
	note    string   // what follows the colon
	lines   []string
}

func readBlocks(names ...string) []block {
	var blocks []block
	for _, name := range names {
		data, err := ruleFiles.ReadFile("rules/" + name + ".txt")
		if err != nil {
			panic(err)
		}
		for line := range strings.Lines(string(data)) {
			switch text := strings.TrimSpace(line); {
			case text == "" || line[0] == '#':
			case line[0] == ' ':
				last := &blocks[len(blocks)-1]
				last.lines = append(last.lines, text)
			default:
				heading, note, _ := strings.Cut(text, ":")
				blocks = append(blocks, block{heading: strings.Fields(heading), note: strings.TrimSpace(note)})
			}
		}
	}
	return blocks
}

// compileRules panics on a mistake in the embedded files, which any test reveals.
func compileRules() *ruleSet {
	rs := &ruleSet{lexicon: newLexicon(), signalIDs: map[string]int{}}
	for _, words := range readBlocks("words", "words_de", "words_zh") {
		c := rs.declare(words.heading[0])
		for _, line := range words.lines {
			for phrase := range strings.SplitSeq(line, ",") {
				rs.add(phrase, c)
			}
		}
	}
	var patterns []*pattern
	for _, s := range readBlocks("signals", "signals_acts", "signals_loose", "signals_other") {
		name := s.heading[0]
		if len(s.heading) > 1 {
			rs.signalIDs[name] = len(rs.signals)
			rs.signals = append(rs.signals, signal{name: name, weight: mustAtoi(s.heading[1])})
		}
		for _, line := range s.lines {
			patterns = append(patterns, rs.parsePattern(rs.signalID(name), line))
		}
	}
	rs.patterns = make([][]*pattern, rs.classCount)
	for _, p := range patterns {
		for _, c := range p.elements[0].classes {
			rs.patterns[c] = append(rs.patterns[c], p)
		}
	}
	for _, h := range readBlocks("hints") {
		for name := range strings.FieldsSeq(strings.Join(h.lines, " ")) {
			rs.signals[rs.signalID(name)].hint = mustAtoi(h.heading[0])
		}
	}
	for _, r := range readBlocks("rules") {
		rs.addRule(r)
	}
	rs.addCipherWords()
	return rs
}

// signalID returns the number of the signal with that name.
func (rs *ruleSet) signalID(name string) int {
	id, ok := rs.signalIDs[name]
	if !ok {
		panic(fmt.Sprintf("scan: no signal is named %q", name))
	}
	return id
}

func (rs *ruleSet) ruleByID(id string) *rule {
	return rs.rules[slices.IndexFunc(rs.rules, func(r *rule) bool { return r.id == id })]
}

func mustAtoi(s string) int {
	n, err := strconv.Atoi(s)
	if err != nil {
		panic(err)
	}
	return n
}

func (rs *ruleSet) parsePattern(signal int, line string) *pattern {
	p := &pattern{signal: signal}
	line, unless, hasUnless := strings.Cut(line, " UNLESS ")
	if hasUnless {
		p.unless = rs.parseChoice(unless)
	}
	gap := 0
	for field := range strings.FieldsSeq(line) {
		switch {
		case field == "START":
			p.need |= startsLine
		case field == "DO":
			p.need |= imperative
		case field == "THEN":
			p.need, p.forbid = p.need|imperative, p.forbid|isLabel
		case field == "FREE":
			p.forbid |= afterNegation
		case field == "YES":
			p.forbid |= negated
		case len(field) > 1 && field[0] == '~' && isDigit(field[1]):
			gap = mustAtoi(field[1:])
		default:
			p.elements = append(p.elements, element{gap, rs.parseChoice(field)})
			gap = 0
		}
	}
	return p
}

// parseChoice reads a|b_c|@class. The literal phrases become a class of their own.
func (rs *ruleSet) parseChoice(field string) []class {
	var classes []class
	own := class(-1)
	for choice := range strings.SplitSeq(field, "|") {
		if name, ok := strings.CutPrefix(choice, "@"); ok {
			c, known := rs.classes[name]
			if !known {
				panic(fmt.Sprintf("scan: no word class is named %q", name))
			}
			classes = append(classes, c)
			continue
		}
		if own < 0 {
			own = rs.newClass()
			classes = append(classes, own)
		}
		rs.add(choice, own)
	}
	return classes
}

func (rs *ruleSet) addRule(source block) {
	r := &rule{id: source.heading[0], severity: Severity(source.heading[1]), reason: source.note}
	rs.rules = append(rs.rules, r)
	for _, line := range source.lines {
		fields := strings.Fields(line)
		switch fields[0] {
		case "SCORE":
			r.score = mustAtoi(fields[1])
		case "HINTS":
			r.hints = mustAtoi(fields[1])
		case "TOTAL":
			r.total = mustAtoi(fields[1])
		default:
			rs.addCondition(r, fields)
		}
	}
}

func (rs *ruleSet) addCondition(r *rule, fields []string) {
	c := &condition{rule: r, sameSentence: slices.Contains(fields, "&")}
	for field := range slices.Chunk(fields, 2) { // a term and the operator after it
		var term []int
		for name := range strings.SplitSeq(field[0], "|") {
			id := rs.signalID(name)
			term = append(term, id)
			rs.signals[id].conditions = append(rs.signals[id].conditions, c)
		}
		c.terms = append(c.terms, term)
	}
}
