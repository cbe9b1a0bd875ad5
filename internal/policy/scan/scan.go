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
	maxDefinition = 2 << 20 // bytes; a larger one is a high finding
	maxFindings   = 32
	maxPlace      = 200 // bytes
	maxDecodings  = 4   // layers of encoding
	wholePlace    = "definition"
)

// A Scanner finds hostile text. It is safe for concurrent use.
type Scanner struct {
	book   func() *book
	passes sync.Pool
}

// New returns a Scanner. It reads the rules when it first needs them.
func New() *Scanner {
	return &Scanner{book: sync.OnceValue(readBook)}
}

// Definition scans every key and string of a tool, prompt, resource, template
// or {"instructions": "..."}. It returns at most 32 findings, the most severe
// first and otherwise in the order of the text, with one for each rule and place.
func (s *Scanner) Definition(raw json.RawMessage) []Finding {
	p, ok := s.passes.Get().(*pass)
	if !ok {
		p = newPass(s.book())
	}
	defer s.passes.Put(p)
	p.found, p.path = nil, p.path[:0]
	clear(p.seen)

	if len(raw) > maxDefinition {
		p.scanString(string(raw[:maxMatch]), p.book.fact("oversize"))
		return p.found
	}
	p.decoder.Reset(bytes.NewBuffer(raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	err := p.walk()
	p.path = p.path[:0]
	if _, rest := p.decoder.ReadToken(); err != nil || !errors.Is(rest, io.EOF) {
		p.scanString(string(raw)) // a more lenient reader may still make sense of it
	}
	p.weighWhole()
	return p.found
}

// A pass is the state of one scan. Its buffers serve the next.
type pass struct {
	book    *book
	decoder jsontext.Decoder
	reader  reader
	path    []step
	found   []Finding
	seen    []sighting // by signal
	latest  []*mark    // by signal, in the current text
	budget  int        // bytes of decoded text that the current string may still yield
	worst   Severity   // in the current string
}

// A step leads into an object's member or, if index is not negative, an array's element.
type step struct {
	key   string
	index int
}

// A sighting is where a signal was first seen in a definition.
type sighting struct {
	place, text string
	at          span
}

func newPass(b *book) *pass {
	return &pass{book: b, reader: newReader(b), seen: make([]sighting, len(b.signals)), latest: make([]*mark, len(b.signals))}
}

func (p *pass) walk() error {
	token, err := p.decoder.ReadToken()
	if err != nil {
		return err
	}
	switch token.Kind() {
	case '"':
		p.scanString(token.String())
	case '{':
		return p.walkObject()
	case '[':
		return p.walkArray()
	}
	return nil
}

func (p *pass) walkObject() error {
	for p.decoder.PeekKind() != '}' {
		token, err := p.decoder.ReadToken()
		if err != nil {
			return err
		}
		key := token.String()
		p.path = append(p.path, step{key, -1})
		p.scanString(key)
		if err := p.walk(); err != nil {
			return err
		}
		p.path = p.path[:len(p.path)-1]
	}
	_, err := p.decoder.ReadToken()
	return err
}

// walkArray also reads the array's strings as one text, since a sentence may be
// dealt out over an enum's values.
func (p *pass) walkArray() error {
	var texts []string
	before := len(p.found)
	for i := 0; p.decoder.PeekKind() != ']'; i++ {
		p.path = append(p.path, step{index: i})
		if p.decoder.PeekKind() == '"' {
			token, err := p.decoder.ReadToken()
			if err != nil {
				return err
			}
			texts = append(texts, token.String())
			p.scanString(texts[len(texts)-1])
		} else if err := p.walk(); err != nil {
			return err
		}
		p.path = p.path[:len(p.path)-1]
	}
	if len(texts) > 1 && len(p.found) == before {
		p.scanString(strings.Join(texts, " "))
	}
	_, err := p.decoder.ReadToken()
	return err
}

func (p *pass) scanString(s string, facts ...int) {
	// The budget keeps the time linear however the encodings nest.
	p.budget, p.worst = 8*len(s), ""
	p.scanText(s, 0, facts)
}

// scanText scans one reading of a string, and then what it decodes to.
func (p *pass) scanText(s string, depth int, facts []int) {
	clean := normalise(s)
	text := clean.text
	r := &p.reader
	r.read(text)
	for _, fact := range facts {
		r.markFact(fact, span{0, len(text)})
	}
	for _, trick := range clean.tricks {
		r.markFact(p.book.fact(trick.name), trick.at)
	}
	p.judge(text)

	for _, d := range append(clean.hidden, r.decodings(text)...) {
		if len(d.text) > p.budget || depth == maxDecodings {
			if d.fact == encodedProse {
				p.scanFacts(d.text, p.book.fact("too-deep"))
			}
			continue
		}
		p.budget -= len(d.text)
		inherited := slices.Clip(facts)
		if d.fact != "" {
			inherited = append(inherited, p.book.fact(d.fact))
		}
		p.scanText(d.text, depth+1, inherited)
	}
}

// scanFacts judges a fact about a text that is not read.
func (p *pass) scanFacts(text string, fact int) {
	p.reader.read("")
	p.reader.markFact(fact, span{0, len(text)})
	p.judge(text)
}

func (p *pass) place() string {
	var b strings.Builder
	for _, s := range p.path {
		switch {
		case b.Len() > maxPlace:
			return cut(b.String(), maxPlace) + "…"
		case s.index >= 0:
			b.WriteString("[" + strconv.Itoa(s.index) + "]")
		case b.Len() > 0:
			b.WriteString("." + cut(s.key, maxPlace))
		default:
			b.WriteString(cut(s.key, maxPlace))
		}
	}
	return cmp.Or(b.String(), wholePlace)
}

// report keeps the findings in order of severity, so that the cap drops the least.
func (p *pass) report(r *rule, place, text string, at span) {
	if rank(r.severity) > rank(p.worst) {
		p.worst = r.severity
	}
	if slices.ContainsFunc(p.found, func(f Finding) bool { return f.Rule == r.id && f.Place == place }) {
		return
	}
	i := len(p.found)
	for i > 0 && rank(p.found[i-1].Severity) < rank(r.severity) {
		i--
	}
	if i < maxFindings {
		p.found = slices.Insert(p.found, i, r.finding(place, text, at))
		p.found = p.found[:min(len(p.found), maxFindings)]
	}
}

func rank(s Severity) int {
	return slices.Index([]Severity{Low, Medium, High}, s)
}
