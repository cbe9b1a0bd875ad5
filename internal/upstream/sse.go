package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// An sseTransport is the HTTP+SSE transport of protocol version 2024-11-05. All of the server's
// messages arrive on one GET stream, whose first event names the endpoint to POST to.
type sseTransport struct {
	*httpClient
	conn     *conn
	endpoint *url.URL
}

// openSSE opens the event stream, waits for its endpoint, and starts reading messages.
func openSSE(ctx context.Context, c *conn, h *httpClient) (transport, error) {
	// The stream must outlive ctx, so it uses c.ctx, and ctx only limits the time to open it.
	defer context.AfterFunc(ctx, func() { c.fail(context.Cause(ctx)) })()
	res, err := h.do(c.ctx, http.MethodGet, h.url, nil, nil)
	if err != nil {
		return nil, err
	}
	events := wire.NewEventReader(res.Body, c.limits.MessageBytes)
	endpoint, err := readEndpoint(res, events, h)
	if err != nil {
		_ = res.Body.Close()
		return nil, err
	}
	c.workers.spawn(func() {
		defer res.Body.Close()
		for {
			if event, err := events.Next(); !c.receiveEvent(event, err, nil) {
				c.fail(errors.New("its event stream ended"))
				return
			}
		}
	})
	return &sseTransport{h, c, endpoint}, nil
}

// readEndpoint reads events up to the endpoint event, and returns its URL.
func readEndpoint(res *http.Response, events *wire.EventReader, h *httpClient) (*url.URL, error) {
	if contentType(res) != contentEvents {
		return nil, fmt.Errorf("it sent %q in place of an event stream; is url the server's SSE endpoint?", contentType(res))
	}
	for {
		event, err := events.Next()
		if err != nil {
			return nil, fmt.Errorf("its event stream named no endpoint: %w", err)
		}
		if event.Name != "endpoint" {
			continue
		}
		endpoint, err := res.Request.URL.Parse(string(event.Data))
		if err != nil || !h.sameOrigin(endpoint) {
			return nil, errForeignEndpoint
		}
		endpoint.User = h.url.User
		return endpoint, nil
	}
}

var errForeignEndpoint = errors.New("its event stream names an endpoint on another origin, which is refused")

func (t *sseTransport) send(caller context.Context, r *request) error {
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	defer context.AfterFunc(t.conn.ctx, cancel)()
	err := t.post(ctx, &r.message)
	if refusal, ok := errors.AsType[*statusError](err); ok && refusal.status == http.StatusNotFound {
		t.conn.retire(errSessionExpired)
		return notRunError{errSessionExpired}
	}
	return err
}

func (t *sseTransport) post(ctx context.Context, m *wire.Message) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	res, err := t.do(ctx, http.MethodPost, t.endpoint, nil, m)
	if err == nil {
		// Reading the body frees the socket, but is not worth a long wait.
		defer time.AfterFunc(100*time.Millisecond, cancel).Stop()
		discard(res)
	}
	return err
}

func (t *sseTransport) reached(*request) bool { return true }

func (t *sseTransport) established(ctx context.Context, _ string) {
	_ = t.post(ctx, &wire.Message{Method: wire.Initialized}) // If this fails, so does the first list.
}

func (t *sseTransport) close() { t.client.CloseIdleConnections() }
