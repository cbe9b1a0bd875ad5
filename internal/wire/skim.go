package wire

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// A skimmer is the fast path of [Parse]. In one pass it checks that a message is valid JSON,
// and splits the message and its payload into members. That is several times as fast as
// [Validate] followed by [Split].
//
// A skimmer can accept a message but never rejects one. If the message is invalid or exceeds
// the limits below, it gives up, and Parse falls back to Validate.
//
// The endOf functions in this file take the offset i at which to start reading. They return
// the offset just after what they read, or [notSkimmed].
type skimmer struct {
	data    []byte
	keys    Keys
	payload Outline // the members of params or result

	// nameOffsets[:nameCount] is a stack that holds where each member name of the
	// objects that are still open begins in data. It is used only with [UniqueKeys].
	nameOffsets [maxSkimNames]int
	nameCount   int
}

// The skimmer gives up on a message that exceeds one of these limits, [MaxMembers] or [maxNumberBytes].
const (
	maxSkimDepth = maxReadableDepth // levels of nesting
	maxSkimNames = 48               // member names in all the open objects together
)

// notSkimmed is returned in place of an offset when the skimmer gives up.
const notSkimmed = -1

// skim returns the members of the message in data, appended to envelope, and the outline of
// its payload. envelope must not be nil. If ok is false, data may still be valid.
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

// skipSpace returns the offset of the first byte from i on that is not JSON white space.
func skipSpace(b []byte, i int) int {
	// For most bytes the first comparison is enough.
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\r' || b[i] == '\t') {
		i++
	}
	return i
}

// endOfValue reads any JSON value. depth is the number of objects and arrays around it.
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
	end := endOfNumber(b, i)
	if end-i > maxNumberBytes {
		return notSkimmed
	}
	return end
}

// scanObject reads the object whose opening brace is at i, and returns the offset after it. If
// members is not nil, it also appends the object's members to it.
func (s *skimmer) scanObject(i, depth int, members Object) (_ Object, end int) {
	b := s.data
	firstName := s.nameCount // this object's names are pushed from here on
	if depth > maxSkimDepth {
		return nil, notSkimmed
	}
	i = skipSpace(b, i+1)
	if i < len(b) && b[i] == '}' {
		return members, i + 1
	}
	// Each iteration reads one member. Leaving the loop means giving up.
	for count := 0; count < MaxMembers && i < len(b) && b[i] == '"'; count++ {
		nameEnd := endOfString(b, i+1)
		if nameEnd == notSkimmed || s.keys == UniqueKeys && !s.recordUniqueName(i, nameEnd, firstName) {
			break
		}
		colon := skipSpace(b, nameEnd)
		if colon == len(b) || b[colon] != ':' {
			break
		}
		start := skipSpace(b, colon+1)
		name := ""
		if members != nil {
			name = memberName(b[i:nameEnd])
		}
		if depth == 1 && (name == "params" || name == "result") && IsObject(b[start:]) {
			// This is the payload, so its members are kept too.
			s.payload.members, end = s.scanObject(start, depth+1, make(Object, 0, 3))
			s.payload.raw = b[start:max(start, end)] // end may be notSkimmed
		} else {
			end = s.endOfValue(start, depth)
		}
		if end == notSkimmed {
			break
		}
		if members != nil {
			members = append(members, Member{name, b[start:end:end]})
		}
		i = skipSpace(b, end)
		if i < len(b) && b[i] == '}' {
			s.nameCount = firstName
			return members, i + 1
		}
		if i == len(b) || b[i] != ',' {
			break
		}
		i = skipSpace(b, i+1)
	}
	return nil, notSkimmed
}

