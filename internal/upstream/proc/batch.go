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
	// /d skips AutoRun commands, /e:on enables the syntax that batchQuote uses for a percent sign,
	// /v:off disables !NAME! expansion, and /s removes only the outer quotes.
	return `cmd.exe /d /e:on /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}

// batchQuote quotes one argument so that cmd.exe treats none of it as syntax.
func batchQuote(arg string) string {
	const plain = `abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/\@+`
	if arg != "" && strings.Trim(arg, plain) == "" {
		return arg
	}
	var b strings.Builder
	b.WriteByte('"')
	// Backslashes before a quote are doubled, for the program that the batch file starts.
	backslashes := 0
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
