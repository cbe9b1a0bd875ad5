// Package chatcompletions is the [agent.Provider] for OpenAI's Chat Completions
// API, which most other providers and local model servers also speak. [New] returns one for a
// configured model.
package chatcompletions

import (
	"context"
	"errors"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

type provider struct {
	endpoint *agent.Endpoint
	// OpenAI's newer models refuse max_tokens, which is the only name that many other endpoints know.
	usesMaxCompletionTokens bool
}

// New returns the provider of a model.
func New(m config.Model) agent.Provider {
	return &provider{
		endpoint:                agent.NewEndpoint(m, "chat/completions", agent.BearerHeader(m.Key)),
		usesMaxCompletionTokens: m.Provider == "openai",
	}
}

func (p *provider) Complete(ctx context.Context, request *agent.Request, show func(string)) (*agent.Reply, error) {
	reply, err := p.stream(ctx, request, show)
	// A proxy in front of OpenAI needs the newer name too.
	if refusal, ok := errors.AsType[*agent.APIError](err); ok && refusal.Status != 0 && refusal.Mentions("max_completion_tokens") && !p.usesMaxCompletionTokens {
		p.usesMaxCompletionTokens = true
		return p.stream(ctx, request, show)
	}
	return reply, err
}

func (p *provider) stream(ctx context.Context, request *agent.Request, show func(string)) (*agent.Reply, error) {
	b := replyBuilder{callAt: map[int64]int{}}
	err := p.endpoint.Stream(ctx, p.newBody(request), func(chunk wire.Object) (bool, error) {
		text, err := b.add(chunk)
		show(text)
		return false, err // The usage follows the finish reason, so the stream is read to its end.
	})
	if err != nil {
		return nil, err
	}
	return b.reply()
}
