package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

var variableRef = regexp.MustCompile(`\$\{[^}]+\}`)

// expand fills in the variables of a scalar. The variables' values are not expanded again, and a
// [SecretReference] stays as typed. A variable without a value stays as typed and is reported with the
// severity unset, and the second result is then false.
func (s *sectionReader) expand(f field, unset Severity) (string, bool) {
	if strings.ContainsRune(f.text, unicode.ReplacementChar) {
		s.report(Error, f.line, f.path+" is not valid UTF-8", "save the file as UTF-8")
		return f.text, false
	}
	if unclosed := unclosedReference.FindStringSubmatch(f.text); unclosed != nil && (unclosed[1] == "caller" || s.secretSources) {
		s.report(Error, f.line, f.path+" has a ${"+unclosed[1]+": that is not closed", "end it with }")
		return f.text, false
	}
	ok := true
	text := variableRef.ReplaceAllStringFunc(f.text, func(ref string) string {
		isLocalSecret := localReference.MatchString(ref)
		if isLocalSecret && s.secretSources {
			ok = s.readLocalReference(f, ref) && ok
			return ref
		}
		name, fallback, hasFallback := strings.Cut(ref[2:len(ref)-1], ":-")
		name = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(name), "env:"))
		value := s.variable(name)
		var message, hint string
		switch {
		case strings.Contains(ref[2:], "${"):
			message, hint = f.path+" has one ${...} inside another", "combine them in .env instead"
		case strings.HasPrefix(name, "caller:"):
			message, hint = s.readCallerReference(f, ref)
			if message == "" {
				return ref
			}
		case s.expandedBytes+len(value) > maxExpandedBytes:
			message, hint = f.path+" is too large with its variables filled in", "shorten "+printableKey(name)
		case value != "":
			s.expandedBytes += len(value)
			s.noteVariableValue(f, value)
			return value
		case hasFallback:
			return fallback
		case isLocalSecret:
			message, hint = f.path+" uses ${cmd:} or ${file:}, which is not turned on", "if you wrote every such reference in this file yourself, set talaria.secret_sources: true"
		default:
			message = fmt.Sprintf("%s uses ${%s}, which is empty or not set", f.path, printableKey(name))
			hint = "set it in " + s.cfg.DotenvPath() + " or the environment"
			if strings.Contains(name, ":") {
				hint = "the only prefixes are env:, cmd:, file: and caller:"
			}
		}
		if unset == Warning {
			message += ", and is left as typed"
		}
		s.report(unset, f.line, message, hint)
		ok = false
		return ref
	})
	return text, ok
}

// variable returns the value of a built-in variable or of one from the environment, and records the
// value if it is a secret.
func (l *loader) variable(name string) string {
	switch name {
	case "userHome":
		return l.cfg.environ.userHome()
	case "pathSeparator", "/":
		return string(filepath.Separator)
	case "workspaceFolder", "workspaceFolderBasename":
		dir := cmp.Or(l.project, l.cfg.Folder)
		if dir == "" {
			dir, _ = os.Getwd() // After a failure, the variable counts as not set.
		}
		if dir == "" || name == "workspaceFolder" {
			return dir
		}
		return filepath.Base(dir)
	}
	value := l.cfg.Getenv(name)
	if l.expandedBytes+len(value) > maxExpandedBytes {
		return value // expand refuses this value, so there is no need to search it for secrets.
	}
	l.secrets.addNamed(name, value)
	if _, ok := l.cfg.dotenv[envKey(name)]; ok {
		l.secrets.addIfSecretLike(value)
	}
	return value
}
