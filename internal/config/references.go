package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A SecretReference stands for a secret that is not known when the config is read. It stays in the connection's
// settings as it was typed, and [Connection.Resolve] replaces it each time the server is started.
type SecretReference struct {
	Text     string // as typed, such as ${caller:TOKEN}
	Source   SecretSource
	Argument string // a caller's secret's name, a command line, or a file's absolute path
	Folder   string // where a command runs
}

// A SecretSource says where the value of a [SecretReference] comes from.
type SecretSource string

// The sources of secrets.
const (
	FromCaller  SecretSource = "caller" // what each caller has stored under a name
	FromCommand SecretSource = "cmd"    // what a shell command prints
	FromFile    SecretSource = "file"   // what a file holds
)

var (
	sourceReference   = regexp.MustCompile(`(?i)\$\{[\s\pZ\v\x{85}]*(?:env:[\s\pZ\v\x{85}]*)*(?:cmd|file|caller)[\s\pZ\v\x{85}]*:`)
	localReference    = regexp.MustCompile(`(?s)^\$\{\s*(cmd|file)\s*:(.*)\}$`)
	unclosedReference = regexp.MustCompile(`\$\{(caller|cmd|file):[^}]*$`)
	callerReference   = regexp.MustCompile(`^\$\{\s*caller\s*:\s*([A-Za-z_][A-Za-z0-9_]{0,63})\s*\}$`)
)

// HasSourceReference reports whether text has a ${cmd:}, ${file:} or ${caller:} reference, in any
// spelling. Only the user may write one, so text from anywhere else that has one is refused.
func HasSourceReference(text string) bool { return sourceReference.MatchString(text) }

// A referenceSet collects the references of one server's entry while it is read.
type referenceSet struct {
	found []SecretReference
	// inValues has the variables' values that look like references, by the line that uses them.
	inValues map[int]string
}

func (set *referenceSet) add(r SecretReference) {
	if !slices.Contains(set.found, r) {
		set.found = append(set.found, r)
	}
}

// readLocalReference records a ${cmd:} or ${file:} reference in a field, and reports whether it is correct. Both
// start from the config file's folder, because the working folder may be a stranger's repository.
func (s *sectionReader) readLocalReference(f field, text string) bool {
	parts := localReference.FindStringSubmatch(text)
	r := SecretReference{Text: text, Source: SecretSource(parts[1]), Argument: strings.TrimSpace(parts[2]), Folder: filepath.Dir(s.cfg.Path)}
	uses := fmt.Sprintf("%s uses ${%s:}", f.path, r.Source)
	switch {
	case !f.takesLocalSecrets:
		s.report(Error, f.line, uses+", which works only in a server's headers, env and args", "move the secret to one of those, or to .env")
	case r.Argument == "":
		s.report(Error, f.line, uses+" with nothing after the colon", "write ${cmd:COMMAND} or ${file:PATH}")
	case strings.Contains(r.Argument, "{"):
		s.report(Error, f.line, uses+" with braces inside it, and the first closing one ends it", "put the command in a script, and name that")
	default:
		if r.Source == FromFile {
			r.Argument = s.cfg.environ.expandTilde(r.Argument)
			if !filepath.IsAbs(r.Argument) {
				r.Argument = filepath.Join(r.Folder, r.Argument)
			}
		}
		s.references.add(r)
		return true
	}
	return false
}

// readCallerReference records a ${caller:} reference in a field. It returns a message and a hint if it is a mistake.
func (s *sectionReader) readCallerReference(f field, text string) (message, hint string) {
	name := callerReference.FindStringSubmatch(text)
	switch {
	case name == nil:
		return f.path + " has a ${caller:} that is not of the form ${caller:NAME}", "the name has letters, digits and _, and there is no default"
	case !f.takesCallerSecrets:
		return f.path + " uses ${caller:}, which works only in a server's headers and env", "move the secret to one of those"
	}
	s.references.add(SecretReference{Text: text, Source: FromCaller, Argument: name[1]})
	return "", ""
}

