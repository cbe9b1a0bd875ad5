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

// input lets a wait for stdin be given up, without losing what is typed afterwards.
// Only one goroutine may read at a time.
type input struct {
	unread  []byte
	pending chan chunk // the read under way, which ends with stdin or the process
}

type chunk struct {
	data []byte
	err  error
}

// A stdinReader reads stdin until ctx ends, and never past the end of a line.
type stdinReader struct {
	*cli
	ctx context.Context
}

func (r stdinReader) Read(p []byte) (int, error) {
	in := &r.input
	for len(in.unread) == 0 {
		if in.pending == nil {
			read := make(chan chunk, 1)
			in.pending = read
			go func() {
				data := make([]byte, 32<<10)
				n, err := r.stdin.Read(data)
				read <- chunk{data[:n], err}
			}()
		}
		select {
		case got := <-in.pending:
			if in.pending, in.unread = nil, got.data; len(got.data) == 0 && got.err != nil {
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

// interactive reports whether there is a person to ask.
func (c *cli) interactive() bool { return isTerminal(c.stdin) && isTerminal(c.stderr) }

// ask shows a prompt and returns the answer, trimmed, or [io.EOF] at the end of input.
func (c *cli) ask(ctx context.Context, prompt string) (string, error) {
	fmt.Fprint(c.stderr, redact.Printable(prompt))
	var line []byte
	for piece := make([]byte, 256); !bytes.HasSuffix(line, []byte("\n")); {
		n, err := stdinReader{c, ctx}.Read(piece)
		if line = append(line, piece[:n]...); errors.Is(err, io.EOF) && len(line) > 0 {
			break
		} else if err != nil {
			fmt.Fprintln(c.stderr)
			return "", err
		}
	}
	return strings.TrimSpace(string(line)), nil
}

// confirm asks a question of yes or no. Enter gives the usual answer.
func (c *cli) confirm(ctx context.Context, question string, usual bool) (bool, error) {
	choices := " [y/N] "
	if usual {
		choices = " [Y/n] "
	}
	for {
		answer, err := c.ask(ctx, question+choices)
		if err != nil || answer == "" {
			return usual && err == nil, err
		}
		if yes, ok := form.ParseYesNo(answer); ok {
			return yes, nil
		}
	}
}

// readAll reads stdin to its end.
func (c *cli) readAll(ctx context.Context, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(stdinReader{c, ctx}, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("stdin holds more than %d MiB", limit>>20)
	}
	return data, err
}
