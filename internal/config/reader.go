package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A loader reads either the general part of a config or one project's block. It is used by one
// goroutine.
type loader struct {
	*loadState
	project string // the project's folder, or "" for the general part
}

func newLoader(cfg *Config) *loader {
	return &loader{loadState: &loadState{cfg: cfg, secrets: secretSet{}}}
}

// loadState is the state that all [sectionReader] values share while a config is read.
type loadState struct {
	cfg           *Config
	managed       Managed
	secrets       secretSet
	expandedBytes int  // how many bytes variables have added so far
	secretSources bool // whether ${cmd:} and ${file:} are references

	// defaults is the Server that each entry starts from, with the settings under talaria applied.
	defaults Server
	// defaultErrors holds, by key, the errors under talaria that keep a server off unless it sets
	// that key itself.
	defaultErrors map[string]Problem
	// globalError is the first error that keeps every server off.
	globalError *Problem
}

// A sectionReader reads one part of the file that an error turns off as a whole: a server, a
// feature, or every server. It collects problems until [sectionReader.publish] adds them to the
// config. Its messages never quote a value, which may be a secret.
//
// Methods that read a value take a want argument, which completes the message "KEY must be ...".
// Where they take a severity, it applies to a value of the wrong form.
type sectionReader struct {
	*loader
	server     string // the server's name, or "" if the section is not a server
	problems   []Problem
	references referenceSet
}

func (l *loader) newSectionReader(server string) *sectionReader {
	return &sectionReader{loader: l, server: server}
}

// report records a problem. A line of the administrator's file stays negative until
// [Problem.located] is called.
func (s *sectionReader) report(severity Severity, line int, message, hint string) {
	file, _ := s.cfg.Locate(line)
	s.problems = append(s.problems, Problem{Severity: severity, File: file, Line: line, Server: s.server, Project: s.project, Message: message, Hint: hint})
}

// firstError returns the first problem of severity Error, or nil.
func (s *sectionReader) firstError() *Problem {
	for _, p := range s.problems {
		if p.Severity == Error {
			return &p
		}
	}
	return nil
}

// publish adds the problems to the config. Errors are prefixed with consequence, which says what
// stays off. Other messages are prefixed with the server's name, if there is one.
func (s *sectionReader) publish(consequence string) {
	for _, p := range s.problems {
		switch {
		case p.Severity == Error:
			p.Message = consequence + ": " + p.Message
		case s.server != "":
			p.Message = fmt.Sprintf("server %q: %s", s.server, p.Message)
		}
		p.Message = projectPrefix(p.Project) + p.Message
		s.cfg.Problems = append(s.cfg.Problems, p.located())
	}
}

// projectPrefix returns the start of a message about a project, or "" if project is "".
func projectPrefix(project string) string {
	if project == "" {
		return ""
	}
	return "in the project " + project + ", "
}

// located returns the problem with its line counted from the start of its own file.
func (p Problem) located() Problem {
	p.Line = max(p.Line, -p.Line)
	return p
}

