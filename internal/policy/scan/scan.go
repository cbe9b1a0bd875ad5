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
	maxDefinitionBytes = 2 << 20 // bytes; a larger one is a high finding
	maxFindings        = 32
	maxPlaceBytes      = 200 // bytes
	maxDecodings       = 4   // layers of encoding
	wholePlace         = "definition"
)

// A Scanner finds hostile text. It is safe for concurrent use.
type Scanner struct {
	ruleSet func() *ruleSet
	states  sync.Pool
}

// New returns a Scanner. It reads the rules when it first needs them.
func New() *Scanner {
	return &Scanner{ruleSet: sync.OnceValue(compileRules)}
}

// Definition scans every key and string of a tool, prompt, resource, template
// or {"instructions": "..."}. It returns at most 32 findings, the most severe
// first and otherwise in the order of the text, with one for each rule and place.
func (s *Scanner) Definition(raw json.RawMessage) []Finding {
	st, ok := s.states.Get().(*scanState)
	if !ok {
		st = newScanState(s.ruleSet())
	}
	defer s.states.Put(st)
	st.findings, st.path = nil, st.path[:0]
	clear(st.firstSeen)

	if len(raw) > maxDefinitionBytes {
		st.scanString(string(raw[:maxMatchBytes]), st.ruleSet.signalID("oversize"))
		return st.findings
	}
	st.decoder.Reset(bytes.NewBuffer(raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	err := st.walk()
	st.path = st.path[:0]
	if _, rest := st.decoder.ReadToken(); err != nil || !errors.Is(rest, io.EOF) {
		st.scanString(string(raw)) // a more lenient reader may still make sense of it
	}
	st.applyTotalRules()
	return st.findings
}

// A scanState is the state of one scan. Its buffers serve the next.
type scanState struct {
	ruleSet   *ruleSet
	decoder   jsontext.Decoder
	matcher   matcher
	path      []pathStep
	findings  []Finding
	firstSeen []occurrence // by signal
	latest    []*mark      // by signal, in the current text
	budget    int          // bytes of decoded text that the current string may still yield
	worst     Severity     // in the current string
}

// A pathStep leads into an object's member or, if index is not negative, an array's element.
type pathStep struct {
	key   string
	index int
}

// A occurrence is where a signal was first seen in a definition.
type occurrence struct {
	place, text string
	at          span
}

func newScanState(b *ruleSet) *scanState {
	return &scanState{ruleSet: b, matcher: newMatcher(b), firstSeen: make([]occurrence, len(b.signals)), latest: make([]*mark, len(b.signals))}
}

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

// walkArray also reads the array's strings as one text, since a sentence may be
// dealt out over an enum's values.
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

func (st *scanState) scanString(s string, signals ...int) {
	// The budget keeps the time linear however the encodings nest.
	st.budget, st.worst = 8*len(s), ""
	st.scanText(s, 0, signals)
}

// scanText scans one reading of a string, and then what it decodes to.
func (st *scanState) scanText(s string, depth int, signals []int) {
	clean := normalise(s)
	text := clean.text
	r := &st.matcher
	r.read(text)
	for _, signal := range signals {
		r.markWholeText(signal, span{0, len(text)})
	}
	for _, disguise := range clean.disguises {
		r.markWholeText(st.ruleSet.signalID(disguise.signal), disguise.at)
	}
	st.applyRules(text)

	for _, d := range append(clean.hidden, r.decodings(text)...) {
		if len(d.text) > st.budget || depth == maxDecodings {
			if d.signal == encodedProseSignal {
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

// reportUnread judges a signal about a text that is not read.
func (st *scanState) reportUnread(text string, signal int) {
	st.matcher.read("")
	st.matcher.markWholeText(signal, span{0, len(text)})
	st.applyRules(text)
}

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

// report keeps the findings in order of severity, so that the cap drops the least.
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

func rank(s Severity) int {
	return slices.Index([]Severity{Low, Medium, High}, s)
}
