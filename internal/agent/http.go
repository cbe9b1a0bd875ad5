package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Bounds on a provider's response.
const (
	maxResponseBytes = 64 << 20
	maxErrorBytes    = 64 << 10
	maxSilence       = 10 * time.Minute // a local model may have to load first
)

// ErrCutOff is a stream that ended before the model's message did.
var ErrCutOff = errors.New("the reply broke off before its end")

// ErrNoStream is a success that held no event, such as one JSON object or a web page.
var ErrNoStream = errors.New("its reply held no server-sent event")

// An APIError is a provider's refusal.
type APIError struct {
	Status     int // 0 if it came in the middle of a stream
	Kind       string
	Message    string
	RetryAfter time.Duration
}

func (e *APIError) Error() string {
	if e.Status == 0 {
		return e.Message
	}
	return strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", e.Status, e.Message), ": ")
}

// ParseError reads an error's body, in any of the forms that endpoints give it.
func ParseError(body []byte) *APIError {
	e := &APIError{Message: string(body)}
	if body = bytes.TrimSpace(body); json.Valid(body) {
		if list, _ := wire.Elements(body); len(list) > 0 {
			body = list[0]
		}
		outer := wire.Fields(body)
		inner := outer.Object("error")
		e.Message = cmp.Or(inner.Text("message"), outer.Text("error"), outer.Text("message"), e.Message)
		e.Kind = cmp.Or(inner.Text("code"), inner.Text("type"))
	}
	e.Message = redact.OneLine(e.Message, 1000)
	return e
}

// HTTPClient returns the client for an SDK to use. It bounds responses, and
// fails with an [*APIError] for any but a success. So it follows no redirect,
// which could take the key elsewhere.
func HTTPClient() *http.Client { return &http.Client{Transport: boundedTransport{}} }

type boundedTransport struct{}

func (boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &boundedBody{cancel: cancel, silence: time.AfterFunc(maxSilence, func() {
		cancel(fmt.Errorf("it sent nothing for %v", maxSilence))
	})}
	request = request.Clone(ctx)
	request.Header.Set("User-Agent", "talaria/"+wire.ProductVersion())
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		body.release()
		return nil, err
	}
	body.ReadCloser, response.Body = response.Body, body
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer body.Close()
	text, _ := io.ReadAll(io.LimitReader(body, maxErrorBytes)) // the status says enough
	refusal := ParseError(text)
	refusal.Status = response.StatusCode
	if seconds, err := strconv.ParseFloat(response.Header.Get("Retry-After"), 64); err == nil && seconds > 0 {
		refusal.RetryAfter = time.Duration(min(seconds, 1e6) * float64(time.Second))
	}
	return nil, refusal
}

type boundedBody struct {
	io.ReadCloser
	cancel  context.CancelCauseFunc
	silence *time.Timer
	read    int
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.silence.Reset(maxSilence)
	if b.read += n; b.read > maxResponseBytes {
		return 0, fmt.Errorf("its reply is larger than %d MiB", maxResponseBytes>>20)
	}
	return n, err
}

func (b *boundedBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func (b *boundedBody) release() {
	b.silence.Stop()
	b.cancel(nil)
}
