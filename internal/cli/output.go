package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/talaria-mcp/talaria/internal/redact"
)

// eprintf writes a message to stderr, followed by a line break. Secrets and terminal escapes are
// removed.
func (c *cli) eprintf(format string, args ...any) {
	fmt.Fprintln(c.stderr, redact.Printable(c.redactor.String(fmt.Sprintf(format, args...))))
}

// printf writes a line of a command's output for people, without terminal escapes. It goes to
// stdout, or to stderr if --json reserves stdout.
func (c *cli) printf(format string, args ...any) {
	if c.json {
		c.eprintf(format, args...)
		return
	}
	fmt.Fprintln(c.stdout, redact.Printable(fmt.Sprintf(format, args...)))
}

// onStderr runs show, and sends what it prints to stderr. It is for a command whose stdout has other data.
func (c *cli) onStderr(show func()) {
	stdout := c.stdout
	c.stdout = c.stderr
	show()
	c.stdout = stdout
}

// printField prints one indented line of a preview, unless it is empty.
func (c *cli) printField(label, text string) {
	if text != "" {
		c.printf("  %-10s %s", label+":", strings.ReplaceAll(text, "\n", `\n`))
	}
}

// printJSONIfRequested prints a report if --json was given, and otherwise does nothing.
func (c *cli) printJSONIfRequested(report any) error {
	if !c.json {
		return nil
	}
	return c.printJSON(report)
}

// printJSON writes a report as indented JSON. Raw values keep their digits and order.
func (c *cli) printJSON(report any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(report); err != nil {
		return err
	}
	_, err := c.stdout.WriteString(redact.PrintableJSON([]byte(text.String())))
	return err
}

// toUTC converts a report's times in place. JSON output has its times in UTC, as the logs do.
func toUTC(times ...*time.Time) {
	for _, t := range times {
		*t = t.UTC()
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// terminalSize returns a terminal's columns and rows, or zeros for anything else.
func terminalSize(f *os.File) (columns, rows int) {
	columns, rows, err := term.GetSize(int(f.Fd()))
	if err != nil {
		return 0, 0
	}
	return columns, rows
}

// The least width of a table's last column on a terminal, and its width in a pipe.
const (
	minLastColumn   = 24
	pipedLastColumn = 200
)

// printTable aligns rows, the first being the heading. Each cell is one line,
// and the last is cut to fit a terminal.
func (c *cli) printTable(rows [][]string) {
	last := len(rows[0]) - 1
	widths := make([]int, last) // of all columns but the last, with two spaces after each
	used := 0
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], utf8.RuneCountInString(redact.OneLine(row[i], 0))+2)
		}
		used += widths[i]
	}
	room := pipedLastColumn
	if columns, _ := terminalSize(c.stdout); columns > 0 {
		room = max(minLastColumn, columns-used)
	}
	for _, row := range rows {
		var line strings.Builder
		for i, width := range widths {
			fmt.Fprintf(&line, "%-*s", width, redact.OneLine(row[i], 0))
		}
		c.printf("%s", strings.TrimRight(line.String()+redact.OneLine(row[last], room), " "))
	}
}

// pluralize formats a number with a noun, as in "1 tool" or "2 tools".
func pluralize(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// indent puts prefix before each line of text, and drops trailing line breaks.
func indent(text, prefix string) string {
	return prefix + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+prefix)
}
