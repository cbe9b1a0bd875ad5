// Package search ranks tools for a query in plain words. [NewIndex] builds an index in memory,
// [Index.Search] ranks its tools with BM25F, and [Signature] describes a result in one short line.
package search

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// The fields of a tool that are searched.
const (
	nameField = iota
	toolsetField
	descriptionField
	parameterField
	fieldCount
)

// BM25F's parameters. docs/tool-search.md says how they were chosen.
const (
	nameWeight      = 4
	parameterWeight = 0.3
	saturation      = 2    // k1
	lengthPenalty   = 0.75 // b
)

// maxFieldBytes limits how much of each field is indexed, because the server controls its size.
const maxFieldBytes = 4 << 10

// An Index ranks a fixed set of tools. It never changes after [NewIndex], so it is safe for
// concurrent use.
type Index struct {
	tools    []*registry.Entry
	postings map[string][]posting // by term
	terms    []string             // the keys of postings, sorted for prefix search
	filler   map[string]bool      // see fillerWords
	synonyms map[string][]string  // see synonymWords
}

// A posting records that a term occurs in a tool.
type posting struct {
	tool  int32   // an index into Index.tools
	score float32 // the term's weighted and saturated frequency, between 0 and 1
}

// A document is the terms of each field of one tool.
type document [fieldCount][]string

// NewIndex indexes tools. Of two tools with the same score, the earlier one ranks first.
func NewIndex(tools []*registry.Entry) *Index {
	// First, split each field into terms, and measure each field's mean length.
	stems := map[string]string{} // a cache, because stemming is slow
	documents := make([]document, len(tools))
	var meanLength [fieldCount]float64
	for i, e := range tools {
		for field, text := range fieldsOf(e) {
			for word := range words(text[:min(len(text), maxFieldBytes)]) {
				term, known := stems[word]
				if !known {
					term = stem(word)
					stems[word] = term
				}
				if term != "" {
					documents[i][field] = append(documents[i][field], term)
				}
			}
			meanLength[field] += float64(len(documents[i][field])) / float64(len(tools))
		}
	}

	// Then score each term of each tool. A match counts for less in a field that is
	// longer than the mean.
	x := &Index{tools: tools, postings: map[string][]posting{}, filler: fillerTerms(), synonyms: synonymTerms()}
	weights := [fieldCount]float64{nameField: nameWeight, toolsetField: 1, descriptionField: 1, parameterField: parameterWeight}
	frequencies := map[string]float64{}
	for i, d := range documents {
		clear(frequencies)
		for field, terms := range d {
			for _, term := range terms {
				frequencies[term] += weights[field] / (1 - lengthPenalty + lengthPenalty*float64(len(terms))/meanLength[field])
			}
		}
		for term, frequency := range frequencies {
			x.postings[term] = append(x.postings[term], posting{int32(i), float32(frequency / (frequency + saturation))})
		}
	}
	x.terms = slices.Sorted(maps.Keys(x.postings))
	return x
}

// fieldsOf returns the text of each searched field of a tool.
func fieldsOf(e *registry.Entry) [fieldCount]string {
	definition := e.Definition(true)
	var parameters strings.Builder
	for _, property := range definition.Object("inputSchema").Object("properties") {
		schema := wire.Fields(property.Value)
		parameters.WriteString(property.Name + " " + schema.Text("description") + " " + string(schema.Get("enum")) + " ")
	}
	title := definition.Text("title") + " " + definition.Object("annotations").Text("title")
	return [fieldCount]string{
		nameField:        e.BaseName(),
		toolsetField:     strings.TrimPrefix(e.Toolset, "mcp-"),
		descriptionField: title + " " + e.Description(),
		parameterField:   parameters.String(),
	}
}

// idf returns the inverse document frequency of a term that occurs in n tools.
func (x *Index) idf(n int) float32 {
	return float32(math.Log(1 + (float64(len(x.tools)-n)+0.5)/(float64(n)+0.5)))
}
