package search

import (
	"strings"

	"github.com/kljensen/snowball/english"
)

// stem returns what the forms of an English word share, or "" for a word that
// says nothing about a tool.
func stem(word string) string {
	switch word {
	case "could", "would", "please", "need", "want", "like", "help", "also", "us", "d", "ll", "m", "re", "ve":
		return ""
	case "on", "off", "up", "down", "out", "all", "not", "no": // they tell turn_on from turn_off
		return word
	}
	if english.IsStopWord(word) {
		return ""
	}
	return english.Stem(word, true)
}

// fillerWords are common in requests of every kind. Tools' own text has too few
// of them for their rarity there to show that they say little.
const fillerWords = `provide give tell know show let try look interested wondering possible able specific particular certain
	various different information details use make sure good great best really currently well way something anything thing
	hi hello hey thanks kindly assist based related regarding including available might may must new one get find`

// synonymWords has a line for each set of words that tools use for one thing.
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

func fillerTerms() map[string]bool {
	terms := map[string]bool{}
	for word := range strings.FieldsSeq(fillerWords) {
		terms[stem(word)] = true
	}
	return terms
}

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
