package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/registry/form"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A toolPage is the data of the "tool" template, which shows one tool and lets the admin call it.
type toolPage struct {
	toolRow
	Source    string   // the formatted definition
	Sentences []string // its effective policy
	Flagged   bool     // whether the guard holds it or warns about it
	Callable  bool     // whether this admin may call it
	Inputs    []*input
	Omitted   int    // how many arguments have no input
	JSON      string // the JSON arguments, as they were typed
	Waiting   []requestCard
	Result    *result // nil unless the tool was just called
	ReadOnly  error   // why the config can't be edited, or nil
}

func (c *Console) serveTool(req adminRequest) {
	c.showTool(req, c.currentInventory().find(req.FormValue("id")), nil)
}

// showTool responds with a tool's page, or with 404 if t is nil. outcome may be nil.
func (c *Console) showTool(req adminRequest, t *tool, outcome *result) {
	f := c.newFrame(req, "Tool", "tools")
	if t == nil {
		f.Notice = *errorNotice(errNoTool)
		c.render(req.ResponseWriter, http.StatusNotFound, "no-tool", f)
		return
	}
	page := toolPage{
		Source: c.jsonText(t.Item.Raw), JSON: req.PostForm.Get("json"), Waiting: c.waitingFor(f, t.ID), Result: outcome,
		Sentences: t.SummarizePolicy(c.Redactor).Sentences(),
		Callable:  c.Hub.Snapshot().Lookup(registry.Tool, t.Name, req.session.caller.Scope) != nil && t.Hidden == "",
		ReadOnly:  setup.CheckEditable(c.Hub.Config()),
	}
	page.toolRow = toolRow{tool: t, Locked: page.ReadOnly != nil, Outage: c.outages()[t.Server]}
	if page.Callable {
		page.Inputs, page.Omitted = inputsOf(t, req.PostForm)
	}
	if listing := c.Hub.Listing(t.Server); listing != nil {
		_, page.Flagged = listing.Review.Verdicts[t.Item]
	}
	f.Title, f.Live, f.Page = t.Name, true, page
	c.render(req.ResponseWriter, http.StatusOK, "tool", f)
}

// tryTool calls a tool with the form's arguments, and shows its page with the result.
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

// call sends the call through the hub's chain, like any client's, as the admin who is signed in.
func (c *Console) call(req adminRequest, t *tool) (json.RawMessage, error) {
	var arguments json.RawMessage
	var err error
	switch {
	case t.Hidden != "": // Calling it by name might reach another tool that has that name.
		err = fmt.Errorf("the tool is not offered: %s", t.Hidden)
	case req.PostForm.Get("definition") != t.Item.Digest:
		err = errors.New("the tool's definition has changed; load this page again")
	case req.PostForm.Has("json"):
		arguments, err = form.ParseArguments([]byte(req.PostForm.Get("json")))
	default:
		inputs, _ := inputsOf(t, req.PostForm)
		arguments, err = argumentsOf(inputs)
	}
	if err != nil {
		return nil, fmt.Errorf("the call did not run: %w", err)
	}
	// The hub applies the token's rate. Its limits on open requests are applied here, as the
	// gateway does for a client's request.
	if quota := req.session.caller.Quota; quota != nil {
		usage := registry.Usage{Requests: 1}
		if exceeded := quota.Take(usage, &c.Hub.Config().Limits); exceeded != nil {
			return nil, fmt.Errorf("the call did not run: %w", exceeded)
		}
		defer quota.Release(usage)
	}
	params := wire.Object{}.WithText("name", t.Name).With("arguments", wire.Compact(arguments))
	return c.Hub.Call(req.Context(), &registry.Call{
		Method: wire.CallTool, Params: params, Caller: req.session.caller, Peer: quietPeer{}, ClientName: "talaria console", Server: t.Server,
	})
}

// A quietPeer is a client without capabilities. It drops notifications and refuses server requests.
type quietPeer struct{}

func (quietPeer) Client() string                  { return "" }
func (quietPeer) Capabilities() wire.Capabilities { return wire.Capabilities{} }
func (quietPeer) Notify(string, wire.Object)      {}

func (quietPeer) Ask(context.Context, string, wire.Object) (json.RawMessage, error) {
	return nil, wire.Errorf(wire.CodeMethodNotFound, "the console can't answer a server's requests")
}
