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

// say writes a line that is not data to stderr, without secrets or terminal escapes.
func (c *cli) say(format string, args ...any) {
	fmt.Fprintln(c.stderr, redact.Printable(c.redactor.String(fmt.Sprintf(format, args...))))
}

// print writes a line of a report for people, without terminal escapes. It goes
// to stdout, unless that is kept for JSON.
func (c *cli) print(format string, args ...any) {
	if c.json {
		c.say(format, args...)
		return
	}
	fmt.Fprintln(c.stdout, redact.Printable(fmt.Sprintf(format, args...)))
}

// printField prints one indented line of a preview, unless it is empty.
func (c *cli) printField(label, text string) {
	if text != "" {
		c.print("  %-10s %s", label+":", strings.ReplaceAll(text, "\n", `\n`))
	}
}

// conclude prints what a command changed, if JSON was asked for.
func (c *cli) conclude(report any) error {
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

// toUTC prepares a report's times: in JSON they are in UTC, as in the logs.
func toUTC(times ...*time.Time) {
	for _, t := range times {
		*t = t.UTC()
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// sizeOf returns a terminal's columns and rows, or zeros for anything else.
func sizeOf(f *os.File) (columns, rows int) {
	columns, rows, err := term.GetSize(int(f.Fd()))
	if err != nil {
		return 0, 0
	}
	return columns, rows
}

// Widths of a table's last column.
const (
	minLastColumn   = 24
	pipedLastColumn = 200
)

// printTable aligns rows, the first being the heading. Each cell is one line,
// and the last is cut to fit a terminal.
func (c *cli) printTable(rows [][]string) {
	last := len(rows[0]) - 1
	widths, used := make([]int, last), 0
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], utf8.RuneCountInString(redact.OneLine(row[i], 0))+2)
		}
		used += widths[i]
	}
	room := pipedLastColumn
	if columns, _ := sizeOf(c.stdout); columns > 0 {
		room = max(minLastColumn, columns-used)
	}
	for _, row := range rows {
		var line strings.Builder
		for i, width := range widths {
			fmt.Fprintf(&line, "%-*s", width, redact.OneLine(row[i], 0))
		}
		c.print("%s", strings.TrimRight(line.String()+redact.OneLine(row[last], room), " "))
	}
}

// count writes "1 tool" or "2 tools".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func indent(text, prefix string) string {
	return prefix + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+prefix)
}
