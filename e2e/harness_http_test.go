package e2e

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
)

// newRequest makes the HTTP request by which the client would send body.
func (c *client) newRequest(ctx context.Context, method, body string) *http.Request {
	c.t.Helper()
	r, err := http.NewRequestWithContext(ctx, method, c.url, strings.NewReader(body))
	must(c.t, err)
	r.Header.Set("Accept", "application/json, text/event-stream")
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Mcp-Protocol-Version", c.mode.version)
	if c.session != "" {
		r.Header.Set("Mcp-Session-Id", c.session)
	}
	if c.mode.stateless() {
		params := value(body).at("params")
		r.Header.Set("Mcp-Method", value(body).str("method"))
		if name := cmp.Or(params.str("name"), params.str("uri"), params.str("taskId")); name != "" {
			r.Header.Set("Mcp-Name", name)
		}
	}
	maps.Copy(r.Header, c.mode.header)
	return r
}

// An httpReply is a whole HTTP response.
type httpReply struct {
	status int
	header http.Header
	body   value
}

// roundTrip makes one HTTP request, bypassing the inbox. headers are pairs of name
// and value that replace the client's own; an empty value removes one.
func (c *client) roundTrip(method, body string, headers ...string) httpReply {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), waitTimeout)
	defer cancel()
	r := c.newRequest(ctx, method, body)
	for ; len(headers) >= 2; headers = headers[2:] {
		switch name, text := headers[0], headers[1]; {
		case name == "Host":
			r.Host = text
		case text == "":
			r.Header.Del(name)
		default:
			r.Header.Set(name, text)
		}
	}
	response, err := http.DefaultClient.Do(r)
	must(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(c.t, err)
	return httpReply{response.StatusCode, response.Header, value(text)}
}

func (c *client) postInBackground(ctx context.Context, body string) <-chan int {
	c.t.Helper()
	return c.exchange(c.newRequest(ctx, http.MethodPost, body))
}

// openStream opens the session's GET stream.
func (c *client) openStream() {
	c.t.Helper()
	if status := <-c.exchange(c.newRequest(c.t.Context(), http.MethodGet, "")); status != http.StatusOK {
		c.t.Fatalf("the GET stream got status %d", status)
	}
}

// exchange sends r in the background, and puts the response's messages in the inbox.
// The returned channel receives the HTTP status as soon as it arrives.
func (c *client) exchange(r *http.Request) <-chan int {
	status, opensSession := make(chan int, 1), c.session == ""
	go func() {
		defer close(status)
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			return
		}
		defer response.Body.Close()
		if id := response.Header.Get("Mcp-Session-Id"); id != "" && opensSession {
			c.session = id
		}
		status <- response.StatusCode
		if strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
			c.receiveEvents(bufio.NewReader(response.Body))
		} else if body, _ := io.ReadAll(response.Body); len(body) > 0 {
			c.receive(string(body))
		}
	}()
	return status
}

func (c *client) receiveEvents(stream *bufio.Reader) {
	for {
		line, err := stream.ReadString('\n')
		if err != nil {
			return
		}
		if data, ok := strings.CutPrefix(line, "data:"); ok && strings.TrimSpace(data) != "" {
			c.receive(data)
		}
	}
}