// reason formats the problem as the reason why something is off. It names the file only if that is
// the administrator's.
func (p Problem) reason() string {
	place := fmt.Sprintf("line %d", p.Line)
	if p.Line < 0 {
		place = fmt.Sprintf("%s:%d", p.File, -p.Line)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s (%s); %s", p.Message, place, p.Hint), "; ")
}

var plainKey = regexp.MustCompile(`^[\pL\pN_./-]*`)

// printableKey returns the part of a key that is safe to print. If the space after a colon is
// missing ("token:abc"), the value is part of the key, so the result ends at the first unusual
// character.
func printableKey(key string) string {
	if plain := fmt.Sprintf("%.64s", plainKey.FindString(key)); plain != key {
		return plain + "..."
	}
	return key
}

// reportInvalid reports a value of the wrong form. If severity is Warning, the message says that
// the default is used.
func (s *sectionReader) reportInvalid(severity Severity, f field, want string) {
	if s.reportNestedRestriction(f) {
		return
	}
	hint := ""
	switch {
	case severity == Warning:
		hint = "the default is used"
	case f.kind == scalar && unusualSpace.MatchString(f.text):
		hint = "it has a no-break or invisible space: " + retypeSpacesHint
	case f.looksLikeMapping():
		hint = "if it is meant as JSON text, check its quotes and brackets"
	case f.kind == tagged:
		hint = "put quotes around a value that starts with !"
	case f.kind == mapping:
		hint = `check the indentation, and put quotes around a value that contains ": " or starts with {`
	}
	s.report(severity, f.line, f.path+" must be "+want, hint)
}

// text returns a scalar with its variables filled in. The second result is false if the value is
// absent, or if a problem with it has been reported.
func (s *sectionReader) text(f field, severity Severity, want string) (string, bool) {
	switch f.kind {
	case null:
		return "", false
	case scalar:
		return s.expand(f, Error)
	default:
		s.reportInvalid(severity, f, want)
		return "", false
	}
}

// word returns a scalar trimmed and in lower case.
func (s *sectionReader) word(f field, severity Severity, want string) (string, bool) {
	text, ok := s.text(f, severity, want)
	return strings.ToLower(strings.TrimSpace(text)), ok
}

// filePath reads a path, and expands a leading ~.
func (s *sectionReader) filePath(f field) string {
	text, _ := s.text(f, Error, "a path")
	return s.cfg.environ.expandTilde(strings.TrimSpace(text))
}

// boolean reads a boolean. It returns fallback if the value is absent or invalid.
func (s *sectionReader) boolean(f field, severity Severity, fallback bool) bool {
	const want = "true or false"
	text, ok := s.text(f, severity, want)
	if !ok {
		return fallback
	}
	value, ok := ParseBool(text)
	if !ok {
		s.reportInvalid(severity, f, want)
		return fallback
	}
	return value
}

// ParseBool parses a boolean as the config does. It accepts true, yes, on, false, no and off in any
// case, and any number, of which only 0 is false.
func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	n, ok := parseNumber(text)
	return ok && n != 0, ok
}

// parseNumber parses a finite number, which may contain underscores.
func parseNumber(text string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 64)
	return n, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
}

// number reads a number that valid accepts, and warns about any other value. The result is capped
// so that it fits in an int on every platform, and in a Duration as seconds.
func (s *sectionReader) number(f field, want string, valid func(float64) bool) (float64, bool) {
	text, ok := s.text(f, Warning, want)
	if !ok {
		return 0, false
	}
	n, ok := parseNumber(text)
	if !ok || !valid(n) {
		s.reportInvalid(Warning, f, want)
		return 0, false
	}
	return min(n, math.MaxInt32-1), true
}

// count reads a whole number above 0, or returns fallback.
func (s *sectionReader) count(f field, fallback int) int {
	if n, ok := s.number(f, "a whole number above 0", func(n float64) bool { return n >= 1 && n == math.Trunc(n) }); ok {
		return int(n)
	}
	return fallback
}

// seconds reads a duration of at least a millisecond, given in seconds, or returns fallback.
func (s *sectionReader) seconds(f field, fallback time.Duration) time.Duration {
	if n, ok := s.number(f, "a number of seconds above 0", func(n float64) bool { return n >= 0.001 }); ok {
		return time.Duration(n * float64(time.Second))
	}
	return fallback
}

// secondsOrZero is like seconds, but also accepts 0.
func (s *sectionReader) secondsOrZero(f field, fallback time.Duration) time.Duration {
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

// names reads a string or a list of strings. A string may hold a whole list, as [ParseList] reads
// it.
func (s *sectionReader) names(f field) []Pattern {
	var names []Pattern
	for _, item := range f.items() {
		text, ok := s.text(item, Error, "a name")
		texts, err := ParseList(text)
		if err != nil {
			s.report(Error, item.line, item.path+" "+err.Error(), `write ["one", "two"], without quotes around the brackets`)
		}
		for _, name := range texts {
			name = strings.TrimSpace(name)
			if name != "" {
				names = append(names, Pattern{Text: name, Line: item.line})
			} else if ok || item.kind == null {
				s.report(Warning, item.line, item.path+" is empty", "remove it")
			}
		}
	}
	return names
}
