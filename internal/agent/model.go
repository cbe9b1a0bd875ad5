package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/agent/schema"
	"github.com/talaria-mcp/talaria/internal/config"
)

// Limits on repeating a request that the provider was too busy for.
const (
	maxRetries    = 2
	maxRetryDelay = 30 * time.Second
)

// A Model is a configured model together with the client for its API. It remembers what the
// provider has refused, so it is not safe for concurrent use.
type Model struct {
	config.Model
	Client Provider
	// Fallback, if set, speaks Chat Completions to the same endpoint. It takes the place
	// of Client if it can answer a first request that Client was refused.
	Fallback Provider

	// needsGrammar is set once the provider has failed to compile the tools' schemas into a grammar.
	needsGrammar bool
	// refusesReasoning is set once the provider has refused to take its own reasoning back.
	refusesReasoning bool
}

// dialect returns the rules for the model's tool schemas. It considers the model's
// name too, because a router passes a schema on to the model's maker.
func (m *Model) dialect() schema.Dialect {
	name := strings.ToLower(m.Name)
	switch {
	case m.needsGrammar || m.Provider == "lmstudio" || m.Provider == "llamacpp":
		return schema.Local
	case m.Provider == "gemini" || strings.Contains(name, "gemini"):
		return schema.Gemini
	case m.API == config.AnthropicMessages || strings.Contains(name, "claude"):
		return schema.Anthropic
	}
	return schema.OpenAI
}

// complete asks the model for its next message. It may change the request and its messages.
func (m *Model) complete(ctx context.Context, request *Request, show, notice func(string)) (*Reply, error) {
	reply, err := m.completeWithRetries(ctx, request, show, notice)
	if err == nil {
		m.Fallback = nil
		return reply, nil
	}
	// A key, a model or an extra_body may work only with Chat Completions.
	refusal, refused := errors.AsType[*APIError](err)
	if m.Fallback == nil || !refused || refusal.Status == 0 || refusal.isTemporary() {
		return nil, err
	}
	other := Model{Model: m.Model, Client: m.Fallback}
	other.API = config.ChatCompletions
	reply, otherErr := other.completeWithRetries(ctx, request, show, notice)
	if otherErr != nil {
		return nil, err
	}
	*m = other
	notice("the Responses API refused the request, so Chat Completions is used; api_mode: chat_completions chooses it at once: " + refusal.Message)
	return reply, nil
}

// completeWithRetries repeats a request that the provider was too busy for, and one that
// [Model.simplify] could make acceptable, as long as none of the reply has been shown.
func (m *Model) completeWithRetries(ctx context.Context, request *Request, show, notice func(string)) (*Reply, error) {
	request.Model, request.MaxTokens = m.Name, cmp.Or(request.MaxTokens, m.MaxTokens)
	for retries := 0; ; {
		shown := false
		reply, err := m.Client.Complete(ctx, request, func(text string) {
			if text != "" {
				shown = true
				show(text)
			}
		})
		if err == nil {
			if m.refusesReasoning {
				reply.Reasoning = nil
			}
			return reply, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		failure := m.explain(err)
		refusal, refused := errors.AsType[*APIError](err)
		if !refused || shown {
			return nil, failure
		}
		if removed := m.simplify(request, refusal); removed != "" {
			notice(fmt.Sprintf("the model refused %s, so it goes on without: %s", removed, refusal.Message))
			continue
		}
		if !refusal.isTemporary() || retries == maxRetries || refusal.RetryAfter > maxRetryDelay {
			return nil, failure
		}
		delay := cmp.Or(refusal.RetryAfter, time.Second<<retries)
		retries++
		notice(fmt.Sprintf("%s; trying again in %v", failure.what, delay))
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
