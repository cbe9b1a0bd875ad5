package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/talaria-mcp/talaria/internal/redact"
)

// maxEditedLine is the length at which [term.Terminal] stops accepting characters.
const maxEditedLine = 4096

var errLineTooLong = fmt.Errorf("a line can't be longer than %d characters; break it up, or pipe it to talaria chat", maxEditedLine-1)

// A lineEditor reads lines from a terminal, with the usual editing keys and a history.
// It is the reader of its own [term.Terminal], so that it sees the keys first.
type lineEditor struct {
	in     stdinReader
	screen *term.Terminal
	// ctrlCDiscards makes Ctrl-C discard the message that is being typed. Otherwise Ctrl-C ends the input.
	ctrlCDiscards bool
	// finishedLines holds the finished lines of a message of several lines.
	finishedLines []string
	// discarded is set when Ctrl-C has discarded such a message.
	discarded bool
	// pasting is set while the input is inside a bracketed paste. [term.Terminal]
	// reports a paste only if it makes up a whole line.
	pasting bool
	// tail is the end of the previous read, which may hold part of a paste's escape sequence.
	tail string
}

func (c *cli) newLineEditor(ctx context.Context) *lineEditor {
	e := &lineEditor{in: stdinReader{c, ctx}}
	e.screen = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{e, c.stderr}, "")
	return e
}

// Read passes keys on to the [term.Terminal]. That would treat Ctrl-C as the end of input, so
// Read replaces it with the keys that erase the line, if the editor is set to do so.
func (e *lineEditor) Read(p []byte) (int, error) {
	if !e.ctrlCDiscards || len(p) < 3 {
		return e.in.Read(p)
	}
	n, err := e.in.Read(p[:len(p)/3]) // Leave room, since Ctrl-C becomes up to three keys.
	// The last escape sequence that was read tells whether a paste is in progress.
	const pasteBegins, pasteEnds = "\x1b[200~", "\x1b[201~"
	recent := e.tail + string(p[:n])
	if begin, end := strings.LastIndex(recent, pasteBegins), strings.LastIndex(recent, pasteEnds); begin != end {
		e.pasting = begin > end
	}
	e.tail = recent[max(0, len(recent)-len(pasteEnds)+1):]
	const ctrlC, eraseLine = "\x03", "\x05\x15" // Ctrl-E goes to the end, and Ctrl-U erases to the start.
	keys := p[:n]
	if len(e.finishedLines) > 0 && !e.pasting && bytes.Contains(keys, []byte(ctrlC)) {
		// Add Enter, so that readMessage gets control and discards the finished lines too.
		keys = bytes.Replace(keys, []byte(ctrlC), []byte(ctrlC+"\r"), 1)
		e.discarded = true
	}
	return copy(p, bytes.ReplaceAll(keys, []byte(ctrlC), []byte(eraseLine))), err
}

// inRawMode runs read with the terminal in raw mode, and returns its text trimmed. The mode is
// restored afterwards, so that Ctrl-C is a signal at other times.
func (e *lineEditor) inRawMode(read func() (string, error)) (string, error) {
	fd := int(e.in.stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, state) }()
	if columns, rows := terminalSize(e.in.stderr); columns > 0 {
		_ = e.screen.SetSize(columns, rows) // If the terminal is broken, the read fails too.
	}
	text, err := read()
	if err != nil && !errors.Is(err, errLineTooLong) {
		_, _ = e.in.stderr.WriteString("\r\n")
	}
	return strings.TrimSpace(text), err
}

// readMessage reads until Enter is pressed. A line break that is pasted, or that follows a
// backslash, continues the message on a new line.
func (e *lineEditor) readMessage() (string, error) {
	return e.inRawMode(func() (string, error) {
		e.screen.SetBracketedPasteMode(true)
		defer e.screen.SetBracketedPasteMode(false)
		defer func() { e.finishedLines, e.discarded = nil, false }()
		var problem error
		e.screen.SetPrompt("> ")
		for {
			line, err := e.screen.ReadLine()
			if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
				return "", err
			}
			if e.discarded {
				return "", nil
			}
			if utf8.RuneCountInString(line) >= maxEditedLine {
				problem = errLineTooLong
			}
			continues := e.pasting
			if !continues {
				line, continues = strings.CutSuffix(line, `\`)
			}
			e.finishedLines = append(e.finishedLines, line)
			if !continues {
				return strings.Join(e.finishedLines, "\n"), problem
			}
			e.screen.SetPrompt(". ")
		}
	})
}

// askSecret is like [cli.ask], but does not echo the answer, and redacts it from later output.
// It needs a terminal.
func (c *cli) askSecret(ctx context.Context, prompt string) (string, error) {
	e := c.newLineEditor(ctx)
	secret, err := e.inRawMode(func() (string, error) { return e.screen.ReadPassword(redact.OneLine(prompt, 0) + " (not shown): ") })
	if errors.Is(err, io.EOF) { // Ctrl-C or Ctrl-D
		return "", errUnchanged
	}
	c.redactor.Add(secret)
	return secret, err
}
