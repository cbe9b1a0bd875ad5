//go:build unix

package e2e

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/creack/pty"
)

// A terminal is a talaria command on a pseudo-terminal of 80 by 24.
type terminal struct {
	*process // its log holds all output to the terminal
	keyboard *os.File
	seen     int
}

func (h *home) onTerminal(args ...string) *terminal {
	h.t.Helper()
	p := &process{t: h.t, cmd: h.command(context.Background(), args...), exited: make(chan struct{})}
	p.cmd.Env = append([]string{"TERM=xterm-256color"}, p.cmd.Env...)
	keyboard, err := pty.StartWithSize(p.cmd, &pty.Winsize{Cols: 80, Rows: 24})
	must(h.t, err)
	p.stdin = keyboard
	go func() {
		defer close(p.exited)
		_, _ = io.Copy(&p.stderr, keyboard) // it ends with an error when the command does
		_ = p.cmd.Wait()
	}()
	h.t.Cleanup(func() {
		p.stop()
		wantNoCrash(h.t, p.log())
		if h.t.Failed() {
			h.t.Logf("terminal of talaria %q:\n%.6000q", args, p.log())
		}
	})
	return &terminal{process: p, keyboard: keyboard}
}

// expect waits for text to be printed after what was last expected.
func (term *terminal) expect(text string) *terminal {
	term.t.Helper()
	eventually(term.t, fmt.Sprintf("%q on the terminal", text), func() bool { return strings.Contains(term.log()[term.seen:], text) })
	term.seen += strings.Index(term.log()[term.seen:], text) + len(text)
	return term
}

func (term *terminal) press(keys string) *terminal {
	term.t.Helper()
	_, err := term.keyboard.WriteString(keys)
	must(term.t, err)
	return term
}
