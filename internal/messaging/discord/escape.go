package discord

import (
	"strings"
	"unicode"
)

// escape puts a backslash before each character that Discord would read as Markdown, a mention or a
// timestamp. Each decision depends only on the preceding text, so escaping a prefix never gives a
// longer result than escaping the whole text, as [platform.Adapter] requires of Fits.
func escape(text string) string {
	var out strings.Builder
	line, word := 0, 0 // where the line's first word and the current word begin
	inLink := false
	for i, r := range text {
		// Nothing is escaped inside a link, where Discord would show the backslashes.
		inLink = (inLink || strings.HasSuffix(text[:i], "https://") || strings.HasSuffix(text[:i], "http://")) && isLinkCharacter(r)
		switch {
		case inLink:
		// Escape inline markup, a block marker at the start of a line, and the dot of a numbered
		// list item.
		case strings.ContainsRune("\\*_~`|<[", r),
			i == line && strings.ContainsRune("#->+", r),
			r == '.' && word == line && i > line && isNumber(text[line:i]):
			out.WriteByte('\\')
		}
		out.WriteRune(r)
		if unicode.IsSpace(r) {
			word = i + len(string(r))
			if r == '\n' || r == '\r' || i == line {
				line = word
			}
		}
	}
	return out.String()
}

func isLinkCharacter(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-._~:/?#@!$&+,;=%()", r)
}

// isNumber reports whether text could be the number of a list item.
func isNumber(text string) bool { return len(text) <= 10 && strings.Trim(text, "0123456789") == "" }
