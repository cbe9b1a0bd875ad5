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
	"github.com/talaria-mcp/talaria/internal/registry/form"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// noticeBacklog is how much may wait to be shown.
const noticeBacklog = 1024

// A terminalPeer stands for the person at the command line during calls.
type terminalPeer struct {
	*cli
	accept  bool
	answers []string // key=value

	notices  chan func()
	finished chan struct{}
	shown    sync.WaitGroup

	screen sync.Mutex // held while a question is open; guards drawn
	drawn  int        // lines of progress
}

// A serverPeer is the [registry.Peer] of the calls to one server.
type serverPeer struct {
	*terminalPeer
	server string
}

func (p *terminalPeer) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&p.answers, "answer", nil, "if a server asks for input, fill in this `key=value` and accept")
	cmd.Flags().BoolVarP(&p.accept, "yes", "y", false, "if a server asks for input, accept with its defaults")
}

func (p *terminalPeer) start() {
	p.notices, p.finished = make(chan func(), noticeBacklog), make(chan struct{})
	p.shown.Go(func() {
		for {
			select {
			case show := <-p.notices:
				p.onScreen(show)
			case <-p.finished:
				if len(p.notices) == 0 {
					p.onScreen(func() {})
					return
				}
			}
		}
	})
}

func (p *terminalPeer) stop() {
	close(p.finished)
	p.shown.Wait()
}

// onScreen gives show the screen, without the line of progress.
func (p *terminalPeer) onScreen(show func()) {
	p.screen.Lock()
	defer p.screen.Unlock()
	p.drawn = p.redraw(p.drawn, nil)
	show()
}

// inTurn has show run after all that waits to be shown, and does not wait for that.
func (p *terminalPeer) inTurn(show func()) { p.notices <- show }

func (p *terminalPeer) Client() string { return "terminal" }

func (p *terminalPeer) scripted() bool { return p.accept || len(p.answers) > 0 }

func (p *terminalPeer) Capabilities() wire.Capabilities {
	capabilities := wire.Capabilities{LogLevel: wire.ParseLevel("warning")}
	if p.verbose {
		capabilities.LogLevel = wire.ParseLevel("debug")
	}
	capabilities.Declared = wire.Object{}.With("elicitation", json.RawMessage(`{"form":{},"url":{}}`))
	return capabilities
}

func (p serverPeer) Notify(method string, params wire.Object) {
	raw := params.JSON()
	select {
	case p.notices <- func() { p.show(method, wire.Fields(raw)) }:
	default:
	}
}

func (p serverPeer) show(method string, params wire.Object) {
	switch {
	case method == wire.Progress && p.canRedraw():
		line := p.redactor.String(params.Text("message"))
		if total := params.Get("total"); total != nil {
			line = fmt.Sprintf("%s of %s %s", params.Get("progress"), total, line)
		}
		p.drawn = p.redraw(0, []string{p.server + ": " + cmp.Or(line, string(params.Get("progress")))})
	case method == wire.Log && wire.ParseLevel(params.Text("level")) >= p.Capabilities().LogLevel:
		p.say("%s: %s: %s", p.server, params.Text("level"), cmp.Or(params.Text("data"), string(params.Get("data"))))
	}
}

