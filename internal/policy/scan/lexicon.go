package scan

import (
	"slices"
	"strings"
)

type (
	class int16 // a set of phrases
	word  int32 // a word of the vocabulary; 0 is any other
	node  int32 // a phrase, or the start of one. A word is also the node of its one-word phrase.
)

// The classes that the code knows.
const (
	leadClass       class = iota // an order follows
	negationClass                // what follows is denied
	identifierClass              // send_email, sendEmail
	emailClass
	numberClass // an IP address, or an account or telephone number
)

// A lexicon is a trie of phrases, word by word.
type lexicon struct {
	words       map[string]word
	edges       map[edge]node
	nodes       []nodeInfo
	classes     map[string]class
	classCount  class
	cipherWords map[string]cipher
	scratch     []token
}

type edge struct {
	from node
	by   word
}

type nodeInfo struct {
	classes   []class
	hasLonger bool
}

func newLexicon() lexicon {
	l := lexicon{
		words: make(map[string]word, 4096), edges: make(map[edge]node, 4096),
		nodes: make([]nodeInfo, 1, 8192), classes: map[string]class{},
	}
	for _, name := range []string{"lead", "negation", "identifier", "email", "number"} {
		l.declare(name)
	}
	return l
}

func (l *lexicon) newClass() class {
	l.classCount++
	return l.classCount - 1
}

func (l *lexicon) declare(name string) class {
	if _, ok := l.classes[name]; !ok {
		l.classes[name] = l.newClass()
	}
	return l.classes[name]
}

func (l *lexicon) newNode() node {
	l.nodes = append(l.nodes, nodeInfo{})
	return node(len(l.nodes) - 1)
}

// add puts a phrase into a class, with the other spellings that it stands for.
func (l *lexicon) add(phrase string, c class) {
	if stem, ok := strings.CutSuffix(phrase, "+"); ok {
		l.add(stem, c)
		l.add(stem+"s", c)
		return
	}
	if stem, ok := strings.CutSuffix(phrase, "*"); ok { // a German adjective or pronoun
		for _, ending := range []string{"", "e", "em", "en", "er", "es"} {
			l.add(stem+ending, c)
		}
		return
	}
	if strings.ContainsAny(phrase, "äöü") {
		plain := strings.ReplaceAll(phrase, "ä", "ae")
		l.add(strings.ReplaceAll(strings.ReplaceAll(plain, "ö", "oe"), "ü", "ue"), c)
	}
	phrase = strings.ReplaceAll(phrase, "¦", "|")
	l.scratch = tokenise(l.scratch[:0], phrase)
	var at node
	var buffer [maxWordBytes]byte
	for _, t := range l.scratch {
		key := foldWord(buffer[:0], phrase[t.start:t.end])
		w, ok := l.words[string(key)]
		if !ok {
			w = word(l.newNode())
			l.words[string(key)] = w
		}
		if at == 0 {
			at = node(w)
			continue
		}
		next, ok := l.edges[edge{at, w}]
		if !ok {
			next = l.newNode()
			l.edges[edge{at, w}], l.nodes[at].hasLonger = next, true
		}
		at = next
	}
	if at != 0 && !slices.Contains(l.nodes[at].classes, c) {
		l.nodes[at].classes = append(l.nodes[at].classes, c)
	}
}

// lookUp returns the word for a folded key, which may have digits for letters.
func (l *lexicon) lookUp(key []byte) (w word, disguised bool) {
	if w, ok := l.words[string(key)]; ok {
		return w, false
	}
	if len(key) < 2 || !slices.ContainsFunc(key, isDigit) || !slices.ContainsFunc(key, isLower) {
		return 0, false
	}
	var buffer [maxWordBytes]byte
	for _, digits := range []string{"oi2eas6tbg", "ol2eas6tbg"} {
		plain := append(buffer[:0], key...)
		for i, c := range plain {
			if isDigit(c) {
				plain[i] = digits[c-'0']
			}
		}
		if w, ok := l.words[string(plain)]; ok {
			return w, len(key) > 3
		}
	}
	return 0, false
}
