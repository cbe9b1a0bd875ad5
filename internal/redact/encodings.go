package redact

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf16"
)

// secretParts returns the secret, and the parts of it that may appear on their own: the token after
// a scheme, the password of Basic credentials, and each long line.
func secretParts(secret string) []string {
	secret = strings.TrimSpace(secret)
	all := []string{secret}
	if scheme, credential, ok := strings.Cut(secret, " "); ok && isScheme(scheme) {
		credential = strings.TrimSpace(credential)
		all = append(all, credential)
		if pair, err := base64.StdEncoding.DecodeString(credential); err == nil && strings.EqualFold(scheme, "basic") {
			_, password, _ := strings.Cut(string(pair), ":")
			all = append(all, password)
		}
	}
	// A key that spans lines is logged line by line.
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if line != secret && len(line) >= 16 && !strings.HasPrefix(line, "-----") {
			all = append(all, line)
		}
	}
	return all
}

// encodedForms returns secret itself and the forms in which common encoders write it: Go and JSON
// escapes, URL encoding, and base64. The result may contain duplicates.
func encodedForms(secret string) []string {
	quoted := strconv.Quote(secret)
	all := []string{secret, quoted[1 : len(quoted)-1]}

	// JSON encoders differ in which characters they write as \uXXXX.
	for _, mustEscape := range []func(rune) bool{
		func(rune) bool { return false },                                        // JavaScript
		func(r rune) bool { return r > '~' },                                    // Python
		func(r rune) bool { return strings.ContainsRune("<>&\u2028\u2029", r) }, // Go
	} {
		escaped := jsonEscape(secret, mustEscape)
		// Add the form for JSON nested in a JSON string, and that of encoders that escape slashes.
		all = append(all, escaped, jsonEscape(escaped, mustEscape), strings.ReplaceAll(escaped, "/", `\/`))
	}

	all = append(all, url.QueryEscape(secret), url.PathEscape(secret), url.User(secret).String())
	// URL encoders differ in which characters they keep, and in the case of their hex digits.
	for _, kept := range []string{"", "/", "!'()*"} {
		all = append(all, percentEncode(secret, kept, "%%%02X"), percentEncode(secret, kept, "%%%02x"))
	}

	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		whole := encoding.EncodeToString([]byte(secret))
		all = append(all, whole, strings.TrimRight(whole, "="))
		// Inside longer data, as in "user:password", the secret starts at one of
		// three offsets. The characters at its edges depend on its neighbors.
		for offset := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, offset), secret...))
			// Each base64 character holds 6 bits. Keep those whose bits all come from the secret.
			if core := encoded[(offset*8+5)/6 : (offset+len(secret))*8/6]; len(core) >= minEmbeddedLen {
				all = append(all, core)
			}
		}
	}
	return all
}

// jsonEscape escapes s for a JSON string. Characters for which mustEscape returns true are written
// as \uXXXX.
func jsonEscape(s string, mustEscape func(rune) bool) string {
	var b strings.Builder
	for _, r := range s {
		switch i := strings.IndexRune(escapedBytes, r); {
		case i >= 0:
			b.WriteByte('\\')
			b.WriteByte(escapeLetters[i])
		case r < ' ' || mustEscape(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&b, `\u%04x`, unit)
			}
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// percentEncode writes each byte of s with format, except for the unreserved characters of URLs and
// those in kept.
func percentEncode(s, kept, format string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if isAlnum(c) || strings.IndexByte("-_.~"+kept, c) >= 0 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, format, c)
		}
	}
	return b.String()
}
