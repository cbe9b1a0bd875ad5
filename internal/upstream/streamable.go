package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// streamableTransport is the Streamable HTTP transport, of both eras.
type streamableTransport struct {
	*httpClient
	conn *conn

	mu      sync.Mutex  // guards session
	session http.Header // the id and version of a handshake-era session
}

func (t *streamableTransport) sessionHeaders() http.Header {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.session.Clone()
}

func (t *streamableTransport) setSessionHeader(name, value string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.session.Set(name, value)
}

func (t *streamableTransport) send(caller context.Context, r *request) error {
	headers := t.sessionHeaders()
	if r.stateless {
		headers = http.Header{}
		wire.SetHeaders(headers, r.method, r.params, r.headers)
	}
	// The stream outlives the caller by a moment, so that its socket can be reused.
	ctx, cancel := context.WithCancel(t.conn.ctx)
	defer context.AfterFunc(caller, cancel)()
	res, err := t.do(ctx, http.MethodPost, t.url, headers, &r.message)
	if err != nil {
		cancel()
		return t.checkSession(err, headers)
	}
	defer t.discardAsync(res, cancel)
	if id := res.Header.Get(wire.HeaderSession); id != "" && r.method == wire.Initialize {
		t.setSessionHeader(wire.HeaderSession, id)
	}
	switch {
	case res.StatusCode == http.StatusAccepted: // the answer is to come on the GET stream
		return nil
	case contentType(res) == contentEvents:
		return t.readResponseStream(ctx, res, r)
	}
	body, err := io.ReadAll(io.LimitReader(res.Body, int64(t.conn.limits.MessageBytes)+1))
	switch {
	case err != nil:
		return err
	case len(body) > t.conn.limits.MessageBytes:
		return unreadableError{&wire.TooLargeError{Limit: t.conn.limits.MessageBytes}}
	}
	if t.conn.receive(body, r); !r.answered() {
		return unreadableError{fmt.Errorf("it sent %s in place of an MCP answer; is url the server's MCP endpoint?", cmp.Or(contentType(res), "something else"))}
	}
	return nil
}

func (t *streamableTransport) discardAsync(res *http.Response, cancel func()) {
	finish := func() {
		defer cancel()
		defer time.AfterFunc(time.Second, cancel).Stop()
		discard(res)
	}
	if !t.conn.spawn(finish) {
		cancel()
		finish()
	}
}

// checkSession retires the connection if err means that the server forgot it.
func (t *streamableTransport) checkSession(err error, headers http.Header) error {
	refusal, ok := errors.AsType[*statusError](err)
	if !ok || headers.Get(wire.HeaderSession) == "" {
		return err
	}
	detail := strings.ToLower(refusal.detail)
	aboutSession := strings.Contains(detail, "session") || strings.Contains(detail, "not initialized")
	if refusal.status == http.StatusNotFound && (refusal.answer == nil || aboutSession) || refusal.status == http.StatusBadRequest && aboutSession {
		t.conn.retire(errSessionExpired)
		return notRunError{errSessionExpired}
	}
	return err
}

// readResponseStream reads a request's stream until the answer. A handshake-era server may
// close it early and have us pick it up again, which repeats nothing.
func (t *streamableTransport) readResponseStream(ctx context.Context, res *http.Response, r *request) error {
	at := streamPosition{retry: time.Second}
	for t.read(res, &at, r); !r.answered(); {
		if r.stateless || at.lastID == "" || !sleep(ctx, at.retry) {
			return errors.New("it closed the response stream without an answer")
		}
		resumed, err := t.get(ctx, at)
		if err != nil {
			return fmt.Errorf("its response stream broke and could not be resumed: %s", err.Error()) // the call did run, whatever err says of the GET
		}
		t.read(resumed, &at, r)
		_ = resumed.Body.Close()
	}
	return nil
}

// A streamPosition is where an event stream can be picked up, and how soon.
type streamPosition struct {
	lastID string
	retry  time.Duration
}

// read receives events until the stream ends or r, if any, is answered.
func (t *streamableTransport) read(res *http.Response, at *streamPosition, r *request) {
	events := wire.NewEventReader(res.Body, t.conn.limits.MessageBytes)
	for r == nil || !r.answered() {
		if event, err := events.Next(); !t.conn.receiveEvent(event, err, r) {
			break
		}
	}
	at.lastID = cmp.Or(events.LastID, at.lastID)
	at.retry = min(max(cmp.Or(events.Retry, at.retry), 50*time.Millisecond), time.Minute)
}

func (t *streamableTransport) get(ctx context.Context, at streamPosition) (*http.Response, error) {
	headers := t.sessionHeaders()
	if at.lastID != "" {
		headers.Set("Last-Event-Id", at.lastID)
	}
	res, err := t.do(ctx, http.MethodGet, t.url, headers, nil)
	if err == nil && contentType(res) != contentEvents {
		_ = res.Body.Close()
		return nil, &statusError{status: http.StatusMethodNotAllowed}
	}
	return res, err
}

func (t *streamableTransport) post(ctx context.Context, m *wire.Message) error {
	res, err := t.do(ctx, http.MethodPost, t.url, t.sessionHeaders(), m)
	if err == nil {
		_ = res.Body.Close()
	}
	return err
}

func (t *streamableTransport) reached(*request) bool { return true }

func (t *streamableTransport) established(ctx context.Context, version string) {
	t.setSessionHeader(wire.HeaderVersion, version)
	_ = t.post(ctx, &wire.Message{Method: wire.Initialized}) // some servers refuse it and work all the same
	tried := newSignal()
	t.conn.spawn(func() { t.listen(tried) })
	// Some servers send no headers until they have an event.
	await(ctx, tried, 250*time.Millisecond)
}

// listen keeps the optional GET stream open. Its troubles are its own: they
// only prompt a keepalive, which judges the connection.
func (t *streamableTransport) listen(tried signal) {
	ctx, at := t.conn.ctx, streamPosition{retry: time.Second}
	var delays backoff
	for opened, first := false, true; ; first = false {
		res, err := t.get(ctx, at)
		tried.raise()
		delay := at.retry
		if err == nil {
			if !first && at.lastID == "" {
				t.conn.markStale() // a notice may have fallen into the gap
			}
			t.read(res, &at, nil)
			_ = res.Body.Close()
			opened, delays = true, backoff{}
		} else {
			refusal, refused := errors.AsType[*statusError](err)
			if opened {
				t.conn.suspect.raise()
			}
			if refused && (refusal.status == http.StatusMethodNotAllowed || !opened && refusal.status < 500) {
				return
			}
			if delay = delays.next(); refused {
				at.lastID = ""
			}
		}
		if !sleep(ctx, delay) {
			return
		}
	}
}

func (t *streamableTransport) close() {
	defer t.client.CloseIdleConnections()
	if headers := t.sessionHeaders(); headers.Get(wire.HeaderSession) != "" {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if res, err := t.do(ctx, http.MethodDelete, t.url, headers, nil); err == nil {
			discard(res)
		}
	}
}