// noteVariableValue remembers a variable's value if [Connection.Resolve] could take a part of it for a reference.
func (s *sectionReader) noteVariableValue(f field, value string) {
	if HasSourceReference(value) {
		if s.references.inValues == nil {
			s.references.inValues = map[int]string{}
		}
		s.references.inValues[f.line] += value
	}
}

// finishReferences gives a server the references that were found in its entry. isolate is its key of that name.
func (s *sectionReader) finishReferences(srv *Server, isolate field) {
	srv.Connection.References = s.references.found
	for _, line := range slices.Sorted(maps.Keys(s.references.inValues)) {
		repeats := func(r SecretReference) bool { return strings.Contains(s.references.inValues[line], r.Text) }
		if slices.ContainsFunc(s.references.found, repeats) {
			s.report(Error, line, "a variable's value repeats a reference of this entry, and references do not work in variables", "write the reference in the config itself")
		}
	}
	if srv.CallerSecrets() != nil {
		s.requireCallerIsolation(srv, isolate, "a ${caller:NAME} reference")
	}
}

// CallerSecrets returns the names of the secrets that each caller of the server must have stored.
func (s *Server) CallerSecrets() (names []string) {
	for _, r := range s.Connection.References {
		if r.Source == FromCaller && !slices.Contains(names, r.Argument) {
			names = append(names, r.Argument)
		}
	}
	return names
}

// SignsInEachCaller reports whether each caller has an OAuth sign-in of their own to the server.
func (s *Server) SignsInEachCaller() bool {
	return s.Connection.OAuth.On && s.Connection.OAuth.Flow != FlowClientCredentials && s.Isolate == IsolateCaller
}

// NeedsAccount reports whether each caller must connect an account of their own to the server.
func (s *Server) NeedsAccount() bool { return s.SignsInEachCaller() || s.CallerSecrets() != nil }

// Resolve returns the settings with each reference replaced by the value that lookUp gives. A value is not
// searched for further references.
func (c Connection) Resolve(lookUp func(SecretReference) (string, error)) (Connection, error) {
	if c.References == nil {
		return c, nil
	}
	var pairs, localPairs []string
	for _, r := range c.References {
		value, err := lookUp(r)
		if err == nil {
			err = c.CheckValue(r, value)
		}
		if err != nil {
			return c, fmt.Errorf("%s: %w", r.Text, err)
		}
		pairs = append(pairs, r.Text, value)
		if r.Source != FromCaller { // A caller must not be able to choose a program's arguments.
			localPairs = append(localPairs, r.Text, value)
		}
	}
	replacer, localReplacer := strings.NewReplacer(pairs...), strings.NewReplacer(localPairs...)
	resolved := c
	resolved.References, resolved.unresolved = nil, &c
	resolved.Env, resolved.Headers = maps.Clone(c.Env), maps.Clone(c.Headers)
	for _, values := range []map[string]string{resolved.Env, resolved.Headers} {
		for name, value := range values {
			values[name] = replacer.Replace(value)
		}
	}
	resolved.Args = slices.Clone(c.Args)
	for i, arg := range c.Args {
		resolved.Args[i] = localReplacer.Replace(arg)
	}
	return resolved, nil
}

// Uses reports whether the settings have a reference to a source.
func (c Connection) Uses(source SecretSource) bool {
	return slices.ContainsFunc(c.References, func(r SecretReference) bool { return r.Source == source })
}

// CheckValue returns an error if a value can't take the place of a reference. The error does not quote it.
func (c Connection) CheckValue(r SecretReference, value string) error {
	isInHeader := slices.ContainsFunc(slices.Collect(maps.Values(c.Headers)), func(header string) bool { return strings.Contains(header, r.Text) })
	switch {
	case value == "":
		return errors.New("its value is empty")
	case strings.Contains(value, "\x00"):
		return errors.New("its value has a NUL character")
	case isInHeader && invalidHeaderChar.MatchString(value):
		return errors.New("its value has a line break or a control character, which a header can't hold")
	}
	return nil
}

// Unresolved returns the settings as they were before [Connection.Resolve].
func (c Connection) Unresolved() Connection {
	if c.unresolved != nil {
		return *c.unresolved
	}
	return c
}
