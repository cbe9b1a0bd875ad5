package upstream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// An httpClient makes the HTTP requests of one connection. It sends them only to the server's
// own origin, because they carry credentials. It is safe for concurrent use.
type httpClient struct {
	url           *url.URL
	client        *http.Client
	headers       http.Header
	redactor      *redact.Redactor
	signIn        *signIn // nil without auth: oauth
	callersSecret bool    // whether a header has a ${caller:} secret
	messageBytes  int
	cookies       *cookieStore
	dials         dialCounter
	retired       atomic.Bool // set once the connection takes no new calls
	// movedTo is where a 301, 302 or 303 led the handshake, or nil. Later requests go straight
	// there, because a call can't safely follow all of those.
	movedTo atomic.Pointer[url.URL]
}

func newHTTPClient(settings config.Connection, messageBytes int, redactor *redact.Redactor) (*httpClient, error) {
	address, err := url.Parse(settings.URL)
	if err != nil {
		return nil, errors.New("its url is not valid")
	}
	tlsConfig, err := loadTLS(settings.TLS)
	if err != nil {
		return nil, err
	}
	h := &httpClient{
		url: address, redactor: redactor, messageBytes: messageBytes, cookies: newCookieStore(),
		headers: http.Header{"User-Agent": {"talaria/" + wire.ProductVersion()}}, callersSecret: settings.Unresolved().Uses(config.FromCaller),
	}
	for name, value := range settings.Headers {
		h.headers.Set(name, value)
	}
	// Headers that were copied from a browser or from curl may describe a body or an encoding that
	// is not ours.
	for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Type", "Transfer-Encoding", "Upgrade"} {
		h.headers.Del(name)
	}
	if !strings.EqualFold(h.headers.Get("Accept-Encoding"), "identity") {
		h.headers.Del("Accept-Encoding")
	}
	h.client = &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: h.dials.dial, TLSClientConfig: tlsConfig, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 1 << 20,
		},
	}
	return h, nil
}

// retire keeps no more idle sockets, because a server may have many connections that are draining.
func (h *httpClient) retire() {
	h.retired.Store(true)
	h.client.CloseIdleConnections()
}

// An httpRequest is one request, which changes as it follows redirects.
type httpRequest struct {
	method         string
	address        *url.URL
	protocol       http.Header // MCP's own headers
	body           []byte
	mayHaveEffects bool // whether it must not reach the server twice

	redirects  int
	moved      bool // whether it followed a 301, 302 or 303
	mayHaveRun bool // whether the server may have acted on it before a redirect
}

// do sends one request, with m as its body unless m is nil. protocol holds MCP's own headers. A
// response whose status is not 2xx is returned as a [*statusError]. The error is a [notRunError]
// if the request is known not to have run.
func (h *httpClient) do(ctx context.Context, method string, address *url.URL, protocol http.Header, m *wire.Message) (*http.Response, error) {
	r := &httpRequest{method: method, address: address, protocol: protocol, mayHaveEffects: mayHaveEffects(m)}
	if m != nil {
		r.body = m.Append(nil)
	}
	if moved := h.movedTo.Load(); moved != nil && address == h.url {
		r.address = moved
	}
	res, err := h.sendAuthorized(ctx, r, m)
	switch {
	case err == nil && res.StatusCode/100 != 2:
		err = h.errorFrom(res, m)
	case err == nil && r.moved && address == h.url && m != nil && isHandshake(m.Method):
		h.movedTo.Store(r.address)
	}
	if err != nil && r.mayHaveRun {
		return nil, errors.New(err.Error()) // It is not wrapped, because it may say that the request did not run.
	} else if err != nil {
		return nil, err
	}
	return res, nil
}

// sendAuthorized sends r with the server's OAuth access token, if it uses OAuth.
func (h *httpClient) sendAuthorized(ctx context.Context, r *httpRequest, m *wire.Message) (*http.Response, error) {
	if h.signIn == nil {
		return h.send(ctx, r, "")
	}
	refusals := 0
	res, err := h.signIn.Do(ctx, func(access string) (*http.Response, error) {
		res, err := h.send(ctx, r, access)
		if err != nil || res.StatusCode != http.StatusUnauthorized || r.protocol.Get(wire.HeaderSession) == "" {
			return res, err
		}
		refusals++
		// A new token would not help if it is the session that the server refuses.
		if contentType(res) != contentEvents && contentType(res) != contentHTML && isAboutSession(peekBody(res)) {
			return nil, h.errorFrom(res, m)
		}
		return res, nil
	})
	switch {
	case is[oauth.UnavailableError](err) && refusals > 1:
		err = notRunError{renewedTokenError{err}}
	case is[*oauth.NeededError](err), is[oauth.UnavailableError](err):
		err = notRunError{err}
	}
	return res, err
}

