package agent

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// DefaultMaxRounds is how often a model is asked in one turn, unless the user says otherwise.
const DefaultMaxRounds = 50

// A User follows a conversation, and answers what only a person can. Its
// methods may be called side by side.
type User interface {
	// Text takes the model's words as they arrive.
	Text(text string)
	Notice(text string)
	CallBegan(*CallReport)
	CallEnded(*CallReport)
	// PeerFor returns who takes a server's questions and notifications during a call.
	PeerFor(server string) registry.Peer
}

// Options set up an agent.
type Options struct {
	Hub         *hub.Hub
	Caller      registry.Caller
	User        User
	Model       *Model
	Search      config.ToolSearch
	ResultChars int
	MaxRounds   int
}

// An Agent holds one conversation. It takes one turn at a time.
type Agent struct {
	Options
	history []Message
	rests   rests
	told    map[Withheld]bool
	// repairs holds the schemas of the last round, so that each is repaired only once.
	repairs repairCache

	firstDate          string // the day on which the conversation began
	warnedOfTruncation bool
}

// New returns an agent with an empty conversation.
func New(options Options) *Agent { return &Agent{Options: options, told: map[Withheld]bool{}} }

// Clear forgets the conversation.
func (a *Agent) Clear() {
	a.history, a.warnedOfTruncation = nil, false
	a.rests.clear()
}

// An Outcome is what a turn did, whether or not it reached an answer.
type Outcome struct {
	Answer   string        `json:"answer"`
	Stop     Stop          `json:"stop_reason,omitempty"`
	Rounds   int           `json:"rounds"`
	Calls    []*CallReport `json:"calls"`
	Withheld []Withheld    `json:"withheld"`
	Usage    Usage         `json:"usage"`
}

// Turn gives the model a prompt, and runs its calls until it answers without
// any. However that ends, the conversation can go on: each call has its result.
func (a *Agent) Turn(ctx context.Context, prompt string) (Outcome, error) {
	outcome, before := Outcome{Calls: []*CallReport{}, Withheld: []Withheld{}}, len(a.history)
	a.history = append(a.history, a.userMessage(prompt))
	defer func() {
		if len(a.history) == before+1 { // a prompt that led to nothing may be what the provider refuses
			a.history = a.history[:before]
		}
	}()
	for outcome.Rounds < a.MaxRounds {
		offer := a.Offer(ctx) // each round, since a call may change the registry
		outcome.Withheld = offer.Withheld
		a.tellOf(offer.Withheld)
		reply, err := a.ask(ctx, offer)
		if err != nil {
			return outcome, err
		}
		outcome.Rounds++
		outcome.Usage = Usage{outcome.Usage.Input + reply.Usage.Input, outcome.Usage.Output + reply.Usage.Output}
		if len(reply.Calls) == 0 {
			outcome.Answer, outcome.Stop = reply.Text, reply.Stop
			a.conclude(reply)
			return outcome, nil
		}
		identify(reply.Calls, a.history)
		reports, results := a.runBatch(ctx, offer, reply)
		outcome.Calls = append(outcome.Calls, reports...)
		a.history = append(a.history, a.fitToResend(reply.Message), Message{Results: results})
		if ctx.Err() != nil {
			return outcome, ctx.Err()
		}
	}
	return outcome, fmt.Errorf("the model was still calling tools after %d rounds; tell it to go on, or raise --max-rounds", a.MaxRounds)
}

func (a *Agent) tellOf(withheld []Withheld) {
	names := map[string][]string{}
	var reasons []string
	for _, w := range withheld {
		if !a.told[w] {
			if names[w.Reason] == nil {
				reasons = append(reasons, w.Reason)
			}
			a.told[w], names[w.Reason] = true, append(names[w.Reason], w.Tool)
		}
	}
	for _, reason := range reasons {
		a.User.Notice(fmt.Sprintf("withheld from the model, because %s: %s", reason, strings.Join(names[reason], ", ")))
	}
}

func (a *Agent) ask(ctx context.Context, offer *Offer) (*Reply, error) {
	request := &Request{System: a.systemPrompt(offer), Messages: a.history, Tools: offer.Tools}
	a.warnOfTruncation(request)
	return a.Model.complete(ctx, request, a.User.Text, a.User.Notice)
}

func (a *Agent) conclude(reply *Reply) {
	switch {
	case reply.Stop == MaxTokens:
		a.User.Notice("the reply was cut at the model's limit of tokens (model.max_tokens)")
	case reply.Stop == Refusal:
		a.User.Notice("the provider declined to answer")
	case reply.isEmpty():
		a.User.Notice("the model's reply was empty")
	}
	if !reply.isEmpty() { // which the APIs would refuse to take back
		a.history = append(a.history, reply.Message)
	}
}

// identify gives an id to each call that lacks one of its own.
func identify(calls []ToolCall, history []Message) {
	taken := map[string]bool{"": true}
	for _, m := range history {
		for _, call := range m.Calls {
			taken[call.ID] = true
		}
	}
	for i := range calls {
		if taken[calls[i].ID] {
			calls[i].ID = "call_" + rand.Text()
		}
		taken[calls[i].ID] = true
	}
}

// fitToResend mends the calls that a model may write but its API won't take back.
func (a *Agent) fitToResend(m Message) Message {
	m.Calls = slices.Clone(m.Calls)
	for i, call := range m.Calls {
		arguments, err := parseArguments(call.Arguments)
		if err != nil {
			arguments = json.RawMessage("{}")
		}
		m.Calls[i].Name, m.Calls[i].Arguments = a.Model.dialect().ToolName(call.Name), arguments
	}
	return m
}
