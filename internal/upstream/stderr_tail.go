package upstream

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/redact"
)

const (
	tailLines = 12 // lines that are kept from the end
	// errorLines is how many lines are kept from an error's first, since its details often follow.
	errorLines = 4
	// errorLineRunes is how much of a line is searched for an error, and is shown as the cause of an exit.
	errorLineRunes = 300
	// errorLineAge is how long before an exit a line may have been written, to count as its cause.
	errorLineAge = 30 * time.Second
)

var (
	// exceptionLine matches the line that names an uncaught error in Node.js, Python, Java, Go or Rust.
	exceptionLine = regexp.MustCompile(`(Error|Exception)( \[\w+\])?: |^(panic|fatal error): | panicked at `)
	// complaintLine matches a line in which a program says in its own words that something failed.
	complaintLine = regexp.MustCompile(`(?i)\b(error|fatal|failed|cannot|missing|denied|not found)\b`)
)

// A stderrTail is what is kept of one process's stderr: its last lines, and the lines of its latest
// error, which a long stack trace may have pushed out of those. [stderrLog.mu] guards it.
type stderrTail struct {
	lines  []string
	count  int // of all the lines that were added
	lastAt time.Time

	errorLines  []string
	errorNumber int // how many lines came before errorLines
	errorAt     time.Time
	isException bool
}

func (t *stderrTail) add(line string, now time.Time) {
	// The frames and source lines of a stack trace are indented. Python draws a border beside a
	// group of exceptions.
	start := line[:min(len(line), errorLineRunes)]
	isHeading := start[0] != ' ' && start[0] != '\t' || strings.HasPrefix(strings.TrimLeft(start, " "), "| ")
	isException := isHeading && exceptionLine.MatchString(start)
	if isException || isHeading && !t.continuesError(line, now) && complaintLine.MatchString(start) {
		t.errorLines, t.errorNumber, t.errorAt, t.isException = nil, t.count, now, isException
	}
	if !t.errorAt.IsZero() && len(t.errorLines) < errorLines {
		t.errorLines = append(t.errorLines, line)
	}
	t.lines = append(t.lines[max(0, len(t.lines)-tailLines+1):], line)
	t.count++
	t.lastAt = now
}

// continuesError reports whether a line only comments on the latest error, as what follows an
// exception does, and as each line of npm's report does after its first.
func (t *stderrTail) continuesError(line string, now time.Time) bool {
	if now.Sub(t.errorAt) > errorLineAge {
		return false
	}
	return t.isException || strings.HasPrefix(line, "npm ") && strings.HasPrefix(t.errorLines[0], "npm ")
}

// A stderrReport is what a process's stderr says about its failure.
type stderrReport struct {
	cause string   // the line that most likely says why it exited, or ""
	lines []string // its last lines, after those of the cause if that is further up
}

// reportExit returns the report on a process that exited at the given time.
func (t *stderrTail) reportExit(exited time.Time) stderrReport {
	report := stderrReport{lines: slices.Clone(t.lines)}
	switch {
	case exited.Sub(t.errorAt) <= errorLineAge:
		report.cause = t.errorLines[0]
		above := t.count - len(t.lines) - t.errorNumber // lines from the error's first up to the tail
		if above > len(t.errorLines) {
			report.lines = slices.Concat(t.errorLines, []string{fmt.Sprintf("[lines left out: %d]", above-len(t.errorLines))}, t.lines)
		} else if above > 0 {
			report.lines = slices.Concat(t.errorLines[:above], t.lines)
		}
	case exited.Sub(t.lastAt) <= errorLineAge:
		report.cause = t.lines[len(t.lines)-1]
	}
	report.cause = redact.OneLine(strings.TrimLeft(report.cause, " |"), errorLineRunes)
	return report
}
