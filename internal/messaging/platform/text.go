package platform

import "unicode/utf16"

// UTF16Len returns the length of text in UTF-16 code units, which is how several platforms measure
// a message.
func UTF16Len(text string) (n int) {
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}
