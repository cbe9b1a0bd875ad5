package platform

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

const (
	// MaxBodyBytes limits the size of a response body, a WebSocket frame and a server-sent event.
	MaxBodyBytes   = 16 << 20
	defaultTimeout = 30 * time.Second
)

// An API is a client of a platform's HTTP API. Its errors never contain a path, a query or a
// header, since those may contain a token.
type API struct {
	Client *http.Client // from [Settings.HTTP]
	Base   string       // from [Settings.URL]; a token may be appended
	Header http.Header  // sent with each request
}

// A Request is one call of an [API].
type Request struct {
	Method string
	Path   string // starts with a slash, and is already escaped
	Query  url.Values
	Header http.Header
	// Body is sent as a form if it is [url.Values], and otherwise as JSON. If it is nil, the
	// request has no body.
	Body any
	// Timeout limits the whole of [API.Do]. Zero means 30 seconds.
	Timeout time.Duration
}

// A Response is an HTTP response of any status, with its complete body.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Do sends a request and reads the response. It fails only if no complete response arrived. The
// fault is then [NotSent] if no connection was made, [Refused] if the request could not be built,
// and otherwise [Unknown]. Use [Response.Err] to check the status.
func (a API) Do(ctx context.Context, r Request) (*Response, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.Timeout, defaultTimeout))
	defer cancel()
	response, err := a.Stream(ctx, r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxBodyBytes+1))
	if err != nil {
		return nil, Errorf(Unknown, "the answer broke off: %w", err)
	}
	if len(body) > MaxBodyBytes {
		return nil, Errorf(Unknown, "the answer is larger than %d MiB", MaxBodyBytes>>20)
	}
	return &Response{response.StatusCode, response.Header, body}, nil
}

// Stream is like [API.Do], but has no timeout and does not read the body. The caller must limit how
// much it reads, and close the body.
func (a API) Stream(ctx context.Context, r Request) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := a.newRequest(ctx, r)
	if err != nil {
		return nil, Errorf(Refused, "the request can't be made; check the platform's variables for stray characters")
	}
	response, err := a.Client.Do(request)
	switch {
	case err == nil:
		return response, nil
	case connected.Load():
		return nil, Errorf(Unknown, "%s did not answer: %w", request.URL.Host, WithoutURL(err))
	}
	return nil, Errorf(NotSent, "%s can't be reached: %w", request.URL.Host, WithoutURL(err))
}

func (a API) newRequest(ctx context.Context, r Request) (*http.Request, error) {
	header := http.Header{"User-Agent": {"Talaria/" + wire.ProductVersion()}}
	var body []byte
	switch content := r.Body.(type) {
	case nil:
	case url.Values:
		body = []byte(content.Encode())
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	default:
		var err error
		body, err = json.Marshal(content)
		if err != nil {
			return nil, err
		}
		header.Set("Content-Type", "application/json; charset=utf-8")
	}
	address := a.Base + r.Path
	if len(r.Query) > 0 {
		address += "?" + r.Query.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(header, a.Header)
	maps.Copy(header, r.Header)
	request.Header = header
	return request, nil
}

// WithoutURL removes the URL, which may contain a token, from an HTTP client's error.
func WithoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return WithoutURL(e.Err)
	}
	return err
}

// Err converts the status to an error. It returns nil for 2xx, [RateLimited] with the wait from
// Retry-After for 429, [Unknown] for 5xx, and [Refused] for the rest, including redirects. detail
// is the platform's explanation, if the adapter found one in the body.
func (r *Response) Err(detail string) error {
	text := fmt.Sprintf("HTTP %d", r.Status)
	if detail != "" {
		text += fmt.Sprintf(": %.500s", detail)
	}
	switch {
	case r.Status/100 == 2:
		return nil
	case r.Status == http.StatusTooManyRequests:
		return RateLimitError(r.retryAfter())
	case r.Status >= 500:
		return Errorf(Unknown, "%s", text)
	case r.Status/100 == 3:
		return Errorf(Refused, "%s; redirects are not followed, so set the final address", text)
	}
	return Errorf(Refused, "%s", text)
}

// retryAfter parses the Retry-After header, which is a date or a number of seconds.
func (r *Response) retryAfter() time.Duration {
	value := r.Header.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return Seconds(time.Until(date).Seconds())
	}
	seconds, _ := strconv.ParseFloat(value, 64) // a missing or invalid header gives 0
	return Seconds(seconds)
}

// Decode decodes the body as JSON. A failure has the fault [Unknown].
func (r *Response) Decode(into any) error {
	if err := json.Unmarshal(r.Body, into); err != nil {
		return Errorf(Unknown, "the answer (HTTP %d) can't be read: %w", r.Status, err)
	}
	return nil
}
