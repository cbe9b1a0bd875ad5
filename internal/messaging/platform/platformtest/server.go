package platformtest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// A Server serves a fake platform, and can inject failures into its requests.
type Server struct {
	*httptest.Server

	mu       sync.Mutex // guards failures
	failures map[string][]Failure
}

// A Failure handles a request instead of the fake. It may pass the request on to the fake, which is
// next.
type Failure func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Serve starts a server that ends with the test.
func Serve(t testing.TB, fake http.Handler) *Server {
	s := &Server{failures: map[string][]Failure{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failure := s.nextFailure(r.URL.Path); failure != nil {
			failure(w, r, fake)
		} else {
			fake.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

// Fail queues failures for the next requests whose path contains inPath, one for each request. A
// nil failure lets one request through.
func (s *Server) Fail(inPath string, failures ...Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[inPath] = append(s.failures[inPath], failures...)
}

func (s *Server) nextFailure(path string) Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	for inPath, queue := range s.failures {
		if len(queue) > 0 && strings.Contains(path, inPath) {
			s.failures[inPath] = queue[1:]
			return queue[0]
		}
	}
	return nil
}

// JSON writes a JSON response.
func JSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

// Answer returns a failure that sends a fixed response. headers alternates names and values.
func Answer(status int, body any, headers ...string) Failure {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		JSON(w, status, body)
	}
}

// LostAnswer is a failure that lets the request take effect, and then closes the connection without
// a response.
func LostAnswer(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// echoCredentials returns a failure that acts like a proxy whose error quotes the request's path
// and credentials. The quote is in every member in which some platform puts its error message.
func echoCredentials(status int) Failure {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		quote := r.URL.Path + " " + r.Header.Get("Authorization")
		JSON(w, status, Object{"message": quote, "error": quote, "description": quote})
	}
}

// A Sending describes a platform to [CheckSending].
type Sending struct {
	Account *Account
	Server  *Server
	Target  string
	// Path is part of the path to which a message is posted.
	Path string
	// Posts returns the number of messages that the fake has accepted.
	Posts      func() int
	Idempotent bool
	Secrets    []string
}

// CheckSending checks what every adapter must do when a send fails: make only one attempt, return a
// fault that says whether a retry could duplicate the message, and reveal no secret. It leaves the
// account offline.
func CheckSending(t *testing.T, s Sending) {
	t.Helper()
	page := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(w, "<html>Welcome</html>") }
	for _, c := range []struct {
		name    string
		failure Failure
		fault   platform.Fault
		wait    time.Duration
		posts   int
	}{
		{"429", Answer(http.StatusTooManyRequests, nil, "Retry-After", "7"), platform.RateLimited, 7 * time.Second, 0},
		{"502", echoCredentials(http.StatusBadGateway), platform.Unknown, 0, 0},
		{"403", echoCredentials(http.StatusForbidden), platform.Refused, 0, 0},
		{"a redirect", Answer(http.StatusTemporaryRedirect, nil, "Location", s.Server.URL+"/elsewhere"), platform.Refused, 0, 0},
		{"a web page", page, platform.Unknown, 0, 0},
		{"an empty object", Answer(http.StatusOK, Object{}), platform.Unknown, 0, 0},
		{"a lost answer", LostAnswer, platform.Unknown, 0, 1},
	} {
		// Send once first, so that the failure happens on a reused connection, where net/http
		// retries some requests by itself.
		s.Account.Post(s.Target, "first")
		before, part := s.Posts(), s.Account.Part(s.Target, "second")
		s.Server.Fail(s.Path, c.failure)
		_, err := s.Account.Send(t.Context(), part)
		if fault, wait := platform.FaultOf(err); err == nil || fault != c.fault || wait != c.wait || s.Posts()-before != c.posts {
			t.Errorf("%s: got fault %d, wait %v, %d posts (%v); want %d, %v, %d", c.name, fault, wait, s.Posts()-before, err, c.fault, c.wait, c.posts)
		}
		WantHidden(t, fmt.Sprint(err), s.Secrets...)
		if s.Idempotent {
			_, err := s.Account.Send(t.Context(), part)
			Must(t, err)
			Equal(t, "posts after "+c.name+" and a second attempt", s.Posts()-before, 1)
		}
	}
	s.Account.offline.Store(true)
	s.Account.transport.CloseIdleConnections()
	err := s.Account.Try(s.Target, "third")
	WantFault(t, err, platform.NotSent, "can't be reached")
	WantHidden(t, fmt.Sprint(err)+s.Account.Log(), s.Secrets...)
}

// A Socket is the fake platform's end of a WebSocket that carries JSON frames.
type Socket struct{ *websocket.Conn }

// Accept upgrades a request to a WebSocket. The caller must close it.
func Accept(w http.ResponseWriter, r *http.Request) Socket {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	return Socket{conn}
}

// WriteFrame writes a frame, which is lost if the client has gone.
func (s Socket) WriteFrame(frame Object) { _ = wsjson.Write(context.Background(), s.Conn, frame) }

// ReadFrame reads a frame, and reports false if that fails, as when the socket has closed.
func (s Socket) ReadFrame(into any) bool {
	return wsjson.Read(context.Background(), s.Conn, into) == nil
}

// Cut closes the socket abruptly, without a close code.
func (s Socket) Cut() { _ = s.CloseNow() }
