package attach

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Errors after which a request is known not to have run. After any other, it may have.
type (
	// An unreachableError may pass by itself.
	unreachableError struct{ error }
	// A refusedError will not.
	refusedError struct{ error }
)

func (e refusedError) Unwrap() error { return e.error }

var errSessionGone = unreachableError{errors.New("it no longer knows this session")}

func isUnreachable(err error) bool {
	_, ok := errors.AsType[unreachableError](err)
	return ok
}

func isRefused(err error) bool {
	_, ok := errors.AsType[refusedError](err)
	return ok
}

// An endpoint makes HTTP requests to the gateway, and to nobody else.
type endpoint struct {
	url       string
	name      string // the URL without what may be secret
	client    *http.Client
	logger    *slog.Logger
	readToken func() string
	down      atomic.Bool

	mu    sync.Mutex // guards token
	token string
}

// ParseURL checks a gateway's URL, and gives one without a path the usual one.
func ParseURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, errors.New("--attach needs the URL of a running gateway, such as http://127.0.0.1:8080/mcp")
	}
	if address.Path == "" || address.Path == "/" {
		address.Path = "/mcp"
	}
	return address, nil
}

func newEndpoint(options Options) (*endpoint, error) {
	address, err := ParseURL(options.URL)
	if err != nil {
		return nil, err
	}
	return &endpoint{
		url: address.String(), name: address.Scheme + "://" + address.Host + address.EscapedPath(),
		logger: options.Logger, readToken: options.Token, token: options.Token(),
		client: &http.Client{
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
				ForceAttemptHTTP2: true, TLSHandshakeTimeout: 10 * time.Second, DisableCompression: true,
				MaxIdleConnsPerHost: 32, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 1 << 20,
			},
		},
	}, nil
}

// do makes one request. A response comes back if it is a success, or a
// JSON-RPC error that is meant for the client.
func (e *endpoint) do(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	e.mu.Lock()
	token := e.token
	e.mu.Unlock()
	res, err := e.attempt(ctx, method, header, body, token)
	if err == nil && res.StatusCode == http.StatusUnauthorized {
		if fresh := e.readToken(); fresh != token {
			e.mu.Lock()
			e.token = fresh
			e.mu.Unlock()
			_ = res.Body.Close()
			res, err = e.attempt(ctx, method, header, body, fresh)
		}
	}
	if err == nil && res.StatusCode/100 != 2 {
		err = classifyHTTPError(res, header.Get(wire.HeaderSession) != "")
	}
	if ctx.Err() == nil {
		e.logOutage(err)
	}
	if err != nil {
		return nil, err
	}
	return res, nil
}

// logOutage logs each outage once, and its end.
func (e *endpoint) logOutage(err error) {
	switch {
	case err == nil && e.down.Swap(false):
		e.logger.Info("the gateway can be reached now", "url", e.name)
	case isUnreachable(err) && !errors.Is(err, errSessionGone) && !e.down.Swap(true):
		e.logger.Warn("the gateway can't be reached; trying on until it can", "url", e.name, "error", err)
	}
}

func (e *endpoint) attempt(ctx context.Context, method string, header http.Header, body []byte, token string) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// net/http asks for another connection only if it wrote nothing to the last.
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	req, err := http.NewRequestWithContext(ctx, method, e.url, bytes.NewReader(body))
	if err != nil {
		return nil, refusedError{err}
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Accept", "application/json, text/event-stream")
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "talaria/"+wire.ProductVersion())
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	res, err := e.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok { // its text holds the whole URL
		if err = failed.Err; !connected.Load() {
			err = unreachableError{err}
		}
	}
	return res, err
}

// classifyHTTPError returns nil if the body, which it puts back, answers the request.
func classifyHTTPError(res *http.Response, inSession bool) error {
	body, _ := io.ReadAll(io.LimitReader(res.Body, 1<<20)) // the status is reason enough
	_ = res.Body.Close()
	res.Body = io.NopCloser(bytes.NewReader(body))
	m, invalid := wire.Parse(body, wire.AnyKeys)
	isOurs, reason := invalid == nil && m.Error != nil, http.StatusText(res.StatusCode)
	if isOurs {
		reason = cmp.Or(redact.OneLine(m.Error.Message, 300), reason)
	}
	err := fmt.Errorf("HTTP %d: %s", res.StatusCode, reason)
	switch status := res.StatusCode; {
	case status == http.StatusNotFound && inSession:
		return errSessionGone
	case status == http.StatusUnauthorized:
		return refusedError{fmt.Errorf("%w; set TALARIA_TOKEN to the gateway's token, in the environment or the home's .env", err)}
	case isOurs && m.ID != nil:
		return nil
	case isOurs && status == http.StatusServiceUnavailable:
		return unreachableError{err}
	case status < 500 && status != http.StatusRequestTimeout:
		return refusedError{err}
	}
	return err // from a proxy, which may have passed the request on
}

// receive gives the messages of a response to each, until that returns false. It
// closes the response, and returns nil if that was read to its end or far enough.
func receive(res *http.Response, limit int, each func(*wire.Message) bool) error {
	defer res.Body.Close()
	if media, _, _ := mime.ParseMediaType(res.Header.Get("Content-Type")); media != "text/event-stream" {
		body, err := io.ReadAll(io.LimitReader(res.Body, int64(limit)+1))
		if len(body) > limit {
			return &wire.TooLargeError{Limit: limit}
		} else if err != nil || len(body) == 0 {
			return err
		}
		m, err := decode(body)
		if err == nil {
			each(m)
		}
		return err
	}
	for events := wire.NewEventReader(res.Body, limit); ; {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		m, err := decode(event.Data)
		if err != nil {
			return err
		}
		if !each(m) {
			// Reading to the end, which is due at once, frees the socket for another request.
			defer time.AfterFunc(closeTimeout, func() { _ = res.Body.Close() }).Stop()
			_, _ = io.CopyN(io.Discard, res.Body, 4<<10)
			return nil
		}
	}
}

func decode(data []byte) (*wire.Message, error) {
	parts, isBatch := wire.Batch(data)
	if !isBatch || len(parts) == 0 {
		m, invalid := wire.Parse(data, wire.AnyKeys)
		if invalid != nil {
			return nil, errors.New("it sent something that is not MCP; is the URL that of talaria serve --http?")
		}
		return &m, nil
	}
	batch := &wire.Message{}
	for _, part := range parts {
		if m, invalid := wire.Parse(part, wire.AnyKeys); invalid == nil {
			batch.Batch = append(batch.Batch, &m)
		}
	}
	return batch, nil
}

func isAnswer(m *wire.Message) bool { return m.Method == "" }
