package hub

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/policy/cut"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// guardResult passes a server's answer through the result guards, and notes its labels in the flow guard
// before the caller gets it.
func (h *Hub) guardResult(next registry.Handler) registry.Handler {
	return func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		result, err := next(ctx, call)
		policy := call.Entry.Policy
		if policy == nil {
			return result, err
		}
		if policy.Labels != 0 && (err == nil || quotesServer(err)) {
			if err := h.noteLabels(ctx, call, policy.Labels, call.Entry.Target()); err != nil {
				return nil, err
			}
		}
		switch {
		case policy.Results == config.Results{}:
			return result, err
		case err != nil:
			return nil, h.options.Results.Error(call, err)
		}
		return h.options.Results.Result(call, result)
	}
}

// quotesServer reports whether an error has text that a server wrote.
func quotesServer(err error) bool {
	failure, failed := errors.AsType[*registry.Failure](err)
	_, isProtocolError := errors.AsType[*wire.Error](err)
	return isProtocolError || failed && failure.QuotesServer
}

// noteLabels tells the flow guard about a result. It returns an error if the result must be withheld,
// because the guard would not know that the caller has it.
func (h *Hub) noteLabels(ctx context.Context, call *registry.Call, labels config.Labels, source string) error {
	err := h.options.Flow.Note(ctx, call, labels, source)
	// A result that is only outbound would merely have put off the expiry.
	if err == nil || !labels.Has(config.Private|config.Untrusted) {
		return nil
	}
	return h.flowFailure(ctx, "The call ran, but its result is withheld.", err)
}

// newReadResultTool returns the tool with which a caller reads on in a result that max_chars has cut.
func (h *Hub) newReadResultTool() *registry.Entry {
	item := registry.ParseItems(registry.Tool, []json.RawMessage{[]byte(cut.ToolDefinition)})[0]
	handler := func(ctx context.Context, call *registry.Call) (json.RawMessage, error) {
		page, kept := h.options.Results.ReadOn(call)
		if kept.Labels == 0 {
			return page, nil
		}
		return page, h.noteLabels(ctx, call, kept.Labels, kept.Source)
	}
	return &registry.Entry{Kind: registry.Tool, Name: item.Name, Toolset: "talaria", Item: item, Handler: handler, ForEveryone: true}
}

// builtinsFor returns the built-in tools that the hub offers beside the servers of sources.
func (h *Hub) builtinsFor(sources []registry.Source) []*registry.Entry {
	entries := h.builtins.entries()
	if slices.ContainsFunc(sources, func(src registry.Source) bool { return src.Config.Results.MaxChars > 0 }) {
		entries = append(entries, h.readResult)
	}
	return entries
}
