package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// An httpClient makes the HTTP requests of one connection. It sends them only to the server's
// own origin, because they carry credentials. It is immutable once the connection is dialed.
type httpClient struct {
	url      *url.URL
	client   *http.Client
	headers  http.Header
	redactor *redact.Redactor
	signIn   *signIn // nil without auth: oauth
}

const (
	contentJSON   = "application/json"
	contentEvents = "text/event-stream"
)

func newHTTPClient(settings config.Connection, redactor *redact.Redactor) (*httpClient, error) {
	address, err := url.Parse(settings.URL)
	if err != nil {
		return nil, errors.New("its url is not valid")
	}
	tlsConfig, err := loadTLS(settings.TLS)
	if err != nil {
		return nil, err
	}
	h := &httpClient{url: address, redactor: redactor, headers: http.Header{"User-Agent": {"talaria/" + wire.ProductVersion()}}}
	for name, value := range settings.Headers {
		h.headers.Set(name, value)
	}
	h.client = &http.Client{CheckRedirect: h.checkRedirect, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, ForceAttemptHTTP2: true,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 1 << 20,
	}}
	return h, nil
}

// sameOrigin reports whether other has the server's scheme, host and port.
func (h *httpClient) sameOrigin(other *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Port() != "" {
			return u.Port()
		}
		return map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return other.Scheme == h.url.Scheme && strings.EqualFold(other.Hostname(), h.url.Hostname()) && port(other) == port(h.url)
}

func (h *httpClient) checkRedirect(next *http.Request, earlier []*http.Request) error {
	switch {
	case !h.sameOrigin(next.URL):
		return notRunError{fmt.Errorf("it redirects to another origin, %s://%s; if you trust that one, put it in url", next.URL.Scheme, next.URL.Host)}
	case next.Method != earlier[0].Method:
		return fmt.Errorf("it redirects a %s to a %s of %s; put the final address in url", earlier[0].Method, next.Method, next.URL.EscapedPath())
	case len(earlier) > 5:
		return notRunError{errors.New("it redirects in a loop")}
	}
	return nil
}

// do sends one request, with m as its body unless m is nil. protocol holds MCP's own headers. A
// response whose status is not 2xx is returned as a [*statusError].
func (h *httpClient) do(ctx context.Context, method string, address *url.URL, protocol http.Header, m *wire.Message) (*http.Response, error) {
	var body []byte
	if m != nil {
		body = m.Append(nil)
	}
	res, err := h.authorized(ctx, func(access string) (*http.Response, error) {
		return h.send(ctx, method, address, protocol, body, access)
	})
	if err == nil && res.StatusCode/100 != 2 {
		defer res.Body.Close()
		return nil, h.errorFrom(res, m)
	}
	return res, err
}

// send makes one HTTP request, with the access token unless that is empty. A failure before
// there was a socket to write to is a [notRunError].
func (h *httpClient) send(ctx context.Context, method string, address *url.URL, protocol http.Header, body []byte, access string) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, notRunError{errors.New("its address is not valid")}
	}
	req.Header, req.Host = h.headers.Clone(), h.headers.Get("Host")
	// With either of these headers, net/http would repeat a POST by itself, unless GetBody is nil.
	if req.Header.Get("Idempotency-Key")+req.Header.Get("X-Idempotency-Key") != "" && body != nil {
		req.GetBody = nil
	}
	req.Header.Set("Accept", contentEvents)
	if body != nil {
		req.Header.Set("Accept", contentJSON+", "+contentEvents)
		req.Header.Set("Content-Type", contentJSON)
	}
	maps.Copy(req.Header, protocol)
	if access != "" {
		req.Header.Set("Authorization", "Bearer "+access)
	}
	res, err := h.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok { // Unwrap it, because its text has the URL, which may hold a secret.
		if connected.Load() {
			return nil, adviseOnTLS(failed.Err)
		}
		return nil, notRunError{adviseOnTLS(failed.Err)}
	}
	return res, err
}

// errorFrom returns the [*statusError] for an unsuccessful response to sent, which may be nil. A
// status below 500, other than 408, shows that the request did not run.
func (h *httpClient) errorFrom(res *http.Response, sent *wire.Message) error {
	refusal := &statusError{status: res.StatusCode, signedIn: h.signIn != nil}
	var body []byte
	if contentType(res) == contentEvents {
		event, _ := wire.NewEventReader(res.Body, 64<<10).Next()
		body = event.Data
	} else {
		body, _ = io.ReadAll(io.LimitReader(res.Body, 64<<10)) // The status is enough if the body can't be read.
	}
	if m, err := wire.Parse(body, wire.AnyKeys); err == nil && m.Error != nil {
		body = []byte(m.Error.Message)
		aboutRequest := sent != nil && bytes.Equal(m.ID, sent.ID) || res.StatusCode == http.StatusBadRequest
		if aboutRequest && !refusal.refusesCredentials() {
			refusal.answer = m.Error
		}
	}
	if contentType(res) != "text/html" {
		refusal.detail = redact.OneLine(h.redactor.String(string(body)), 200)
	}
	if res.StatusCode < 500 && res.StatusCode != http.StatusRequestTimeout {
		return notRunError{refusal}
	}
	return refusal
}

func contentType(res *http.Response) string {
	media, _, _ := mime.ParseMediaType(res.Header.Get("Content-Type"))
	return media
}

// discard reads a short body to its end, which frees the socket for another request.
func discard(res *http.Response) {
	_, _ = io.CopyN(io.Discard, res.Body, 64<<10)
	_ = res.Body.Close()
}

// authorized calls send with the server's OAuth access token, or with "" if it does not use
// OAuth.
func (h *httpClient) authorized(ctx context.Context, send func(access string) (*http.Response, error)) (*http.Response, error) {
	if h.signIn == nil {
		return send("")
	}
	res, err := h.signIn.Do(ctx, send)
	if is[*oauth.NeededError](err) || is[oauth.UnavailableError](err) {
		err = notRunError{err}
	}
	return res, err
}
