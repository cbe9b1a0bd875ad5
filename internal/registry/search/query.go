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

// Search returns at most limit of the tools that admits accepts, best first.
// A tool that shares no word with the query is never among them.
func (x *Index) Search(query string, limit int, admits func(*registry.Entry) bool) []*registry.Entry {
	query = strings.TrimSpace(query[:min(len(query), maxQueryBytes)])
	scores := x.score(query)
	var best []int
	for i, e := range x.tools {
		if e.Name == query || e.Item.Name == query {
			scores[i] += exactNameBonus
		}
		if scores[i] == 0 || len(best) >= limit && (limit <= 0 || scores[i] <= scores[best[limit-1]]) || !admits(e) {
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

// exactNameBonus puts first a tool whose name is the whole query.
const exactNameBonus = 1e4

// How much a term counts for, where not in full.
const (
	quotedWeight  = 0.5 // it is more likely an argument than what to do with it
	fillerWeight  = 0.4
	relatedWeight = 0.5
)

// minPrefixBytes is the length in bytes of the shortest term that stands for those that it begins.
const minPrefixBytes = 4

func (x *Index) score(query string) []float32 {
	scores, credited := make([]float32, len(x.tools)), make([]float32, len(x.tools))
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
			if seen[term] = true; x.filler[term] {
				weight *= fillerWeight
			}
			clear(credited) // a tool earns once for a word, by its best match
			own := x.postings[term]
			credit(own, weight*x.idf(len(own)))
			for _, relative := range append(x.prefixMatches(term), x.synonyms[term]...) {
				postings := x.postings[relative]
				credit(postings, weight*relatedWeight*x.idf(max(len(own), len(postings))))
			}
		}
	}
	read(unquoted(query), 1)
	read(query, quotedWeight)
	return scores
}

// unquoted drops what stands in quotes. An apostrophe within a word opens none.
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

// prefixMatches returns the terms that begin with term or that it begins with, such
// as "repo" and "repositori". They catch short forms, and what stemming misses.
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
