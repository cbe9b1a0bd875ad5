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

// A Server serves a fake platform, and can put troubles in its way.
type Server struct {
	*httptest.Server

	mu       sync.Mutex // guards troubles
	failures map[string][]Failure
}

// A Failure handles a request in place of the fake, which is next.
type Failure func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Serve starts a server that ends with the test.
func Serve(t testing.TB, fake http.Handler) *Server {
	s := &Server{failures: map[string][]Failure{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if trouble := s.nextFailure(r.URL.Path); trouble != nil {
			trouble(w, r, fake)
		} else {
			fake.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

// Fail lines up troubles for the next requests whose path holds a text. Nil lets one pass.
func (s *Server) Fail(inPath string, troubles ...Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[inPath] = append(s.failures[inPath], troubles...)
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

// JSON writes an answer.
func JSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

// Answer is a trouble with a fixed answer. Headers come as name, value.
func Answer(status int, body any, headers ...string) Failure {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		JSON(w, status, body)
	}
}

// LostAnswer lets a request take effect, and then cuts the connection.
func LostAnswer(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// echoCredentials is a proxy that repeats the path and the credentials, wherever a platform puts its explanation.
func echoCredentials(status int) Failure {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		quote := r.URL.Path + " " + r.Header.Get("Authorization")
		JSON(w, status, Object{"message": quote, "error": quote, "description": quote})
	}
}

// A Sending is what [CheckSending] needs to know of a platform.
type Sending struct {
	Account *Account
	Server  *Server
	Target  string
	// Path is part of the path to which a message is posted.
	Path string
	// Posts counts the messages that the fake has taken.
	Posts      func() int
	Idempotent bool
	Secrets    []string
}

// CheckSending checks what every adapter promises of a failed send: one attempt, a fault that
// says whether another could double the message, and no secret. It leaves the account offline.
func CheckSending(t *testing.T, s Sending) {
	t.Helper()
	page := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(w, "<html>Welcome</html>") }
	for _, c := range []struct {
		name    string
		trouble Failure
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
		s.Account.Post(s.Target, "first") // on a connection that is used again, net/http repeats some requests
		before, part := s.Posts(), s.Account.Part(s.Target, "second")
		s.Server.Fail(s.Path, c.trouble)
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

// A Socket is a fake's end of a WebSocket of JSON frames.
type Socket struct{ *websocket.Conn }

// Accept takes a WebSocket. The caller closes it.
func Accept(w http.ResponseWriter, r *http.Request) Socket {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	return Socket{conn}
}

// WriteFrame writes a frame, which is lost if the client has gone.
func (s Socket) WriteFrame(frame Object) { _ = wsjson.Write(context.Background(), s.Conn, frame) }

// ReadFrame reads a frame, or reports that the socket has ended.
func (s Socket) ReadFrame(into any) bool {
	return wsjson.Read(context.Background(), s.Conn, into) == nil
}

// Cut ends the socket with no close code.
func (s Socket) Cut() { _ = s.CloseNow() }
