// Package redact makes text safe to show or log.
//
// A [Redactor], made with [New], removes secrets from text, JSON and log records. It finds the
// secrets that it was given, and text that matches a well-known pattern of credentials. [Printable]
// and [OneLine] escape characters that could control a terminal or hide text.
package redact

import (
	"cmp"
	"slices"
	"strings"
	"sync"
)

const (
	// Mask takes the place of a secret.
	Mask = "[REDACTED]"

	// minSecretLen is the length of the shortest secret that is redacted. A shorter value, such as
	// "1" or "on", would match ordinary text.
	minSecretLen = 4
	// minEmbeddedLen is the length from which a secret is also matched inside a word.
	minEmbeddedLen = 8

	// maxSpans limits the matches of the patterns, and those of each secret, in one text. The text
	// after the last one is masked whole, because a span can be larger than what it covers.
	maxSpans = 10_000
)

// Redactor replaces secrets with [REDACTED]. It is safe for concurrent use. A nil Redactor can
// redact too, and finds only the well-known patterns.
type Redactor struct {
	mu     sync.Mutex                // guards the fields below
	fixed  []string                  // every encoded form of every secret from Add
	recent map[string][]recentSecret // the secrets from AddRecent, by owner, oldest first
	// sorted has the forms of all those secrets, or is nil if they have changed. It is replaced and never
	// modified, so a reader may keep using it after it unlocks.
	sorted []string
}

// New returns a Redactor for the given secrets and for the well-known patterns.
func New(secrets []string) *Redactor {
	r := &Redactor{}
	r.Add(secrets...)
	return r
}

// Add adds secrets, which are never removed. Values shorter than 4 bytes are ignored, and those
// shorter than 8 are matched only as whole words.
func (r *Redactor) Add(secrets ...string) {
	var forms []string
	for _, secret := range secrets {
		forms = append(forms, formsOf(secret)...)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	forms = append(forms, r.fixed...)
	slices.Sort(forms)
	r.fixed, r.sorted = slices.Compact(forms), nil
}

// maxRecent is how many secrets [Redactor.AddRecent] keeps for each owner.
const maxRecent = 16

// A recentSecret is a secret with its encoded forms.
type recentSecret struct {
	secret string
	forms  []string
}

// AddRecent is like [Redactor.Add], for secrets that are replaced regularly, such as access tokens.
// Only the latest few of each owner are kept.
func (r *Redactor) AddRecent(owner string, secrets ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.recent[owner]
	for _, secret := range secrets {
		added := recentSecret{secret: secret}
		if i := slices.IndexFunc(known, func(s recentSecret) bool { return s.secret == secret }); i >= 0 {
			added = known[i]
			known = slices.Delete(known, i, i+1)
		} else if forms := formsOf(secret); forms != nil {
			added.forms, r.sorted = forms, nil
		} else {
			continue
		}
		known = append(known, added)
	}
	if r.recent == nil {
		r.recent = map[string][]recentSecret{}
	}
	r.recent[owner] = slices.Delete(known, 0, max(0, len(known)-maxRecent))
}

// formsOf returns the encoded forms of those parts of a secret that are long enough to redact.
func formsOf(secret string) (forms []string) {
	for _, part := range secretParts(secret) {
		if len(part) >= minSecretLen {
			forms = append(forms, encodedForms(part)...)
		}
	}
	return forms
}

// sortedForms returns every encoded form of every secret, sorted.
func (r *Redactor) sortedForms() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sorted == nil {
		forms := append([]string{}, r.fixed...)
		for _, secrets := range r.recent {
			for _, secret := range secrets {
				forms = append(forms, secret.forms...)
			}
		}
		slices.Sort(forms)
		r.sorted = slices.Compact(forms)
	}
	return r.sorted
}

// String redacts s, in time linear in its length. Secrets are also found when
// JSON-escaped, URL-encoded or in base64. Redact before cutting a text short:
// half a secret is not recognized.
func (r *Redactor) String(s string) string {
	return maskSpans(s, r.find(s))
}

