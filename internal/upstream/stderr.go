package upstream

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/redact"
)

const (
	lineBytes = 4 << 10 // bytes that are kept of each line
	// lineSlack is how much more of a line is read. A line is redacted before it is cut to
	// lineBytes, so that a secret that spans the cut is still recognized.
	lineSlack = 8 << 10
)

// A stderrLog collects a server's diagnostic output: its processes' stderr, its log messages,
// and lines on stdout that are not messages. It redacts each line, passes it to sink, and keeps
// the last few. It is safe for concurrent use.
type stderrLog struct {
	redactor *redact.Redactor
	sink     func(line string) // may be nil

	mu      sync.Mutex  // guards the fields below, and the writers' buffers
	tail    *stderrTail // of the newest process, or of the server if it has none
	current *stderrWriter
}

// A stderrWriter splits one process's stderr into lines.
type stderrWriter struct {
	log     *stderrLog
	tail    *stderrTail
	partial []byte
}

// newWriter returns the stderr of a new process, and forgets the lines of earlier ones.
func (l *stderrLog) newWriter() *stderrWriter {
	l.flush()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = new(stderrTail)
	l.current = &stderrWriter{log: l, tail: l.tail}
	return l.current
}

func (w *stderrWriter) Write(b []byte) (int, error) {
	for part := range bytes.Lines(b) {
		w.log.mu.Lock()
		w.partial = append(w.partial, part[:min(len(part), lineBytes+lineSlack-len(w.partial))]...)
		w.log.mu.Unlock()
		if part[len(part)-1] == '\n' {
			w.flush()
		}
	}
	return len(b), nil
}

func (w *stderrWriter) flush() {
	w.log.mu.Lock()
	line := string(w.partial)
	w.partial = w.partial[:0]
	w.log.mu.Unlock()
	w.log.addTo(w.tail, line)
}

// flush adds the last line of a process whose output ended without a newline.
func (l *stderrLog) flush() {
	l.mu.Lock()
	current := l.current
	l.mu.Unlock()
	if current != nil {
		current.flush()
	}
}

func (l *stderrLog) newestTail() *stderrTail {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tail
}

func (l *stderrLog) add(line string) { l.addTo(l.newestTail(), line) }

func (l *stderrLog) addTo(tail *stderrTail, line string) {
	line = strings.TrimRight(line[:min(len(line), lineBytes+lineSlack)], " \t\r\n")
	if line == "" {
		return
	}
	line = l.redactor.String(strings.Clone(line)) // The copy lets the rest of a long message be freed.
	if len(line) > lineBytes {
		line = strings.ToValidUTF8(line[:lineBytes], "") + " [cut]"
	}
	l.mu.Lock()
	tail.add(line, time.Now())
	l.mu.Unlock()
	if l.sink != nil {
		l.sink(line)
	}
}

func (l *stderrLog) lines() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.tail.lines)
}

// report returns what stderr says about a failure. If that is the exit of a process, the report is
// on that process, although another may have been started since.
func (l *stderrLog) report(failure error) stderrReport {
	l.flush()
	exit, exited := errors.AsType[exitedError](failure)
	if !exited {
		return stderrReport{lines: l.lines()}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return exit.stderr.reportExit(exit.at)
}
