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

// A chatView is the [agent.User] that prints a turn's progress. Its methods queue their output
// on the [terminalPeer], so they may be called concurrently.
type chatView struct {
	*terminalPeer
	// streams is set if the model's text is printed as it arrives, which it is on a terminal. A
	// pipe gets only the final answer.
	streams bool
	// midLine is set while the streamed text does not end in a line break. Only queued functions
	// use it.
	midLine bool
}

func (v *chatView) Text(text string) {
	if v.streams {
		v.inTurn(func() {
			fmt.Fprint(v.stdout, redact.Printable(text))
			v.midLine = !strings.HasSuffix(text, "\n")
		})
	}
}

// endLine finishes an incomplete line of streamed text.
func (v *chatView) endLine() {
	v.inTurn(func() {
		if v.midLine {
			fmt.Fprintln(v.stdout)
		}
		v.midLine = false
	})
}

func (v *chatView) Notice(text string) {
	v.endLine()
	v.inTurn(func() { v.say("note: %s", text) })
}

func (v *chatView) CallBegan(call *agent.CallReport) {
	v.showLine("→ " + call.Tool + " " + string(call.Arguments))
}

func (v *chatView) CallEnded(call *agent.CallReport) {
	mark := "←"
	if call.IsError {
		mark = "✗"
	}
	v.showLine(fmt.Sprintf("%s %s (%v) %s", mark, call.Tool, time.Duration(call.Milliseconds)*time.Millisecond, call.Result))
}

// showLine prints one line on stderr, cut to the terminal's width.
func (v *chatView) showLine(text string) {
	columns, _ := sizeOf(v.stderr)
	v.endLine()
	v.inTurn(func() {
		if v.canRedraw() {
			fmt.Fprint(v.stderr, "\r\x1b[K") // Clear the line, since an echoed ^C would make the text wrap.
		}
		v.say("%s", redact.OneLine(v.redactor.String(text), cmp.Or(columns, pipedLastColumn)-1))
	})
}

func (v *chatView) PeerFor(server string) registry.Peer { return serverPeer{v.terminalPeer, server} }