// Known is like [Redactor.String], but does not take a value for a secret only because of the name before
// it. It is for texts such as source code, where "password = input" is no secret.
func (r *Redactor) Known(s string) string {
	return maskSpans(s, r.addSecrets(findPatterns(s, vendorToken, bearerToken, urlPassword, privateKey), s))
}

// span is the bytes from start up to end.
type span struct{ start, end int }

// find returns the spans of s that are secret. They are sorted and do not overlap.
func (r *Redactor) find(s string) []span {
	return r.addSecrets(findPatterns(s, vendorToken, namedValue, bearerToken, urlPassword, privateKey), s)
}

// addSecrets adds the spans of s that hold the redactor's secrets to spans, and sorts and merges them.
func (r *Redactor) addSecrets(spans []span, s string) []span {
	if r != nil {
		spans = appendSortedMatches(spans, s, r.sortedForms())
	}

	// Merge overlapping spans, so that no part of either secret is left.
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := spans[:0]
	for _, next := range spans {
		if last := len(merged) - 1; last >= 0 && next.start <= merged[last].end {
			merged[last].end = max(merged[last].end, next.end)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// manyForms is the number of forms from which it is faster to look up each position of a text among
// them than to search the text for each of them.
const manyForms = 256

// appendSortedMatches appends spans that cover each occurrence in s of one of the sorted forms.
func appendSortedMatches(spans []span, s string, forms []string) []span {
	if len(forms) < manyForms {
		for _, form := range forms {
			spans = appendMatches(spans, s, form)
		}
		return spans
	}
	for start := range len(s) {
		if end := longestMatch(s, start, forms); end > start {
			spans = append(spans, span{start, end})
		}
	}
	return spans
}

// longestMatch returns where the longest of the sorted forms that occurs at s[start:] ends, or start if
// none does.
func longestMatch(s string, start int, forms []string) (end int) {
	for rest := s[start:]; rest != ""; {
		i, found := slices.BinarySearch(forms, rest)
		if !found {
			i--
		}
		if i < 0 {
			break
		}
		// A form with which rest begins sorts no later than this one, so this one begins with it too.
		form, common := forms[i], 0
		for common < min(len(form), len(rest)) && form[common] == rest[common] {
			common++
		}
		switch {
		case common < len(form):
			rest = rest[:common]
		case common >= minEmbeddedLen || isWholeWord(s, start, start+common):
			return start + common
		default:
			rest = rest[:common-1]
		}
		forms = forms[:i]
	}
	return start
}

// appendMatches appends a span for each occurrence of form in s.
func appendMatches(spans []span, s, form string) []span {
	for from, before := 0, len(spans); ; {
		i := strings.Index(s[from:], form)
		if i < 0 {
			return spans
		}
		start, end := from+i, from+i+len(form)
		if len(form) < minEmbeddedLen && !isWholeWord(s, start, end) {
			from = start + 1
			continue
		}
		if len(spans)-before == maxSpans {
			end = len(s)
		}
		spans = append(spans, span{start, end})
		from = end
	}
}

// isWholeWord reports whether s[start:end] has no letter or digit beside it. An escape such as \n
// or %20 before it counts as a separator.
func isWholeWord(s string, start, end int) bool {
	afterEscape := start >= 2 && escapeLen(s[start-2:]) == 2 || start >= 3 && escapeLen(s[start-3:]) == 3
	return (start == 0 || !isAlnum(s[start-1]) || afterEscape) && (end == len(s) || !isAlnum(s[end]))
}

// maskSpans replaces each span of s with the mask. The spans must be sorted and must not overlap.
func maskSpans(s string, spans []span) string {
	if len(spans) == 0 {
		return s
	}
	size := len(s)
	for _, secret := range spans {
		size += len(Mask) - (secret.end - secret.start)
	}
	var b strings.Builder
	b.Grow(size)
	from := 0
	for _, secret := range spans {
		b.WriteString(s[from:secret.start])
		b.WriteString(Mask)
		from = secret.end
	}
	b.WriteString(s[from:])
	return b.String()
}
