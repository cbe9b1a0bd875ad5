package redact

import "strings"

// findPatterns returns the spans of s that look like credentials, by their own form or by the word
// before them. It reads s word by word, so "task-list" is not mistaken for an "sk-" key.
//
// Each rule takes s and the span of one word, and returns the span of a secret or an empty span.
// The time is linear in the length of s: a rule that reads far ahead either succeeds, so that the
// text is skipped, or stops at the next character that could trigger it again.
func findPatterns(s string, rules ...func(string, span) span) []span {
	var spans []span
	for i := 0; i < len(s); {
		if !isWord(s[i]) {
			i += max(1, escapeLen(s[i:]))
			continue
		}
		word := span{i, skip(s, i, isWord)}
		i = word.end
		for _, rule := range rules {
			if secret := rule(s, word); secret.end > secret.start {
				if len(spans) == maxSpans {
					secret.end = len(s)
				}
				spans = append(spans, secret)
				i = max(i, secret.end)
				break
			}
		}
	}
	return spans
}

// vendorToken finds tokens whose prefix or form identifies their issuer, such as GitHub's ghp_.
func vendorToken(s string, at span) span {
	word := s[at.start:at.end]
	if len(word) < 8 {
		return span{}
	}
	cut := strings.IndexAny(word, "-_") + 1
	prefix, body := word[:cut], word[cut:]
	var found bool
	switch prefix {
	case "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "glpat-", "xoxa-", "xoxb-", "xoxp-", "xoxr-", "xoxs-", "xapp-", "whsec_":
		found = true
	case "github_":
		found = strings.HasPrefix(body, "pat_") && looksRandom(body[len("pat_"):])
	case "sk_", "rk_":
		found = (strings.HasPrefix(body, "live_") || strings.HasPrefix(body, "test_")) && looksRandom(body)
	case "sk-", "tlr_":
		found = looksRandom(body)
	case "hf_", "npm_", "gsk_", "xai-", "pplx-", "ntn_":
		found = len(body) >= 30 && skip(body, 0, isAlnum) == len(body)
	}
	switch {
	case found,
		len(word) == 39 && strings.HasPrefix(word, "AIza"),
		len(word) == 20 && (word[:4] == "AKIA" || word[:4] == "ASIA") && word == strings.ToUpper(word):
		return at
	case strings.HasPrefix(word, "eyJ") && strings.HasPrefix(s[at.end:], ".eyJ"): // a JWT
		end := skip(s, at.end+1, isWord)
		if strings.HasPrefix(s[end:], ".") {
			end = skip(s, end+1, isWord)
		}
		return span{at.start, end}
	case strings.HasPrefix(s[at.end:], ":AA"): // a Telegram bot's token
		id := strings.TrimPrefix(word, "bot")
		if end := skip(s, at.end+1, isWord); skip(id, 0, isDigit) == len(id) && end-at.end > 30 {
			return span{at.end - len(id), end}
		}
	}
	return span{}
}

// bearerToken finds the token after "Bearer", unless that word is ordinary text or a parameter of a
// WWW-Authenticate header.
func bearerToken(s string, at span) span {
	if !strings.EqualFold(s[at.start:at.end], "bearer") {
		return span{}
	}
	token := token68(s, skip(s, at.end, isBlank))
	if token.start == at.end || !looksRandom(s[token.start:token.end]) {
		return span{}
	}
	return token
}

// urlPassword finds the password in scheme://user:password@host.
func urlPassword(s string, scheme span) span {
	if !strings.HasPrefix(s[scheme.end:], "://") {
		return span{}
	}
	start := scheme.end + len("://")
	authority := s[start:skip(s, start, func(c byte) bool { return c > ' ' && strings.IndexByte(`/?#"<>\`, c) < 0 })]
	colon, at := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@')
	if colon < 0 || at < colon {
		return span{}
	}
	return span{start + colon + 1, start + at}
}

// privateKey finds a private key in PEM format. If the block is not closed, it takes the rest of s.
func privateKey(s string, at span) span {
	const tail = "PRIVATE KEY-----"
	if s[at.start:at.end] != "-----BEGIN" {
		return span{}
	}
	label := strings.Index(s[at.end:min(len(s), at.end+40)], tail)
	if label < 0 {
		return span{}
	}
	body := at.end + label + len(tail)
	if end := strings.Index(s[body:], tail); end >= 0 {
		return span{at.start, body + end + len(tail)}
	}
	return span{at.start, len(s)}
}

// looksRandom reports whether s looks like a generated token, and not like a word, a number or a
// CamelCase name.
func looksRandom(s string) bool {
	var digits, upper, lower int
	for _, c := range []byte(s) {
		switch {
		case isDigit(c):
			digits++
		case isUpper(c):
			upper++
		case isAlnum(c):
			lower++
		}
	}
	mixed := digits > 0 && upper+lower > 0 || upper > 2 && lower > 2 && upper*4 > lower
	return len(s) >= 6 && mixed || len(s) >= 20 && digits+upper+lower == len(s)
}

// token68 returns the span of the HTTP credential (token68 in RFC 9110) at start. The span is empty
// if the text there is name=value.
func token68(s string, start int) span {
	end := skip(s, start, func(c byte) bool { return isWord(c) || strings.IndexByte(".~+/", c) >= 0 })
	padded := skip(s, end, func(c byte) bool { return c == '=' })
	switch {
	case padded == end:
		return span{start, start + len(strings.TrimRight(s[start:end], "."))}
	case padded < len(s) && isWord(s[padded]):
		return span{start, start}
	}
	return span{start, padded}
}

// escapeLen returns the length of an escape such as \n or %20 at the start of s, or 0. Such escapes
// separate words in encoded text, although they end in a letter or digit.
func escapeLen(s string) int {
	switch {
	case len(s) >= 2 && s[0] == '\\' && strings.IndexByte("nrt", s[1]) >= 0:
		return 2
	case len(s) >= 3 && s[0] == '%' && isDigit(s[1]) && isAlnum(s[2]):
		return 3
	}
	return 0
}

// skip returns the index of the first byte from i on that is not in the class.
func skip(s string, i int, class func(byte) bool) int {
	for i < len(s) && class(s[i]) {
		i++
	}
	return i
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isAlnum(c byte) bool { return isDigit(c) || isUpper(c) || 'a' <= c && c <= 'z' }
func isWord(c byte) bool  { return isAlnum(c) || c == '_' || c == '-' }
func isBlank(c byte) bool { return c == ' ' || c == '\t' }
func isQuote(c byte) bool { return c == '"' || c == '\'' }
