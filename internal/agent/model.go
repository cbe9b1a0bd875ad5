package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/agent/schema"
	"github.com/talaria-mcp/talaria/internal/config"
)

// Bounds on repeating a request that the provider was too busy for.
const (
	maxRetries    = 2
	maxRetryDelay = 30 * time.Second
)

// A Model is a configured model with the provider that reaches it.
type Model struct {
	config.Model
	Client Provider
}

// dialect goes by the name too, since a router hands a schema on to the model's maker.
func (m *Model) dialect() schema.Dialect {
	switch name := strings.ToLower(m.Name); {
	case m.Provider == "gemini" || strings.Contains(name, "gemini"):
		return schema.Gemini
	case m.API == config.AnthropicMessages || strings.Contains(name, "claude"):
		return schema.Anthropic
	}
	return schema.OpenAI
}

// A modelError says what went wrong, what to try, and the provider's own words.
type modelError struct {
	what, advice string
	cause        error
}

func (e *modelError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s (%v); %s", e.what, e.cause, e.advice), "; ")
}

func (e *modelError) Unwrap() error { return e.cause }

// complete repeats a request while the provider is busy and none of the reply was shown.
func (m *Model) complete(ctx context.Context, request *Request, show, notice func(string)) (*Reply, error) {
	request.Model, request.MaxTokens = m.Name, cmp.Or(request.MaxTokens, m.MaxTokens)
	for attempt := 0; ; attempt++ {
		shown := false
		reply, err := m.Client.Complete(ctx, request, func(text string) {
			if text != "" {
				shown = true
				show(text)
			}
		})
		if err == nil {
			return reply, nil
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		failure := m.explain(err)
		refusal, refused := errors.AsType[*APIError](err)
		if !refused || !refusal.passes() || shown || attempt == maxRetries || refusal.RetryAfter > maxRetryDelay {
			return nil, failure
		}
		delay := cmp.Or(refusal.RetryAfter, time.Second<<attempt)
		notice(fmt.Sprintf("%s; trying again in %v", failure.what, delay))
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (e *APIError) mentions(phrases ...string) bool {
	text := strings.ToLower(e.Kind + " " + e.Message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

func (e *APIError) isOutOfCredit() bool {
	return e.Status == http.StatusPaymentRequired || e.mentions("insufficient_quota", "credit balance")
}

func (e *APIError) isRateLimit() bool {
	return e.Status == http.StatusTooManyRequests || e.Status == 0 && e.mentions("rate_limit")
}

func (e *APIError) isOverflow() bool {
	return e.Status == http.StatusRequestEntityTooLarge || !e.isRateLimit() &&
		e.mentions("context_length", "context length", "context window", "context size", "context limit", "prompt is too long", "input token count")
}

func (e *APIError) isOutage() bool {
	return e.Status >= http.StatusInternalServerError || e.mentions("overloaded")
}

// passes reports whether the same request may succeed later.
func (e *APIError) passes() bool {
	return (e.isRateLimit() || e.isOutage()) && !e.isOutOfCredit() && !e.isOverflow()
}

func (m *Model) explain(err error) *modelError {
	host := m.BaseURL
	if u, err := url.Parse(host); err == nil {
		host = u.Host
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if errors.Is(err, ErrNoStream) {
		return &modelError{host + " did not stream", `check the model's base URL, and that the endpoint obeys "stream": true`, err}
	}
	e, refused := errors.AsType[*APIError](err)
	if !refused {
		return &modelError{"no whole reply came from " + host, "try again, or check the model's base URL", err}
	}
	switch unauthorized := e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden || e.mentions("api key not valid"); {
	case unauthorized && m.Key == "":
		return &modelError{host + " wants an API key, and none is set for it", m.KeyAdvice, e}
	case unauthorized:
		return &modelError{host + " refused the API key", m.KeyAdvice, e}
	case e.isOutOfCredit():
		return &modelError{"the account at " + host + " is out of credit", "add some, or use another provider", e}
	case e.isOverflow():
		return &modelError{"the conversation no longer fits the context of " + m.Name,
			"start afresh with /clear, or lower tool_budget.mcp_result_size_chars, or turn tools.tool_search on", e}
	case e.isRateLimit():
		return &modelError{"the rate limit of " + host + " is reached", "try again in " + cmp.Or(e.RetryAfter, time.Minute).String(), e}
	case e.isOutage():
		return &modelError{host + " is overloaded or failing", "try again later", e}
	case e.Status == http.StatusNotFound || e.Status/100 == 3:
		return &modelError{host + " has no model " + m.Name + " at this address", "check the model's name and base URL", e}
	}
	return &modelError{host + " refused the request", "", e}
}