// Ask answers an elicitation, from the flags or else from the person.
func (p serverPeer) Ask(ctx context.Context, _ string, params wire.Object) (answer json.RawMessage, err error) {
	caughtUp := make(chan struct{})
	p.inTurn(func() { close(caughtUp) })
	select {
	case <-caughtUp:
		p.onScreen(func() { answer = p.elicit(ctx, params) })
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p serverPeer) elicit(ctx context.Context, params wire.Object) json.RawMessage {
	if approval.IsApprovalRequest(ctx) {
		return p.askApproval(ctx, params)
	}
	p.say("Server %q asks:\n%s", p.server, indent(params.Text("message"), "  "))
	if params.Text("mode") == "url" {
		p.say("It wants you to open this page: %s", redact.OneLine(params.Text("url"), 0))
	}
	content, err := p.answer(ctx, params)
	switch {
	case errors.Is(err, errDeclined):
		return json.RawMessage(`{"action":"decline"}`)
	case err != nil:
		if !errors.Is(err, io.EOF) && ctx.Err() == nil {
			p.say("The question was cancelled: %v", err)
		}
		return json.RawMessage(`{"action":"cancel"}`)
	case params.Text("mode") == "url":
		return json.RawMessage(`{"action":"accept"}`)
	}
	return wire.Object{}.WithText("action", "accept").With("content", content.JSON()).JSON()
}

// askApproval leaves the request open unless a person, or --answer, decides it: --yes does not.
func (p *terminalPeer) askApproval(ctx context.Context, params wire.Object) json.RawMessage {
	p.say("%s", params.Text("message"))
	decisions := []string{string(store.Once), string(store.Always), string(store.Deny)}
	chosen := slices.IndexFunc(decisions, func(d string) bool { return slices.Contains(p.answers, "decision="+d) })
	if chosen < 0 && !p.interactive() {
		p.say("There is no terminal to ask on, so the call waits for that. In a script, pass --answer decision=once, always or deny.")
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

var errDeclined = errors.New("declined")

func (p *terminalPeer) answer(ctx context.Context, params wire.Object) (wire.Object, error) {
	schema := params.Object("requestedSchema")
	fields := form.Fields(schema)
	if !p.scripted() && !p.interactive() {
		return nil, errors.New("there is no terminal to ask on; pass --answer key=value, or --yes for the defaults")
	}
	if !p.scripted() {
		if yes, err := p.confirm(ctx, "Go on?", len(fields) > 0); !yes {
			return nil, cmp.Or(err, errDeclined)
		}
	}
	// An answer meant for another question must not reach this one.
	given, err := form.ParsePairs(schema, slices.DeleteFunc(slices.Clone(p.answers), func(pair string) bool {
		return !slices.ContainsFunc(fields, func(f form.Field) bool { return strings.HasPrefix(pair, f.Name+"=") })
	}))
	if err != nil {
		return nil, err
	}
	var content wire.Object
	for _, f := range fields {
		value := given.Get(f.Name)
		if !p.scripted() {
			if value, err = p.askField(ctx, f); err != nil {
				return nil, err
			}
		}
		if value == nil {
			value = f.Schema.Get("default")
		}
		if value != nil {
			content = content.With(f.Name, value)
		} else if f.Required {
			return nil, fmt.Errorf("it needs --answer %s=VALUE (%s)", f.Name, f.Summary())
		}
	}
	return content, nil
}

// askField returns nil if the person leaves a field as it is.
func (p *terminalPeer) askField(ctx context.Context, f form.Field) (json.RawMessage, error) {
	if description := f.Schema.Text("description"); description != "" {
		p.say("%s", indent(description, "  # "))
	}
	for {
		text, err := p.ask(ctx, "  "+redact.OneLine(fmt.Sprintf("%s (%s):", cmp.Or(f.Schema.Text("title"), f.Name), f.Summary()), 0)+" ")
		if err != nil || text == "" && (!f.Required || f.Schema.Get("default") != nil) {
			return nil, err
		}
		value, err := parseAnswer(f, text)
		if err == nil {
			return value, nil
		}
		p.say("  %v", err)
	}
}

// parseAnswer is [form.Field.Parse] for a person at a prompt, who separates a list's items with commas.
func parseAnswer(f form.Field, text string) (json.RawMessage, error) {
	if text == "" {
		return nil, errors.New("an answer is required; Ctrl-D cancels")
	}
	words := []string{text}
	if slices.Contains(f.Types(), "array") {
		words = strings.Split(text, ",")
	}
	var pairs []string
	for _, word := range words {
		if word = strings.TrimSpace(word); f.Choices() != nil && !slices.Contains(f.Choices(), word) {
			return nil, fmt.Errorf("choose from: %s", strings.Join(f.Choices(), ", "))
		}
		pairs = append(pairs, "answer="+word)
	}
	values, err := form.ParsePairs(wire.Object{}.With("properties", wire.Object{}.With("answer", f.Schema.JSON()).JSON()), pairs)
	return values.Get("answer"), err
}
