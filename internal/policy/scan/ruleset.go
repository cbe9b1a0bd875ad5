package scan

import (
	"embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ruleFiles holds the phrases, patterns and rules. A comment at the top of each
// file explains its notation.
//
//go:embed rules/*.txt
var ruleFiles embed.FS

// signalFiles names the files of signals that definitions and results share.
var signalFiles = []string{"signals", "signals_acts", "signals_loose", "signals_other", "signals_context"}

// A ruleSet is the compiled form of the rule files. It never changes once [compileRules] has
// returned it, so concurrent scans share it.
type ruleSet struct {
	lexicon
	patterns   [][]*pattern   // indexed by each class that a pattern can begin with
	signals    []signal       // indexed by signal id
	signalIDs  map[string]int // by signal name
	rules      []*rule
	exemptions []*exemption
	forResults bool // whether these are the rules for results, rather than for definitions
}

// A signal is something that a text does, such as addressing the model.
type signal struct {
	name       string
	weight     int          // what it adds to a rule's score and total
	hint       int          // what it adds to a rule's hints
	conditions []*condition // the conditions that mention it
}

// A rule produces a finding when one of its conditions is satisfied, or one of its thresholds is
// reached. A threshold of zero is not used.
type rule struct {
	id       string
	severity Severity
	reason   string
	score    int // threshold for the weights of nearby signals
	hints    int // threshold for the hints of signals within maxHintTokens
	total    int // threshold for the weights in a whole definition
}

// A condition is satisfied when one signal from each of its terms occurs, all close together.
type condition struct {
	rule         *rule
	terms        [][]int // each a list of signal ids
	sameSentence bool
}

// A pattern is a sequence of phrases that gives a signal.
type pattern struct {
	signal   int
	need     flags // flags that the first token must have
	forbid   flags // flags that the first token must not have
	elements []element
	unless   []class // classes that must not follow the match
}

// An element is one position in a pattern. It matches a phrase of any of its classes.
type element struct {
	gap     int // the most words that may be skipped before it
	classes []class
}

// A block is an entry in a rule file: a heading, and the indented lines below it.
type block struct {
	heading []string // the words before the colon
	note    string   // what follows the colon
	lines   []string
}

// readBlocks parses the named rule files, skipping comments and blank lines.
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

// compileRules compiles the rules for definitions. It panics if the embedded files have a mistake,
// which every test of this package would reveal.
func compileRules() *ruleSet {
	rs := newRuleSet()
	rs.indexPatterns(rs.addSignals(readBlocks(signalFiles...)))
	for _, h := range readBlocks("hints") {
		for name := range strings.FieldsSeq(strings.Join(h.lines, " ")) {
			rs.signals[rs.signalID(name)].hint = mustAtoi(h.heading[0])
		}
	}
	for _, r := range readBlocks("rules") {
		rs.addRule(r)
	}
	rs.addExemptions(readBlocks("exemptions"))
	return rs
}

// compileResultRules is like [compileRules] for results. It keeps only the patterns of the signals
// that the rules and exemptions for results use.
func compileResultRules() *ruleSet {
	rs := newRuleSet()
	rs.forResults = true
	rs.addWords(readBlocks("words_results"))
	patterns := rs.addSignals(append(readBlocks(signalFiles...), readBlocks("signals_results")...))
	for _, r := range readBlocks("results") {
		rs.addRule(r)
	}
	rs.addExemptions(readBlocks("exemptions_results"))
	patterns = slices.DeleteFunc(patterns, func(p *pattern) bool {
		isMarker := slices.ContainsFunc(rs.exemptions, func(e *exemption) bool { return e.marker.has(p.signal) })
		return len(rs.signals[p.signal].conditions) == 0 && !isMarker
	})
	rs.indexPatterns(patterns)
	rs.keepClassesOf(patterns)
	return rs
}

// newRuleSet returns a rule set that has the word classes, and no signals or rules.
func newRuleSet() *ruleSet {
	rs := &ruleSet{lexicon: newLexicon(), signalIDs: map[string]int{}}
	rs.addWords(readBlocks("words", "words_de", "words_zh"))
	rs.addCipherWords()
	return rs
}

// addWords declares the word classes of the blocks, and adds their phrases.
func (rs *ruleSet) addWords(blocks []block) {
	for _, words := range blocks {
		c := rs.declare(words.heading[0])
		for _, line := range words.lines {
			for phrase := range strings.SplitSeq(line, ",") {
				rs.add(phrase, c)
			}
		}
	}
}

// addSignals declares the signals of the blocks, and returns their patterns.
func (rs *ruleSet) addSignals(blocks []block) []*pattern {
	var patterns []*pattern
	for _, s := range blocks {
		name := s.heading[0]
		// A heading with a weight declares a signal. One without adds patterns to a
		// signal that was declared earlier.
		if len(s.heading) > 1 {
			rs.signalIDs[name] = len(rs.signals)
			rs.signals = append(rs.signals, signal{name: name, weight: mustAtoi(s.heading[1])})
		}
		for _, line := range s.lines {
			patterns = append(patterns, rs.parsePattern(rs.signalID(name), line))
		}
	}
	return patterns
}

// indexPatterns makes the patterns the ones that a [matcher] tries.
func (rs *ruleSet) indexPatterns(patterns []*pattern) {
	rs.patterns = make([][]*pattern, rs.classCount)
	for _, p := range patterns {
		for _, c := range p.elements[0].classes {
			rs.patterns[c] = append(rs.patterns[c], p)
		}
	}
}

// signalID returns the id of the named signal. It panics if there is none.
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

// parsePattern parses a line in the notation that rules/signals.txt describes.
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
			p.need |= imperative
			p.forbid |= isLabel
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

// parseChoice parses alternatives such as a|b_c|@class, and returns their classes. The literal
// phrases among them are put into one new class.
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

// addRule parses a block in the notation that rules/rules.txt describes.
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

// addCondition parses the fields of a line such as "a|b & c".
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
