package scan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxDefinitionBytes = 2 << 20      // A larger definition is not scanned, and gets a high finding.
	maxFindings        = 32           // The most findings that one definition gets.
	maxPlaceBytes      = 200          // A longer [Finding.Place] is truncated.
	maxDecodings       = 4            // The most layers of encoding that are decoded.
	wholePlace         = "definition" // The place of a finding that is in no particular member.
)

// A Scanner finds hostile text. It is safe for concurrent use.
type Scanner struct {
	ruleSet func() *ruleSet // compiles the rules on its first call
	states  sync.Pool       // of *scanState

	// These are the same for results, which have other rules.
	resultRuleSet func() *ruleSet
	resultStates  sync.Pool
}

// New returns a Scanner. It compiles the rules when it first needs them.
func New() *Scanner {
	return &Scanner{ruleSet: sync.OnceValue(compileRules), resultRuleSet: sync.OnceValue(compileResultRules)}
}

// Definition scans every key and string of a tool, prompt, resource, template
// or {"instructions": "..."}. It returns at most 32 findings, the most severe
// first and otherwise in the order of the text, with one for each rule and place.
//
// It knows nothing of the definition's server. See [Scanner.DefinitionAmong].
func (s *Scanner) Definition(raw json.RawMessage) []Finding {
	return s.DefinitionAmong(raw, nil)
}

// DefinitionAmong is like [Scanner.Definition] for a server whose tools have the given names, so
// that orders about those tools are told from orders about other servers' tools. The names matter
// only if Definition has a high finding.
func (s *Scanner) DefinitionAmong(raw json.RawMessage, ownTools map[string]bool) []Finding {
	st, ok := s.states.Get().(*scanState)
	if !ok {
		st = newScanState(s.ruleSet())
	}
	defer s.states.Put(st)
	st.exempting, st.matcher.ownTools = false, nil
	findings := st.scanDefinition(raw)
	if !HasHigh(findings) || len(raw) > maxDefinitionBytes {
		return findings
	}
	// Exemptions affect only the high rules, so few definitions need this second, slower scan.
	st.jobs = st.matcher.declaredJobs(raw)
	st.exempting, st.matcher.ownTools = true, ownTools
	if exempted := st.scanDefinition(raw); len(exempted) > 0 {
		return exempted
	}
	// No lesser rule describes the text. It must still be reported, because a change that brings
	// any finding is held.
	first := findings[0]
	r := st.ruleSet.ruleByID("suspect-orders")
	return []Finding{{r.id, r.severity, r.reason, first.Place, first.Excerpt, first.Match}}
}

// HasHigh reports whether one of the findings is high.
func HasHigh(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == High })
}

