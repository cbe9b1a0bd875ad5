package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"
)

var (
	variableName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_]\w*$`) })
	bareValue    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w./:@%+,=-]*$`) })
)

// SetDotenv returns the text of a .env file with one variable set. It rewrites the value of the
// last assignment to that name, or else adds a line. It fails if the value would not read back as
// given.
func SetDotenv(text, name, value string) (string, error) {
	if !variableName().MatchString(name) {
		return "", fmt.Errorf("%.70q is not a variable name; use letters, digits and _", name)
	}
	if asciiOnlyName.MatchString(name) && strings.Map(dropNonASCII, value) != value {
		return "", fmt.Errorf("the value of %s has characters outside ASCII; copy it again from its source", name)
	}
	before, _ := parseDotenv("", text, nil)
	edited := spliceDotenv(text, name, quoteDotenv(value))
	after, _ := parseDotenv("", edited, nil)
	if got, ok := after[envKey(name)]; !ok || got != value || strings.Contains(value, "\x00") {
		return "", fmt.Errorf("the value of %s would not read back; it must be text under 1 MiB, and quotes on other lines must be closed", name)
	}
	// Check that no other variable appeared or disappeared. Only names are compared, because later
	// lines can refer to this variable.
	before[envKey(name)] = value
	if !maps.EqualFunc(before, after, func(_, _ string) bool { return true }) {
		return "", errors.New("a quote that is not closed would swallow the new value; close it")
	}
	return edited, nil
}

// spliceDotenv puts a value that is already quoted into the last assignment to name, or into a new
// line at the end.
func spliceDotenv(text, name, quoted string) string {
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	start, end := -1, -1
	// Replacing each CR with LF keeps all offsets, and leaves only one kind of line ending.
	for rest := strings.ReplaceAll(text, "\r", "\n"); rest != ""; {
		rest = strings.TrimLeft(rest, " \t\n")
		found, _, after, ok := cutAssignment(rest)
		if !ok {
			_, after, _ = strings.Cut(rest, "\n")
		} else if envKey(found) == envKey(name) {
			from, to := valueSpan(rest)
			start, end = len(text)-len(rest)+from, len(text)-len(rest)+to
		}
		rest = after
	}
	if start >= 0 {
		if quoted == "" && strings.HasPrefix(strings.TrimLeft(text[end:], " \t"), "#") {
			quoted = "''" // Without quotes, python-dotenv would read the comment as the value.
		}
		return text[:start] + quoted + text[end:]
	}
	if text != "" && !strings.ContainsAny(text[len(text)-1:], "\r\n") {
		text += newline
	}
	return text + name + "=" + quoted + newline
}

// valueSpan finds the value, with its quotes, in the assignment that starts text.
func valueSpan(text string) (start, end int) {
	start = len(dotenvName.FindString(text))
	if m := dotenvQuoted.FindStringSubmatchIndex(text[start:]); m != nil {
		return start + max(m[2], m[4]) - 1, start + max(m[3], m[5]) + 1
	}
	line, _, _ := strings.Cut(text[start:], "\n")
	line = strings.TrimRight(dotenvComment.ReplaceAllString(line, ""), " \t")
	return start + len(line) - len(strings.TrimLeft(line, " \t")), start + len(line)
}

// quoteDotenv quotes a value so that python-dotenv reads it back unchanged. python-dotenv has no
// escape for "${", and can mistake a final backslash for an escaped quote. Both are therefore
// written with the default value of TALARIA_UNSET, a variable that is never set.
func quoteDotenv(value string) string {
	if bareValue().MatchString(value) {
		return value
	}
	value = strings.ReplaceAll(value, "${", "${TALARIA_UNSET:-$}{")
	if strings.HasSuffix(value, `\`) {
		value += "${TALARIA_UNSET:-}"
	}
	if strings.ContainsAny(value, "\r\n") {
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", `\r`, "\n", `\n`).Replace(value) + `"`
	}
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "'"
}
