package config

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// This file reads the keys that control a server's calls: overrides, results and labels. Any mistake in
// them is an error, because the user relies on each as a restriction.

// An Override reshapes or restricts the tools whose own names match its pattern.
type Override struct {
	Pattern
	Name        string // takes the place of {tool}; it is set only if the pattern is not a glob
	Description string
	Fixed       []FixedArgument
	Require     []Requirement
	Ask         bool // whether a call that breaks a requirement waits for a person, instead of being denied
	Labels      Labels
}

// A FixedArgument is set on every call of a tool.
type FixedArgument struct {
	Name  string
	Line  int
	Value json.RawMessage
}

// Results are the guards on what a server returns. The zero value has none.
type Results struct {
	Redact   bool     // whether secrets are removed
	Scan     ScanMode // ScanWarn, ScanBlock, or "" for no scan
	MaxChars int      // 0 for no limit
}

// stricter returns the guards that hold if both r and other apply.
func (r Results) stricter(other Results) Results {
	r.Redact = r.Redact || other.Redact
	if isWeaker(r.Scan, other.Scan, ScanWarn, ScanBlock) {
		r.Scan = other.Scan
	}
	if r.MaxChars == 0 || other.MaxChars != 0 && other.MaxChars < r.MaxChars {
		r.MaxChars = other.MaxChars
	}
	return r
}

// MayAsk reports whether a call to the server may have to wait for a person.
func (s *Server) MayAsk() bool {
	asks := func(o Override) bool { return o.Ask || o.Labels.Has(Outbound) }
	return len(s.Approve) > 0 || s.Untrusted || s.Labels.Has(Outbound) || slices.ContainsFunc(s.Overrides, asks)
}

const (
	overrideKeys = "name description fixed require otherwise labels"
	resultsKeys  = "secrets scan max_chars"
)

func (s *sectionReader) readCallPolicy(srv *Server, keys map[string]field) {
	srv.Labels = s.readLabels(keys["labels"])
	srv.Results = s.readResults(keys["results"])
	for _, f := range s.filledEntries(keys["overrides"]) {
		o := s.readOverride(f)
		if o.Name != "" && slices.ContainsFunc(srv.Overrides, func(other Override) bool { return other.Name == o.Name }) {
			s.report(Error, f.line, "two overrides give their tools the same name", "choose another name for one of them")
		}
		srv.Overrides = append(srv.Overrides, o)
	}
}

// isEmpty reports whether f is a key that is there, and has no value.
func (f field) isEmpty() bool { return f.kind == null && f.line != 0 }

// filledEntries returns a mapping's entries. A key without a value is an error, since its settings are
// probably mis-indented.
func (s *sectionReader) filledEntries(f field) []field {
	if f.isEmpty() {
		s.report(Error, f.line, f.path+" has no settings, or they are mis-indented", "indent them under it, or remove it")
	}
	return s.entries(f, Error)
}

// strictBlock is like [sectionReader.block], but an unknown key and a key without a value are errors.
func (s *sectionReader) strictBlock(f field, known string) map[string]field {
	keys := map[string]field{}
	for _, entry := range s.filledEntries(f) {
		switch {
		case !inWordList(entry.key, known):
			s.report(Error, entry.line, "unknown key "+entry.path, suggestionHint(entry.key, known, "the keys here are "+strings.ReplaceAll(known, " ", ", ")))
		case entry.isEmpty():
			s.report(Error, entry.line, entry.path+" has no value, or it is mis-indented", "give it one, or remove it")
		default:
			keys[entry.key] = entry
		}
	}
	return keys
}

// suggestionHint returns a hint that names the space-separated word which text resembles, or else fallback.
func suggestionHint(text, words, fallback string) string {
	if meant := Suggest(text, strings.Fields(words)); meant != "" {
		return "did you mean " + meant + "?"
	}
	return fallback
}

func (s *sectionReader) readResults(f field) (r Results) {
	keys := s.strictBlock(f, resultsKeys)
	r.Redact = s.mode(keys["secrets"], "redact off", "off") == "redact"
	if mode := ScanMode(s.mode(keys["scan"], "block warn off", "off")); mode != ScanOff {
		r.Scan = mode
	}
	const want = "a whole number above 0"
	if text, ok := s.text(keys["max_chars"], Error, want); ok {
		n, _ := parseNumber(text)
		r.MaxChars = int(min(max(n, 0), 1<<30))
		if r.MaxChars == 0 || n < 1<<30 && float64(r.MaxChars) != n {
			s.reportInvalid(Error, keys["max_chars"], want)
		}
	}
	return r
}

