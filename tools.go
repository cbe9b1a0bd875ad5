package talaria

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A Tool is one that the hub offers. Fields may be added.
type Tool struct {
	Name        string // as offered, such as "mcp_github_create_issue"
	Toolset     string // "mcp-" and its server's name, or that of its [Func]
	Description string
	InputSchema json.RawMessage
	Definition  json.RawMessage // the whole definition, as an MCP client gets it
}

// A Result is what a tool answered. Fields may be added, so set them by name.
type Result struct {
	// Content holds MCP content blocks, such as {"type":"text","text":"..."}.
	Content []json.RawMessage `json:"content"`
	// Structured is the result as data, if the tool gave any.
	Structured json.RawMessage `json:"structuredContent,omitempty"`
	// IsError is set if the tool failed or did not run. The content says why.
	IsError bool `json:"isError,omitempty"`
}

// Text returns the text blocks of the content, joined by line breaks.
func (r Result) Text() string {
	var texts []string
	for _, raw := range r.Content {
		if block := wire.DecodeContentBlock(raw); block.Type == "text" {
			texts = append(texts, block.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// An RPCError is a JSON-RPC error that a call got in place of a result, as some
// servers answer invalid arguments. Fields may be added.
type RPCError struct {
	Code    int64
	Message string
	Data    json.RawMessage // nil if there is none
}

func (e *RPCError) Error() string { return fmt.Sprintf("%s (code %d)", e.Message, e.Code) }

// Tools returns the offered tools: registered functions, and then the servers'
// in the config's order. It waits until each server has started or failed.
func (h *Hub) Tools(ctx context.Context) ([]Tool, error) {
	ctx, done, err := h.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	own := h.app.Hub.Enter(ctx, &registry.Call{Caller: h.caller})
	own.Revalidate(registry.Tool)
	snapshot := own.Settled(ctx)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var tools []Tool
	for e := range snapshot.Visible(registry.Tool, registry.LocalUser().Scope) {
		definition := e.Definition(false)
		tools = append(tools, Tool{
			Name: e.Name, Toolset: e.Toolset, Description: definition.Text("description"),
			InputSchema: slices.Clone(definition.Get("inputSchema")), Definition: definition.JSON(),
		})
	}
	return tools, nil
}

// Call calls a tool as the local user. The arguments are nil, or a value that
// encodes as a JSON object: a struct, a map or a [json.RawMessage].
//
// A failure that a model should read is a result with IsError: the tool's own failure,
// a timeout, a server that is down, or a denied approval. An error is [ErrUnknownTool],
// [ErrClosed], an [*RPCError], the context's error, or one from encoding the arguments.
func (h *Hub) Call(ctx context.Context, name string, arguments any) (Result, error) {
	raw, err := encodeArguments(arguments)
	if err != nil {
		return Result{}, fmt.Errorf("the arguments of %q: %w", name, err)
	}
	ctx, done, err := h.begin(ctx)
	if err != nil {
		return Result{}, err
	}
	defer done()
	call := &registry.Call{
		Method: wire.CallTool, Params: wire.Object{}.WithText("name", name).With("arguments", raw),
		Caller: h.caller, Peer: programPeer{}, ClientName: "Go API",
	}
	if own := h.app.Hub.Enter(ctx, call); len(own.Resolve(ctx, call)) == 0 {
		own.Settled(ctx) // The tool's server may still be starting.
	}
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	raw, err = h.app.Hub.Call(ctx, call)
	switch {
	case err == nil:
		fields := wire.Fields(raw)
		content, _ := wire.Elements(fields.Get("content"))
		return Result{content, fields.Get("structuredContent"), fields.IsTrue("isError")}, nil
	case ctx.Err() != nil:
		return Result{}, context.Cause(ctx)
	case call.Entry == nil:
		return Result{}, fmt.Errorf("calling %q: %w", name, ErrUnknownTool)
	}
	refusal := wire.AsError(err)
	return Result{}, fmt.Errorf("calling %q: %w", name, &RPCError{refusal.Code, refusal.Message, refusal.Data})
}

// encodeArguments encodes a call's arguments as a JSON object. Nil becomes the empty object.
func encodeArguments(arguments any) (json.RawMessage, error) {
	raw, err := json.Marshal(arguments)
	switch {
	case err != nil:
		return nil, err
	case string(raw) == "null":
		return wire.Empty(), nil
	case !wire.IsObject(raw):
		return nil, errors.New("they must encode as a JSON object")
	}
	return raw, wire.Validate(raw, wire.UniqueKeys)
}

// programPeer is the [registry.Peer] of a call from Go. It drops notifications and refuses server
// requests.
type programPeer struct{}

func (programPeer) Client() string                  { return "program" }
func (programPeer) Capabilities() wire.Capabilities { return wire.Capabilities{} }
func (programPeer) Notify(string, wire.Object)      {}

func (programPeer) Ask(context.Context, string, wire.Object) (json.RawMessage, error) {
	return nil, errors.New("the calling program can't be asked")
}
