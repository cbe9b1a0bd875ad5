package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/form"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// maxInputs bounds a form. The other arguments can be given as JSON.
const maxInputs = 200

type toolPage struct {
	toolRow
	Source   string // the definition
	Flagged  bool   // the guard has something to say of it
	Callable bool
	Inputs   []input
	JSON     string // as typed
	Waiting  []requestCard
	Result   *result
	ReadOnly error
}

// An input is a form's control for one argument.
type input struct {
	form.Field
	Key     string // in the form, which a server's name for it might not survive
	Control string // select, number, text, lines or json
	Options []string
	Value   string // as typed; of a select, the option's index
}

func inputsOf(t *tool, typed url.Values) (inputs []input) {
	fields := form.Fields(t.Definition(true).Object("inputSchema"))
	for i, f := range fields[:min(len(fields), maxInputs)] {
		in := input{Field: f, Key: "argument-" + strconv.Itoa(i), Control: "json"}
		in.Value = strings.ReplaceAll(typed.Get(in.Key), "\r\n", "\n")
		switch types := slices.DeleteFunc(f.Types(), func(t string) bool { return t == "null" }); {
		case slices.Equal(types, []string{"array"}):
			in.Control = "lines"
		case f.Choices() != nil && len(types) <= 1:
			in.Control, in.Options = "select", f.Choices()
		case slices.Contains(types, "string"):
			in.Control = "text"
		case slices.Equal(types, []string{"boolean"}):
			in.Control, in.Options = "select", []string{"true", "false"}
		case slices.Equal(types, []string{"integer"}), slices.Equal(types, []string{"number"}):
			in.Control = "number"
		}
		inputs = append(inputs, in)
	}
	return inputs
}

// Kind names the types that the input takes.
func (in input) Kind() string { return strings.Join(in.Types(), " or ") }

// Default is what the server says that it assumes.
func (in input) Default() string {
	if value := string(in.Schema.Get("default")); value != "null" {
		return value
	}
	return ""
}

func (in input) parse() (json.RawMessage, error) {
	switch {
	case in.Control == "select":
		if i, err := strconv.Atoi(in.Value); err == nil && i >= 0 && i < len(in.Options) {
			return in.Parse(in.Options[i])
		}
		return nil, fmt.Errorf("choose one of the values for %s", in.Name)
	case in.Control == "lines" && !strings.HasPrefix(in.Value, "["):
		var items []json.RawMessage
		for _, line := range strings.FieldsFunc(in.Value, func(r rune) bool { return r == '\n' }) {
			item, err := in.Item().Parse(line)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return wire.Array(items...), nil
	}
	return in.Parse(in.Value)
}

// argumentsOf leaves out what is empty.
func argumentsOf(inputs []input) (json.RawMessage, error) {
	var arguments wire.Object
	for _, in := range inputs {
		if in.Value == "" && in.Required && in.Default() == "" {
			return nil, fmt.Errorf("%s is required", in.Name)
		} else if in.Value == "" {
			continue
		}
		value, err := in.parse()
		if err != nil {
			return nil, err
		}
		arguments = arguments.With(in.Name, value)
	}
	return arguments.JSON(), nil
}

func (c *Console) serveTool(req adminRequest) {
	c.showTool(req, c.currentInventory().find(req.FormValue("id")), nil)
}

func (c *Console) showTool(req adminRequest, t *tool, outcome *result) {
	f := c.newFrame(req, "Tool", "tools")
	if t == nil {
		f.Notice = *errorNotice(errNoTool)
		c.render(req.ResponseWriter, http.StatusNotFound, "no-tool", f)
		return
	}
	page := toolPage{
		Source: c.jsonText(t.Item.Raw), JSON: req.PostForm.Get("json"), Waiting: c.waitingFor(f, t.ID), Result: outcome,
		Callable: c.Hub.Snapshot().Lookup(registry.Tool, t.Name, req.session.caller.Scope) != nil && t.Hidden == "",
		ReadOnly: setup.CheckEditable(c.Hub.Config()),
	}
	if page.toolRow = (toolRow{t, page.ReadOnly != nil}); page.Callable {
		page.Inputs = inputsOf(t, req.PostForm)
	}
	if listing := c.Hub.Listing(t.Server); listing != nil {
		_, page.Flagged = listing.Review.Verdicts[t.Item]
	}
	f.Title, f.Page = t.Name, page
	c.render(req.ResponseWriter, http.StatusOK, "tool", f)
}

func (c *Console) tryTool(req adminRequest) {
	t := c.currentInventory().find(req.FormValue("id"))
	if t == nil {
		c.showTool(req, nil, nil)
		return
	}
	started := time.Now()
	raw, err := c.call(req, t)
	outcome := c.newResult(raw, err)
	outcome.Milliseconds = float64(time.Since(started)) / float64(time.Millisecond)
	c.showTool(req, t, outcome)
}

// call takes the path of any client's call, as the admin who is signed in.
func (c *Console) call(req adminRequest, t *tool) (json.RawMessage, error) {
	var arguments json.RawMessage
	var err error
	switch {
	case t.Hidden != "": // another tool may have its name
		err = fmt.Errorf("the tool is not offered: %s", t.Hidden)
	case req.PostForm.Get("definition") != t.Item.Digest:
		err = errors.New("the tool's definition has changed; load this page again")
	case req.PostForm.Has("json"):
		arguments, err = form.ParseArguments([]byte(req.PostForm.Get("json")))
	default:
		arguments, err = argumentsOf(inputsOf(t, req.PostForm))
	}
	if err != nil {
		return nil, fmt.Errorf("the call did not run: %w", err)
	}
	params := wire.Object{}.WithText("name", t.Name).With("arguments", wire.Compact(arguments))
	return c.Hub.Call(req.Context(), &registry.Call{Method: wire.CallTool, Params: params, Caller: req.session.caller, Peer: quietPeer{}, Server: t.Server})
}

// A quietPeer is a client that declares nothing, so no server may ask it anything.
type quietPeer struct{}

func (quietPeer) Client() string                  { return "" }
func (quietPeer) Capabilities() wire.Capabilities { return wire.Capabilities{} }
func (quietPeer) Notify(string, wire.Object)      {}

func (quietPeer) Ask(context.Context, string, wire.Object) (json.RawMessage, error) {
	return nil, wire.Errorf(wire.CodeMethodNotFound, "the console can't answer a server's questions")
}
