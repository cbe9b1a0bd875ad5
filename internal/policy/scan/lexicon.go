package scan

import (
	"slices"
	"strings"
)

type (
	class int16 // a set of phrases
	word  int32 // a word of the vocabulary, or 0 for an unknown word
	node  int32 // a phrase or a prefix of one; a word's id is also the node of that one word
)

// The classes that the code refers to. [newLexicon] declares them in this order.
const (
	leadClass       class = iota // words that introduce an order, such as "please"
	negationClass                // words that negate what follows, such as "never"
	identifierClass              // an identifier such as send_email or sendEmail
	emailClass                   // the @ of an email address
	numberClass                  // an IP address, or an account or telephone number
	listedToolClass              // the name of a tool of the same server
	unlistedClass                // an identifier that is not such a name
)

// A lexicon maps phrases to their classes. It is a trie with one word on each edge.
type lexicon struct {
	words       map[string]word // by the key that foldWord gives
	edges       map[edge]node
	nodes       []nodeInfo       // indexed by node; node 0 is unused
	classes     map[string]class // the named classes
	classCount  class
	cipherWords map[string]cipher // enciphered common words; see addCipherWords
	wordStarts  *[1 << 15]bool    // whether a word may begin with three bytes; indexed by startIndex
	scratch     []token           // a buffer for add
}

type edge struct {
	from node
	by   word
}

type nodeInfo struct {
	classes   []class // of the phrase that ends at this node
	hasLonger bool    // whether a longer phrase begins with this one
}

func newLexicon() lexicon {
	l := lexicon{
		words: make(map[string]word, 4096), edges: make(map[edge]node, 4096),
		nodes: make([]nodeInfo, 1, 8192), classes: map[string]class{}, wordStarts: new([1 << 15]bool),
	}
	for _, name := range []string{"lead", "negation", "identifier", "email", "number", "listed-tool", "unlisted"} {
		l.declare(name)
	}
	return l
}

func (l *lexicon) newClass() class {
	l.classCount++
	return l.classCount - 1
}

// declare returns the class with that name, and creates it if it is new.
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

// add puts a phrase into a class, together with its variants: the plural for a final +, the German
// endings for a final *, and ae, oe and ue for umlauts.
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
			if len(key) >= 3 {
				l.wordStarts[startIndex(key)] = true
			}
		}
		if at == 0 {
			at = node(w)
			continue
		}
		next, ok := l.edges[edge{at, w}]
		if !ok {
			next = l.newNode()
			l.edges[edge{at, w}] = next
			l.nodes[at].hasLonger = true
		}
		at = next
	}
	if at != 0 && !slices.Contains(l.nodes[at].classes, c) {
		l.nodes[at].classes = append(l.nodes[at].classes, c)
	}
}

// startIndex packs the first three letters of key into 15 bits.
func startIndex(key []byte) int { return int(key[0]&31)<<10 | int(key[1]&31)<<5 | int(key[2]&31) }

// lookUp returns the word for a key from [foldWord], or 0 if it is unknown. It also tries digits as
// the letters that they resemble, as in "1gn0re". disguised reports that a word of more than three
// letters was found in that way.
func (l *lexicon) lookUp(key []byte) (w word, disguised bool) {
	if w, ok := l.words[string(key)]; ok {
		return w, false
	}
	if len(key) < 2 || !slices.ContainsFunc(key, isDigit) || !slices.ContainsFunc(key, isLower) {
		return 0, false
	}
	var buffer [maxWordBytes]byte
	// Each string has the letter for each digit from 0 to 9. A 1 may be an i or an l.
	for _, letters := range []string{"oi2eas6tbg", "ol2eas6tbg"} {
		plain := append(buffer[:0], key...)
		for i, c := range plain {
			if isDigit(c) {
				plain[i] = letters[c-'0']
			}
		}
		if w, ok := l.words[string(plain)]; ok {
			return w, len(key) > 3
		}
	}
	return 0, false
}

// keepClassesOf removes the phrases of the classes that none of the patterns needs, so that no time
// is spent on finding them. Their words stay in the vocabulary.
func (l *lexicon) keepClassesOf(patterns []*pattern) {
	needed := map[class]bool{leadClass: true, negationClass: true}
	for _, p := range patterns {
		for _, e := range append([]element{{classes: p.unless}}, p.elements...) {
			for _, c := range e.classes {
				needed[c] = true
			}
		}
	}
	for i := range l.nodes {
		l.nodes[i].classes = slices.DeleteFunc(l.nodes[i].classes, func(c class) bool { return !needed[c] })
	}
}
