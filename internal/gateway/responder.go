package gateway

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// A responder answers one HTTP request: with JSON, unless something has to be
// sent before the answer, which makes it an event stream.
type responder struct {
	w http.ResponseWriter
	r *http.Request

	mu       sync.Mutex // guards what follows, and w until then
	events   *wire.Outbox
	finished bool
}

func accepts(r *http.Request, mediaType string) bool {
	accept := strings.Join(r.Header.Values("Accept"), ",")
	return accept == "" || strings.Contains(accept, mediaType) || strings.Contains(accept, "*/*")
}

// post is the responder's stream.
func (re *responder) post(m *wire.Message) bool {
	re.mu.Lock()
	defer re.mu.Unlock()
	if re.finished || re.r.Context().Err() != nil || re.events == nil && !accepts(re.r, "text/event-stream") {
		return false
	}
	if re.events == nil {
		header := re.w.Header()
		header.Set("Content-Type", "text/event-stream")
		header.Set("Cache-Control", "no-cache")
		header.Set("X-Accel-Buffering", "no")
		re.events = wire.NewOutbox(flushWriter{re.w}, wire.Events, backlogBytes)
	}
	return outboxStream(re.events)(m)
}

// finishCall sends the answer to a request. If a limit kept its call from running, a caller
// who has limits gets the status 429, unless the response has already begun as a stream.
func (re *responder) finishCall(call *registry.Call, status int, answer *wire.Message) {
	re.mu.Lock()
	if call.RetryAfter > 0 && call.Caller.Quota != nil && re.events == nil && answer != nil {
		setRetryAfter(re.w, call.RetryAfter)
		status = http.StatusTooManyRequests
	}
	re.mu.Unlock()
	re.finish(status, answer)
}

// finish sends the answer. Nil ends the response without one.
func (re *responder) finish(status int, answer *wire.Message) {
	if answer == nil && status == http.StatusOK {
		re.post(nil)
	}
	re.mu.Lock()
	re.finished = true
	events := re.events
	re.mu.Unlock()
	switch {
	case events != nil:
		if answer != nil {
			_ = events.Send(answer) // it fails only when the client has gone
		}
		events.Close()
	case answer == nil:
		re.w.WriteHeader(http.StatusAccepted)
	default:
		writeJSON(re.w, status, answer)
	}
}

const (
	// inlineBytes is the largest payload that is cheaper to copy than to write apart.
	inlineBytes = 16 << 10
	// autoLengthBytes is a body so short that net/http adds its length, more cheaply than we can.
	autoLengthBytes = 1 << 10
)

func writeJSON(w http.ResponseWriter, status int, m *wire.Message) {
	var parts [3][]byte
	if len(m.Result) > inlineBytes {
		parts[0], parts[1] = m.Head(nil)
		parts[2] = []byte("}")
		setWriteDeadline(w, len(m.Result))
	} else {
		parts[0] = m.Append(make([]byte, 0, len(m.Result)+64))
	}
	header := w.Header()
	header["Content-Type"] = []string{"application/json"}
	if size := len(parts[0]) + len(parts[1]) + len(parts[2]); size > autoLengthBytes {
		header["Content-Length"] = []string{strconv.Itoa(size)}
	}
	w.WriteHeader(status)
	for _, part := range parts {
		if part != nil {
			_, _ = w.Write(part) // there is nobody to tell that the client has gone
		}
	}
}

// A client that reads slower than this is cut off.
const (
	writeTimeout        = 30 * time.Second
	writeBytesPerSecond = 64 << 10
)

func setWriteDeadline(w http.ResponseWriter, size int) {
	limit := writeTimeout + time.Duration(size/writeBytesPerSecond)*time.Second
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(limit)) // a writer without deadlines does without
}

type flushWriter struct{ w http.ResponseWriter }

func (f flushWriter) Write(b []byte) (int, error) {
	setWriteDeadline(f.w, len(b))
	n, err := f.w.Write(b)
	if err != nil {
		return n, err
	}
	control := http.NewResponseController(f.w)
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }() // on HTTP/2 it would end a quiet stream
	return n, control.Flush()
}

func (re *responder) finishBatch(wait func() *wire.Message) {
	if wire.Header(re.r.Header, wire.HeaderAcknowledge) != "" {
		re.post(nil)
	}
	if answer := wait(); answer != nil {
		re.finish(http.StatusOK, answer)
	} else {
		re.finish(http.StatusAccepted, nil)
	}
}

func writeError(w http.ResponseWriter, status int, format string, args ...any) {
	writeJSON(w, status, &wire.Message{Error: wire.Errorf(wire.CodeInvalidRequest, format, args...)})
}

func writeUnavailable(w http.ResponseWriter, err error) {
	w.Header().Set("Retry-After", "1")
	writeError(w, http.StatusServiceUnavailable, "%v", err)
}