// send sends r, with the access token unless that is empty, and follows redirects.
func (h *httpClient) send(ctx context.Context, r *httpRequest, access string) (*http.Response, error) {
	for {
		res, err := h.sendOnce(ctx, r, access)
		if err != nil || !isRedirect(res) {
			return res, err
		}
		if res.ContentLength > 0 {
			discard(res)
		} else {
			_ = res.Body.Close()
		}
		if err := h.redirect(r, res); err != nil {
			return nil, notRunError{err}
		}
	}
}

// sendOnce makes one HTTP request. A failure before there was a socket to write to is a
// [notRunError].
func (h *httpClient) sendOnce(ctx context.Context, r *httpRequest, access string) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:           func(httptrace.GotConnInfo) { connected.Store(true) },
		TLSHandshakeStart: h.dials.tlsStarted, TLSHandshakeDone: h.dials.tlsDone,
	})
	req, err := http.NewRequestWithContext(ctx, r.method, r.address.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, notRunError{errors.New("its address is not valid")}
	}
	req.Header, req.Host = h.headers.Clone(), h.headers.Get("Host")
	// With either of these headers, net/http would repeat a POST by itself, unless GetBody is nil.
	if req.Header.Get("Idempotency-Key")+req.Header.Get("X-Idempotency-Key") != "" && r.body != nil {
		req.GetBody = nil
	}
	req.Header.Set("Accept", contentEvents)
	if r.body != nil || r.mayHaveRun {
		req.Header.Set("Accept", contentJSON+", "+contentEvents)
	}
	if r.body != nil {
		req.Header.Set("Content-Type", contentJSON)
	}
	maps.Copy(req.Header, r.protocol)
	if access != "" {
		req.Header.Set("Authorization", "Bearer "+access)
	}
	h.cookies.addTo(req)
	h.dials.beginRequest()
	res, err := h.client.Do(req)
	if h.dials.endRequest() || h.retired.Load() {
		h.client.CloseIdleConnections() // This also ends the dials that no request waits for.
	}
	if err == nil {
		h.cookies.keep(res)
		decompress(res)
		return res, nil
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // The outer error's text has the URL, which may hold a secret.
	}
	proxy, badProxy := http.ProxyFromEnvironment(req)
	err = withAdvice(err, networkAdvice(err, connected.Load(), proxy != nil || badProxy != nil))
	if !connected.Load() {
		return nil, notRunError{err}
	}
	return nil, err
}

// maxRefusalBytes is how much of an unsuccessful response is read to describe it.
const maxRefusalBytes = 64 << 10

// errorFrom closes an unsuccessful response to sent, which may be nil, and returns its
// [*statusError]. A status below 500, other than 408, shows that the request did not run.
func (h *httpClient) errorFrom(res *http.Response, sent *wire.Message) error {
	defer res.Body.Close()
	refusal := &statusError{status: res.StatusCode, signedIn: h.signIn != nil, callersSecret: h.callersSecret, retryAfter: parseRetryAfter(res.Header.Get("Retry-After"))}
	limit := maxRefusalBytes
	if sent != nil && sent.IsRequest() { // The body may be the request's answer.
		limit = h.messageBytes
	}
	var body []byte
	if isEventStream(res) {
		event, _ := wire.NewEventReader(res.Body, limit).Next()
		body = event.Data
	} else {
		body, _ = io.ReadAll(io.LimitReader(res.Body, int64(limit))) // The status is enough if the body can't be read.
	}
	if batch, ok := wire.Batch(body); ok && len(batch) == 1 {
		body = batch[0]
	}
	m, invalid := parseMessage(body)
	isAnswer := invalid == nil && sent != nil && sent.IsRequest() && parseRequestID(m.ID) == parseRequestID(sent.ID)
	switch {
	case invalid == nil && m.Error != nil:
		body = []byte(m.Error.Message)
		if (isAnswer || res.StatusCode == http.StatusBadRequest) && !refusal.refusesCredentials() {
			refusal.answer = m.Error
		}
	case isAnswer && wire.IsObject(m.Result) && !refusal.refusesCredentials():
		refusal.result = m.Result
	}
	if contentType(res) != contentHTML || invalid == nil {
		refusal.detail = redact.OneLine(h.redactor.String(string(body[:min(len(body), maxRefusalBytes)])), 200)
	}
	if res.StatusCode < 500 && res.StatusCode != http.StatusRequestTimeout {
		return notRunError{refusal}
	}
	return refusal
}

// parseRetryAfter reads a Retry-After header, which holds seconds or a date. It returns 0 for
// anything else.
func parseRetryAfter(value string) time.Duration {
	if date, err := http.ParseTime(value); err == nil {
		return max(time.Until(date), 0)
	}
	seconds, _ := strconv.ParseUint(value, 10, 31)
	return time.Duration(seconds) * time.Second
}
