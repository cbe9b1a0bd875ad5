package proc

import (
	"fmt"
	"path/filepath"
	"strings"
)

func isBatch(path string) bool {
	ext := filepath.Ext(path)
	return strings.EqualFold(ext, ".cmd") || strings.EqualFold(ext, ".bat")
}

// batchCommandLine returns the command line that has cmd.exe run a batch file,
// args[0], with the other args as plain text. The usual Windows quoting isn't
// enough: cmd.exe would act on & and | and expand %NAME%.
func batchCommandLine(args []string) (string, error) {
	words := make([]string, len(args))
	for i, arg := range args {
		if strings.ContainsAny(arg, "\r\n\x00") {
			return "", fmt.Errorf("argument %d holds a line break or NUL, which a batch file can't receive", i)
		}
		words[i] = batchQuote(arg)
	}
	// No AutoRun commands, extensions on for batchQuote, no !NAME! expansion,
	// and only the outer quotes removed.
	return `cmd.exe /d /e:on /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}

func batchQuote(arg string) string {
	const plain = `abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/\@+`
	if arg != "" && strings.Trim(arg, plain) == "" {
		return arg
	}
	var b strings.Builder
	b.WriteByte('"')
	backslashes := 0 // doubled before a quote, for the program that the batch file starts
	for _, c := range []byte(arg) {
		switch c {
		case '"':
			b.WriteString(strings.Repeat(`\`, backslashes) + `""`)
		case '%':
			// A percent sign has no escape. Following it with an empty slice
			// of %cd% keeps it from opening a variable's name.
			b.WriteString(`%%cd:~,%`)
		default:
			b.WriteByte(c)
		}
		if c == '\\' {
			backslashes++
		} else {
			backslashes = 0
		}
	}
	b.WriteString(strings.Repeat(`\`, backslashes) + `"`)
	return b.String()
}
