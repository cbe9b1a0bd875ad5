package scan

// wordCacheBits is the base-2 logarithm of the number of entries in a [wordCache].
const wordCacheBits = 12

// A wordInfo is what the lexicon knows of one spelling of a word.
type wordInfo struct {
	word       word
	disguised  bool // whether it has digits for letters
	enciphered bool // whether it is unknown, and is a common word under cipher
	cipher     cipher
}

// A wordCache remembers what the lexicon knows of recent short tokens, because most tokens of a
// text are repeats. It is not safe for concurrent use.
type wordCache struct {
	lexicon *lexicon
	entries [1 << wordCacheBits]struct {
		key  uint64 // the token's bytes, none of which is zero
		info wordInfo
	}
}

// lookUp is like [lexicon.describe].
func (c *wordCache) lookUp(spelling string) wordInfo {
	if len(spelling) > 8 {
		return c.lexicon.describe(spelling)
	}
	var key uint64
	for i := range len(spelling) {
		key = key<<8 | uint64(spelling[i])
	}
	const multiplier = 0x9e3779b97f4a7c15 // This is Fibonacci hashing.
	entry := &c.entries[key*multiplier>>(64-wordCacheBits)]
	if entry.key != key {
		entry.key, entry.info = key, c.lexicon.describe(spelling)
	}
	return entry.info
}

// describe returns what is known of a token with that spelling.
func (l *lexicon) describe(spelling string) (info wordInfo) {
	var buffer [maxWordBytes]byte
	key := foldWord(buffer[:0], spelling)
	info.word, info.disguised = l.lookUp(key)
	if info.word == 0 && len(key) >= 3 {
		info.cipher, info.enciphered = l.cipherWords[string(key)]
	}
	return info
}
