package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// loader holds what one reading of the file shares.
type loader struct {
	cfg      *Config
	secrets  secretSet
	expanded int // bytes that variables have added

	defaults Server
	// inherited holds, by key, the mistakes under talaria that keep a server
	// off unless it sets that key itself.
	inherited map[string]Problem
	// allOff is the first mistake that keeps every server off.
	allOff *Problem
}

// scope reads one part of the file, which a mistake turns off as a whole: a
// server, a feature, or every server. Its messages never quote a value.
type scope struct {
	*loader
	server   string
	problems []Problem
}

func (l *loader) scope(server string) *scope { return &scope{loader: l, server: server} }

func (s *scope) report(severity Severity, line int, message, hint string) {
	s.problems = append(s.problems, Problem{Severity: severity, File: s.cfg.Path, Line: line, Server: s.server, Message: message, Hint: hint})
}

// mistake returns the first error, or nil.
func (s *scope) mistake() *Problem {
	for _, p := range s.problems {
		if p.Severity == Error {
			return &p
		}
	}
	return nil
}

// publish adds the problems to the config. An error's message gains its
// consequence, and every message the server that it is about.
func (s *scope) publish(consequence string) {
	for _, p := range s.problems {
		switch {
		case p.Severity == Error:
			p.Message = consequence + ": " + p.Message
		case s.server != "":
			p.Message = fmt.Sprintf("server %q: %s", s.server, p.Message)
		}
		s.cfg.Problems = append(s.cfg.Problems, p)
	}
}

// reason words a mistake for a place that shows no file name.
func (p Problem) reason() string {
	return strings.TrimSuffix(fmt.Sprintf("%s (line %d); %s", p.Message, p.Line, p.Hint), "; ")
}

var plainKey = regexp.MustCompile(`^[\pL\pN_./-]*`)

// label makes a key fit to print. After a missing space ("token:abc") the
// value is part of the key, so the label ends at the first odd character.
func label(key string) string {
	if plain := fmt.Sprintf("%.64s", plainKey.FindString(key)); plain != key {
		return plain + "..."
	}
	return key
}

// invalid reports a value of the wrong form. As a warning it leaves the default in force.
func (s *scope) invalid(severity Severity, f field, want string) {
	if s.buriesGuard(f) {
		return
	}
	hint := ""
	switch {
	case severity == Warning:
		hint = "the default is used"
	case f.kind == tagged:
		hint = "put quotes around a value that starts with !"
	case f.kind == mapping:
		hint = `check the indentation, and put quotes around a value that contains ": " or starts with {`
	}
	s.report(severity, f.line, f.path+" must be "+want, hint)
}

// text returns a scalar with its variables filled in. It reports false for an
// absent value, and for one that it has complained about.
func (s *scope) text(f field, severity Severity, want string) (string, bool) {
	switch f.kind {
	case null:
		return "", false
	case scalar:
		return s.expand(f, Error)
	default:
		s.invalid(severity, f, want)
		return "", false
	}
}

// word returns a scalar trimmed and in lower case.
func (s *scope) word(f field, severity Severity, want string) (string, bool) {
	text, ok := s.text(f, severity, want)
	return strings.ToLower(strings.TrimSpace(text)), ok
}

func (s *scope) filePath(f field) string {
	text, _ := s.text(f, Error, "a path")
	return s.cfg.environ.expandTilde(strings.TrimSpace(text))
}

func (s *scope) boolean(f field, severity Severity, fallback bool) bool {
	const want = "true or false"
	text, ok := s.text(f, severity, want)
	if !ok {
		return fallback
	}
	value, ok := parseBool(text)
	if !ok {
		s.invalid(severity, f, want)
		return fallback
	}
	return value
}

func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	n, ok := parseNumber(text)
	return ok && n != 0, ok
}

func parseNumber(text string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 64)
	return n, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
}

// number caps its result, which then fits an int anywhere and a Duration as seconds.
func (s *scope) number(f field, want string, valid func(float64) bool) (float64, bool) {
	text, ok := s.text(f, Warning, want)
	if !ok {
		return 0, false
	}
	n, ok := parseNumber(text)
	if !ok || !valid(n) {
		s.invalid(Warning, f, want)
		return 0, false
	}
	return min(n, math.MaxInt32-1), true
}

func (s *scope) count(f field, fallback int) int {
	if n, ok := s.number(f, "a whole number above 0", func(n float64) bool { return n >= 1 && n == math.Trunc(n) }); ok {
		return int(n)
	}
	return fallback
}

func (s *scope) seconds(f field, fallback time.Duration) time.Duration {
	if n, ok := s.number(f, "a number of seconds above 0", func(n float64) bool { return n >= 0.001 }); ok {
		return time.Duration(n * float64(time.Second))
	}
	return fallback
}

func (s *scope) secondsOrZero(f field, fallback time.Duration) time.Duration {
	if n, ok := s.number(f, "a number of seconds, 0 or more", func(n float64) bool { return n >= 0 }); ok {
		return time.Duration(n * float64(time.Second))
	}
	return fallback
}

// items returns a list's items, or any other value as the only item.
func (f field) items() []field {
	switch f.kind {
	case null:
		return nil
	case list:
		items := make([]field, len(f.children))
		for i, item := range f.children {
			item.path = fmt.Sprintf("item %d of %s", i+1, f.path)
			items[i] = item
		}
		return items
	default:
		return []field{f}
	}
}

// names reads a string or a list of strings.
func (s *scope) names(f field) []Pattern {
	var names []Pattern
	for _, item := range f.items() {
		text, ok := s.text(item, Error, "a name")
		if text = strings.TrimSpace(text); text != "" {
			names = append(names, Pattern{Text: text, Line: item.line})
		} else if ok || item.kind == null {
			s.report(Warning, item.line, item.path+" is empty", "remove it")
		}
	}
	return names
}
