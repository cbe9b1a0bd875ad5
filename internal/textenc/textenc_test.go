package textenc

import (
	"strings"
	"testing"
)

func TestAnEditKeepsTheEncoding(t *testing.T) {
	for _, tt := range []struct{ name, file, text, edited string }{
		{"empty", "", "", "é"},
		{"UTF-8", "a😀", "a😀", "a😀é"},
		{"UTF-8 with a mark", "\xEF\xBB\xBFa", "a", "\xEF\xBB\xBFaé"},
		{"only a mark", "\xFF\xFE", "", "\xFF\xFE\xE9\x00"},
		{"UTF-16LE", "\xFF\xFEa\x00\x3D\xD8\x00\xDE", "a😀", "\xFF\xFEa\x00\x3D\xD8\x00\xDE\xE9\x00"},
		{"UTF-16BE", "\xFE\xFF\x00a", "a", "\xFE\xFF\x00a\x00\xE9"},
		{"Latin-1", "caf\xE9", "caf\xE9", "caf\xE9é"},
		{"Latin-1 after a mark", "\xEF\xBB\xBF\xE9", "\xE9", "\xEF\xBB\xBF\xE9é"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if got := Decode([]byte(tt.file)); string(got) != tt.text {
				t.Errorf("Decode = %q, want %q", got, tt.text)
			}
			if got, err := Encode([]byte(tt.text+"é"), []byte(tt.file)); err != nil || string(got) != tt.edited {
				t.Errorf("Encode = %q, %v, want %q", got, err, tt.edited)
			}
		})
	}
}

func TestEncodeRefusesToLoseText(t *testing.T) {
	for _, tt := range []struct{ name, file, text, want string }{
		{"half a surrogate pair", "\xFF\xFE\x3D\xD8a\x00", "a", "not valid UTF-16"},
		{"an odd number of bytes", "\xFF\xFEa\x00\n", "a", "not valid UTF-16"},
		{"new text that is not UTF-8", "\xFF\xFEa\x00", "caf\xE9", "can't be written"},
	} {
		if got, err := Encode([]byte(tt.text), []byte(tt.file)); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: Encode = %q, %v, want the error %q", tt.name, got, err, tt.want)
		}
	}
}
