package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/agent"
	"github.com/talaria-mcp/talaria/internal/agent/anthropic"
	"github.com/talaria-mcp/talaria/internal/agent/chatcompletions"
	"github.com/talaria-mcp/talaria/internal/agent/responses"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

// Limits on the command that key_cmd names.
const (
	keyCommandTimeout = time.Minute
	maxKeyBytes       = 64 << 10
)

// ConnectModel returns a client for a model, and adds the model's secrets to redactor. It runs
// the key_cmd if there is one, but sends no request.
func ConnectModel(ctx context.Context, m config.Model, environ []string, redactor *redact.Redactor) (*agent.Model, error) {
	if m.KeyCommand != "" {
		key, err := runKeyCommand(ctx, m.KeyCommand, environ)
		if err != nil {
			return nil, fmt.Errorf("key_cmd gave no key: %w", err)
		}
		m.UseKey(key)
		m.Secrets = append(m.Secrets, m.Key)
	}
	redactor.Add(m.Secrets...)
	if m.NeedsKey && m.Key == "" {
		return nil, fmt.Errorf("there is no API key for %s; %s", m.Provider, m.KeyAdvice)
	}
	switch m.API {
	case config.AnthropicMessages:
		return &agent.Model{Model: m, Client: anthropic.New(m)}, nil
	case config.Responses:
		model := &agent.Model{Model: m, Client: responses.New(m)}
		if m.APIIsDefault {
			model.Fallback = chatcompletions.New(m)
		}
		return model, nil
	default:
		return &agent.Model{Model: m, Client: chatcompletions.New(m)}, nil
	}
}

// runKeyCommand runs a shell command, and returns the first line that it prints.
func runKeyCommand(ctx context.Context, command string, environ []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, keyCommandTimeout)
	defer cancel()
	spec := proc.Shell(command)
	spec.Env = environ
	printed, _, err := proc.Output(ctx, spec, maxKeyBytes)
	key, _, _ := strings.Cut(strings.TrimSpace(string(printed)), "\n")
	if err != nil || key == "" {
		return "", cmp.Or(err, errors.New("it printed nothing"))
	}
	return strings.TrimSpace(key), nil
}

// newSampler returns the handler of servers' sampling requests. It looks up the model in the
// current config.
func (a *App) newSampler() *agent.Sampler {
	return &agent.Sampler{Logger: a.Logger, Redactor: a.Redactor, Connect: func(ctx context.Context, name string) (*agent.Model, error) {
		<-a.opened
		m, err := a.Hub.Config().SamplingModel(a.options.Model, name)
		if err != nil {
			return nil, err
		}
		return ConnectModel(ctx, m, a.options.Environ, a.Redactor)
	}}
}
