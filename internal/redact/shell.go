package redact

import "strings"

// ShellWord returns text as one word of a command that a person may paste into a POSIX shell.
func ShellWord(text string) string {
	needsQuotes := func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./", r)
	}
	if !strings.ContainsFunc(text, needsQuotes) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
