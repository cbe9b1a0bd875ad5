package mcptest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// arguments is the union of the arguments of all the tools.
type arguments struct {
	Raw, Text, File, Level, Method, URI, Tool string

	Bytes, MS, Count int
	Detach           bool
	Params           json.RawMessage
	Tools            []string
}

// behaviourNames returns the names of the tools in the package's documentation.
func behaviourNames() []string {
	return strings.Fields(`echo result error fail big env cwd pid sleep wait crash freeze print stderr spawn
		progress log notify set_tools touch ask elicit sample roots task`)
}

func (r *request) callTool() reply {
	name, args := r.params.Name, decode[arguments](r.params.Arguments)
	args.Count = max(args.Count, 1)
	if args.Params == nil {
		args.Params = json.RawMessage("{}")
	}
	if name == "task" {
		name = args.Tool
	}
	if r.stateless && r.params.Name == "task" || !r.stateless && r.params.Task != nil {
		return r.startTask(name, args)
	}
	return r.run(name, args)
}

func (r *request) run(name string, args arguments) reply {
	switch name {
	case "result":
		return reply(`"result":` + args.Raw)
	case "error":
		return reply(`"error":` + args.Raw)
	case "fail":
		return textResult(args.Text).with(`"isError":true`)
	case "big":
		return reply(`"result":{"content":[{"type":"text","text":"` + strings.Repeat("x", args.Bytes) + `"}]}`)
	case "env":
		env := map[string]string{}
		for _, pair := range os.Environ() {
			name, value, _ := strings.Cut(pair, "=")
			env[name] = value
		}
		return textResult(encode(env))
	case "cwd":
		return replyWith(os.Getwd())
	case "pid":
		return textResult(strconv.Itoa(os.Getpid()))
	case "spawn":
		return replyWith(r.spawn(args.Detach))
	case "crash":
		fmt.Fprint(os.Stderr, args.Text)
		return r.react(Exit)
	case "ask":
		return r.ask(serverRequest{args.Method, args.Params}, args.Count)
	case "elicit":
		return r.ask(serverRequest{"elicitation/create", json.RawMessage(elicitation)}, args.Count)
	case "sample":
		return r.ask(serverRequest{"sampling/createMessage", json.RawMessage(sampling)}, args.Count)
	case "roots":
		return r.ask(serverRequest{"roots/list", args.Params}, args.Count)
	}
	return r.runForEffect(name, args)
}

// runForEffect runs the tools that answer only "done". Any unknown tool acts like echo.
func (r *request) runForEffect(name string, args arguments) reply {
	delay, finished := time.Duration(args.MS)*time.Millisecond, true
	switch name {
	case "sleep":
		finished = sleep(r.ctx, delay)
	case "wait":
		finished = awaitFile(r.ctx, args.File)
	case "freeze":
		r.frozen.Store(true)
	case "print":
		r.send(args.Text)
	case "stderr":
		fmt.Fprint(os.Stderr, strings.Repeat(args.Text+"\n", args.Count))
	case "progress":
		for step := 1; step <= args.Count && finished; step++ {
			if token := r.params.Meta["progressToken"]; token != nil {
				r.notify("notifications/progress", object{"progressToken": token, "progress": step, "total": args.Count})
			}
			finished = sleep(r.ctx, delay)
		}
		finished = finished && (args.File == "" || awaitFile(r.ctx, args.File))
	case "log":
		for range args.Count {
			r.notify("notifications/message", object{"level": cmp.Or(args.Level, "info"), "data": args.Text})
		}
	case "notify":
		r.notify(args.Method, args.Params)
	case "set_tools":
		r.mu.Lock()
		if args.Tools != nil {
			r.Tools = args.Tools
		}
		r.mu.Unlock()
		for range args.Count {
			r.notifyChange("")
		}
	case "touch":
		r.notifyChange(args.URI)
	default:
		return textResult(string(r.Params))
	}
	if !finished {
		return r.aborted()
	}
	return textResult("done")
}

// aborted records that the request was cancelled, and returns no reply.
func (r *request) aborted() reply {
	r.journal.write(Entry{Event: Aborted, Tool: r.params.Name})
	return ""
}

// replyWith returns value as a text result, or err as a JSON-RPC error.
func replyWith[T any](value T, err error) reply {
	if err != nil {
		return failure(-32603, err.Error())
	}
	return textResult(fmt.Sprint(value))
}

const (
	elicitation = `{"mode":"form","message":"Your name?","requestedSchema":{"type":"object","properties":{"name":{"type":"string"}}}}`
	sampling    = `{"messages":[{"role":"user","content":{"type":"text","text":"Say hello."}}],"maxTokens":16}`
)

type serverRequest struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

// ask makes a server request count times. It returns the client's last result as text, or the
// client's error as a result with isError.
func (r *request) ask(q serverRequest, count int) reply {
	if r.stateless && r.task == nil {
		return r.askByResult(q, count)
	}
	askOnce := r.askByRequest
	if r.task != nil {
		askOnce = r.askInTask
	}
	var answer json.RawMessage
	for range count {
		var ok bool
		answer, ok = askOnce(q)
		if r.ctx.Err() != nil {
			return r.aborted()
		}
		if !ok {
			return textResult(string(answer)).with(`"isError":true`)
		}
	}
	return textResult(string(answer))
}

// askByResult makes a server request in the stateless era, through an input_required result.
// The request has the key "answer", and the requestState is "round N".
func (r *request) askByResult(q serverRequest, count int) reply {
	round, _ := strconv.Atoi(strings.TrimPrefix(r.params.RequestState, "round "))
	if answer := r.params.InputResponses["answer"]; answer == nil {
		round = 0
	} else if round >= count {
		return textResult(string(answer))
	}
	return success(object{"resultType": "input_required", "inputRequests": object{"answer": q}, "requestState": fmt.Sprint("round ", round+1)})
}