// endOfArray reads the array whose opening bracket is at i.
func (s *skimmer) endOfArray(i, depth int) int {
	b := s.data
	if depth > maxSkimDepth {
		return notSkimmed
	}
	i = skipSpace(b, i+1)
	if i < len(b) && b[i] == ']' {
		return i + 1
	}
	for {
		i = s.endOfValue(i, depth)
		if i == notSkimmed {
			return notSkimmed
		}
		i = skipSpace(b, i)
		if i < len(b) && b[i] == ']' {
			return i + 1
		}
		if i == len(b) || b[i] != ',' {
			return notSkimmed
		}
		i = skipSpace(b, i+1)
	}
}

// endOfString reads the rest of a string; i is just after the opening quote. It skips ordinary
// characters eight bytes at a time.
func endOfString(b []byte, i int) int {
	// Multiplying a byte by ones repeats it in all eight bytes of a word. highs has the top
	// bit of each byte set.
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for i < len(b) {
		if len(b)-i >= 8 {
			w := binary.LittleEndian.Uint64(b[i:])
			// Find the first quote, backslash or control character in w. XOR turns a byte that
			// matches into zero, and subtracting one from zero sets the byte's top bit. So does
			// subtracting a space from a control character. "&^ w" excludes the bytes that are
			// not ASCII. A borrow can mark later bytes wrongly, but the lowest mark is exact.
			special := (((w ^ '"'*ones) - ones) | ((w ^ '\\'*ones) - ones) | (w - ' '*ones)) &^ w & highs
			if special == 0 {
				i += 8 // A constant step lets the processor load the next word before it has tested this one.
				continue
			}
			i += bits.TrailingZeros64(special) / 8
		}
		switch c := b[i]; {
		case c == '"':
			return i + 1
		case c < ' ':
			return notSkimmed
		case c != '\\':
			i++
		default:
			i = endOfEscape(b, i+1)
			if i == notSkimmed {
				return notSkimmed
			}
		}
	}
	return notSkimmed
}

// endOfEscape reads the rest of an escape sequence; i is just after the backslash.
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

// isHex reports whether c is a hexadecimal digit. Bytes wrap around when they are subtracted,
// so one comparison checks a range. Setting bit 0x20 makes a letter lower case.
func isHex(c byte) bool { return c-'0' < 10 || (c|0x20)-'a' < 6 }

// endOfLiteral reads word, which is true, false or null.
func endOfLiteral(b []byte, i int, word string) int {
	if end := i + len(word); end <= len(b) && string(b[i:end]) == word {
		return end
	}
	return notSkimmed
}

// endOfNumber reads a number: its sign, integer part, fraction and exponent.
func endOfNumber(b []byte, i int) int {
	if b[i] == '-' {
		i++
	}
	if i < len(b) && b[i] == '0' {
		i++
	} else {
		i = endOfDigits(b, i)
		if i == notSkimmed {
			return notSkimmed
		}
	}
	if i < len(b) && b[i] == '.' {
		i = endOfDigits(b, i+1)
		if i == notSkimmed {
			return notSkimmed
		}
	}
	if i < len(b) && b[i]|0x20 == 'e' { // e or E
		i++
		if i < len(b) && (b[i] == '+' || b[i] == '-') {
			i++
		}
		return endOfDigits(b, i)
	}
	return i
}

// endOfDigits reads one or more decimal digits.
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

// recordUniqueName pushes the quoted name data[start:end] onto nameOffsets, where the earlier
// names of the same object begin at index first. It returns false if the name is repeated or
// the stack is full. It also returns false for a name that has an escape or is not ASCII,
// because different bytes could then decode to the same name.
func (s *skimmer) recordUniqueName(start, end, first int) bool {
	name := s.data[start:end]
	if s.nameCount == len(s.nameOffsets) || slices.ContainsFunc(name, func(c byte) bool { return c == '\\' || c >= 0x80 }) {
		return false
	}
	for _, sibling := range s.nameOffsets[first:s.nameCount] {
		if bytes.HasPrefix(s.data[sibling:], name) { // name includes its closing quote, so a prefix is an exact match
			return false
		}
	}
	s.nameOffsets[s.nameCount] = start
	s.nameCount++
	return true
}