var overrideName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

func (s *sectionReader) readOverride(f field) Override {
	o := Override{Pattern: Pattern{Text: strings.TrimSpace(f.key), Line: f.line}}
	if o.Text == "" || severalNames.MatchString(o.Text) {
		s.report(Error, f.line, "a key of overrides must be one tool's name, or one glob", "give each tool an entry of its own")
	}
	keys := s.strictBlock(f, overrideKeys)
	const wantName = "up to 64 letters, digits and _ . -"
	if name, ok := s.text(keys["name"], Error, wantName); ok {
		o.Name = name
		if !overrideName.MatchString(name) {
			s.reportInvalid(Error, keys["name"], wantName)
		} else if strings.ContainsAny(o.Text, "*?[") {
			s.report(Error, keys["name"].line, "a glob can't give its tools one name", "put name under the tool's own name")
		}
	}
	o.Description, _ = s.text(keys["description"], Error, "text")
	o.Labels = s.readLabels(keys["labels"])
	for _, argument := range s.entries(keys["fixed"], Error) {
		if argument.isEmpty() && argument.text == "" {
			s.report(Error, argument.line, argument.path+" has no value, or it is mis-indented", "write null if that is what you mean")
		}
		o.Fixed = append(o.Fixed, FixedArgument{argument.key, argument.line, s.rawJSON(argument)})
	}
	for _, argument := range s.entries(keys["require"], Error) {
		o.Require = append(o.Require, s.readRequirement(argument))
	}
	const wantOtherwise = "deny or ask"
	if word, ok := s.word(keys["otherwise"], Error, wantOtherwise); ok {
		o.Ask = word == "ask"
		if !o.Ask && word != "deny" {
			s.reportInvalid(Error, keys["otherwise"], wantOtherwise)
		} else if o.Require == nil {
			s.report(Error, keys["otherwise"].line, keys["otherwise"].path+" has no require beside it", "to be asked about every call, list the tool under approve")
		}
	}
	return o
}

// rawJSON returns a YAML value as JSON, with its variables filled in. An unquoted number keeps its digits.
// Any scalar that is not a JSON number, true, false or null is a string.
func (s *sectionReader) rawJSON(f field) json.RawMessage {
	var parts []string
	switch f.kind {
	case null:
		return json.RawMessage("null")
	case list:
		for _, item := range f.items() {
			parts = append(parts, string(s.rawJSON(item)))
		}
		return json.RawMessage("[" + strings.Join(parts, ",") + "]")
	case mapping:
		for _, entry := range s.entries(f, Error) {
			parts = append(parts, string(quoteJSON(entry.key))+":"+string(s.rawJSON(entry)))
		}
		return json.RawMessage("{" + strings.Join(parts, ",") + "}")
	default:
	}
	literal := jsontext.Value(strings.ToLower(f.text))
	if kind := literal.Kind(); !f.quoted && literal.IsValid() && (kind == '0' || kind == 't' || kind == 'f') {
		return json.RawMessage(literal)
	}
	text, _ := s.text(f, Error, "a plain value")
	return quoteJSON(text)
}

func quoteJSON(text string) json.RawMessage {
	quoted, _ := jsontext.AppendQuote(nil, text) // Invalid UTF-8 is replaced, and has been reported.
	return quoted
}

// isCallPolicy reports whether a key that is unknown where it stands is evidently a part of overrides,
// results or labels. It goes by the value too, because words such as label and secrets have other uses.
func isCallPolicy(f field) bool {
	switch Suggest(f.key, strings.Fields("overrides results labels require fixed otherwise secrets max_chars")) {
	case "overrides":
		return slices.ContainsFunc(f.children, func(tool field) bool { return tool.has(strings.Fields(overrideKeys)...) })
	case "results":
		return f.has(strings.Fields(resultsKeys)...)
	case "labels":
		return namesLabel(f)
	case "require", "fixed":
		return f.kind == mapping && (f.key == "require" || f.key == "fixed")
	case "otherwise":
		return f.text == "ask" || f.text == "deny"
	case "secrets":
		return f.text == "redact"
	case "max_chars":
		return f.key == "max_chars"
	}
	return false
}
