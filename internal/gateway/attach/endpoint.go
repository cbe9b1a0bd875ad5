package attach

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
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

// These errors mean that the request is known not to have run. After any other error it may
// have run.
type (
	// An unreachableError is temporary, so the request can be retried.
	unreachableError struct{ error }
	// A refusedError is permanent, so a retry would not help.
	refusedError struct{ error }
)

func (e refusedError) Unwrap() error { return e.error }

// errSessionGone means that the gateway answered 404 to our session id, as it does after a
// restart.
var errSessionGone = unreachableError{errors.New("it no longer knows this session")}

func isUnreachable(err error) bool {
	_, ok := errors.AsType[unreachableError](err)
	return ok
}

func isRefused(err error) bool {
	_, ok := errors.AsType[refusedError](err)
	return ok
}

// An endpoint makes HTTP requests to the gateway. It follows no redirects, so the token goes
// to no other address. It is safe for concurrent use.
type endpoint struct {
	url       string
	name      string // the URL for messages, without the user and query, which may be secret
	client    *http.Client
	logger    *slog.Logger
	readToken func() string
	down      atomic.Bool // set while an outage has been logged and has not ended

	mu    sync.Mutex // guards token
	token string
}

// ParseURL checks a gateway's URL. If the URL has no path, it adds /mcp.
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

// do makes one HTTP request, and repeats it once after a 401 if the token has changed. It
// returns a response only if that is a success, or a JSON-RPC error to pass to the client. The
// caller must close the response's body.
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

// logOutage logs when the gateway becomes unreachable and when it is reachable again, once for
// each outage. err is the outcome of the latest request.
func (e *endpoint) logOutage(err error) {
	switch {
	case err == nil && e.down.Swap(false):
		e.logger.Info("the gateway can be reached now", "url", e.name)
	case isUnreachable(err) && !errors.Is(err, errSessionGone) && !e.down.Swap(true):
		e.logger.Warn("the gateway can't be reached; retrying until it can", "url", e.name, "error", err)
	}
}

// attempt sends one HTTP request with the given token. It returns an [unreachableError] if it
// failed before it had a connection, because then the gateway received nothing.
func (e *endpoint) attempt(ctx context.Context, method string, header http.Header, body []byte, token string) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// net/http retries on another connection only if it wrote nothing to the previous one.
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
	// The url.Error is unwrapped because its text holds the whole URL, which may be secret.
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			err = unreachableError{fmt.Errorf("%w; a self-signed certificate or a private CA must be added to the system's certificates", err)}
		} else if !connected.Load() {
			err = unreachableError{err}
		}
	}
	return res, err
}

// classifyHTTPError turns a response whose status is not 2xx into an error that says whether
// the request ran. It returns nil if the body is a JSON-RPC error that answers the request.
// The body can be read again afterwards.
func classifyHTTPError(res *http.Response, inSession bool) error {
	body, _ := io.ReadAll(io.LimitReader(res.Body, 1<<20)) // the status alone is enough to report
	_ = res.Body.Close()
	res.Body = io.NopCloser(bytes.NewReader(body))
	m, invalid := wire.Parse(body, wire.AnyKeys)
	isRPCError := invalid == nil && m.Error != nil
	reason := http.StatusText(res.StatusCode)
	if isRPCError {
		reason = cmp.Or(redact.OneLine(m.Error.Message, 300), reason)
	}
	err := fmt.Errorf("HTTP %d: %s", res.StatusCode, reason)
	switch status := res.StatusCode; {
	case status == http.StatusNotFound && inSession:
		return errSessionGone
	case status == http.StatusUnauthorized:
		return refusedError{fmt.Errorf("%w; set TALARIA_TOKEN to the gateway's token, in the environment or the home's .env", err)}
	case isRPCError && m.ID != nil:
		return nil
	case isRPCError && status == http.StatusServiceUnavailable:
		return unreachableError{err}
	case status < 500 && status != http.StatusRequestTimeout:
		return refusedError{err}
	}
	// The error may come from a proxy that has already passed the request on.
	return err
}

// receive calls each for every message of a JSON or event-stream response, until each returns
// false or the response ends. In both cases it returns nil. It closes the response's body.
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
			// The gateway ends the response right after the answer. Reading to that end lets
			// net/http reuse the connection.
			defer time.AfterFunc(closeTimeout, func() { _ = res.Body.Close() }).Stop()
			_, _ = io.CopyN(io.Discard, res.Body, 4<<10)
			return nil
		}
	}
}

// decode parses a message or a batch from the gateway. Invalid elements of a batch are left
// out.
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

// isAnswer reports whether m is a response, or a batch of responses.
func isAnswer(m *wire.Message) bool { return m.Method == "" }
