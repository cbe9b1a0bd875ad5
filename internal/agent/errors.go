package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// An APIError is a provider's refusal of a request.
type APIError struct {
	// Status is the HTTP status. It is 0 if the error came in the middle of a stream and has no status.
	Status     int
	Kind       string // the provider's code or type for the error, such as "insufficient_quota"
	Message    string
	RetryAfter time.Duration
}

func (e *APIError) Error() string {
	if e.Status == 0 {
		return e.Message
	}
	return strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", e.Status, e.Message), ": ")
}

// errorOfResponse reads the error from a response whose status is not a success.
func errorOfResponse(response *http.Response) *APIError {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // The status is enough without it.
	e := ParseError(body)
	e.Status = response.StatusCode
	if seconds, err := strconv.ParseFloat(response.Header.Get("Retry-After"), 64); err == nil && seconds > 0 {
		e.RetryAfter = time.Duration(min(seconds, 1e6) * float64(time.Second))
	}
	return e
}

// ParseError reads the body of an error, in any of the forms that endpoints give it.
func ParseError(body []byte) *APIError {
	e, details := decodeError(body)
	// OpenRouter puts the body that it got from the model's provider, which names the cause, in the metadata.
	if raw := details.Object("metadata").Get("raw"); raw != nil {
		if text, isText := wire.Text(raw); isText {
			raw = []byte(text)
		}
		cause, _ := decodeError(raw)
		e.Message += ": " + cause.Message
		e.Kind = cmp.Or(e.Kind, cause.Kind)
	}
	e.Message = redact.OneLine(e.Message, 1000)
	return e
}

// decodeError returns the error in a body, and the JSON object that described it.
func decodeError(body []byte) (*APIError, wire.Object) {
	body = bytes.TrimSpace(body)
	if !json.Valid(body) {
		return &APIError{Message: string(body)}, nil
	}
	outer := wire.Fields(body)
	if list, _ := wire.Elements(body); len(list) > 0 {
		outer = wire.Fields(list[0])
	}
	inner := outer.Object("error")
	e := &APIError{
		Message: cmp.Or(inner.Text("message"), outer.Text("error"), outer.Text("message"), string(body)),
		Kind:    cmp.Or(inner.Text("code"), inner.Text("type"), outer.Text("code")),
	}
	if code := Int(inner, "code"); 400 <= code && code < 600 {
		e.Status = int(code)
	}
	return e, inner
}

// Mentions reports whether the error's kind or message contains one of the lower-case phrases.
func (e *APIError) Mentions(phrases ...string) bool {
	text := strings.ToLower(e.Kind + " " + e.Message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

func (e *APIError) isUnauthorized() bool {
	return e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden || e.Mentions("api key not valid")
}

func (e *APIError) isOutOfCredit() bool {
	return e.Status == http.StatusPaymentRequired || e.Mentions("insufficient_quota", "credit balance")
}

func (e *APIError) isRateLimit() bool {
	return e.Status == http.StatusTooManyRequests || e.Status == 0 && e.Mentions("rate_limit")
}

func (e *APIError) isContextOverflow() bool {
	return e.Status == http.StatusRequestEntityTooLarge || !e.isRateLimit() &&
		e.Mentions("context_length", "context length", "context window", "context size", "context limit", "prompt is too long", "input token count")
}

func (e *APIError) isOutage() bool {
	return e.Status >= http.StatusInternalServerError || e.Mentions("overloaded") || e.Status == 0 && (e.Kind == "server_error" || e.Kind == "api_error")
}

// isTemporary reports whether the same request may succeed later.
func (e *APIError) isTemporary() bool {
	return (e.isRateLimit() || e.isOutage()) && !e.isOutOfCredit() && !e.isContextOverflow()
}

// A modelError says what went wrong and what to try. Only cause contains text from the
// provider.
type modelError struct {
	what, advice string
	cause        error
}

func (e *modelError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s (%v); %s", e.what, e.cause, e.advice), "; ")
}

func (e *modelError) Unwrap() error { return e.cause }

// explain turns the error of a request into one that a user can act on.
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
	switch {
	case !refused:
		return &modelError{"no whole reply came from " + host, "try again, or check the model's base URL", err}
	case e.isUnauthorized() && m.Key == "":
		return &modelError{host + " wants an API key, and none is set for it", m.KeyAdvice, e}
	case e.isUnauthorized():
		return &modelError{host + " refused the API key", m.KeyAdvice, e}
	case e.isOutOfCredit():
		return &modelError{"the account at " + host + " is out of credit", "add some, or use another provider", e}
	case e.isContextOverflow():
		return &modelError{"the conversation no longer fits the context of " + m.Name,
			"start a new conversation with /clear, or lower tool_budget.mcp_result_size_chars, or turn tools.tool_search on", e}
	case e.isRateLimit():
		return &modelError{"the rate limit of " + host + " is reached", "try again in " + cmp.Or(e.RetryAfter, time.Minute).String(), e}
	case e.isOutage():
		return &modelError{host + " is overloaded or failing", "try again later", e}
	case m.API == config.ChatCompletions && e.Mentions("v1/responses"):
		return &modelError{m.Name + " needs the Responses API", "set model.api_mode to " + string(config.Responses), e}
	case e.Status == http.StatusNotFound || e.Status/100 == 3:
		return &modelError{host + " has no model " + m.Name + " at this address", "check the model's name and base URL", e}
	}
	return &modelError{host + " refused the request", "", e}
}
