package config

import (
	"regexp"
	"strings"
	"unicode"
)

const maxDotenvValueBytes = 1 << 20

var (
	dotenvName     = regexp.MustCompile(`^(?:export[ \t]+)?(?:'([^'=\n]+)'|([^'=#\s][^=#\s]*))[ \t]*=`)
	dotenvQuoted   = regexp.MustCompile(`(?s)^[ \t]*(?:'((?:\\.|[^'\\])*\\?)'|"((?:\\.|[^"\\])*\\?)")[ \t]*(?:#[^\n]*)?(?:\n|$)`)
	dotenvComment  = regexp.MustCompile(`\s+#.*`)
	dotenvVariable = regexp.MustCompile(`\$\{[^}:]*(?::-[^}]*)?\}`)
	asciiOnlyName  = regexp.MustCompile(`_(?:KEY|TOKEN|SECRET)$`)
)

// parseDotenv reads python-dotenv's syntax. A line that makes no sense costs
// only itself, and is never quoted.
func parseDotenv(path, text string, env environment) (environment, []Problem) {
	values := environment{}
	var problems []Problem
	line, total := 1, 0
	warn := func(message, hint string) {
		problems = append(problems, Problem{Severity: Warning, File: path, Line: line, Message: message, Hint: hint})
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for text != "" {
		first, rest, _ := strings.Cut(text, "\n")
		if first = strings.TrimSpace(first); first != "" && first[0] != '#' {
			name, raw, after, ok := cutAssignment(strings.TrimLeftFunc(text, unicode.IsSpace))
			value, fits := interpolate(raw, values, env)
			if ok {
				rest = after
			}
			switch {
			case !ok:
				warn("this line is not an assignment, and is skipped", "write NAME=value, and close any quotes")
			case !fits || total+len(value) > maxExpandedBytes:
				warn("this value is too large, and is skipped", "keep a value under 1 MiB")
			case strings.ContainsRune(value, unicode.ReplacementChar):
				warn("this value is not valid UTF-8, and is skipped", "save the file as UTF-8")
			default:
				if clean := strings.Map(dropNonASCII, value); clean != value && asciiOnlyName.MatchString(name) {
					warn("characters outside ASCII were removed from this credential", "copy it again from its source")
					value = clean
				}
				values[envKey(name)] = value
				total += len(value)
			}
		}
		line += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return values, problems
}

func dropNonASCII(r rune) rune {
	if r > unicode.MaxASCII {
		return -1
	}
	return r
}

// cutAssignment takes NAME=value, which may span lines, from the start of text.
func cutAssignment(text string) (name, value, rest string, ok bool) {
	m := dotenvName.FindStringSubmatch(text)
	if m == nil {
		return "", "", "", false
	}
	name, text = m[1]+m[2], text[len(m[0]):]
	if start := strings.TrimLeft(text, " \t"); start == "" || start[0] != '"' && start[0] != '\'' {
		value, rest, _ = strings.Cut(text, "\n")
		return name, strings.TrimSpace(dotenvComment.ReplaceAllString(value, "")), rest, true
	}
	if m = dotenvQuoted.FindStringSubmatch(text); m == nil {
		return "", "", "", false
	}
	escapes := []string{`\\`, `\`, `\'`, `'`}
	if m[2] != "" {
		escapes = append(escapes, `\"`, `"`, `\a`, "\a", `\b`, "\b", `\f`, "\f", `\n`, "\n", `\r`, "\r", `\t`, "\t", `\v`, "\v")
	}
	return name, strings.NewReplacer(escapes...).Replace(m[1] + m[2]), text[len(m[0]):], true
}

// interpolate fills in ${VAR} from earlier lines, else from the environment.
func interpolate(raw string, earlier, env environment) (value string, fits bool) {
	size := len(raw)
	value = dotenvVariable.ReplaceAllStringFunc(raw, func(ref string) string {
		name, found, _ := strings.Cut(ref[2:len(ref)-1], ":-")
		if v, ok := earlier[envKey(name)]; ok {
			found = v
		} else if v, ok := env[envKey(name)]; ok {
			found = v
		}
		if size += len(found); size > maxDotenvValueBytes {
			return ""
		}
		return found
	})
	return value, size <= maxDotenvValueBytes
}
