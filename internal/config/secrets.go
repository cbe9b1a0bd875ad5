package config

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A secretSet collects the configured values that must be redacted. A secret is replaced wherever
// it occurs, so a value that is also ordinary text is left out: redacting it would garble messages.
type secretSet map[string]bool

func (s secretSet) longestFirst() []string {
	return slices.SortedFunc(maps.Keys(s), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
}

var (
	// wordBoundary finds the boundaries between the words of a camelCase name.
	wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)
	// credentialWord matches a lower-case name that mentions a credential.
	credentialWord = regexp.MustCompile(`(?:token|secret|password|passwd|passphrase|apikey|accesskey|privatekey|credential)s?(?:[^a-z]|$)` +
		`|(?:^|[^a-z])(?:keys?|pass|pwd|pat|auth|authorization|bearer|cookie|jwt|sig|signature)(?:[^a-z]|$)`)
	// metadataSuffix matches a name such as token_file, whose value describes a credential but is
	// not one.
	metadataSuffix = regexp.MustCompile(`[^a-z](?:file|path|dir|url|uri|endpoint|host|name|user|username|type|mode|method|provider|header|env|scopes?)$`)

	authScheme = regexp.MustCompile(`(?i)^(bearer|basic|token|bot|apikey) +(.+)$`)
	urlStart   = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.:-]*://`)
	pathStart  = regexp.MustCompile(`^(?:(?:~|\.\.?|[A-Za-z]:)?[/\\])`)
	base64Key  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9+/]{32,}=*$`) })
	shortNum   = regexp.MustCompile(`^[0-9.]{1,9}$`)
	// ordinaryText matches a word, a short run of words (us-east-1), a number, a date or a version.
	ordinaryText = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:\pL\p{Ll}{0,14}|\p{Lu}{1,15}|[a-z]{1,8}(?:[-_. ](?:[a-z]{1,5}|\d{1,2})){1,2}|v?[0-9][0-9.:-]{0,14})$`)
	})
	// randomRun matches letters between two digits, which is typical of generated keys.
	randomRun = regexp.MustCompile(`[0-9][A-Za-z]+[0-9]`)
)

const (
	// minCredentialLen is the shortest value that is redacted if it is known to be a credential.
	minCredentialLen = 4
	// minPossibleLen is the shortest value that is redacted if it only might be one.
	minPossibleLen = 8
	// commonWords occur under names of credentials, as modes or as placeholder passwords.
	commonWords = "none null auto test demo user root admin guest local basic token oauth oauth2 bearer header secret default example " +
		"enabled disabled required optional password postgres mysql redis production development staging private public"
	// plainHeaders are the headers that never carry a secret.
	plainHeaders = "accept accept-charset accept-encoding accept-language cache-control connection content-type " +
		"host mcp-protocol-version origin referer user-agent"
)

// isCredentialName reports whether a name such as API_KEY suggests that its value is a secret.
func isCredentialName(name string) bool {
	name = strings.ToLower(wordBoundary.ReplaceAllString(name, "${1}_$2"))
	return credentialWord.MatchString(name) && !metadataSuffix.MatchString(name)
}

// CredentialParts returns the secrets in a credential, such as the token of "Bearer TOKEN" or the password in a URL.
func CredentialParts(credential string) []string {
	found := secretSet{}
	found.addCredential(credential)
	found.addURL(credential)
	return found.longestFirst()
}

// addNamed adds the value of a variable, flag or parameter if its name suggests a credential. It
// also adds the secrets in a value that is a URL.
func (s secretSet) addNamed(name, value string) {
	if isCredentialName(name) {
		s.addCredential(value)
	}
	s.addURL(value)
}

// addCredential adds a value that is known to be a credential. For a value such as "Bearer TOKEN"
// it also adds the token alone, and for Basic the decoded password.
func (s secretSet) addCredential(value string) {
	value = strings.TrimSpace(value)
	if m := authScheme.FindStringSubmatch(value); m != nil {
		s.addUnlessCommon(m[2])
		if decoded, err := base64.StdEncoding.DecodeString(m[2]); err == nil && strings.EqualFold(m[1], "basic") {
			_, password, _ := strings.Cut(string(decoded), ":")
			s.addUnlessCommon(password)
		}
		if !s[m[2]] {
			return
		}
	}
	s.addUnlessCommon(value)
}

// addUnlessCommon adds value unless it is very short, a path, a common word, a short number, or
// contains a ${VAR}.
func (s secretSet) addUnlessCommon(value string) {
	// One base64 key in 64 starts with a slash, and must not be mistaken for a path.
	isPath := pathStart.MatchString(value) && (!base64Key().MatchString(value) || !randomRun.MatchString(value))
	isCommon := inWordList(strings.ToLower(value), commonWords+" true false")
	if len(value) >= minCredentialLen && !isPath && !isCommon && !shortNum.MatchString(value) && !variableRef.MatchString(value) {
		s[value] = true
	}
}

// addIfSecretLike adds a value from a place that holds both secrets and ordinary settings, such as
// .env, unless it looks like ordinary text.
func (s secretSet) addIfSecretLike(value string) {
	value = strings.TrimSpace(value)
	switch {
	case urlStart.MatchString(value):
		s.addURL(value)
	case len(value) >= minPossibleLen && !ordinaryText().MatchString(value):
		s.addCredential(value)
	}
}

// addHeader adds the secrets in a header, including each value of a Cookie header.
func (s secretSet) addHeader(name, value string) {
	if inWordList(strings.ToLower(name), plainHeaders) {
		return
	}
	s.addNamed(name, value)
	s.addIfSecretLike(value)
	if strings.EqualFold(name, "cookie") {
		for cookie := range strings.SplitSeq(value, ";") {
			_, content, _ := strings.Cut(cookie, "=")
			s.addIfSecretLike(content)
		}
	}
}

// addURL adds the secret parts of a URL, both as typed and decoded. It does not use url.Parse,
// because a malformed URL is the most likely to appear in an error message.
func (s secretSet) addURL(address string) {
	scheme := urlStart.FindString(address)
	if scheme == "" {
		return
	}
	add := func(part string, unescape func(string) (string, error)) {
		s.addCredential(part)
		if decoded, err := unescape(part); err == nil {
			s.addCredential(decoded)
		}
	}
	address, _, _ = strings.Cut(address[len(scheme):], "#")
	address, query, _ := strings.Cut(address, "?")
	authority, path, _ := strings.Cut(address, "/")
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		name, password, _ := strings.Cut(authority[:at], ":")
		add(password, url.PathUnescape)
		path += "/" + name
	}
	// Some services put the key in the path, or in place of a user's name.
	for segment := range strings.SplitSeq(path, "/") {
		if len(segment) >= 20 && randomRun.MatchString(segment) {
			add(segment, url.PathUnescape)
		}
	}
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); isCredentialName(name) {
			add(value, url.QueryUnescape)
		}
	}
}

// addArgs adds the secrets in a command's arguments. It recognizes --token X, --token=X, TOKEN=X,
// "Authorization: X" and URLs.
func (s secretSet) addArgs(args []string) {
	flag := "" // the flag that arg is the value of, if any
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			var joined bool
			flag, arg, joined = strings.Cut(arg, "=")
			if !joined {
				continue
			}
		}
		s.addNamed(flag, arg)
		if i := strings.IndexAny(arg, "=:"); i > 0 && !urlStart.MatchString(arg) && headerName.MatchString(arg[:i]) {
			s.addNamed(arg[:i], arg[i+1:])
		}
		flag = ""
	}
}
