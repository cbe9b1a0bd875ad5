package redact

import "strings"

// A nameKind says how likely it is that a value with a certain name is a secret.
type nameKind int

const (
	ordinaryName   nameKind = iota
	ambiguousKey            // "key" or "sort_key", which is as often the key of a map as a secret
	ambiguousToken          // "token", which may also be a parser's token
	secretName              // "password", "api_key"
)

// classifyName classifies a name by its last two words.
func classifyName(name string) nameKind {
	rest, last := lastSegment(name)
	_, qualifier := lastSegment(rest)
	switch strings.ToLower(last) {
	case "password", "passwd", "passphrase", "secret", "apikey", "pgpassword":
		return secretName
	case "key":
		switch strings.ToLower(qualifier) {
		case "api", "access", "secret", "private":
			return secretName
		}
		return ambiguousKey
	case "token":
		switch strings.ToLower(qualifier) {
		case "progress", "page", "next", "continuation":
			return ordinaryName
		case "access", "refresh", "auth", "api", "bot", "id":
			return secretName
		}
		return ambiguousToken
	}
	return ordinaryName
}

// lastSegment splits the last word off a name. It finds the word "key" in API_KEY, api-key and
// apiKey, but not in "monkey".
func lastSegment(name string) (rest, last string) {
	for i := len(name) - 1; i >= 0; i-- {
		switch {
		case !isAlnum(name[i]):
			return name[:i], name[i+1:]
		case i > 0 && isUpper(name[i]) && isAlnum(name[i-1]) && !isUpper(name[i-1]):
			return name[:i], name[i:]
		}
	}
	return "", name
}

// isSecretField reports whether a JSON member or log attribute holds a secret, judging mainly by
// its name.
func isSecretField(name, value string) bool {
	kind := classifyName(name)
	return !isPlaceholder(value) && (kind == secretName || kind == ambiguousToken && looksRandom(value))
}

// isPlaceholder reports whether value only stands for a secret, as ${TOKEN} or <token> does.
func isPlaceholder(value string) bool {
	return value == "" || value == "..." || strings.HasPrefix(value, "${") ||
		strings.HasPrefix(value, "<") && strings.HasSuffix(value, ">")
}

// isScheme reports whether word is a common scheme of the Authorization header.
func isScheme(word string) bool {
	return strings.EqualFold(word, "bearer") || strings.EqualFold(word, "basic") ||
		strings.EqualFold(word, "token") || strings.EqualFold(word, "bot")
}

// namedValue finds the value in token=x, "password": "x" and X-Api-Key: x.
func namedValue(s string, at span) span {
	i := at.end + quoteLen(s[at.end:])
	quotedName := i > at.end
	if i == len(s) || s[i] != '=' && s[i] != ':' {
		return span{}
	}
	name := s[at.start:at.end]
	assigned := s[i] == '='
	kind := classifyName(name)
	i++
	if !assigned {
		i = skip(s, i, isBlank)
	}
	quote := s[i : i+quoteLen(s[i:])]
	i += len(quote)

	if _, last := lastSegment(name); strings.EqualFold(last, "authorization") {
		return headerCredential(s, i)
	}
	var value span
	switch {
	case kind == ordinaryName, kind == ambiguousKey && !assigned, strings.HasPrefix(s[i:], "${"):
		return span{}
	case quote != "" && (assigned || quotedName && kind == secretName):
		value = span{i, closingQuote(s, i, quote)}
	case assigned:
		value = span{i, skip(s, i, func(c byte) bool { return c > ' ' && strings.IndexByte(`&,;"'`, c) < 0 })}
	default:
		// After a colon there is often prose, as in "invalid token: expired".
		value = token68(s, i)
		if !looksRandom(s[value.start:value.end]) {
			return span{}
		}
	}
	text := s[value.start:value.end]
	if len(text) <= 32 && isPlaceholder(text) || kind == ambiguousKey && isPlainWord(text) {
		return span{}
	}
	return value
}

// headerCredential finds the credential in the value of an Authorization header.
func headerCredential(s string, start int) span {
	end := skip(s, start, isWord)
	if !isScheme(s[start:end]) {
		return span{}
	}
	value := token68(s, skip(s, end, isBlank))
	if value.start == end || isPlainWord(s[value.start:value.end]) {
		return span{}
	}
	return value
}

// isPlainWord reports whether s is a short lower-case word, like the "value" in key=value, possibly
// with closing punctuation.
func isPlainWord(s string) bool {
	return len(s) <= 9 && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz.)]") == ""
}

// quoteLen returns the length of the quote, escaped or not, that s starts with.
func quoteLen(s string) int {
	switch {
	case len(s) >= 1 && isQuote(s[0]):
		return 1
	case len(s) >= 2 && s[0] == '\\' && isQuote(s[1]):
		return 2
	}
	return 0
}

// closingQuote returns the index of the quote that ends the value starting at i, or of the end of
// the line if there is none.
func closingQuote(s string, i int, quote string) int {
	for ; i < len(s) && s[i] != '\n' && !strings.HasPrefix(s[i:], quote); i++ {
		if s[i] == '\\' {
			i++
		}
	}
	return min(i, len(s))
}
