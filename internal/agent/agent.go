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
	"github.com/talaria-mcp/talaria/internal/policy/cut"
	"github.com/talaria-mcp/talaria/internal/registry"
)

// DefaultMaxRounds is the default limit on the requests to the model in one turn.
const DefaultMaxRounds = 50

// A User is the person in a conversation: it is shown what happens, and answers server
// requests. Its methods may be called concurrently.
type User interface {
	// Text receives the model's text as it is streamed.
	Text(text string)
	// Notice receives a warning or status message from Talaria.
	Notice(text string)
	// CallBegan and CallEnded are called before and after each tool call, with the same
	// report.
	CallBegan(*CallReport)
	CallEnded(*CallReport)
	// PeerFor returns the peer that handles a server's requests and notifications during a
	// call. server is "" if the call has not been routed yet.
	PeerFor(server string) registry.Peer
}

// Options set up an agent.
type Options struct {
	Hub         *hub.Hub
	Caller      registry.Caller
	User        User
	Model       *Model
	Search      config.ToolSearch
	ResultChars int // the most characters of one result that the model gets at once
	MaxRounds   int // the most requests to the model in one turn
}

// An Agent holds one conversation between a user and a model. It is not safe for concurrent
// use.
type Agent struct {
	Options
	history   []Message
	truncated cut.Store         // the full text of the results that were truncated
	reported  map[Withheld]bool // the withheld tools of which the user has been notified
	// repairs holds the schemas of the last round, so that each is repaired only once.
	repairs repairCache

	firstDate          string // the day on which the conversation began
	warnedOfTruncation bool
}

// New returns an agent with an empty conversation.
func New(options Options) *Agent { return &Agent{Options: options, reported: map[Withheld]bool{}} }

// Clear forgets the conversation.
func (a *Agent) Clear() {
	a.history, a.warnedOfTruncation = nil, false
	a.truncated.Clear()
}

// An Outcome describes what happened in a turn, even one that ended without an answer.
type Outcome struct {
	Answer   string        `json:"answer"`
	Stop     Stop          `json:"stop_reason,omitempty"`
	Rounds   int           `json:"rounds"`
	Calls    []*CallReport `json:"calls"`
	Withheld []Withheld    `json:"withheld"`
	Usage    Usage         `json:"usage"`
}

// Turn sends a prompt to the model, and runs the tools that the model calls until it replies
// without a call. Even after an error the conversation can continue, because every call in the
// history has a result.
func (a *Agent) Turn(ctx context.Context, prompt string) (Outcome, error) {
	outcome := Outcome{Calls: []*CallReport{}, Withheld: []Withheld{}}
	before := len(a.history)
	a.history = append(a.history, a.userMessage(prompt))
	defer func() {
		// A prompt that got no reply is removed, because it may be what the provider refuses.
		if len(a.history) == before+1 {
			a.history = a.history[:before]
		}
	}()
	for outcome.Rounds < a.MaxRounds {
		// The list is built again in each round, because a call may have changed the registry.
		toolList := a.ToolList(ctx)
		outcome.Withheld = toolList.Withheld
		a.reportWithheld(toolList.Withheld)
		reply, err := a.nextReply(ctx, toolList)
		if err != nil {
			return outcome, err
		}
		outcome.Rounds++
		outcome.Usage = Usage{outcome.Usage.Input + reply.Usage.Input, outcome.Usage.Output + reply.Usage.Output}
		if len(reply.Calls) == 0 {
			outcome.Answer, outcome.Stop = reply.Text, reply.Stop
			a.finishTurn(reply)
			return outcome, nil
		}
		assignCallIDs(reply.Calls, a.history)
		reports, results := a.runBatch(ctx, toolList, reply)
		outcome.Calls = append(outcome.Calls, reports...)
		a.history = append(a.history, a.sanitizeCalls(reply.Message), Message{Results: results})
		if ctx.Err() != nil {
			return outcome, ctx.Err()
		}
	}
	return outcome, fmt.Errorf("the model was still calling tools after %d rounds; tell it to go on, or raise --max-rounds", a.MaxRounds)
}

// reportWithheld notifies the user of the withheld tools that have not been reported yet, with
// one notice for each reason.
func (a *Agent) reportWithheld(withheld []Withheld) {
	names := map[string][]string{}
	var reasons []string
	for _, w := range withheld {
		if !a.reported[w] {
			if names[w.Reason] == nil {
				reasons = append(reasons, w.Reason)
			}
			a.reported[w] = true
			names[w.Reason] = append(names[w.Reason], w.Tool)
		}
	}
	for _, reason := range reasons {
		a.User.Notice(fmt.Sprintf("withheld from the model, because %s: %s", reason, strings.Join(names[reason], ", ")))
	}
}

// nextReply sends the conversation to the model, and streams the reply's text to the user.
func (a *Agent) nextReply(ctx context.Context, toolList *ToolList) (*Reply, error) {
	request := &Request{System: a.systemPrompt(toolList), Messages: a.history, Tools: toolList.Tools}
	a.warnOfTruncation(request)
	return a.Model.complete(ctx, request, a.User.Text, a.User.Notice)
}

// finishTurn adds the model's final reply to the history, and warns the user if it is
// incomplete.
func (a *Agent) finishTurn(reply *Reply) {
	switch {
	case reply.Stop == MaxTokens:
		a.User.Notice("the reply was cut at the model's limit of tokens (model.max_tokens)")
	case reply.Stop == Refusal:
		a.User.Notice("the provider declined to answer")
	case reply.isEmpty():
		a.User.Notice("the model's reply was empty")
	}
	// The APIs refuse a request that contains an empty message.
	if !reply.isEmpty() {
		a.history = append(a.history, reply.Message)
	}
}

// assignCallIDs gives a new id to each call whose id is empty or already used in the
// conversation.
func assignCallIDs(calls []ToolCall, history []Message) {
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

// sanitizeCalls returns m with valid tool names and arguments. A model can write invalid ones,
// which its API then refuses as part of the next request.
func (a *Agent) sanitizeCalls(m Message) Message {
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
