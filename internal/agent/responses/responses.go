// Package responses is the [agent.Provider] for OpenAI's Responses API. [New] returns one for a
// configured model.
//
// Nothing is stored at the provider. Each request carries the whole conversation,
// with the model's reasoning in the encrypted form in which the API returned it.
package responses

import (
	"context"
	"errors"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/config"
)

type provider struct {
	endpoint *agent.Endpoint
	// cannotReason is set once the model has refused to return encrypted reasoning.
	cannotReason bool
}

// New returns the provider of a model.
func New(m config.Model) agent.Provider {
	return &provider{endpoint: agent.NewEndpoint(m, "responses", agent.BearerHeader(m.Key))}
}

func (p *provider) Complete(ctx context.Context, request *agent.Request, show func(string)) (*agent.Reply, error) {
	reply, err := p.stream(ctx, request, show)
	refusal, refused := errors.AsType[*agent.APIError](err)
	if refused && refusal.Status != 0 && refusal.Mentions("encrypted content is not supported", encryptedReasoning) && !p.cannotReason {
		p.cannotReason = true
		return p.stream(ctx, request, show)
	}
	return reply, err
}

func (p *provider) stream(ctx context.Context, request *agent.Request, show func(string)) (*agent.Reply, error) {
	body := newBody(request)
	if !p.cannotReason {
		body.Include = []string{encryptedReasoning}
	}
	b := replyBuilder{show: show}
	if err := p.endpoint.Stream(ctx, body, b.add); err != nil {
		return nil, err
	}
	return b.reply()
}
