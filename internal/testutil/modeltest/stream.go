package modeltest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
)

type object = map[string]any

func encode(value any) []byte {
	encoded, _ := json.Marshal(value) // Plain data always encodes.
	return encoded
}

// thought is what every scripted model thinks before it calls a tool.
const thought = "A tool will help."

// The token counts that every reply reports.
const (
	InputTokens  = 10
	OutputTokens = 5
)

// A stream writes the server-sent events of one reply.
type stream struct {
	w       http.ResponseWriter
	r       *http.Request
	request Request
	serial  int
	failure json.RawMessage // the event for a turn with StreamError
}

func (s *stream) send(event string, data []byte) {
	if event != "" {
		fmt.Fprintf(s.w, "event: %s\n", event)
	}
	fmt.Fprintf(s.w, "data: %s\n\n", data)
	_ = http.NewResponseController(s.w).Flush() // The client may have left.
}

// stopsAfterText hangs or sends an error event, if the turn is scripted to fail after its text. It
// reports whether it did either.
func (s *stream) stopsAfterText(turn Turn, errorEvent string) bool {
	if turn.Hang {
		<-s.r.Context().Done()
	} else if turn.StreamError {
		s.send(errorEvent, s.failure)
	}
	return turn.Hang || turn.StreamError
}

// fragments cuts text into pieces of three characters, even in the middle of a JSON escape.
func fragments(text string) (pieces []string) {
	for piece := range slices.Chunk([]rune(text), 3) {
		pieces = append(pieces, string(piece))
	}
	return pieces
}

// Replay starts a server that answers every request with the given data, each as
// one server-sent event. It is for streams that a scripted [Server] never sends.
// It returns the server's base URL, and a function that returns the latest request's body.
func Replay(t testing.TB, events ...string) (baseURL string, lastBody func() string) {
	var body atomic.Pointer[string]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		received, _ := io.ReadAll(r.Body) // The test sees a partial body.
		body.Store(new(string(received)))
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			fmt.Fprintf(w, "data: %s\n\n", event)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + "/v1", func() string { return *body.Load() }
}
