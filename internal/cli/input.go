package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry/form"
)

// stdinBuffer buffers stdin, so that a read can be cancelled without losing what is typed
// afterwards. Only one goroutine may read at a time.
type stdinBuffer struct {
	unread  []byte
	pending chan readResult // delivers the read in progress, if any; its goroutine ends with stdin or the process
}

// A readResult is the result of one read of stdin.
type readResult struct {
	data []byte
	err  error
}

// A stdinReader reads stdin until ctx is done. One Read never goes past the end of a line, so
// input that was typed ahead is kept for the next prompt.
type stdinReader struct {
	*cli
	ctx context.Context
}

func (r stdinReader) Read(p []byte) (int, error) {
	in := &r.input
	for len(in.unread) == 0 {
		if in.pending == nil {
			read := make(chan readResult, 1)
			in.pending = read
			go func() {
				data := make([]byte, 32<<10)
				n, err := r.stdin.Read(data)
				read <- readResult{data[:n], err}
			}()
		}
		select {
		case got := <-in.pending:
			in.pending, in.unread = nil, got.data
			if len(got.data) == 0 && got.err != nil {
				return 0, got.err
			}
		case <-r.ctx.Done():
			return 0, r.ctx.Err()
		}
	}
	next := in.unread[:min(len(in.unread), len(p))]
	if end := bytes.IndexAny(next, "\r\n"); end >= 0 {
		next = next[:end+1]
	}
	in.unread = in.unread[len(next):]
	return copy(p, next), nil
}

// interactive reports whether stdin and stderr are terminals, so that a person can be asked.
func (c *cli) interactive() bool { return isTerminal(c.stdin) && isTerminal(c.stderr) }

// ask shows a prompt and returns the answer, trimmed, or [io.EOF] at the end of input.
func (c *cli) ask(ctx context.Context, prompt string) (string, error) {
	fmt.Fprint(c.stderr, redact.Printable(prompt))
	var line []byte
	piece := make([]byte, 256)
	for !bytes.HasSuffix(line, []byte("\n")) {
		n, err := stdinReader{c, ctx}.Read(piece)
		line = append(line, piece[:n]...)
		if errors.Is(err, io.EOF) && len(line) > 0 {
			break
		} else if err != nil {
			fmt.Fprintln(c.stderr)
			return "", err
		}
	}
	return strings.TrimSpace(string(line)), nil
}

// confirm asks a yes-or-no question until it gets a valid answer. An empty answer means
// defaultYes.
func (c *cli) confirm(ctx context.Context, question string, defaultYes bool) (bool, error) {
	choices := " [y/N] "
	if defaultYes {
		choices = " [Y/n] "
	}
	for {
		answer, err := c.ask(ctx, question+choices)
		if err != nil || answer == "" {
			return defaultYes && err == nil, err
		}
		if yes, ok := form.ParseYesNo(answer); ok {
			return yes, nil
		}
	}
}

// readAll reads stdin to its end, and fails if it holds more than limit bytes.
func (c *cli) readAll(ctx context.Context, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(stdinReader{c, ctx}, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("stdin holds more than %d MiB", limit>>20)
	}
	return data, err
}

// errUnchanged is the error of a command that the person cancelled before it changed anything.
var errUnchanged = errors.New("nothing was changed")

// requireConsent returns nil if a change may go ahead: --yes was given, or the person agrees when
// asked.
func (c *cli) requireConsent(ctx context.Context, yes bool, question string, defaultYes bool) error {
	if yes {
		return nil
	}
	if !c.interactive() {
		return usageErrorf("nothing was changed, because there is no terminal to ask %q; pass --yes to agree", question)
	}
	agreed, err := c.confirm(ctx, question, defaultYes)
	if err == nil && !agreed || errors.Is(err, io.EOF) {
		return errUnchanged
	}
	return err
}
