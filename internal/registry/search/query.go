package search

import (
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
)

// Bounds on the work of one query.
const (
	maxQueryBytes    = 2 << 10
	maxPrefixMatches = 32
)

// Search returns at most limit of the tools that admits accepts, best first. A tool that matches no
// word of the query is never returned.
func (x *Index) Search(query string, limit int, admits func(*registry.Entry) bool) []*registry.Entry {
	query = strings.TrimSpace(query[:min(len(query), maxQueryBytes)])
	scores := x.score(query)
	var best []int // indexes of the best tools so far, best first
	for i, e := range x.tools {
		if e.Name == query || e.Item.Name == query {
			scores[i] += exactNameBonus
		}
		ranksHighEnough := len(best) < limit || limit > 0 && scores[i] > scores[best[limit-1]]
		if scores[i] == 0 || !ranksHighEnough || !admits(e) {
			continue
		}
		place := len(best)
		for place > 0 && scores[best[place-1]] < scores[i] {
			place--
		}
		best = slices.Insert(best, place, i)[:min(len(best)+1, limit)]
	}
	hits := make([]*registry.Entry, len(best))
	for place, i := range best {
		hits[place] = x.tools[i]
	}
	return hits
}

// exactNameBonus is added to the score of a tool whose name is the whole query, to rank it first.
const exactNameBonus = 1e4

// The weights of query terms that count for less than 1.
const (
	quotedWeight  = 0.5 // Quoted text is more likely an argument than a description of the tool.
	fillerWeight  = 0.4 // See fillerWords.
	relatedWeight = 0.5 // For a match by synonym or by prefix.
)

// minPrefixBytes is the length of the shortest term that can match as a prefix of another.
const minPrefixBytes = 4

// score returns the score of each tool for the query, in the order of x.tools.
func (x *Index) score(query string) []float32 {
	scores := make([]float32, len(x.tools))
	// A query word may match a tool exactly, by prefix and by synonym. Only the best of
	// these counts, so credited holds what each tool has received for the current word.
	credited := make([]float32, len(x.tools))
	credit := func(postings []posting, weight float32) {
		for _, p := range postings {
			if score := weight * p.score; score > credited[p.tool] {
				scores[p.tool] += score - credited[p.tool]
				credited[p.tool] = score
			}
		}
	}
	seen := map[string]bool{}
	read := func(text string, textWeight float32) {
		for word := range words(text) {
			term, weight := stem(word), textWeight
			if term == "" || seen[term] {
				continue
			}
			seen[term] = true
			if x.filler[term] {
				weight *= fillerWeight
			}
			clear(credited)
			exact := x.postings[term]
			credit(exact, weight*x.idf(len(exact)))
			for _, related := range append(x.prefixMatches(term), x.synonyms[term]...) {
				postings := x.postings[related]
				// A related term never counts as rarer than the query's own term.
				credit(postings, weight*relatedWeight*x.idf(max(len(exact), len(postings))))
			}
		}
	}
	// Each term counts once, so the second pass adds only those that are in quotes.
	read(unquoted(query), 1)
	read(query, quotedWeight)
	return scores
}

// unquoted returns text without its quoted parts. An apostrophe within a word does not begin a
// quotation.
func unquoted(text string) string {
	var kept strings.Builder
	for i := 0; i < len(text); i++ {
		c := text[i]
		if (c == '"' || c == '\'') && (i == 0 || classOf(rune(text[i-1])) == separator) {
			i += strings.IndexByte(text[i+1:], c) + 1
		}
		kept.WriteByte(c)
	}
	return kept.String()
}

// prefixMatches returns the indexed terms that are a prefix of term or have it as their prefix,
// such as "repo" and "repositori". This finds abbreviations, and forms that stemming misses.
func (x *Index) prefixMatches(term string) []string {
	if len(term) < minPrefixBytes {
		return nil
	}
	var found []string
	for end := minPrefixBytes; end < len(term); end++ {
		if x.postings[term[:end]] != nil {
			found = append(found, term[:end])
		}
	}
	i, _ := slices.BinarySearch(x.terms, term)
	for ; i < len(x.terms) && len(found) < maxPrefixMatches && strings.HasPrefix(x.terms[i], term); i++ {
		if x.terms[i] != term {
			found = append(found, x.terms[i])
		}
	}
	return found
}
