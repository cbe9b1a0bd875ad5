package wire

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// A skimmer proves a message to be valid JSON in one pass, and splits its two
// outer levels on the way. It is several times as fast as [Validate], and only
// ever says yes: whatever is wrong or unusual is left for Validate to judge.
type skimmer struct {
	data    []byte
	keys    Keys
	payload Outline // of params or result

	// Where the names begin that the open objects have so far, under [UniqueKeys].
	nameOffsets [maxSkimNames]int
	nameCount   int
}

// Beyond these a message is unusual.
const (
	maxSkimDepth = 200
	maxSkimNames = 48
)

// notSkimmed is returned in place of the offset at which a value ends.
const notSkimmed = -1

// skim returns the members of a message, appended to envelope, and its payload's outline.
func skim(data []byte, keys Keys, envelope Object) (_ Object, payload Outline, ok bool) {
	s := skimmer{data: data, keys: keys}
	if len(data) == 0 || data[0] != '{' {
		return nil, Outline{}, false
	}
	envelope, end := s.scanObject(0, 1, envelope)
	if end == notSkimmed || skipSpace(data, end) != len(data) {
		return nil, Outline{}, false
	}
	return envelope, s.payload, true
}

func skipSpace(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\r' || b[i] == '\t') {
		i++
	}
	return i
}

func (s *skimmer) endOfValue(i, depth int) int {
	b := s.data
	if i >= len(b) {
		return notSkimmed
	}
	switch b[i] {
	case '"':
		return endOfString(b, i+1)
	case '{':
		_, end := s.scanObject(i, depth+1, nil)
		return end
	case '[':
		return s.endOfArray(i, depth+1)
	case 't':
		return endOfLiteral(b, i, "true")
	case 'f':
		return endOfLiteral(b, i, "false")
	case 'n':
		return endOfLiteral(b, i, "null")
	}
	return endOfNumber(b, i)
}

// scanObject appends to members, unless that is nil.
func (s *skimmer) scanObject(i, depth int, members Object) (_ Object, end int) {
	b := s.data
	siblings := s.nameCount
	if depth > maxSkimDepth {
		return nil, notSkimmed
	}
	if i = skipSpace(b, i+1); i < len(b) && b[i] == '}' {
		return members, i + 1
	}
	for i < len(b) && b[i] == '"' {
		nameEnd := endOfString(b, i+1)
		if nameEnd == notSkimmed || s.keys == UniqueKeys && !s.recordUniqueName(i, nameEnd, siblings) {
			break
		}
		colon := skipSpace(b, nameEnd)
		if colon == len(b) || b[colon] != ':' {
			break
		}
		start, name := skipSpace(b, colon+1), ""
		if members != nil {
			name = memberName(b[i:nameEnd])
		}
		if depth == 1 && (name == "params" || name == "result") && IsObject(b[start:]) {
			s.payload.members, end = s.scanObject(start, depth+1, make(Object, 0, 3))
			s.payload.raw = b[start:max(start, end)]
		} else {
			end = s.endOfValue(start, depth)
		}
		if end == notSkimmed {
			break
		}
		if members != nil {
			members = append(members, Member{name, b[start:end:end]})
		}
		if i = skipSpace(b, end); i < len(b) && b[i] == '}' {
			s.nameCount = siblings
			return members, i + 1
		} else if i == len(b) || b[i] != ',' {
			break
		}
		i = skipSpace(b, i+1)
	}
	return nil, notSkimmed
}

func (s *skimmer) endOfArray(i, depth int) int {
	b := s.data
	if depth > maxSkimDepth {
		return notSkimmed
	}
	if i = skipSpace(b, i+1); i < len(b) && b[i] == ']' {
		return i + 1
	}
	for {
		if i = s.endOfValue(i, depth); i == notSkimmed {
			return notSkimmed
		}
		if i = skipSpace(b, i); i < len(b) && b[i] == ']' {
			return i + 1
		} else if i == len(b) || b[i] != ',' {
			return notSkimmed
		}
		i = skipSpace(b, i+1)
	}
}

// endOfString starts after the opening quote, and looks at eight bytes at a time.
func endOfString(b []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for i < len(b) {
		if len(b)-i >= 8 {
			w := binary.LittleEndian.Uint64(b[i:])
			// The lowest bit of this is in the first quote, backslash or control character.
			special := (((w ^ '"'*ones) - ones) | ((w ^ '\\'*ones) - ones) | (w - ' '*ones)) &^ w & highs
			if i += bits.TrailingZeros64(special) / 8; special == 0 {
				continue
			}
		}
		switch c := b[i]; {
		case c == '"':
			return i + 1
		case c < ' ':
			return notSkimmed
		case c != '\\':
			i++
		default:
			if i = endOfEscape(b, i+1); i == notSkimmed {
				return notSkimmed
			}
		}
	}
	return notSkimmed
}

func endOfEscape(b []byte, i int) int {
	if i == len(b) {
		return notSkimmed
	}
	switch b[i] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 1
	case 'u':
		if len(b)-i > 4 && isHex(b[i+1]) && isHex(b[i+2]) && isHex(b[i+3]) && isHex(b[i+4]) {
			return i + 5
		}
	}
	return notSkimmed
}

func isHex(c byte) bool { return c-'0' < 10 || (c|0x20)-'a' < 6 }

func endOfLiteral(b []byte, i int, word string) int {
	if end := i + len(word); end <= len(b) && string(b[i:end]) == word {
		return end
	}
	return notSkimmed
}

func endOfNumber(b []byte, i int) int {
	if b[i] == '-' {
		i++
	}
	if i < len(b) && b[i] == '0' {
		i++
	} else if i = endOfDigits(b, i); i == notSkimmed {
		return notSkimmed
	}
	if i < len(b) && b[i] == '.' {
		if i = endOfDigits(b, i+1); i == notSkimmed {
			return notSkimmed
		}
	}
	if i < len(b) && b[i]|0x20 == 'e' {
		if i++; i < len(b) && (b[i] == '+' || b[i] == '-') {
			i++
		}
		return endOfDigits(b, i)
	}
	return i
}

func endOfDigits(b []byte, start int) int {
	i := start
	for i < len(b) && b[i]-'0' < 10 {
		i++
	}
	if i == start {
		return notSkimmed
	}
	return i
}

// recordUniqueName notes the name of a member, whose earlier siblings are noted from first on.
// Only plain names can be compared as bytes.
func (s *skimmer) recordUniqueName(start, end, first int) bool {
	name := s.data[start:end]
	if s.nameCount == len(s.nameOffsets) || slices.ContainsFunc(name, func(c byte) bool { return c == '\\' || c >= 0x80 }) {
		return false
	}
	for _, sibling := range s.nameOffsets[first:s.nameCount] {
		if bytes.HasPrefix(s.data[sibling:], name) { // the closing quote is part of it
			return false
		}
	}
	s.nameOffsets[s.nameCount] = start
	s.nameCount++
	return true
}
