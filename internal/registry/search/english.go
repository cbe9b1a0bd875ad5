package search

import (
	"strings"

	"github.com/kljensen/snowball/english"
)

// stem returns the stem of a lower-case English word, which is the term that is indexed. It returns
// "" for a stop word, which says nothing about a tool.
func stem(word string) string {
	switch word {
	case "could", "would", "please", "need", "want", "like", "help", "also", "us", "d", "ll", "m", "re", "ve":
		return ""
	case "on", "off", "up", "down", "out", "all", "not", "no": // Kept, to distinguish turn_on from turn_off.
		return word
	}
	if english.IsStopWord(word) {
		return ""
	}
	return english.Stem(word, true)
}

// fillerWords are common in requests of every kind, so they get a lower weight. They are rare in
// tools' own text, so the inverse document frequency alone would rate them as informative.
const fillerWords = `provide give tell know show let try look interested wondering possible able specific particular certain
	various different information details use make sure good great best really currently well way something anything thing
	hi hello hey thanks kindly assist based related regarding including available might may must new one get find`

// synonymWords has one line for each set of words that tools use with the same meaning.
const synonymWords = `get fetch retrieve read obtain
	list show display enumerate
	search find lookup discover locate
	create add make generate new
	delete remove erase clear
	update edit modify change
	run execute invoke
	start launch begin
	stop terminate kill cancel
	send post publish
	save store write
	check verify validate
	convert transform
	analyze analysis analyse
	calculate compute
	recommend suggest
	summary summarize
	latest recent
	image picture photo
	folder directory
	email mail
	document doc
	db database
	website webpage site url
	buy purchase shop
	price cost
	trip travel
	job career
	movie film
	song music`

// fillerTerms returns the stems of [fillerWords] as a set.
func fillerTerms() map[string]bool {
	terms := map[string]bool{}
	for word := range strings.FieldsSeq(fillerWords) {
		terms[stem(word)] = true
	}
	return terms
}

// synonymTerms maps the stem of each of the [synonymWords] to all the stems on its line.
func synonymTerms() map[string][]string {
	synonyms := map[string][]string{}
	for line := range strings.Lines(synonymWords) {
		terms := strings.Fields(line)
		for i, word := range terms {
			terms[i] = stem(word)
			synonyms[terms[i]] = terms
		}
	}
	return synonyms
}
