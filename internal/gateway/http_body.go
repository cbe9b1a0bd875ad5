package gateway

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// smallBodyBytes is how much of a body is read without asking the caller's quota.
const smallBodyBytes = 64 << 10

func (e *endpoint) readBody(w http.ResponseWriter, r *http.Request, held *reservation) ([]byte, bool) {
	if media, _, _ := strings.Cut(wire.Header(r.Header, "Content-Type"), ";"); !strings.EqualFold(strings.TrimSpace(media), "application/json") {
		writeError(w, http.StatusUnsupportedMediaType, "Content-Type must be application/json")
		return nil, false
	}
	limit := e.hub.Config().Limits.MessageBytes
	if 0 < r.ContentLength && r.ContentLength <= int64(min(smallBodyBytes, limit)) {
		body := make([]byte, r.ContentLength)
		_, err := io.ReadFull(r.Body, body)
		return body, wasRead(w, err)
	}
	source := http.MaxBytesReader(w, r.Body, int64(limit))
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), smallBodyBytes)+bytes.MinRead))
	n, err := body.ReadFrom(io.LimitReader(source, smallBodyBytes))
	if n == smallBodyBytes && err == nil {
		expected := limit
		if r.ContentLength > 0 {
			expected = int(min(r.ContentLength, int64(limit)))
			body.Grow(min(expected, 2<<20)) // a length that is only claimed gets no more than a start
		}
		if !e.reserve(w, held, registry.Usage{Bytes: expected}, nil) {
			return nil, false
		}
		_, err = body.ReadFrom(source)
	}
	return body.Bytes(), wasRead(w, err)
}

// wasRead answers a request whose body was not.
func wasRead(w http.ResponseWriter, err error) bool {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		writeError(w, http.StatusRequestEntityTooLarge, "%v", &wire.TooLargeError{Limit: int(tooLarge.Limit)})
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		writeError(w, http.StatusRequestTimeout, "the request took longer to arrive than talaria.limits.request_seconds")
	} else if err != nil {
		writeError(w, http.StatusBadRequest, "the body could not be read: %v", err)
	}
	return err == nil
}