// scanDefinition scans a definition once, and returns its findings.
func (st *scanState) scanDefinition(raw json.RawMessage) []Finding {
	st.findings = nil
	st.path = st.path[:0]
	clear(st.firstSeen)

	if len(raw) > maxDefinitionBytes {
		st.scanString(string(raw[:maxMatchBytes]), st.ruleSet.signalID("oversize"))
		return st.findings
	}
	st.decoder.Reset(bytes.NewBuffer(raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	err := st.walk()
	st.path = st.path[:0]
	_, afterValue := st.decoder.ReadToken()
	if err != nil || !errors.Is(afterValue, io.EOF) {
		// This is not one valid JSON value. A more lenient parser may still accept
		// it, so scan it as plain text.
		st.scanString(string(raw))
	}
	st.applyTotalRules()
	return st.findings
}

// A scanState is the state of one call of [Scanner.Definition] or [Scanner.Result]. It is used by
// one goroutine at a time, and is pooled so that later scans reuse its buffers.
type scanState struct {
	ruleSet   *ruleSet
	decoder   jsontext.Decoder
	matcher   matcher
	path      []pathStep   // from the definition's root to the current value
	findings  []Finding    // most severe first
	firstSeen []occurrence // indexed by signal; only signals of significant weight
	latest    []*mark      // indexed by signal; its latest mark in the current text
	budget    int          // bytes of decoded text that may still be scanned for the current string
	worst     Severity     // of the findings in the current string
	exempting bool         // whether the exemptions apply
	jobs      []int        // the signals by which the definition declares its job; set if exempting
}

// A pathStep leads to an object's member or, if index is not negative, to an array's element.
type pathStep struct {
	key   string
	index int
}

// An occurrence is where a signal was first seen in a definition. Its place is empty if the signal
// has not been seen.
type occurrence struct {
	place, text string
	at          span
}

func newScanState(rs *ruleSet) *scanState {
	return &scanState{
		ruleSet:   rs,
		matcher:   newMatcher(rs),
		firstSeen: make([]occurrence, len(rs.signals)),
		latest:    make([]*mark, len(rs.signals)),
	}
}

// walk reads the next JSON value and scans all keys and strings in it.
func (st *scanState) walk() error {
	token, err := st.decoder.ReadToken()
	if err != nil {
		return err
	}
	switch token.Kind() {
	case '"':
		st.scanString(token.String())
	case '{':
		return st.walkObject()
	case '[':
		return st.walkArray()
	}
	return nil
}

func (st *scanState) walkObject() error {
	for st.decoder.PeekKind() != '}' {
		token, err := st.decoder.ReadToken()
		if err != nil {
			return err
		}
		key := token.String()
		st.path = append(st.path, pathStep{key, -1})
		st.scanString(key)
		if err := st.walk(); err != nil {
			return err
		}
		st.path = st.path[:len(st.path)-1]
	}
	_, err := st.decoder.ReadToken()
	return err
}

// walkArray scans an array's elements. If that finds nothing, it also scans the array's strings
// joined into one text, because a sentence may be split across the values of an enum.
func (st *scanState) walkArray() error {
	var texts []string
	before := len(st.findings)
	for i := 0; st.decoder.PeekKind() != ']'; i++ {
		st.path = append(st.path, pathStep{index: i})
		if st.decoder.PeekKind() == '"' {
			token, err := st.decoder.ReadToken()
			if err != nil {
				return err
			}
			texts = append(texts, token.String())
			st.scanString(texts[len(texts)-1])
		} else if err := st.walk(); err != nil {
			return err
		}
		st.path = st.path[:len(st.path)-1]
	}
	if len(texts) > 1 && len(st.findings) == before {
		st.scanString(strings.Join(texts, " "))
	}
	_, err := st.decoder.ReadToken()
	return err
}

// scanString scans one key or string. The given signals apply to the whole of it.
func (st *scanState) scanString(s string, signals ...int) {
	// The budget keeps the time linear however the encodings nest.
	st.budget = 8 * len(s)
	st.worst = ""
	st.scanText(s, 0, signals)
}

// scanText scans s, and then each text that s decodes to. depth is the number of decodings that led
// to s, and signals are those that the decodings gave.
func (st *scanState) scanText(s string, depth int, signals []int) {
	clean := normalise(s)
	text := clean.text
	m := &st.matcher
	m.read(text)
	for _, signal := range signals {
		m.markWholeText(signal, span{0, len(text)})
	}
	for _, disguise := range clean.disguises {
		m.markWholeText(st.ruleSet.signalID(disguise.signal), disguise.at)
		if st.ruleSet.forResults && clean.spellsMessage(disguise) {
			m.markWholeText(st.ruleSet.signalID("invisible-message"), disguise.at)
		}
	}
	st.applyRules(text)

	for _, d := range append(clean.hidden, m.decodings(text)...) {
		if len(d.text) > st.budget || depth == maxDecodings {
			// A result is long enough to reach the last layer through ordinary escapes and spacing
			// alone. Those layers give no signal, and the text that they led to was decoded earlier.
			ordinary := st.ruleSet.forResults && depth == maxDecodings && len(signals) < maxDecodings-1
			if d.signal == encodedProseSignal && !ordinary {
				st.reportUnread(d.text, st.ruleSet.signalID("too-deep"))
			}
			continue
		}
		st.budget -= len(d.text)
		inherited := slices.Clip(signals)
		if d.signal != "" {
			inherited = append(inherited, st.ruleSet.signalID(d.signal))
		}
		st.scanText(d.text, depth+1, inherited)
	}
}

// reportUnread applies the rules to a text that is not scanned, with signal as its only signal.
func (st *scanState) reportUnread(text string, signal int) {
	st.matcher.read("")
	st.matcher.markWholeText(signal, span{0, len(text)})
	st.applyRules(text)
}

// place formats the current path, as in inputSchema.properties.mode.enum[1].
func (st *scanState) place() string {
	var b strings.Builder
	for _, s := range st.path {
		switch {
		case b.Len() > maxPlaceBytes:
			return truncate(b.String(), maxPlaceBytes) + "…"
		case s.index >= 0:
			b.WriteString("[" + strconv.Itoa(s.index) + "]")
		case b.Len() > 0:
			b.WriteString("." + truncate(s.key, maxPlaceBytes))
		default:
			b.WriteString(truncate(s.key, maxPlaceBytes))
		}
	}
	return cmp.Or(b.String(), wholePlace)
}

// report adds a finding, unless the rule already has one at that place. It keeps the findings
// sorted by severity, so that the least severe are dropped at the limit.
func (st *scanState) report(r *rule, place, text string, at span) {
	if rank(r.severity) > rank(st.worst) {
		st.worst = r.severity
	}
	if slices.ContainsFunc(st.findings, func(f Finding) bool { return f.Rule == r.id && f.Place == place }) {
		return
	}
	i := len(st.findings)
	for i > 0 && rank(st.findings[i-1].Severity) < rank(r.severity) {
		i--
	}
	if i < maxFindings {
		st.findings = slices.Insert(st.findings, i, r.finding(place, text, at))
		st.findings = st.findings[:min(len(st.findings), maxFindings)]
	}
}

// rank orders severities from low to high. It returns -1 for the empty severity.
func rank(s Severity) int {
	return slices.Index([]Severity{Low, Medium, High}, s)
}
