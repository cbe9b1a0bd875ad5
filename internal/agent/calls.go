package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/cut"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxBatch limits the calls that one reply may start.
const maxBatch = 128

// A CallReport describes one of the model's tool calls to the user.
type CallReport struct {
	Tool         string          `json:"tool"`
	Arguments    json.RawMessage `json:"arguments"` // a JSON string, if the arguments could not be parsed
	Result       string          `json:"result"`    // the result's text, truncated as it was for the model
	IsError      bool            `json:"is_error"`
	Milliseconds int64           `json:"duration_ms"`
}

// A job is one tool call of a reply. It is also that call's [registry.Peer], and passes the
// server's requests and notifications to the user.
type job struct {
	user   User
	call   registry.Call
	report CallReport
	queued func() // lets the next call of the batch start
}

// peer returns the user's peer for the call's server. It is looked up on each use, because the
// server is known only after the hub has routed the call.
func (j *job) peer() registry.Peer {
	if j.call.Entry == nil {
		return j.user.PeerFor("")
	}
	return j.user.PeerFor(j.call.Entry.Server)
}

func (j *job) Queued()                                  { j.queued() }
func (j *job) Client() string                           { return "agent" }
func (j *job) Capabilities() wire.Capabilities          { return j.peer().Capabilities() }
func (j *job) Notify(method string, params wire.Object) { j.peer().Notify(method, params) }

func (j *job) Ask(ctx context.Context, method string, params wire.Object) (json.RawMessage, error) {
	return j.peer().Ask(ctx, method, params)
}

// parseArguments checks that the arguments that a model wrote are a JSON object. Empty or null
// arguments become the empty object.
func parseArguments(raw []byte) (json.RawMessage, error) {
	raw = bytes.TrimSpace(raw)
	if len(raw) == 0 || string(raw) == "null" {
		return wire.Empty(), nil
	}
	if err := wire.Validate(raw, wire.UniqueKeys); err != nil {
		return nil, fmt.Errorf("its arguments are not valid JSON (%w)", err)
	}
	if !wire.IsObject(raw) {
		return nil, errors.New("its arguments are not a JSON object")
	}
	return raw, nil
}

// runBatch runs a reply's calls concurrently, and returns a report and a result for each, in
// order. It starts each call only after the hub has queued the previous one, so that a server
// that runs one call at a time gets them in the model's order.
func (a *Agent) runBatch(ctx context.Context, toolList *ToolList, reply *Reply) ([]*CallReport, []ToolResult) {
	reports, results := make([]*CallReport, len(reply.Calls)), make([]ToolResult, len(reply.Calls))
	var running sync.WaitGroup
	for i, call := range reply.Calls {
		j, problem := a.newJob(toolList, call)
		if i >= maxBatch {
			problem = fmt.Errorf("one reply may make only %d calls", maxBatch)
		} else if reply.Stop != ToolUse && reply.Stop != EndTurn && i == len(reply.Calls)-1 {
			problem = errors.New("the reply was cut off before the call was complete")
		}
		queued := make(chan struct{})
		j.queued = sync.OnceFunc(func() { close(queued) })
		reports[i] = &j.report
		a.User.CallBegan(&j.report)
		running.Go(func() {
			defer j.queued()
			began := time.Now()
			var out output
			switch {
			case problem != nil:
				out = failuref("The call did not run: %v. Send it again.", problem)
			case ctx.Err() != nil:
				out = interrupted()
			default:
				out = a.run(ctx, toolList, j)
			}
			results[i], j.report.Result = a.formatResult(j.report.Tool, out)
			results[i].CallID = call.ID
			j.report.IsError = out.isError
			j.report.Milliseconds = time.Since(began).Milliseconds()
			a.User.CallEnded(&j.report)
		})
		<-queued
	}
	running.Wait()
	return reports, results
}

func interrupted() output { return failuref("The call did not run: the user interrupted it.") }

// newJob prepares a call for the hub. Even with an error it returns a job, whose report can be
// shown to the user.
func (a *Agent) newJob(toolList *ToolList, call ToolCall) (*job, error) {
	j := &job{user: a.User}
	arguments, err := parseArguments(call.Arguments)
	if err != nil {
		j.report = CallReport{Tool: call.Name, Arguments: wire.Quote(string(call.Arguments))}
		return j, err
	}
	params := wire.Object{}.WithText("name", call.Name).With("arguments", toolList.schemas[call.Name].Restore(arguments))
	j.call = registry.Call{
		Method: wire.CallTool, Params: params.WithMeta("progressToken", wire.Quote(call.ID)),
		Caller: a.Caller, View: toolList.View, Peer: j, ClientName: "talaria chat", FromModel: true,
	}
	// For a call made through tool search, this lets the report name the real tool.
	j.call.Unwrap()
	j.report = CallReport{Tool: j.call.Params.Text("name"), Arguments: j.call.Params.Get("arguments")}
	return j, nil
}

// run makes the call. It turns any error into an output that the model can act on.
func (a *Agent) run(ctx context.Context, toolList *ToolList, j *job) output {
	if j.report.Tool == cut.ToolName {
		r, err := a.truncated.Read("", j.report.Arguments)
		if err == nil {
			return output{Content: Content{Text: r.Rest}, storedID: r.ID, offset: r.Offset}
		}
		// The hub keeps the results that a server's max_chars has cut.
		if !errors.Is(err, cut.ErrNotKept) || len(a.Hub.Resolve(ctx, &j.call)) == 0 {
			return failuref("%v", err)
		}
	}
	result, err := a.Hub.Call(ctx, &j.call)
	switch {
	case err == nil:
		return outputOf(wire.Fields(result))
	case ctx.Err() != nil && (j.call.Entry == nil || j.call.NeedsApproval() && j.call.Approved == ""):
		// The call was not routed yet, or not approved yet, so it can't have run.
		return interrupted()
	case ctx.Err() != nil:
		return failuref("The user interrupted the call. It may have run: check before you repeat it.")
	case j.call.Entry == nil:
		names := make([]string, len(toolList.Tools))
		for i, tool := range toolList.Tools {
			names[i] = tool.Name
		}
		if meant := config.Suggest(j.report.Tool, names); meant != "" && meant != j.report.Tool {
			return failuref("%v. Did you mean %s?", err, meant)
		}
		return failuref("%v. Use only the tools that you were given.", err)
	}
	refusal := wire.AsError(err)
	return failuref("MCP call failed with error %d: %s %s", refusal.Code, refusal.Message, string(refusal.Data))
}
