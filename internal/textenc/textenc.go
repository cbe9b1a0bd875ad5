// Package textenc converts between the bytes of a user's file and UTF-8 text. A file is UTF-8,
// unless its byte order mark says that it is UTF-16. Nothing is guessed.
//
// Everything that reads such a file calls [Decode]. Code that writes it back calls [Encode].
package textenc

import (
	"bytes"
	"errors"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8 without a byte order mark. Bytes of a UTF-8 file that are not valid
// UTF-8 are returned unchanged, so that an edit can write them back.
func Decode(data []byte) []byte {
	// This cannot fail: the UTF-16 decoder replaces damaged input with U+FFFD.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

// Encode returns text in the encoding of original, which is the content of the file that text
// will replace. It fails if the result would lose a part of original or of text.
func Encode(text, original []byte) ([]byte, error) {
	if !bytes.Equal(encodeLike(Decode(original), original), original) {
		return nil, errors.New("it is not valid UTF-16, so an edit would lose text; save it as UTF-8")
	}
	data := encodeLike(text, original)
	if !bytes.Equal(Decode(data), text) {
		return nil, errors.New("the new text can't be written in the file's encoding; save the file as UTF-8")
	}
	return data, nil
}

// encodeLike gives text the byte order mark of original, if it has one, and the encoding that the
// mark stands for.
func encodeLike(text, original []byte) []byte {
	for mark, enc := range map[string]encoding.Encoding{
		"\xEF\xBB\xBF": encoding.Nop,
		"\xFF\xFE":     unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"\xFE\xFF":     unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	} {
		if bytes.HasPrefix(original, []byte(mark)) {
			encoded, _ := enc.NewEncoder().Bytes(text) // Encode checks the result by decoding it.
			return append([]byte(mark), encoded...)
		}
	}
	return text
}
