// Package anthropic is the [agent.Provider] for Anthropic's Messages API. [New] returns one
// for a configured model.
package anthropic

import (
	"context"
	"strings"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

const apiVersion = "2026-10-21"

type provider struct{ endpoint *agent.Endpoint }

// New returns the provider of a model. Its base URL may end in /v1 or leave that out.
func New(m config.Model) agent.Provider {
	// The key is a bearer token, as in Anthropic's SDK. Several compatible endpoints take no other form.
	header := agent.BearerHeader(m.Key)
	header.Set("Anthropic-Version", apiVersion)
	if m.Provider == "kimi-coding" && m.Key != "" {
		header.Set("X-Api-Key", m.Key) // This is the form that Hermes sends to Kimi Code.
	}
	m.BaseURL = strings.TrimSuffix(strings.TrimRight(m.BaseURL, "/"), "/v1")
	return &provider{agent.NewEndpoint(m, "v1/messages", header)}
}

func (p *provider) Complete(ctx context.Context, request *agent.Request, show func(string)) (*agent.Reply, error) {
	b := replyBuilder{blockAt: map[int64]*streamedBlock{}}
	err := p.endpoint.Stream(ctx, newBody(request), func(event wire.Object) (bool, error) {
		show(b.add(event))
		return event.Text("type") == "message_stop", nil
	})
	if err != nil {
		return nil, err
	}
	return b.reply()
}
