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

// secretSet gathers the values to redact. Each is replaced wherever it occurs,
// so one that is also everyday text would damage messages, and is left out.
type secretSet map[string]bool

func (s secretSet) longestFirst() []string {
	return slices.SortedFunc(maps.Keys(s), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
}

var (
	wordBoundary   = regexp.MustCompile(`([a-z])([A-Z])`)
	credentialWord = regexp.MustCompile(`(?:token|secret|password|passwd|passphrase|apikey|accesskey|privatekey|credential)s?(?:[^a-z]|$)` +
		`|(?:^|[^a-z])(?:keys?|pass|pwd|pat|auth|authorization|bearer|cookie|jwt|sig|signature)(?:[^a-z]|$)`)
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
	randomRun = regexp.MustCompile(`[0-9][A-Za-z]+[0-9]`)
)

const (
	minCredentialLen = 4
	minPossibleLen   = 8
	// commonWords turn up under credential-like names as modes or stand-in passwords.
	commonWords = "none null auto test demo user root admin guest local basic token oauth oauth2 bearer header secret default example " +
		"enabled disabled required optional password postgres mysql redis production development staging private public"
	plainHeaders = "accept accept-charset accept-encoding accept-language cache-control connection content-type " +
		"host mcp-protocol-version origin referer user-agent"
)

func isCredentialName(name string) bool {
	name = strings.ToLower(wordBoundary.ReplaceAllString(name, "${1}_$2"))
	return credentialWord.MatchString(name) && !metadataSuffix.MatchString(name)
}

// addNamed takes the value of a variable, flag or parameter.
func (s secretSet) addNamed(name, value string) {
	if isCredentialName(name) {
		s.addCredential(value)
	}
	s.addURL(value)
}

// addCredential takes a value that the config presents as a credential.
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

func (s secretSet) addUnlessCommon(value string) {
	// One base64 key in 64 starts with a slash.
	isPath := pathStart.MatchString(value) && (!base64Key().MatchString(value) || !randomRun.MatchString(value))
	isStock := inWordList(strings.ToLower(value), commonWords+" true false")
	if len(value) >= minCredentialLen && !isPath && !isStock && !shortNum.MatchString(value) && !variableRef.MatchString(value) {
		s[value] = true
	}
}

// addIfSecretLike takes a value from a place that holds both secrets and plain settings.
func (s secretSet) addIfSecretLike(value string) {
	switch value = strings.TrimSpace(value); {
	case urlStart.MatchString(value):
		s.addURL(value)
	case len(value) >= minPossibleLen && !ordinaryText().MatchString(value):
		s.addCredential(value)
	}
}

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

// addURL takes the secret parts of an address, as typed and decoded. It does
// not parse strictly, because a malformed address is the one that gets printed.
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

// addArgs finds --token X, --token=X, TOKEN=X, "Authorization: X" and addresses.
func (s secretSet) addArgs(args []string) {
	flag := ""
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			var joined bool
			if flag, arg, joined = strings.Cut(arg, "="); !joined {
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
