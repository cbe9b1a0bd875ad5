package catalog

import (
	"slices"
	"strings"
)

// HasWords reports whether each word is part of one of the texts, in any case.
func HasWords(words []string, texts ...string) bool {
	all := strings.ToLower(strings.Join(texts, "\n"))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, strings.ToLower(word)) })
}
