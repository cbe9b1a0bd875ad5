package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// A chatPrinter is the [agent.User] that prints a turn's progress. Its methods queue their output
// on the [terminalPeer], so they may be called concurrently.
type chatPrinter struct {
	*terminalPeer
	// streams is set if the model's text is printed as it arrives, which it is on a terminal. A
	// pipe gets only the final answer.
	streams bool
	// midLine is set while the streamed text does not end in a line break. Only queued functions
	// use it.
	midLine bool
}

func (v *chatPrinter) Text(text string) {
	if v.streams {
		v.enqueue(func() {
			fmt.Fprint(v.stdout, redact.Printable(text))
			v.midLine = !strings.HasSuffix(text, "\n")
		})
	}
}

// endLine finishes an incomplete line of streamed text.
func (v *chatPrinter) endLine() {
	v.enqueue(func() {
		if v.midLine {
			fmt.Fprintln(v.stdout)
		}
		v.midLine = false
	})
}

func (v *chatPrinter) Notice(text string) {
	v.endLine()
	v.enqueue(func() { v.eprintf("note: %s", text) })
}

func (v *chatPrinter) CallBegan(call *agent.CallReport) {
	v.showLine("→ " + call.Tool + " " + string(call.Arguments))
}

func (v *chatPrinter) CallEnded(call *agent.CallReport) {
	mark := "←"
	if call.IsError {
		mark = "✗"
	}
	v.showLine(fmt.Sprintf("%s %s (%v) %s", mark, call.Tool, time.Duration(call.Milliseconds)*time.Millisecond, call.Result))
}

// showLine prints one line on stderr, cut to the terminal's width.
func (v *chatPrinter) showLine(text string) {
	columns, _ := terminalSize(v.stderr)
	v.endLine()
	v.enqueue(func() {
		if v.canRedraw() {
			fmt.Fprint(v.stderr, "\r\x1b[K") // Clear the line, since an echoed ^C would make the text wrap.
		}
		v.eprintf("%s", redact.OneLine(v.redactor.String(text), cmp.Or(columns, pipedLastColumn)-1))
	})
}

func (v *chatPrinter) PeerFor(server string) registry.Peer { return serverPeer{v.terminalPeer, server} }
