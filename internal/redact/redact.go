// Package redact makes text fit to show: it takes secrets out, and makes what
// could steer a terminal visible.
package redact

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
)

const (
	mask = "[REDACTED]"

	// A shorter value, such as "1" or "on", would blank out ordinary text.
	minSecretLen = 4
	// A shorter value is matched only as a whole word.
	minEmbeddedLen = 8
)

// Redactor replaces secrets with [REDACTED]. It is safe for concurrent use.
// A nil Redactor knows only the well-known token shapes.
type Redactor struct {
	mu     sync.RWMutex              // guards what follows
	recent map[string][]recentSecret // by owner, oldest first; replaced, never changed
	forms  []string                  // every spelling of every secret; replaced, never changed
}

// New returns a Redactor for the given secrets and for well-known token shapes.
func New(secrets []string) *Redactor {
	r := &Redactor{}
	r.Add(secrets...)
	return r
}

// Add teaches r more secrets; it never forgets one. Values of under 4 bytes are
// ignored, and those of under 8 are matched only as whole words.
func (r *Redactor) Add(secrets ...string) {
	var needles []string
	for _, secret := range secrets {
		for _, part := range secretParts(secret) {
			if len(part) >= minSecretLen {
				needles = append(needles, encodedForms(part)...)
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	needles = append(needles, r.forms...)
	slices.Sort(needles)
	r.forms = slices.Compact(needles)
}

// maxRecent is how many passing secrets of one owner are known.
const maxRecent = 16

// recentSecret is a secret with its spellings.
type recentSecret struct {
	secret string
	forms  []string
}

// AddRecent is [Redactor.Add] for secrets that keep being replaced, such as
// access tokens. Only an owner's latest are kept.
func (r *Redactor) AddRecent(owner string, secrets ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := slices.Clone(r.recent[owner])
	for _, secret := range secrets {
		if len(secret) >= minSecretLen {
			known = slices.DeleteFunc(known, func(s recentSecret) bool { return s.secret == secret })
			known = append(known, recentSecret{secret, encodedForms(secret)})
		}
	}
	recent := map[string][]recentSecret{}
	maps.Copy(recent, r.recent)
	recent[owner] = known[max(0, len(known)-maxRecent):]
	r.recent = recent
}

// String redacts s, in time linear in its length. Secrets are also found when
// JSON-escaped, URL-encoded or in base64. Redact before cutting a text short:
// half a secret is not recognized.
func (r *Redactor) String(s string) string {
	return maskSpans(s, r.find(s))
}

// span is the bytes from start up to end.
type span struct{ start, end int }

// find returns the secret parts of s, in order and apart from each other.
func (r *Redactor) find(s string) []span {
	spans := findPatterns(s)
	if r != nil {
		r.mu.RLock()
		needles, recent := r.forms, r.recent
		r.mu.RUnlock()
		for _, needle := range needles {
			spans = appendMatches(spans, s, needle)
		}
		for _, secrets := range recent {
			for _, secret := range secrets {
				for _, needle := range secret.forms {
					spans = appendMatches(spans, s, needle)
				}
			}
		}
	}

	// Overlapping secrets go as one, so that no piece of either is left.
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

func appendMatches(spans []span, s, needle string) []span {
	for from := 0; ; {
		i := strings.Index(s[from:], needle)
		if i < 0 {
			return spans
		}
		start, end := from+i, from+i+len(needle)
		if len(needle) < minEmbeddedLen && !isWholeWord(s, start, end) {
			from = start + 1
			continue
		}
		spans = append(spans, span{start, end})
		from = end
	}
}

func isWholeWord(s string, start, end int) bool {
	afterEscape := start >= 2 && escapeLen(s[start-2:]) == 2 || start >= 3 && escapeLen(s[start-3:]) == 3
	return (start == 0 || !isAlnum(s[start-1]) || afterEscape) && (end == len(s) || !isAlnum(s[end]))
}

func maskSpans(s string, spans []span) string {
	if len(spans) == 0 {
		return s
	}
	var b strings.Builder
	from := 0
	for _, secret := range spans {
		b.WriteString(s[from:secret.start])
		b.WriteString(mask)
		from = secret.end
	}
	b.WriteString(s[from:])
	return b.String()
}
