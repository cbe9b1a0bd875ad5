package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/talaria-mcp/talaria/internal/policy/approval"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/upstream"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxQueuedOutput is how many functions may wait in a [terminalPeer]'s queue.
const maxQueuedOutput = 1024

// A terminalPeer is the client side of the calls that a command makes. It prints
// servers' notifications, and answers their elicitation requests from the flags or
// by asking the person. Calls may use it concurrently between start and stop.
type terminalPeer struct {
	*cli
	accept  bool     // --yes
	answers []string // --answer, as key=value pairs

	queue    chan func()    // functions that print, which one goroutine runs in order
	finished chan struct{}  // closed by stop
	printing sync.WaitGroup // waits for that goroutine

	screen sync.Mutex // held while printing or prompting; guards the field below
	drawn  int        // how many lines of progress are on the screen
}

// A serverPeer is the [registry.Peer] of the calls to one server, or of a script if server is "".
type serverPeer struct {
	*terminalPeer
	server string
}

func (p *terminalPeer) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&p.answers, "answer", nil, "if a server asks for input, fill in this `key=value` and accept")
	cmd.Flags().BoolVarP(&p.accept, "yes", "y", false, "if a server asks for input, accept with its defaults")
}

// start starts the goroutine that prints. Each call needs a matching stop.
func (p *terminalPeer) start() {
	p.queue, p.finished = make(chan func(), maxQueuedOutput), make(chan struct{})
	p.printing.Go(func() {
		for {
			select {
			case show := <-p.queue:
				p.withScreen(show)
			case <-p.finished:
				if len(p.queue) == 0 {
					p.withScreen(func() {}) // Erase the progress line.
					return
				}
			}
		}
	})
}

// stop waits until everything in the queue has been printed.
func (p *terminalPeer) stop() {
	close(p.finished)
	p.printing.Wait()
}

// withScreen erases the progress line, and runs show with exclusive use of the terminal.
func (p *terminalPeer) withScreen(show func()) {
	p.screen.Lock()
	defer p.screen.Unlock()
	p.drawn = p.redraw(p.drawn, nil)
	show()
}

// enqueue queues show to run after what is already queued. It blocks only while the queue is
// full.
func (p *terminalPeer) enqueue(show func()) { p.queue <- show }

func (p *terminalPeer) Client() string { return "terminal" }

// answersFromFlags reports whether the flags answer elicitation requests, so that the person is not
// asked.
func (p *terminalPeer) answersFromFlags() bool { return p.accept || len(p.answers) > 0 }

func (p *terminalPeer) Capabilities() wire.Capabilities {
	capabilities := wire.Capabilities{LogLevel: wire.ParseLevel("warning")}
	if p.verbose {
		capabilities.LogLevel = wire.ParseLevel("debug")
	}
	capabilities.Declared = json.RawMessage(`{"elicitation":{"form":{},"url":{}}}`)
	return capabilities
}

// Notify queues a notification for printing, or drops it if the queue is full.
func (p serverPeer) Notify(method string, params wire.Object) {
	raw := params.JSON()
	select {
	case p.queue <- func() { p.show(method, wire.Fields(raw)) }:
	default:
	}
}

// show prints a progress or log notification. The caller holds the screen lock.
func (p serverPeer) show(method string, params wire.Object) {
	switch {
	case method == wire.Progress && p.canRedraw():
		line := p.redactor.String(params.Text("message"))
		if total := params.Get("total"); total != nil {
			line = fmt.Sprintf("%s of %s %s", params.Get("progress"), total, line)
		}
		p.drawn = p.redraw(0, []string{cmp.Or(p.server, "script") + ": " + cmp.Or(line, string(params.Get("progress")))})
	case method == wire.Log && wire.ParseLevel(params.Text("level")) >= p.Capabilities().LogLevel:
		p.eprintf("%s: %s: %s", cmp.Or(p.server, params.Text("logger")), params.Text("level"), cmp.Or(params.Text("data"), string(params.Get("data"))))
	}
}

// Ask answers an elicitation request, after the queued output has been printed.
func (p serverPeer) Ask(ctx context.Context, _ string, params wire.Object) (answer json.RawMessage, err error) {
	caughtUp := make(chan struct{})
	p.enqueue(func() { close(caughtUp) })
	select {
	case <-caughtUp:
		p.withScreen(func() { answer = p.elicit(ctx, params) })
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// elicit returns the result for an elicitation request, which either comes from a server or is
// Talaria's request for an approval.
func (p serverPeer) elicit(ctx context.Context, params wire.Object) json.RawMessage {
	if approval.IsApprovalRequest(ctx) {
		return p.askApproval(ctx, params)
	}
	message := strings.TrimPrefix(params.Text("message"), upstream.ElicitationPrefix(p.server))
	if p.server == "" {
		p.eprintf("A server asks:\n%s", indent(message, "  ")) // The message still begins with the server's name.
	} else {
		p.eprintf("Server %q asks:\n%s", p.server, indent(message, "  "))
	}
	if params.Text("mode") == "url" {
		p.eprintf("It wants you to open this page: %s", redact.OneLine(params.Text("url"), 0))
	}
	content, err := p.fillForm(ctx, params)
	switch {
	case errors.Is(err, errDeclined):
		return json.RawMessage(`{"action":"decline"}`)
	case err != nil:
		if !errors.Is(err, io.EOF) && ctx.Err() == nil {
			p.eprintf("The request was cancelled: %v", err)
		}
		return json.RawMessage(`{"action":"cancel"}`)
	case params.Text("mode") == "url":
		return json.RawMessage(`{"action":"accept"}`)
	}
	return wire.Object{}.WithText("action", "accept").With("content", content.JSON()).JSON()
}

// askApproval asks the person whether a call may run. Only their answer or --answer decides
// that, and --yes does not. Without a decision it cancels the request, and the call keeps
// waiting for approval.
func (p *terminalPeer) askApproval(ctx context.Context, params wire.Object) json.RawMessage {
	p.eprintf("%s", params.Text("message"))
	decisions := []string{string(store.Once), string(store.Always), string(store.Deny)}
	chosen := slices.IndexFunc(decisions, func(d string) bool { return slices.Contains(p.answers, "decision="+d) })
	if chosen < 0 && !p.interactive() {
		p.eprintf("There is no terminal to ask on, so the call waits for that. In a script, pass --answer decision=once, always or deny.")
	}
	for chosen < 0 && p.interactive() {
		text, err := p.ask(ctx, "[o]nce, [a]lways or [d]eny? ")
		if err != nil {
			break
		}
		chosen = slices.IndexFunc(decisions, func(d string) bool { return text != "" && strings.HasPrefix(d, strings.ToLower(text)) })
	}
	if chosen < 0 {
		return json.RawMessage(`{"action":"cancel"}`)
	}
	return wire.Object{}.WithText("action", "accept").With("content", wire.Object{}.WithText("decision", decisions[chosen]).JSON()).JSON()
}
